// Telling the run that the agent died of a bug, and not because it gave up on a slow call.
"use strict";

const { ask } = require("./link.cjs");

const BUGS = [TypeError, ReferenceError, RangeError, SyntaxError];

process.on("uncaughtExceptionMonitor", (error) => {
  // A failed fetch is a TypeError too, but it has a cause.
  if (!BUGS.some((kind) => error instanceof kind) || error.cause) return;
  try {
    ask("crash", {});
  } catch {
    // the run has ended
  }
});
