"""Routing of an HTTP request: to the episode, to the gateway, or unchanged.

`node/routing.cjs` does the same for Node.
"""

from __future__ import annotations

import functools
import json
import os
import re
import sys
import threading
from types import FrameType
from typing import Any, Mapping, NamedTuple
from urllib.parse import urlsplit

from . import unrouted
from .link import Link, current

_MODEL_PATH = re.compile(r"/(chat/completions|responses|v1/messages)/?$")
_GEMINI_PATH = re.compile(r"/(models|tunedModels|endpoints)/.+(:|%3[Aa])(generateContent|streamGenerateContent)$")
_MCP_METHOD = re.compile(
    rb'"method"\s*:\s*"(?:initialize|server/discover|tools/(?:list|call)|(?:resources|prompts)/[a-z/]+)"'
)
_OWN_HEADERS = ("host", "origin")


class Route(NamedTuple):
    """The URL and the headers with which a request is redirected."""

    url: str
    headers: dict[str, str]
    is_mcp: bool


def route(method: str, url: str, headers: Mapping[str, Any], body: bytes, *, blocks: bool) -> Route | None:
    """Return where to redirect a request, or None to leave it alone. `blocks` says that the client is synchronous."""
    unrouted.check(method, url, body)
    if (link := current()) is None or not url.startswith("http"):
        return None
    found = _route(link, method, url, headers, body)
    if found and blocks and link.thread is threading.current_thread():
        link.ask("block")
    return found


def _route(link: Link, method: str, url: str, headers: Mapping[str, Any], body: bytes) -> Route | None:
    given = {name.lower(): value for name, value in headers.items()}
    passed = {name: value for name, value in given.items() if name not in _OWN_HEADERS}
    parts = urlsplit(url)
    if url.startswith(link.origin + "/"):
        return Route(url, passed, parts.path.startswith(link.episode_path))
    if parts.path.startswith(link.episode_path):  # an SSE client joins our path to the real server's origin
        return Route(f"{link.origin}{parts.path}?{parts.query}", passed, True)
    if (method == "POST" and _is_model_call(parts.path, body)) or _is_side_call(f"{method} {parts.path}", given, body):
        return Route(f"{link.gateway}/fixed", {**passed, "x-aw-bridge-url": url}, False)
    if url not in link.routes:
        _look_up(link, method, url, given, body)
    target = link.routes.get(url)
    return Route(target, passed, True) if target else None


def _is_model_call(path: str, body: bytes) -> bool:
    if api := _MODEL_PATH.search(path):
        return api[1] == "chat/completions" or b'"model"' in body
    return _GEMINI_PATH.search(path) is not None


@functools.lru_cache(maxsize=None)
def side_call_patterns() -> dict[str, str]:
    """Return the patterns of requests for embeddings and the like, each with the service's path as a group.

    The paths of `with_model` are too common to go by alone: the request must name a model, or come from a known SDK.
    """
    with open(os.path.join(os.path.dirname(__file__), os.pardir, "side_calls.json"), encoding="utf-8") as file:
        patterns: dict[str, str] = json.load(file)
    return patterns


def _is_side_call(request: str, headers: Mapping[str, Any], body: bytes) -> bool:
    patterns, names_model = side_call_patterns(), b'"model"' in body or "x-stainless-lang" in headers
    return bool(re.search(patterns["always"], request) or (names_model and re.search(patterns["with_model"], request)))


def _look_up(link: Link, method: str, url: str, headers: dict[str, Any], body: bytes) -> None:
    """If a request opens an MCP connection, ask the run where it goes, and store the answer in `link.routes`."""
    takes_events = "text/event-stream" in str(headers.get("accept"))
    origin = urlsplit(url).netloc
    if method == "GET" and takes_events:
        transport, is_sure = "sse", _is_called_by("mcp.client.sse") or urlsplit(url).path.rstrip("/").endswith("/sse")
    elif method == "POST" and b'"jsonrpc"' in body and _MCP_METHOD.search(body):
        if not takes_events and origin in link.real_streams:
            return
        transport, is_sure = "http", True
    else:
        return
    launch = {"transport": transport, "url": url, "headers": {name: str(value) for name, value in headers.items()}}
    answer = link.ask("open", launch=launch, is_sure=is_sure)
    if answer.get("keep") and transport == "sse":
        link.real_streams.add(origin)
    if answer:
        link.routes[url] = answer.get("url")


def _is_called_by(module: str) -> bool:
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_globals.get("__name__") != module:
        frame = frame.f_back
    return frame is not None
