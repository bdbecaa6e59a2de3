// `fetch`, `http.request` for libraries such as axios and node-fetch, and HTTP/2 for the AWS SDK and gRPC.
"use strict";

const diagnostics = require("node:diagnostics_channel");
const http = require("node:http");
const https = require("node:https");
const { link, escaped, exitIfRefused, around, isOptions } = require("./link.cjs");
const { route, isModelCall, namesModel, hasMcpHeaders, staysReal } = require("./routing.cjs");
const unrouted = require("./unrouted.cjs");

const plainRequest = http.request;

function lowered(pairs) {
  return Object.fromEntries(pairs.map(([name, value]) => [String(name).toLowerCase(), String(value)]));
}

function pairsOf(headers) {
  if (typeof headers === "string") return headers.split("\r\n").map((line) => line.split(/: (.*)/));
  if (!Array.isArray(headers)) return Object.entries(headers ?? {});
  return headers.flatMap((name, index) => (index % 2 ? [] : [[name, headers[index + 1]]]));
}

if (globalThis.fetch) {
  around(globalThis, "fetch", async (fetch, input, init) => {
    const request = input instanceof Request ? input : undefined;
    const url = new URL(request?.url ?? input);
    const method = (init?.method ?? request?.method ?? "GET").toUpperCase();
    const headers = lowered([...new Headers(init?.headers ?? request?.headers)]);
    const found = route(method, url, headers, typeof init?.body === "string" ? init.body : undefined);
    if (!found) return fetch(input, init);
    const { dispatcher, ...rest } = init ?? {}; // a proxy, which could not reach us
    const response = await fetch(request ? new Request(found.url, request) : found.url, {
      ...rest,
      headers: found.headers,
    });
    // The SSE client checks where its stream came from.
    return Object.defineProperty(response, "url", { value: url.href });
  });
}

for (const [module, protocol] of [
  [http, "http:"],
  [https, "https:"],
]) {
  around(module, "request", (request, ...given) => {
    const callback = given.find((item) => typeof item === "function");
    const first = typeof given[0] === "string" || given[0] instanceof URL ? new URL(given[0]) : undefined;
    const options = { ...(first && require("node:url").urlToHttpOptions(first)), ...given.find(isOptions) };
    const url = urlOf(protocol, options);
    const method = (options.method ?? "GET").toUpperCase();
    const found = url && route(method, url, lowered(pairsOf(options.headers)), undefined);
    if (!found) return request(...given);
    return plainRequest(found.url, { method, headers: found.headers, signal: options.signal }, callback);
  });
}

function urlOf(protocol, { hostname, host, port, path = "/", socketPath }) {
  const name = hostname ?? host ?? "localhost";
  try {
    return socketPath
      ? undefined
      : joined(`${protocol}//${/^[^[].*:.*:/.test(name) ? `[${name}]` : name}${port ? `:${port}` : ""}`, path);
  } catch {
    return undefined;
  }
}

// Read as a relative URL, a path that starts with two slashes would name another host.
function joined(origin, path) {
  return new URL(path.startsWith("/") ? new URL(origin).origin + path : path, origin);
}

// HTTP/2 is never redirected.
around(require("node:http2"), "connect", (connect, authority, ...rest) => {
  const session = connect(authority, ...rest);
  around(session, "request", (request, given, ...more) => {
    const headers = lowered(pairsOf(given));
    const target = typeof authority === "string" ? new URL(authority) : authority;
    const url = urlOf("https:", { hostname: target.hostname, port: target.port, path: headers[":path"] });
    if (url) checkUnredirected(headers[":method"], url, headers, "over HTTP/2");
    return request(given, ...more);
  });
  return session;
});

function checkUnredirected(method, url, headers, how) {
  unrouted.check(method, url, namesModel(headers));
  if (method === "POST" && url.origin !== link.origin && isModelCall(url, headers)) {
    unrouted.askAbout(`its model ${how}`, url);
  }
}

// Node's `WebSocket`, and a copy of undici that the agent brings along, pass none of the above.
diagnostics.subscribe("undici:request:create", ({ request }) => {
  const url = joined(request.origin, request.path);
  const headers = lowered(pairsOf(request.headers));
  const method = request.upgrade === "websocket" ? "WEBSOCKET" : request.method;
  exitIfRefused(() => checkUnredirected(method, url, headers, "with a `fetch` of its own"));
  const isMcp = method === "POST" && hasMcpHeaders(headers);
  if (isMcp && url.origin !== link.origin && !staysReal(url)) {
    escaped("it reaches a server with a `fetch` of its own", { url: url.href });
  }
});
