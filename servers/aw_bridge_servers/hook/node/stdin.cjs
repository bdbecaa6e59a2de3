// Telling the run when a chat loop waits for its next line. Readline drops a line that comes before its question.
"use strict";

const fs = require("node:fs");
const { link, ask, around } = require("./link.cjs");

if (link.stdin && fs.fstatSync(0).ino === link.stdin) {
  const { Interface } = require("node:readline");
  // Both kinds of `question` prompt.
  around(Object.getPrototypeOf(Interface.prototype), "prompt", (prompt, ...args) => {
    const result = prompt(...args);
    ask("waiting");
    return result;
  });
}
