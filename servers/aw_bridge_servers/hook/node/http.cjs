// `fetch`, and `http.request` for libraries such as axios and node-fetch.
"use strict";

const diagnostics = require("node:diagnostics_channel");
const http = require("node:http");
const https = require("node:https");
const { link, escaped, around, isOptions } = require("./link.cjs");
const { route, hasMcpHeaders, staysReal } = require("./routing.cjs");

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
      : new URL(path, `${protocol}//${/^[^[].*:.*:/.test(name) ? `[${name}]` : name}${port ? `:${port}` : ""}`);
  } catch {
    return undefined;
  }
}

// A copy of undici that the agent brings along passes none of the above.
diagnostics.subscribe("undici:request:create", ({ request }) => {
  const url = new URL(request.path, request.origin);
  const isMcp = request.method === "POST" && hasMcpHeaders(lowered(pairsOf(request.headers)));
  if (isMcp && url.origin !== link.origin && !staysReal(url)) {
    escaped("it reaches a server with a `fetch` of its own", { url: url.href });
  }
});
