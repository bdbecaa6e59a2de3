"""What the episodes of a run share on one machine: its ports, its config files and its guard."""

import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from aw_bridge.engine.episodes.log import EpisodeFinishedError
from aw_bridge.engine.log.steps import Step
from aw_bridge.engine.world.world import World
from aw_bridge.runner.agents.choice import Launchers, open_pool
from aw_bridge.runner.agents.config_files import AgentConfigFiles
from aw_bridge.runner.config import RunConfig
from aw_bridge.runner.routing.guard import Guard
from aw_bridge.runner.routing.server_matching import ServerMatcher
from aw_bridge.util.secrets.masker import Masker
from aw_bridge_servers.agent.host import Host, open_host
from aw_bridge_servers.gateway.app import Gateway

_Call: TypeAlias = Callable[[str, str, Mapping[str, Any] | None], Awaitable[Step]]


class RunRouter:
    """Sends each MCP call to the episode that its URL names."""

    def __init__(self, world: World) -> None:
        self.world = world
        self._calls: dict[str, _Call] = {}

    def with_world(self, world: World) -> "RunRouter":
        """Return a router to the same episodes that lists another world's tools."""
        other = RunRouter(world)
        other._calls = self._calls
        return other

    @contextmanager
    def receiving(self, episode: str, call: _Call) -> Iterator[None]:
        """Send the episode's calls to `call` while the context lasts."""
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
class RunContext:
    """The objects that all episodes of a run share on one machine."""

    world: World
    config: RunConfig
    host: Host
    router: RunRouter
    matcher: ServerMatcher
    config_files: AgentConfigFiles
    launchers: Launchers
    guard: Guard
    masker: Masker


@asynccontextmanager
async def run_context(world: World, config: RunConfig, gateway: Gateway) -> AsyncIterator[RunContext]:
    """Open the run's ports and its temporary folder, and yield the context that uses them."""
    matcher = ServerMatcher(world, config.keep, config.mcp_config)
    async with open_host(gateway) as host:
        if clock := config.clock:
            host.link_settings = lambda: {"clock": clock.for_hook()}
        with tempfile.TemporaryDirectory(prefix="aw-bridge-") as folder:
            config_files = AgentConfigFiles(
                Path(folder), host.origin, world, config.keep, config.mcp_config, matcher.aliases
            )
            guard = Guard(world, config, matcher)
            # Real function tools may keep their data in the process, where no reset can reach it.
            async with open_pool(config.agent, config_files, reuses=not config.real) as pool:
                router, launchers = RunRouter(world), Launchers(config.agent, world, config_files, pool)
                yield RunContext(world, config, host, router, matcher, config_files, launchers, guard, config.masker())
