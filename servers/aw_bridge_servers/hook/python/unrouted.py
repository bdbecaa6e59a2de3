"""Calls to model APIs that the gateway can't route. The run is asked about each before it leaves, and may forbid it.

`../unrouted_apis.json` has each API's patterns, which match "POST host/path" or "WEBSOCKET host/path?query". A
`request_with_model` is too common a path to go by alone, so the body has to name a model too. `node/unrouted.cjs` does
the same for Node.
"""

from __future__ import annotations

import functools
import json
import os
import re
from typing import Any, Callable
from urllib.parse import unquote, urlsplit

from .imports import around
from .link import current

_GRPC_CALLS = {
    "_UnaryUnaryMultiCallable": "_prepare",
    "_UnaryStreamMultiCallable": "__call__",
    "_SingleThreadedUnaryStreamMultiCallable": "__call__",
    "_StreamStreamMultiCallable": "__call__",
    "UnaryUnaryMultiCallable": "__call__",
    "UnaryStreamMultiCallable": "__call__",
    "StreamStreamMultiCallable": "__call__",
}
"""The classes of gRPC's blocking and async channels, each with the method that every call passes through."""


def check(method: str, url: str, body: bytes = b"") -> None:
    """Raise ConnectionRefusedError if this request is to such an API, and the run forbids it."""
    if (link := current()) is None or not (method == "POST" or url.startswith(("ws:", "wss:"))):
        return
    parts = urlsplit(url)
    path = unquote(parts.path).replace(urlsplit(link.gateway).path, "")  # the gateway's path holds a secret
    address = parts.netloc.rpartition("@")[2] + path
    request = f"POST {address}" if method == "POST" else f"WEBSOCKET {address}?{parts.query}"
    kinds = ("request", "request_with_model") if b'"model"' in body else ("request",)
    for api, patterns in _apis().items():
        if any(kind in patterns and re.search(patterns[kind], request) for kind in kinds):
            link.ask("unrouted", api=api, url=address)
            return


@functools.lru_cache(maxsize=None)
def _apis() -> dict[str, dict[str, str]]:
    with open(os.path.join(os.path.dirname(__file__), os.pardir, "unrouted_apis.json"), encoding="utf-8") as file:
        apis: dict[str, dict[str, str]] = json.load(file)
    return apis


def _patch_botocore(module: Any) -> None:
    @around(module.URLLib3Session, "send")
    def send(original: Callable[..., Any], session: Any, request: Any) -> Any:
        check(request.method, request.url)
        return original(session, request)


def _patch_websocket_urls(parser: str, module: Any) -> None:
    """Patch the function with which each of a WebSocket library's clients reads its URL before it connects."""

    def parse(original: Callable[..., Any], url: Any, *more: Any, **named: Any) -> Any:
        check("GET", str(url))
        return original(url, *more, **named)

    if hasattr(module, parser):
        around(module, parser)(parse)


def _patch_grpc(module: Any) -> None:
    def call(original: Callable[..., Any], stub: Any, *arguments: Any, **keywords: Any) -> Any:
        check("POST", os.fsdecode(getattr(stub, "_method", "")))
        return original(stub, *arguments, **keywords)

    for kind, method in _GRPC_CALLS.items():
        if hasattr(getattr(module, kind, None), method):
            around(getattr(module, kind), method)(call)


PATCHES: dict[str, Callable[[Any], None]] = {
    "botocore.httpsession": _patch_botocore,
    "websockets.uri": functools.partial(_patch_websocket_urls, "parse_uri"),
    "websocket._url": functools.partial(_patch_websocket_urls, "parse_url"),
    "grpc._channel": _patch_grpc,
    "grpc.aio._channel": _patch_grpc,
}
"""The patches of the libraries that no request is redirected from. Those in `http_clients` are checked there."""
