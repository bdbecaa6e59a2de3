"""The HTTP service: authentication, health and metrics in front of the apps, and a shutdown that loses no call."""

import logging
import re
import socket
import time
import typing
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from types import FrameType
from typing import Any

import anyio
import uvicorn
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.datastructures import Headers
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from aw_bridge.engine.episodes.log import StepLimitError
from aw_bridge.engine.episodes.router import EpisodeRouter
from aw_bridge.engine.log.steps import Step, error_result
from aw_bridge.runner.session.clock import Busy
from aw_bridge.service.access import Access
from aw_bridge.service.episodes import TrainerEpisodes
from aw_bridge.service.metrics import Metrics
from aw_bridge.service.protocols.sessions import end_idle_sessions
from aw_bridge.util.errors import StoreError
from aw_bridge_servers.listening import server_config
from aw_bridge_servers.mcp.http import http_app

logger = logging.getLogger(__name__)
_ADDRESS = re.compile(r"\w+://[^\s,;)]*[^\s,;).:]|(?:\[[\w:]+\]|(?<![\w.-])[\w.-]+(?<!\.py)):\d{2,5}\b")
_UNAUTHORIZED = "Send the token as `Authorization: Bearer TOKEN`, or use a URL that was given out for the episode."


class ServiceRouter(EpisodeRouter):
    """Routes MCP calls. The agent may be a policy, so `max_steps` truncates, and errors name no address.

    It counts the calls under way. Over SSE a call outlasts its request, so counting requests is not enough.
    """

    def __init__(self, episodes: TrainerEpisodes) -> None:
        super().__init__(episodes.runtime, episodes.defaults.task, episodes.defaults.seed)
        self._episodes = episodes

    async def call(self, name: str, server: str, tool: str, arguments: Mapping[str, Any] | None) -> Step:
        with self._episodes.calls.counting():
            try:
                step = await super().call(name, server, tool, arguments)
            except StepLimitError:
                await self._episodes.end_at_step_limit(self._episodes.entry(name))
                raise
        if step.source == "simulator_error":  # the agent may be a policy, and a model server may load weights
            return step.model_copy(update={"result": error_result(_ADDRESS.sub("[its address]", step.text))})
        return step


class Protocol(typing.Protocol):
    """A trainer's wire protocol, as an ASGI app."""

    def takes(self, scope: Scope) -> bool:
        """Whether a request is the protocol's, and not for MCP or the episode API."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None: ...


@dataclass
class Service:
    """The ASGI app of `serve --http`. It admits each request, and passes it to the MCP servers or the episode API."""

    episodes: TrainerEpisodes
    router: ServiceRouter
    api: ASGIApp
    protocol: Protocol | None
    access: Access
    metrics: Metrics
    idle_seconds: float
    grace_seconds: float

    def __post_init__(self) -> None:
        self.runtime = self.episodes.runtime
        self.is_stopping = False
        self._posts = Busy()
        self._app: ASGIApp

    @property
    def is_busy(self) -> bool:
        return bool(self._posts.count or self.episodes.calls.count)

    async def serve(self, listener: socket.socket, host: str) -> None:
        """Serve on this socket until a signal ends the service."""
        with ExitStack() as afterwards:
            async with http_app(self.router, self.api) as self._app, anyio.create_task_group() as tasks:
                tasks.start_soon(self._unload_idle_episodes)
                if self.protocol:
                    tasks.start_soon(end_idle_sessions, self.episodes, self.idle_seconds)
                has_token, has_sockets = self.access.token is not None, self.protocol is not None
                server = _GracefulServer(self, server_config(self, host, any_name=has_token, websockets=has_sockets))
                # Uvicorn ends by raising the signal again, and SIGTERM would kill us before a cut-off call is recorded.
                afterwards.enter_context(server.capture_signals())
                await server.serve([listener])
                tasks.cancel_scope.cancel()

    async def _unload_idle_episodes(self) -> None:
        while True:
            await anyio.sleep(min(self.idle_seconds / 4, 10))
            self.runtime.unload_idle(self.idle_seconds)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with ExitStack() as counted:
            if (own := self._own_response(scope)) is None and scope.get("method") == "POST":
                counted.enter_context(self._posts.counting())
            if own is None and self.protocol and self.protocol.takes(scope):
                return await self.protocol(scope, receive, send)
            if own is None and scope["type"] == "websocket":
                own = JSONResponse({"error": "There is no WebSocket here. OpenEnv's is at /ws."}, 404)
            return await (own or self._app)(scope, receive, send)

    def _own_response(self, scope: Scope) -> Response | None:
        """Return the response to a request that is not passed on: a health check, metrics or a refusal."""
        path = None if self.protocol and self.protocol.takes(scope) else scope["path"]
        if path == "/health":
            status = self._health()
            return JSONResponse({"status": status}, 200 if status == "ok" else 503)
        try:
            if not self._admit(scope):
                return JSONResponse({"error": _UNAUTHORIZED}, 401, {"www-authenticate": "Bearer"})
        except StoreError:
            return JSONResponse({"error": "The store can't be read."}, 503)
        if path == "/metrics":
            return Response(self.metrics.as_text(), media_type=CONTENT_TYPE_LATEST)
        if self.is_stopping:
            return JSONResponse(
                {"error": "The server is shutting down. The episode stays open."}, 503, {"retry-after": "5"}
            )
        return None

    def _admit(self, scope: Scope) -> bool:
        if self.access.token is None:
            return True
        if has_token := any(map(self.access.is_token, Headers(scope=scope).getlist("authorization"))):
            # Remove the token, or the gateway would pass it on to the policy's server.
            scope["headers"] = [header for header in scope["headers"] if header[0] != b"authorization"]
        scope["root_path"] = self.access.keyed_root(scope["path"]) or ""
        return has_token or bool(scope["root_path"])

    def _health(self) -> str:
        """Return the status for /health. A model that is down does not count, since a restart would not fix it."""
        try:
            self.runtime.store.check()
        except StoreError:
            return "store_failed"
        return "stopping" if self.is_stopping else "ok"


class _GracefulServer(uvicorn.Server):
    """A server that waits for the calls under way before it begins to shut down.

    Uvicorn's own grace period doesn't help, since the MCP SDK's streams end as soon as it begins.
    """

    def __init__(self, service: Service, config: uvicorn.Config) -> None:
        super().__init__(config)
        self._service = service
        self._signal = self._signal_count = 0
        self._deadline = 0.0

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        if self.should_exit:
            super().handle_exit(sig, frame)
        self._signal, self._signal_count = sig, self._signal_count + 1

    async def on_tick(self, counter: int) -> bool:
        service = self._service
        if self._signal and not service.is_stopping:
            service.is_stopping, self._deadline = True, time.monotonic() + service.grace_seconds
            if service.is_busy:
                logger.info("Waiting up to %g s for the calls under way. Ctrl-C stops now.", service.grace_seconds)
        may_wait = service.is_busy and self._signal_count == 1 and time.monotonic() < self._deadline
        if self._signal and not self.should_exit and not may_wait:
            with suppress(StoreError):
                service.runtime.invalidate_calls_under_way("the server was shut down during a call. See --grace")
            super().handle_exit(self._signal, None)
        return await super().on_tick(counter)
