// Where an HTTP request goes: to the episode, to the gateway, or where it was going. `python/routing.py` is its twin.
"use strict";

const { link, ask, stack, liftTimeouts } = require("./link.cjs");
const unrouted = require("./unrouted.cjs");

const MODEL_PATH = /\/(chat\/completions|responses|v1\/messages)\/?$/;
const GEMINI_PATH = /\/(models|tunedModels|endpoints)\/.+(:|%3[Aa])(generateContent|streamGenerateContent)$/;
const SIDE_CALLS = require("../side_calls.json");
const MCP_METHOD = /"method"\s*:\s*"(initialize|server\/discover|tools\/(list|call)|(resources|prompts)\/[a-z/]+)"/;
const routes = new Map(); // undefined for a server that stays real
const realStreams = new Set(); // the origins of SSE servers that stay real

// `headers` has names in lower case. `body` is undefined where it is not written yet.
function route(method, url, headers, body) {
  unrouted.check(headers.upgrade?.toLowerCase() === "websocket" ? "WEBSOCKET" : method, url, namesModel(headers, body));
  const { host, origin, ...passed } = headers;
  const toEpisode = (target) => (liftTimeouts(), { url: target, headers: passed });
  // An SSE client takes our path for one on the server that it asked.
  if (url.pathname.startsWith(link.episode_path)) return toEpisode(link.origin + url.pathname + url.search);
  if (url.origin === link.origin) return undefined;
  if ((method === "POST" && isModelCall(url, headers, body)) || isSideCall(`${method} ${url.pathname}`, headers, body)) {
    return { url: `${link.gateway}/fixed`, headers: { ...passed, "x-aw-bridge-url": url.href } };
  }
  if (!routes.has(url.href)) lookUp(method, url, headers, body);
  return routes.get(url.href) && toEpisode(routes.get(url.href));
}

function isModelCall(url, headers, body) {
  const api = MODEL_PATH.exec(url.pathname)?.[1];
  return api ? api === "chat/completions" || namesModel(headers, body) : GEMINI_PATH.test(url.pathname);
}

// A request for embeddings or the like.
function isSideCall(request, headers, body) {
  const isForModel = namesModel(headers) || namesModel(headers, body);
  return RegExp(SIDE_CALLS.always).test(request) || (isForModel && RegExp(SIDE_CALLS.with_model).test(request));
}

function namesModel(headers, body) {
  return body === undefined
    ? "x-stainless-lang" in headers || "anthropic-version" in headers
    : body.includes('"model"');
}

function hasMcpHeaders(headers) {
  return headers.accept === "application/json, text/event-stream" || "mcp-protocol-version" in headers;
}

function lookUp(method, url, headers, body) {
  const takesEvents = String(headers.accept).includes("text/event-stream");
  const isMessage = body === undefined ? hasMcpHeaders(headers) : body.includes('"jsonrpc"') && MCP_METHOD.test(body);
  const isStream = method === "GET" && takesEvents;
  if (!isStream && !(method === "POST" && isMessage && (takesEvents || !realStreams.has(url.origin)))) return;
  const is_sure = !isStream || /\/sse\/?$/.test(url.pathname) || stack(20).includes("@modelcontextprotocol");
  const answer = ask("open", { launch: { transport: isStream ? "sse" : "http", url: url.href, headers }, is_sure });
  if (answer.keep && isStream) realStreams.add(url.origin);
  if (answer.keep || answer.url) routes.set(url.href, answer.url);
}

function staysReal(url) {
  return realStreams.has(url.origin) || (routes.has(url.href) && !routes.get(url.href));
}

module.exports = { route, isModelCall, namesModel, hasMcpHeaders, staysReal };
