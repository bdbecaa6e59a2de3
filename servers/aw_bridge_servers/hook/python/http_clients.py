"""Patches for the HTTP libraries. A request is redirected below the code that made it, which still sees its own URL."""

from __future__ import annotations

import json
from typing import Any, Callable

from .imports import around
from .link import current
from .routing import route

_NO_TIMEOUTS = dict.fromkeys(("connect", "read", "write", "pool"))


def _as_bytes(body: Any) -> bytes:
    return body if isinstance(body, bytes) else body.encode(errors="replace") if isinstance(body, str) else b""


def _note_timeout(method: str, seconds: Any) -> None:
    if (link := current()) and method.upper() == "POST":
        link.note_timeout("http", seconds if isinstance(seconds, (int, float)) else None)


def patch_httpx(module: Any) -> None:
    """Redirect the requests of httpx or httpx2, which both MCP SDKs and the providers' clients use."""

    def redirected(request: Any, *, blocks: bool) -> Any:
        body = getattr(request, "_content", b"")
        found = route(request.method, str(request.url), request.headers, body, blocks=blocks)
        if found is None:
            return request
        if found.is_mcp:
            _note_timeout(request.method, request.extensions.get("timeout", {}).get("read"))
        extensions = {**request.extensions, "timeout": _NO_TIMEOUTS} if found.is_mcp else request.extensions
        return module.Request(
            request.method,
            found.url,
            headers={**found.headers, "host": module.URL(found.url).netloc.decode()},
            stream=request.stream,
            extensions=extensions,
        )

    @around(module.Client, "_send_single_request")
    def send(original: Callable[..., Any], client: Any, request: Any) -> Any:
        response = original(client, redirected(request, blocks=True))
        response.request = request
        return response

    @around(module.AsyncClient, "_send_single_request")
    async def send_async(original: Callable[..., Any], client: Any, request: Any) -> Any:
        response = await original(client, redirected(request, blocks=False))
        response.request = request
        return response

    def without_proxy(original: Callable[..., Any], client: Any, url: Any) -> Any:
        link = current()
        return client._transport if link and str(url).startswith(link.origin + "/") else original(client, url)

    for kind in (module.Client, module.AsyncClient):
        around(kind, "_transport_for_url")(without_proxy)


def patch_requests(module: Any) -> None:
    """Redirect the requests of `requests`."""

    @around(module.Session, "send")
    def send(original: Callable[..., Any], session: Any, request: Any, **keywords: Any) -> Any:
        if found := route(request.method, request.url, request.headers, _as_bytes(request.body), blocks=True):
            request = request.copy()
            request.url, request.headers = found.url, type(request.headers)(found.headers)
            keywords["proxies"] = {}
            if found.is_mcp:
                timeout, keywords["timeout"] = keywords.get("timeout"), None
                _note_timeout(request.method, timeout[1] if isinstance(timeout, tuple) else timeout)
        return original(session, request, **keywords)


def patch_urllib(module: Any) -> None:
    """Redirect the requests of `urllib.request`."""

    @around(module.OpenerDirector, "open")
    def send(
        original: Callable[..., Any], opener: Any, fullurl: Any, data: Any = None, *more: Any, **named: Any
    ) -> Any:
        if current() is None:
            return original(opener, fullurl, data, *more, **named)
        request = module.Request(fullurl) if isinstance(fullurl, str) else fullurl
        request.data = request.data if data is None else data
        method = request.get_method()
        if found := route(method, request.full_url, dict(request.header_items()), _as_bytes(request.data), blocks=True):
            request, opener = module.Request(found.url, request.data, found.headers, method=method), direct
            if found.is_mcp:
                _note_timeout(method, more[0] if more else named.get("timeout"))
                more, named = (), {"timeout": None}
        return original(opener, request, None, *more, **named)

    direct = module.OpenerDirector()
    for handler in (module.HTTPHandler, module.HTTPDefaultErrorHandler, module.HTTPErrorProcessor):
        direct.add_handler(handler())


def patch_aiohttp(module: Any) -> None:
    """Redirect the requests of aiohttp."""

    @around(module.ClientSession, "_request")
    def send(original: Callable[..., Any], session: Any, method: str, str_or_url: Any, **keywords: Any) -> Any:
        if current() is None:
            return original(session, method, str_or_url, **keywords)
        url = session._build_url(str_or_url).update_query(keywords.get("params") or {})
        value = keywords.get("json")
        body = _as_bytes(keywords.get("data") if value is None else json.dumps(value, default=str, skipkeys=True))
        headers = {**session.headers, **dict(keywords.get("headers") or {})}
        if found := route(method.upper(), str(url), headers, body, blocks=False):
            str_or_url = found.url
            keywords.update(headers=found.headers, params=None, proxy=None)
            if found.is_mcp:
                timeout = keywords.get("timeout") or session.timeout
                _note_timeout(method, getattr(timeout, "total", timeout))
                keywords["timeout"] = module.ClientTimeout()
        return original(session, method, str_or_url, **keywords)
