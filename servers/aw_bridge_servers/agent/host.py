"""A run's two loopback ports. One speaks HTTP, for MCP and the gateway; the other serves the hook and its relay."""

import json
import logging
import re
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, asynccontextmanager, contextmanager, suppress
from typing import Any, Protocol, cast

import anyio
from anyio.abc import SocketListener, SocketStream, TaskGroup, TaskStatus
from anyio.streams.buffered import BufferedByteReceiveStream
from mcp.server.stdio import stdio_server
from starlette.responses import PlainTextResponse
from starlette.types import Receive, Scope, Send

from aw_bridge.engine.errors import InputError
from aw_bridge.engine.values import JSON
from aw_bridge_servers.gateway.app import Caller, Gateway
from aw_bridge_servers.hook.environment import RELAY, VARIABLES
from aw_bridge_servers.listening import listen, serving
from aw_bridge_servers.mcp import server as mcp
from aw_bridge_servers.mcp import urls
from aw_bridge_servers.mcp.http import Endpoints

logger = logging.getLogger(__name__)
_GATEWAY = re.compile(r"/p/(?P<token>[^/]+)/(?P<route>\w+)(?P<rest>/.*)?")
_MOST_LINE_BYTES = 64 << 20
_GONE = (anyio.BrokenResourceError, anyio.ClosedResourceError, anyio.IncompleteRead, anyio.DelimiterNotFound)
_ENDED = "this episode has ended"


class Guest(Caller, Protocol):
    """One running agent."""

    episode_id: str
    token: str
    """Known only to the agent, since the gateway goes wherever it is told to."""

    def answer(self, question: JSON) -> JSON:
        """For the hook. `server` in the answer to `connect` has the connection served as that server."""

    async def desk(self, server: str) -> mcp.Desk:
        """The agent is contacting this server. Raises InputError if it can't be served."""


class Host:
    def __init__(self, tasks: TaskGroup, gateway: Gateway, web: socket.socket, control: socket.socket) -> None:
        self.origin = urls.origin(*web.getsockname())
        self.gateway = gateway
        self._port = control.getsockname()[1]
        self._tasks = tasks
        self._by_token: dict[str, Guest] = {}
        self._by_episode: dict[str, Guest] = {}
        self._endpoints: dict[tuple[mcp.Desk, str], Endpoints] = {}
        self._starting = anyio.Lock(fast_acquire=True)

    def link(self, guest: Guest) -> JSON:
        """What the hook needs to know."""
        return {
            "origin": self.origin,
            "episode_path": f"/e/{guest.episode_id}/",
            "gateway": f"{self.origin}/p/{guest.token}",
            "port": self._port,
            "token": guest.token,
            "relay": RELAY,
            "variables": VARIABLES,
        }

    @contextmanager
    def serving(self, guest: Guest) -> Iterator[None]:
        self._by_token[guest.token] = self._by_episode[guest.episode_id] = guest
        try:
            yield
        finally:
            del self._by_token[guest.token], self._by_episode[guest.episode_id]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if (match := _GATEWAY.fullmatch(scope["path"])) and (guest := self._by_token.get(match["token"])):
            return await self.gateway.handle(guest, match["route"], match["rest"] or "", scope, receive, send)
        try:
            if not (
                (match := urls.ROUTE.fullmatch(scope["path"])) and (guest := self._by_episode.get(match["episode"]))
            ):
                raise InputError(_ENDED)
            endpoints = await self._endpoints_of(guest, match["server"])
        except InputError as error:
            return await PlainTextResponse(f"aw-bridge: {error}", 404)(scope, receive, send)
        scope["path_params"] = match.groupdict()
        return await endpoints(scope, receive, send)

    async def _endpoints_of(self, guest: Guest, server: str) -> Endpoints:
        key = await guest.desk(server), server
        async with self._starting:
            if key not in self._endpoints:
                self._endpoints[key] = await self._tasks.start(_keep_running, Endpoints(*key))
        return self._endpoints[key]

    async def control(self, stream: SocketStream) -> None:
        async with stream:
            lines = _Lines(stream)
            try:
                question = json.loads(await anext(lines))
                guest = self._by_token.get(question["token"])
            except (StopAsyncIteration, ValueError, TypeError, KeyError):
                return  # not the hook
            try:
                await self._converse(guest, question, lines)
            except Exception:  # one connection must not take the run down
                logger.exception("A connection of the agent's failed")

    async def _converse(self, guest: Guest | None, question: JSON, lines: "_Lines") -> None:
        desk = None
        answer = guest.answer(question) if guest else {"error": _ENDED}
        if guest and question["ask"] == "connect" and "server" in answer:
            try:
                desk = await guest.desk(answer["server"])
            except InputError as error:
                answer = {"error": str(error)}
        await lines.write(json.dumps(answer) + "\n")
        if guest and desk:
            caller = mcp.Caller(guest.episode_id)
            server = mcp.SimulatedServer(desk, answer["server"], lambda context: caller).sdk
            async with stdio_server(cast(Any, lines), cast(Any, lines)) as (incoming, outgoing):
                await server.run(incoming, outgoing, server.create_initialization_options())


class _Lines:
    """A socket as the two text files that the SDK's stdio transport takes."""

    def __init__(self, stream: SocketStream) -> None:
        self._stream = stream
        self._buffered = BufferedByteReceiveStream(stream)

    def __aiter__(self) -> "_Lines":
        return self

    async def __anext__(self) -> str:
        try:
            return (await self._buffered.receive_until(b"\n", _MOST_LINE_BYTES)).decode(errors="replace")
        except _GONE:
            raise StopAsyncIteration from None

    async def write(self, text: str) -> None:
        with suppress(*_GONE):
            await self._stream.send(text.encode())

    async def flush(self) -> None:
        return


async def _keep_running(endpoints: Endpoints, *, task_status: TaskStatus[Endpoints]) -> None:
    async with endpoints.manager.run():
        task_status.started(endpoints)
        await anyio.sleep_forever()


@asynccontextmanager
async def open_host(gateway: Gateway) -> AsyncIterator[Host]:
    with listen(urls.DEFAULT_HOST, 0) as web, listen(urls.DEFAULT_HOST, 0) as control:
        async with aclosing(gateway), anyio.create_task_group() as tasks:
            host = Host(tasks, gateway, web, control)
            tasks.start_soon((await SocketListener.from_socket(control)).serve, host.control)
            try:
                async with serving(host, web):
                    yield host
            finally:
                tasks.cancel_scope.cancel()
