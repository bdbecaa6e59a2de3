// Stdio servers: the relay is started in their place.
"use strict";

const childProcess = require("node:child_process");
const path = require("node:path");
const { link, address, ask, escaped, around, stack, liftTimeouts } = require("./link.cjs");

const MCP_OPENING = /^\s*\{.*("protocolVersion"\s*:\s*"\d{4}-|"method"\s*:\s*"(server\/discover|tools\/(list|call))")/;

// Every known stdio transport spawns from its `start`, with these options.
function isTransport(options) {
  const piped = Array.isArray(options?.stdio) && options.stdio[0] === "pipe" && options.stdio[1] === "pipe";
  return piped && options.shell === false && "windowsHide" in options && /\.start \(/.test(stack(12));
}

around(childProcess, "spawn", (spawn, ...given) => {
  const [command] = given;
  const [args, options] = Array.isArray(given[1]) ? given.slice(1) : [[], given[2] ?? given[1]];
  const launch = { transport: "stdio", command: [command, ...args].map(String), cwd: path.resolve(`${options?.cwd ?? "."}`) };
  if (isTransport(options)) {
    liftTimeouts();
    const env = { ...(options.env ?? process.env), AW_BRIDGE_LAUNCH: JSON.stringify({ launch }) };
    const relay = [...link.relay.slice(1), JSON.stringify({ ...address, ask: "connect" })];
    return spawn(link.relay[0], relay, { ...options, env, cwd: undefined });
  }
  // The Claude Agent SDK leaves its servers to a native program.
  if (args.includes("--mcp-config")) ask("escape", { how: "it hands its servers to another program with --mcp-config" });
  const child = spawn(...given);
  if (child.stdin) refuseMcp(child.stdin, launch);
  return child;
});

// A client of some other make shows itself by its first message.
function refuseMcp(stdin, launch) {
  let isFirst = true;
  for (const method of ["write", "end"]) {
    around(stdin, method, (send, data, ...rest) => {
      const first = isFirst && (typeof data === "string" || Buffer.isBuffer(data)) ? String(data.slice(0, 4096)) : "";
      isFirst = false;
      if (first.includes('"jsonrpc"') && MCP_OPENING.test(first)) {
        escaped("it starts a server with a client of its own", { launch });
      }
      return send(data, ...rest);
    });
  }
}
