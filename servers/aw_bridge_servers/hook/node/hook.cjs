// The hook for Node 18 and later. It patches Node's own modules and not the SDK's, so that it also holds for a
// bundled SDK, and for ESM and CommonJS alike.
"use strict";

if (process.env.AW_BRIDGE_HOOK) {
  if (require("./link.cjs").link.clock) require("./clock.cjs");
  require("./stdio.cjs");
  require("./children.cjs");
  require("./http.cjs");
  require("./stdin.cjs");
  require("./crashes.cjs");
  require("node:module").syncBuiltinESMExports();
}
