"""A run's two loopback ports. One speaks HTTP, for MCP and the gateway; the other serves the hook and its relay."""

import json
import logging
import re
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import aclosing, asynccontextmanager, contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple, cast

import anyio
from anyio.abc import SocketListener, SocketStream, TaskGroup, TaskStatus
from anyio.streams.buffered import BufferedByteReceiveStream
from mcp.server.stdio import stdio_server
from starlette.responses import PlainTextResponse
from starlette.types import Receive, Scope, Send

from aw_bridge.engine.log.steps import Step
from aw_bridge.util.errors import InputError
from aw_bridge.util.values import JSON
from aw_bridge_servers.agent.function_calls import serve_function_call
from aw_bridge_servers.gateway.app import Gateway
from aw_bridge_servers.gateway.caller import GatewayCaller
from aw_bridge_servers.hook.environment import RELAY, VARIABLES
from aw_bridge_servers.listening import listen, serving
from aw_bridge_servers.mcp import server as mcp
from aw_bridge_servers.mcp import urls
from aw_bridge_servers.mcp.http import Endpoints

logger = logging.getLogger(__name__)
_GATEWAY = re.compile(r"/p/(?P<token>[^/]+)/(?P<route>\w+)(?P<rest>/.*)?")
_MAX_LINE_BYTES = 64 << 20
_GONE = (anyio.BrokenResourceError, anyio.ClosedResourceError, anyio.IncompleteRead, anyio.DelimiterNotFound)
_ENDED = "this episode has ended"


class AgentConnection(NamedTuple):
    """Where the host sends the traffic of one running agent."""

    episode_id: str
    token: str
    """A secret that only the agent knows. It guards the gateway, which forwards to wherever it is told to."""
    answer_hook: Callable[[JSON], JSON]
    """Answers a question from the hook. If the answer to `connect` or `call` has a `server`, that is served next."""
    handler_for: Callable[[str], Awaitable[mcp.CallHandler]]
    """Called when the agent contacts a server. Raises InputError if that server can't be served."""
    model_calls: GatewayCaller


class Host:
    """Routes the traffic on a run's two ports to the agents that are running. It is the web port's ASGI app."""

    def __init__(self, tasks: TaskGroup, gateway: Gateway, web: socket.socket, control: socket.socket) -> None:
        self.origin = urls.origin(*web.getsockname())
        self.gateway = gateway
        self.link_settings: Callable[[], JSON] = dict
        """Returns further settings for the hook of an agent that is about to start."""
        self._port = control.getsockname()[1]
        self._tasks = tasks
        self._by_token: dict[str, AgentConnection] = {}
        self._by_episode: dict[str, AgentConnection] = {}
        self._endpoints: dict[tuple[mcp.CallHandler, str], Endpoints] = {}
        self._starting = anyio.Lock(fast_acquire=True)

    def link(self, agent: AgentConnection) -> JSON:
        """Return the settings with which an agent's hook reaches the run."""
        return {
            "origin": self.origin,
            "episode_path": f"/e/{agent.episode_id}/",
            "gateway": f"{self.origin}/p/{agent.token}",
            "port": self._port,
            "token": agent.token,
            "relay": RELAY,
            "variables": VARIABLES,
            **self.link_settings(),
        }

    @contextmanager
    def serving(self, agent: AgentConnection) -> Iterator[None]:
        """Accept an agent's traffic for the duration of the block."""
        self._by_token[agent.token] = self._by_episode[agent.episode_id] = agent
        try:
            yield
        finally:
            del self._by_token[agent.token], self._by_episode[agent.episode_id]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if (match := _GATEWAY.fullmatch(scope["path"])) and (agent := self._by_token.get(match["token"])):
            route, rest = match["route"], match["rest"] or ""
            return await self.gateway.handle(agent.model_calls, route, rest, scope, receive, send)
        match = urls.ROUTE.fullmatch(scope["path"])
        try:
            if not (match and (agent := self._by_episode.get(match["episode"]))):
                raise InputError(_ENDED)
            endpoints = await self._endpoints_of(agent, match["server"])
        except InputError as error:
            return await PlainTextResponse(f"aw-bridge: {error}", 404)(scope, receive, send)
        scope["path_params"] = match.groupdict()
        return await endpoints(scope, receive, send)

    async def _endpoints_of(self, agent: AgentConnection, server: str) -> Endpoints:
        key = await agent.handler_for(server), server
        async with self._starting:
            if key not in self._endpoints:
                self._endpoints[key] = await self._tasks.start(_keep_running, Endpoints(*key))
        return self._endpoints[key]

    async def control(self, stream: SocketStream) -> None:
        """Serve one connection to the control port, from the hook or from its relay."""
        async with stream:
            lines = _Lines(stream)
            try:
                question = json.loads(await anext(lines))
                agent = self._by_token.get(question["token"])
            except (StopAsyncIteration, ValueError, TypeError, KeyError):
                return  # not the hook
            try:
                await self._answer_question(agent, question, lines)
            except Exception:  # one connection must not take the run down
                logger.exception("A connection of the agent's failed")

    async def _answer_question(self, agent: AgentConnection | None, question: JSON, lines: "_Lines") -> None:
        handler = None
        answer = agent.answer_hook(question) if agent else {"error": _ENDED}
        if agent and question["ask"] == "call" and "server" in answer:
            await serve_function_call(partial(_call, agent, answer["server"], question), lines, lines.write)
            return
        if agent and question["ask"] == "connect" and "server" in answer:
            try:
                handler = await agent.handler_for(answer["server"])
            except InputError as error:
                answer = {"error": str(error)}
        await lines.write(json.dumps(answer) + "\n")
        if agent and handler:
            caller = mcp.Caller(agent.episode_id)
            server = mcp.SimulatedServer(handler, answer["server"], lambda context: caller).sdk
            async with stdio_server(cast(Any, lines), cast(Any, lines)) as (incoming, outgoing):
                await server.run(incoming, outgoing, server.create_initialization_options())


async def _call(agent: AgentConnection, server: str, question: JSON) -> Step:
    handler = await agent.handler_for(server)
    return await handler.call(agent.episode_id, server, question["function"]["listing"]["name"], question["arguments"])


class _Lines:
    """Adapts a socket to the two text files that the SDK's stdio transport takes."""

    def __init__(self, stream: SocketStream) -> None:
        self._stream = stream
        self._buffered = BufferedByteReceiveStream(stream)

    def __aiter__(self) -> "_Lines":
        return self

    async def __anext__(self) -> str:
        try:
            return (await self._buffered.receive_until(b"\n", _MAX_LINE_BYTES)).decode(errors="replace")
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
    """Listen on two free loopback ports, and yield the host that serves them."""
    with listen(urls.DEFAULT_HOST, 0) as web, listen(urls.DEFAULT_HOST, 0) as control:
        async with aclosing(gateway), anyio.create_task_group() as tasks:
            host = Host(tasks, gateway, web, control)
            tasks.start_soon((await SocketListener.from_socket(control)).serve, host.control)
            try:
                async with serving(host, web):
                    yield host
            finally:
                tasks.cancel_scope.cancel()
