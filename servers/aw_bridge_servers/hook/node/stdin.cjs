// Telling the run when a chat loop waits for its next line. Readline drops a line that comes before its question.
"use strict";

const fs = require("node:fs");
const { link, ask, around } = require("./link.cjs");

const announce = () => void ask("waiting");

if (link.stdin && fs.fstatSync(0).ino === link.stdin) {
  const lines = Object.getPrototypeOf(require("node:readline").Interface.prototype);

  // Both kinds of `question` prompt.
  around(lines, "prompt", (prompt, ...args) => {
    prompt(...args);
    announce();
  });

  around(lines, Symbol.asyncIterator, (iterate) => {
    const iterator = iterate();
    around(iterator, "next", (next, ...args) => (announce(), next(...args)));
    return iterator;
  });

  around(lines, "on", (on, event, listener) => {
    if (event !== "line" || listener.listener) return on(event, listener);
    function handle(...args) {
      const result = listener.apply(this, args);
      return result instanceof Promise ? result.finally(announce) : result;
    }
    return on(event, Object.assign(handle, { listener }));
  });
}
