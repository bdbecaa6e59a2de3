"""Patches for the MCP SDK, 1.x and 2.x: stdio servers, and timeouts. `http_clients` catches its HTTP transports."""

from __future__ import annotations

import json
import os
from typing import Any, Callable

from .imports import around
from .link import LAUNCH, Link, current, recorded_function

_TIMED_OUT = "Request 'tools/call' timed out"


def patch_stdio(module: Any) -> None:
    """Start the relay in place of each stdio server."""

    @around(module, "stdio_client")
    def stdio_client(original: Callable[..., Any], server: Any, *arguments: Any, **keywords: Any) -> Any:
        if link := current():
            command, cwd = [server.command, *server.args], os.path.abspath(server.cwd or ".")
            own = [name for name, value in (server.env or {}).items() if os.environ.get(name) != value]
            launch = json.dumps({"launch": {"transport": "stdio", "command": command, "cwd": cwd, "own": own}})
            env = {**(server.env or {}), LAUNCH: launch}
            relay = {"command": link.relay[0], "args": link.relay[1:], "env": env, "cwd": None}
            server = server.model_copy(update=relay)
        return original(server, *arguments, **keywords)


def patch_websocket(module: Any) -> None:
    """Report a WebSocket connection, which the hook can't redirect."""

    @around(module, "websocket_client")
    def websocket_client(original: Callable[..., Any], url: str) -> Any:
        if link := current():
            link.ask("escape", how="it opens a server over WebSocket", url=url)
        return original(url)


def _report_if_inside_a_function(link: Link, method: str) -> None:
    """Report an MCP call that a real function tool makes, since the two would be recorded as separate steps."""
    if method == "tools/call" and (name := recorded_function.get()):
        link.ask("nested", name=name)


def patch_session(module: Any) -> None:
    """Lift the request timeout of SDK 1.x, and tell the run what it was."""

    def send_request(
        original: Callable[..., Any], session: Any, request: Any, result_type: Any, *more: Any, **keywords: Any
    ) -> Any:
        if link := current():
            _report_if_inside_a_function(link, getattr(getattr(request, "root", request), "method", ""))
            usual = vars(session).setdefault("_lifted_timeout", session._session_read_timeout_seconds)
            timeout = keywords.pop("request_read_timeout_seconds", None) or (more and more[0]) or usual
            session._session_read_timeout_seconds = None
            more = more and (None, *more[1:])
            seconds = timeout.total_seconds() if timeout else None
            message = f"Timed out while waiting for response to ClientRequest. Waited {seconds} seconds."
            link.note_timeout("client", seconds, 408, message)
        return original(session, request, result_type, *more, **keywords)

    if hasattr(getattr(module, "BaseSession", None), "send_request"):
        around(module.BaseSession, "send_request")(send_request)


def patch_dispatcher(module: Any) -> None:
    """Lift the request timeout of SDK 2.x, and tell the run what it was."""

    @around(module.JSONRPCDispatcher, "send_raw_request")
    async def send(
        original: Callable[..., Any], owner: Any, method: str, params: Any, opts: Any = None, **more: Any
    ) -> Any:
        # A server that stays real may ignore the probe for the newest revision, which then has to time out.
        if (link := current()) is None or method == "server/discover":
            return await original(owner, method, params, opts, **more)
        _report_if_inside_a_function(link, method)
        link.note_timeout("client", (opts or {}).get("timeout"), module.REQUEST_TIMEOUT, _TIMED_OUT)
        opts = opts and {name: value for name, value in opts.items() if name != "timeout"}
        try:
            return await original(owner, method, params, opts, **more)
        except module.MCPError as error:
            if error.message == _TIMED_OUT and hasattr(module, "RequestTimeoutError"):
                raise module.RequestTimeoutError(code=error.code, message=error.message) from None
            raise


def patch_fastmcp(module: Any) -> None:
    """Lift FastMCP's handshake timeout. Pydantic AI sets five seconds, which a busy machine can miss."""

    @around(module.Client, "__init__")
    def create(original: Callable[..., Any], client: Any, *arguments: Any, **keywords: Any) -> None:
        original(client, *arguments, **keywords)
        if current():
            client._init_timeout = None
