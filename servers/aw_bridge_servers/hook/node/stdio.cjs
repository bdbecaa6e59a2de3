// Stdio servers: the relay is started in their place.
"use strict";

const childProcess = require("node:child_process");
const { link, address, around, stack, launchOf, liftTimeouts } = require("./link.cjs");

// Every known stdio transport spawns from its `start`, with these options.
function isTransport(options) {
  const piped = Array.isArray(options?.stdio) && options.stdio[0] === "pipe" && options.stdio[1] === "pipe";
  return piped && options.shell === false && "windowsHide" in options && /\.start \(/.test(stack(12));
}

around(childProcess, "spawn", (spawn, ...given) => {
  const [command, args, options] = given;
  if (!Array.isArray(args) || !isTransport(options)) return spawn(...given);
  liftTimeouts();
  const env = options.env ?? process.env;
  const own = Object.keys(env).filter((name) => env[name] !== process.env[name]);
  const launch = { ...launchOf([command, ...args], options.cwd), own };
  const relay = [...link.relay.slice(1), JSON.stringify({ ...address, ask: "connect" })];
  const relayed = { ...env, AW_BRIDGE_LAUNCH: JSON.stringify({ launch }) };
  return spawn(link.relay[0], relay, { ...options, env: relayed, cwd: undefined });
});
