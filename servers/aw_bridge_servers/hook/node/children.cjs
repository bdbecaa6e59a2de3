// The agent's child processes, which must not slip out of the hook.
"use strict";

const childProcess = require("node:child_process");
const { link, ask, escaped, around, launchOf, isOptions } = require("./link.cjs");

const MCP_OPENING = /^\s*\{.*("protocolVersion"\s*:\s*"\d{4}-|"method"\s*:\s*"(server\/discover|tools\/(list|call))")/;

function withHook(env) {
  const hooked = { AW_BRIDGE_HOOK: JSON.stringify(link), ...env };
  for (const [name, [ours, separator]] of Object.entries(link.variables)) {
    if (!hooked[name]?.includes(ours)) hooked[name] = [ours, hooked[name]].filter(Boolean).join(separator);
  }
  return hooked;
}

// `"start": "NODE_OPTIONS=... node agent.js"` in a package.json adds to ours.
function keepingOurs(script) {
  return script.replace(
    /(?<=^|[\s;&|(])(NODE_OPTIONS|PYTHONPATH)=/g,
    (all, name) => `${all}"$${name}${link.variables[name][1]}"`,
  );
}

// A native program has no hook, so it must not be handed a config or a simulated server's real address.
function askAbout(launch, env, inShell) {
  if (launch.command.some((word) => word.startsWith("--mcp-config"))) ask("delegate", { launch });
  const words = launch.command.map((word) => word.replace(/\$\{?(\w+)\}?/g, (all, name) => env[name] ?? all));
  if (words.some((word) => word.includes("://"))) {
    ask("child", { command: inShell ? ["sh", "-c", words.join(" ")] : words });
  }
}

// `spawn`, `exec`, `execFile` and `fork` all end here.
around(childProcess.ChildProcess.prototype, "spawn", function (spawn, options) {
  const env = Object.fromEntries((options.envPairs ?? []).map((pair) => pair.split(/=(.*)/s, 2)));
  if ("AW_BRIDGE_LAUNCH" in env) return spawn(options);
  const args = [...options.args];
  const launch = launchOf(args, options.cwd);
  askAbout(launch, env, false);
  const script = env.npm_lifecycle_script;
  if (script && args[1] === "-c" && args[2].startsWith(script))
    args[2] = keepingOurs(script) + args[2].slice(script.length);
  const result = spawn({ ...options, args, envPairs: Object.entries(withHook(env)).map((pair) => pair.join("=")) });
  if (this.stdin) watchFirstWrite(this.stdin, launch);
  return result;
});

for (const name of ["spawnSync", "execFileSync", "execSync"]) {
  around(childProcess, name, (run, command, ...rest) => {
    const args = rest.filter(Array.isArray);
    const options = rest.find((item) => isOptions(item) && !Array.isArray(item));
    const env = options?.env ?? process.env;
    askAbout(launchOf([command, ...args.flat()], options?.cwd), env, name === "execSync" || options?.shell);
    return run(command, ...args, { ...options, env: withHook(env) });
  });
}

// A client of some other make shows itself by its first message.
function watchFirstWrite(stdin, launch) {
  let isFirst = true;
  for (const method of ["write", "end"]) {
    around(stdin, method, (send, ...given) => {
      const [data] = given;
      const first = isFirst && (typeof data === "string" || Buffer.isBuffer(data)) ? String(data.slice(0, 4096)) : "";
      isFirst = false;
      if (first.includes('"jsonrpc"') && MCP_OPENING.test(first)) {
        escaped("it starts a server with a client of its own", { launch });
      }
      return send(...given);
    });
  }
}
