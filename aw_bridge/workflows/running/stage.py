"""What the episodes of a run share on one machine: its ports, its handouts, and the way from a call to its episode."""

import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from aw_bridge.engine.episode import EpisodeFinishedError
from aw_bridge.engine.masking.masker import Masker
from aw_bridge.engine.steps import Step
from aw_bridge.engine.world import World
from aw_bridge.workflows.running.guard import Guard
from aw_bridge.workflows.running.handouts import Handouts
from aw_bridge.workflows.running.plan import Plan
from aw_bridge.workflows.running.recognition import Recogniser
from aw_bridge_servers.agent.host import Host, open_host
from aw_bridge_servers.gateway.app import Gateway

_Call: TypeAlias = Callable[[str, str, Mapping[str, Any] | None], Awaitable[Step]]


class Reception:
    """The desk of a run's servers."""

    def __init__(self, world: World) -> None:
        self.world = world
        self._calls: dict[str, _Call] = {}

    @contextmanager
    def receiving(self, episode: str, call: _Call) -> Iterator[None]:
        self._calls[episode] = call
        try:
            yield
        finally:
            del self._calls[episode]

    def world_of(self, name: str) -> World:
        return self.world

    async def call(self, name: str, server: str, tool: str, arguments: Mapping[str, Any] | None) -> Step:
        if name not in self._calls:
            raise EpisodeFinishedError("The episode has ended.")
        return await self._calls[name](server, tool, arguments)


@dataclass(frozen=True)
class Stage:
    plan: Plan
    host: Host
    desk: Reception
    recogniser: Recogniser
    handouts: Handouts
    guard: Guard
    masker: Masker


@asynccontextmanager
async def open_stage(world: World, plan: Plan, gateway: Gateway) -> AsyncIterator[Stage]:
    recogniser = Recogniser(world, plan.keep, plan.config)
    async with open_host(gateway) as host:
        with tempfile.TemporaryDirectory(prefix="aw-bridge-") as folder:
            handouts = Handouts(Path(folder), host.origin, world, plan.keep, plan.config, recogniser.aliases)
            guard = Guard(world, plan, recogniser)
            yield Stage(plan, host, Reception(world), recogniser, handouts, guard, plan.masker())
