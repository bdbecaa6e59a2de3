"""The Ray actor that runs agents on one node.

The driver calls this actor's methods. Ray has no way to call a driver, so the driver also polls `requests` for what the
node needs of it, and answers with `reply`.
"""

import asyncio
import itertools
import os
import sys
import traceback
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from operator import methodcaller
from typing import Any, NamedTuple

import anyio
from ray import cloudpickle

from aw_bridge.engine.world.world import World
from aw_bridge.runner.agents.command import AgentCommand
from aw_bridge.runner.backends.simulated import SimulatedBackend
from aw_bridge.runner.config import RunConfig
from aw_bridge.runner.context import run_context
from aw_bridge.runner.episode.runner import EpisodeRunner, LaunchResult
from aw_bridge.runner.session.spec import EpisodeSpec
from aw_bridge.util.errors import BridgeError, InputError, first_cause
from aw_bridge_servers.gateway.app import Gateway
from aw_bridge_servers.gateway.routes import Destination, Routes
from aw_bridge_servers.gateway.upstream import BrokenError, Incoming, Upstream
from aw_bridge_servers.mcp.urls import is_loopback


class WorkerConfig(NamedTuple):
    """What the driver sends to each node's worker when it starts."""

    world: str
    """The world as JSON, in the form that the store keeps."""
    config: RunConfig
    variables: Mapping[str, str]
    python: str
    """The driver's interpreter. In an agent's command, the node replaces it with its own."""
    version: str


class DriverRequest(NamedTuple):
    """A method call that a worker wants the driver to make."""

    episode: str | None
    """The episode whose writer is to be called. With None, the driver's object for this node is called."""
    call: bytes | None
    """A pickled function that makes the call on that object. None cancels the earlier request with this number."""
    number: int | None = None
    """The request's number, if the worker waits for a reply."""


class RayWorker:
    """The actor that runs agents on one node, and passes their tool calls on to the driver."""

    def __init__(self) -> None:
        self._driver = _Driver()

    async def requests(self) -> list[DriverRequest]:
        """Wait for requests, and return all that there are, in order."""
        queue = self._driver.queue
        return [await queue.get(), *(queue.get_nowait() for _ in range(queue.qsize()))]

    async def reply(self, number: int, outcome: object) -> None:
        """Take the driver's answer to the request with this number."""
        if (future := self._driver.awaited.get(number)) and not future.done():
            future.set_result(outcome)

    async def serve(self, settings: WorkerConfig) -> BridgeError:
        """Keep the node's ports open until the actor is killed. It returns only to say why it can't run agents."""
        if (own_version := version("aw-bridge")) != settings.version:
            return InputError(f"It has aw-bridge {own_version}, and the driver has {settings.version}.")
        os.environ.update(settings.variables)
        config = settings.config
        if isinstance(agent := config.agent, AgentCommand):
            words = [sys.executable if word == settings.python else word for word in agent.words]
            config = replace(config, agent=replace(agent, words=words))
        world = World.model_validate_json(settings.world)
        gateway = Gateway(config.routes(), _UpstreamViaDriver(self._driver))
        try:
            config.check(world)
            async with run_context(world, config, gateway) as self._context:
                self._driver.tell(None, "note_ready")
                await anyio.sleep_forever()
        except Exception as error:
            if isinstance(cause := first_cause(error), BridgeError):
                return cause
            raise
        raise AssertionError

    async def run_episode(self, spec: EpisodeSpec, policy: Routes) -> LaunchResult | BaseException:
        """Run one episode. An error is returned, not raised, so that the driver can tell it from a lost node."""
        gateway = self._context.host.gateway
        gateway.routes = replace(policy, environment={**os.environ, **policy.environment}, dotenv=gateway.routes.dotenv)
        try:
            return await EpisodeRunner(self._context, _RemoteWriter(spec, self._driver), SimulatedBackend()).run()
        except Exception as error:
            return picklable(error)


def picklable(error: Exception) -> BaseException:
    """Return the error that is being handled in a form that survives the network."""
    cause = first_cause(error)
    return cause if isinstance(cause, BridgeError | BrokenError) else RuntimeError(traceback.format_exc())


def _pickled(method: str, arguments: tuple[Any, ...]) -> bytes:
    """Pickle a call at once, so that an argument which can't be pickled fails its caller and not the worker."""
    return cloudpickle.dumps(methodcaller(method, *arguments))  # type: ignore[no-untyped-call, no-any-return]


class _Driver:
    """The worker's handle on the driver, which queues calls for the driver to poll."""

    def __init__(self) -> None:
        self.queue: asyncio.Queue[DriverRequest] = asyncio.Queue()
        self.awaited: dict[int, asyncio.Future[Any]] = {}
        self._numbers = itertools.count()

    def tell(self, episode: str | None, method: str, *arguments: Any) -> None:
        """Call a method on the driver, without waiting for it."""
        self.queue.put_nowait(DriverRequest(episode, _pickled(method, arguments)))

    async def ask(self, episode: str | None, method: str, *arguments: Any) -> Any:
        """Call an async method on the driver, and return its result. Cancellation is passed on to the driver."""
        self.queue.put_nowait(DriverRequest(episode, _pickled(method, arguments), number := next(self._numbers)))
        try:
            outcome = await self.awaited.setdefault(number, asyncio.Future())
        except asyncio.CancelledError:
            self.queue.put_nowait(DriverRequest(episode, None, number))
            raise
        finally:
            del self.awaited[number]
        if isinstance(outcome, Exception):
            raise outcome
        return outcome


class _RemoteWriter:
    """The `EpisodeWriter` on a node, which passes everything on to the driver's."""

    def __init__(self, spec: EpisodeSpec, driver: _Driver) -> None:
        self.spec = spec
        self.step = partial(driver.ask, spec.episode_id, "step")
        self.finish = partial(driver.ask, spec.episode_id, "finish")
        self.mark_invalid = partial(driver.tell, spec.episode_id, "mark_invalid")
        self.learn_secrets = partial(driver.tell, spec.episode_id, "learn_secrets")
        self.add_model_call = partial(driver.tell, spec.episode_id, "add_model_call")
        self.keep_output = partial(driver.tell, spec.episode_id, "keep_output")
        self.keep_start = partial(driver.tell, spec.episode_id, "keep_start")
        self.add_utterance = partial(driver.tell, spec.episode_id, "add_utterance")
        self.ask_user_model = partial(driver.ask, spec.episode_id, "ask_user_model")


class _UpstreamViaDriver(Upstream):
    """Sends model requests for a loopback address through the driver.

    Such a model, for example a trainer's own sampler, is on the driver's machine.
    """

    def __init__(self, driver: _Driver) -> None:
        super().__init__()
        self._driver = driver

    @asynccontextmanager
    async def request(self, method: str, to: Destination, body: bytes) -> AsyncIterator[Incoming]:
        if is_loopback(to.url.host or ""):
            status, headers, content = await self._driver.ask(None, "fetch", method, to, body)
            yield Incoming(status, headers, _single_chunk(content))
        else:
            async with super().request(method, to, body) as incoming:
                yield incoming


async def _single_chunk(content: bytes) -> AsyncIterator[bytes]:
    yield content
