"""Every server of a world, over streamable HTTP and SSE."""

import json
import secrets
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress

from mcp.server.sse import SseServerTransport
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from aw_bridge.engine.episodes.router import EpisodeRouter
from aw_bridge.engine.store.store import check_episode_id
from aw_bridge.util.errors import InputError
from aw_bridge.util.limits import MAX_REQUEST_BYTES
from aw_bridge_servers.body_limit import BodyLimit
from aw_bridge_servers.mcp.server import Caller, CallHandler, Context, SimulatedServer
from aw_bridge_servers.mcp.urls import ROUTE

_SESSION = "mcp-session-id"
_VERSION = "mcp-protocol-version"


class Endpoints:
    """The ASGI app for one server's two transports.

    Streamable HTTP is stateless for every protocol revision: the URL names the episode, so a restart loses nothing and
    an abandoned client leaves nothing behind. A handshake still gets a session id, but only as a label, by which a
    cancellation that arrives in another request finds the call that it means.
    """

    def __init__(self, handler: CallHandler, name: str) -> None:
        self._server = SimulatedServer(handler, name, _caller)
        self.manager = StreamableHTTPSessionManager(
            self._server.sdk, stateless=True, max_request_body_size=MAX_REQUEST_BYTES
        )
        self._sse = SseServerTransport("/messages", max_request_body_size=MAX_REQUEST_BYTES)
        self._limited = BodyLimit(self._respond, MAX_REQUEST_BYTES)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._limited(scope, receive, send)

    async def _respond(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        endpoint, method = scope["path_params"]["endpoint"], scope["method"]
        # A config's bare URL does not say which transport its client will speak, so both URLs take both.
        is_streamable = _SESSION in headers or _VERSION in headers
        if endpoint == "messages":
            await self._sse.handle_post_message(scope, receive, send)
        elif method == "GET" and (endpoint == "sse" or not is_streamable) and _SESSION not in headers:
            await self._serve_sse(scope, receive, send)
        elif method == "DELETE" and _SESSION in headers:
            await PlainTextResponse("")(scope, receive, send)
        else:
            receive = self._noting_cancellation(scope, receive)
            await self.manager.handle_request(scope, receive, send if is_streamable else _adding_session_id(send))

    async def _serve_sse(self, scope: Scope, receive: Receive, send: Send) -> None:
        root = scope["path"].rstrip("/").rpartition("/")[0]
        sdk = self._server.sdk
        async with self._sse.connect_sse({**scope, "root_path": root}, receive, send) as (incoming, outgoing):
            await sdk.run(incoming, outgoing, sdk.create_initialization_options())

    def _noting_cancellation(self, scope: Scope, receive: Receive) -> Receive:
        async def receive_and_note() -> Message:
            message = await receive()
            if b"notifications/cancelled" in message.get("body", b""):
                with suppress(ValueError, KeyError, TypeError, RecursionError):  # the SDK answers a malformed one
                    notice = json.loads(message["body"])
                    if notice["method"] == "notifications/cancelled":
                        self._server.cancel(_caller_of(scope), notice["params"]["requestId"])
            return message

        return receive_and_note


def _adding_session_id(send: Send) -> Send:
    """Wrap `send` so that a successful response gets a new session id."""

    async def send_labelled(message: Message) -> None:
        if message["type"] == "http.response.start" and message["status"] == 200:
            message["headers"] = [*message["headers"], (_SESSION.encode(), secrets.token_hex(16).encode())]
        await send(message)

    return send_labelled


def _caller_of(scope: Scope) -> Caller:
    return Caller(scope["path_params"]["episode"], Headers(scope=scope).get(_SESSION))


def _caller(context: Context) -> Caller:
    assert context.request is not None
    return _caller_of(context.request.scope)


@asynccontextmanager
async def http_app(router: EpisodeRouter, api: ASGIApp | None = None) -> AsyncIterator[ASGIApp]:
    """Yield an ASGI app that serves every server of the router's world, and `api` under /api/."""
    servers = {name: Endpoints(router, name) for name in router.world.servers}

    def route(scope: Scope) -> ASGIApp:
        if api and scope["path"].removeprefix(scope["root_path"]).startswith(("/api/", "/openapi.json")):
            return api
        if not (match := ROUTE.fullmatch(scope["path"])):
            return PlainTextResponse(f"Use /e/EPISODE/SERVER/mcp or .../sse. Servers: {', '.join(servers)}.", 404)
        scope["path_params"] = match.groupdict()
        try:
            check_episode_id(match["episode"])
        except InputError as error:
            return PlainTextResponse(str(error), 400)
        try:
            router.world.server(match["server"])
        except InputError as error:
            return PlainTextResponse(str(error), 404)
        return servers[match["server"]]

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        await route(scope)(scope, receive, send)

    async with AsyncExitStack() as stack:
        for endpoints in servers.values():
            await stack.enter_async_context(endpoints.manager.run())
        yield app
