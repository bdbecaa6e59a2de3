// Calls to model APIs that the gateway can't route. The run is asked about each before it leaves, and may forbid it.
// `python/unrouted.py` is its twin, and explains the table.
"use strict";

const querystring = require("node:querystring");
const { link, ask } = require("./link.cjs");

const allowed = new Set(); // each question costs a child process

// Throws if the run forbids this request. `method` is WEBSOCKET for a handshake.
function check(method, url, namesModel) {
  if (method !== "POST" && method !== "WEBSOCKET") return;
  const request = `${method} ${addressOf(url)}${method === "POST" ? "" : url.search}`;
  const matches = (pattern) => pattern && new RegExp(pattern).test(request);
  for (const [api, patterns] of Object.entries(require("../unrouted_apis.json"))) {
    if (matches(patterns.request) || (namesModel && matches(patterns.request_with_model))) return askAbout(api, url);
  }
}

function askAbout(api, url) {
  if (!allowed.has(api)) ask("unrouted", { api, url: addressOf(url) });
  allowed.add(api);
}

function addressOf(url) {
  const secret = new URL(link.gateway).pathname;
  return url.host + querystring.unescape(url.pathname).replace(secret, "");
}

module.exports = { check, askAbout };
