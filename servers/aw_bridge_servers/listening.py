"""Owning a port: binding it, guarding it against DNS rebinding, and running an ASGI app on it."""

import asyncio
import errno
import logging
import os
import socket
from collections.abc import AsyncIterator, Generator
from contextlib import asynccontextmanager, contextmanager, suppress
from urllib.parse import urlsplit

import anyio
import uvicorn
from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from aw_bridge.models.file_limit import allow_many_connections
from aw_bridge.util.errors import InputError
from aw_bridge.util.limits import MAX_MODEL_BYTES, MAX_REQUEST_BYTES
from aw_bridge_servers.body_limit import BodyLimit
from aw_bridge_servers.mcp.urls import as_address, is_loopback

_BACKLOG = 4096


def listen(host: str, port: int) -> socket.socket:
    """Bind a port, or any free one for 0. Raises InputError if that fails."""
    allow_many_connections()
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=_BACKLOG
        )
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        hint = " Choose another with --port." if error.errno == errno.EADDRINUSE else ""
        raise InputError(f"Can't listen on {host}, port {port}: {cause}.{hint}") from None
    # Connections inherit this. Without it a reply in two writes waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def web_server(app: ASGIApp, host: str) -> uvicorn.Server:
    """Return a server for an app, with a limit on request bodies and a guard against DNS rebinding."""
    return uvicorn.Server(server_config(BodyLimit(app, MAX_MODEL_BYTES), host))


def server_config(app: ASGIApp, host: str, *, any_name: bool = False, websockets: bool = False) -> uvicorn.Config:
    """Return uvicorn's config for an app, guarded against DNS rebinding. The app has to limit bodies itself.

    `any_name` accepts any Host header. It is for an app that asks for a secret, which a rebound page lacks.
    """
    guarded = _HostGuard(app, host, any_name)
    logging.getLogger("uvicorn.error").addFilter(_is_worth_logging)
    return uvicorn.Config(
        guarded,
        lifespan="off",
        ws="websockets-sansio" if websockets else "none",
        ws_max_size=MAX_REQUEST_BYTES,
        ws_per_message_deflate=False,  # it would take 300 kB for each session
        log_config=None,
        access_log=False,
        timeout_graceful_shutdown=2,
        backlog=_BACKLOG,
    )


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """Whether to log a record. Uvicorn reports a request that a shutdown cuts off as a crash, which it is not."""
    is_cut_off = record.exc_info and record.exc_info[0] is asyncio.CancelledError
    return not (is_cut_off or "graceful shutdown exceeded" in str(record.msg))


@asynccontextmanager
async def serving(app: ASGIApp, listener: socket.socket) -> AsyncIterator[None]:
    """Serve an app in the background for the duration of the block."""
    server = _WithoutSignals(server_config(BodyLimit(app, MAX_MODEL_BYTES), listener.getsockname()[0]))

    async def serve() -> None:
        with anyio.CancelScope(shield=True):  # uvicorn cleans up only if it is asked to stop
            await server.serve([listener])

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(serve)
        try:
            yield
        finally:
            server.should_exit = True


class _WithoutSignals(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Generator[None]:
        yield


class _HostGuard:
    """Refuses requests that a web page sent, or that came under a name which is not this machine's."""

    def __init__(self, app: ASGIApp, host: str, any_name: bool) -> None:
        self._app = app
        self._any_name = any_name
        self._loopback_only = is_loopback(host)
        self._names = {host.lower(), socket.gethostname().lower()}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        app = self._app
        if not (self._any_name or self._is_ours(_hostname(f"//{headers.get('host', '')}"))):
            app = PlainTextResponse("This Host is not served here. Use the address given to --host.", 421)
        elif not all(is_loopback(_hostname(origin)) for origin in headers.getlist("origin")):
            app = PlainTextResponse("Requests from this Origin are not allowed.", 403)
        with suppress(ClientDisconnect):  # while it sent its body
            await app(scope, receive, send)

    def _is_ours(self, host: str) -> bool:
        # Rebinding needs a name, so off loopback any plain address will do.
        return is_loopback(host) or (not self._loopback_only and (host in self._names or as_address(host) is not None))


def _hostname(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""
