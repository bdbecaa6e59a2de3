// The hook's line to the run, and what its patches share.
"use strict";

const { spawnSync } = require("node:child_process");
const path = require("node:path");

const link = JSON.parse(process.env.AW_BRIDGE_HOOK);
const address = { port: link.port, token: link.token };

// Through a child, since `spawn` and `http.request` can't wait for an answer.
function ask(what, details) {
  const input = JSON.stringify({ ...address, ask: what, ...details });
  const done = spawnSync(link.relay[0], [...link.relay.slice(1), "--ask"], { input, encoding: "utf8" });
  const answer = done.status === 0 ? JSON.parse(done.stdout) : { error: "the run has ended" };
  if (answer.error) throw new Error(`aw-bridge: ${answer.error}`);
  return answer;
}

// For what is already on its way to a real server: only leaving stops it.
function escaped(how, details) {
  exitIfRefused(() => ask("escape", { how, ...details }));
}

function exitIfRefused(asking) {
  try {
    asking();
  } catch (error) {
    console.error(error.message);
    process.exit(2);
  }
}

// A proxy keeps the function's own properties, such as the one that `util.promisify` looks for.
function around(owner, name, wrapper) {
  owner[name] = new Proxy(owner[name], {
    apply: (original, self, args) =>
      wrapper.call(self, (...changed) => Reflect.apply(original, self, changed), ...args),
  });
}

function stack(frames) {
  const { stackTraceLimit, prepareStackTrace } = Error;
  Object.assign(Error, { stackTraceLimit: frames, prepareStackTrace: undefined });
  const text = new Error().stack;
  Object.assign(Error, { stackTraceLimit, prepareStackTrace });
  return text;
}

function launchOf(words, cwd) {
  return { transport: "stdio", command: words.map(String), cwd: path.resolve(String(cwd ?? ".")) };
}

function isOptions(item) {
  return typeof item === "object" && item !== null && !(item instanceof URL);
}

let lifted = false;

// The SDK starts each request's timer in one of two methods, whose names a minifier keeps. Such a timer runs out only
// while a fault holds a reply back for at least that long. Otherwise the wait is the world model's, and it starts again.
function liftTimeouts() {
  if (lifted) return;
  lifted = true;
  around(globalThis, "setTimeout", (setTimeout, callback, delay, ...rest) => {
    if (!(delay > 0 && /\._(setup|reset)Timeout /.test(stack(5)))) return setTimeout(callback, delay, ...rest);
    const timer = setTimeout(() => (isHeldFor(delay) ? callback(...rest) : timer.refresh()), delay);
    return timer;
  });
}

function isHeldFor(milliseconds) {
  try {
    return ask("delay", {}).seconds * 1000 >= milliseconds;
  } catch {
    return true; // the run has ended
  }
}

module.exports = { link, address, ask, escaped, exitIfRefused, around, stack, launchOf, isOptions, liftTimeouts };
