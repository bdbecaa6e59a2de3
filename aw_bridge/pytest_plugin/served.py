"""An episode that is served from a thread of its own, so that a test may block, or run any event loop."""

import json
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager, contextmanager, redirect_stdout
from functools import partial
from io import StringIO
from pathlib import Path
from typing import Any

from anyio.from_thread import BlockingPortal, start_blocking_portal

from aw_bridge.cli.showing import say_episode
from aw_bridge.engine.episodes.episode import Episode
from aw_bridge.engine.episodes.router import EpisodeRouter
from aw_bridge.engine.episodes.simulator import Simulator
from aw_bridge.engine.extension.plugins import installed_plugins
from aw_bridge.engine.loading.world_file import with_faults
from aw_bridge.engine.log.steps import Step, Summary
from aw_bridge.engine.world.world import World
from aw_bridge.util.errors import InputError, ModelError, suggest
from aw_bridge.util.values import JSON
from aw_bridge.wiring.opening import StrPath, open_runtime, read_world
from aw_bridge_servers.listening import listen, serving
from aw_bridge_servers.mcp import urls
from aw_bridge_servers.mcp.http import http_app

_FLAGS = ("model", "base_url", "judge", "judge_url", "store")


class ServedEpisode:
    """The value of the `aw_episode` fixture. Its methods block, even in async tests."""

    def __init__(self, portal: BlockingPortal, episode: Episode, world: World, config: JSON, path: Path) -> None:
        self.id = episode.id
        task = episode.summary().task
        self.prompt = world.task(task).prompt if task else None
        self.config = config
        """An MCP config for the episode's servers: `{"mcpServers": {NAME: {"type": "http", "url": ...}}}`."""
        self.config_path = path
        self._portal = portal
        self._episode = episode
        self._world = world.for_task(task)

    def call(self, server: str, tool: str, arguments: Mapping[str, Any] | None = None) -> Step:
        return self._portal.call(partial(self._episode.call, server, tool, arguments))

    def steps(self) -> list[Step]:
        return self._episode.steps()

    def finish(self, answer: str | None = None) -> Summary:
        """End the episode and score it. A simulator error raises ModelError, since it says nothing about the agent."""
        summary = self._portal.call(self._episode.finish, answer)
        if summary.error:
            raise ModelError(summary.error)
        return summary

    def describe(self) -> str:
        """Return a description of the episode, for the report of a failed test."""
        with redirect_stdout(StringIO()) as text:
            say_episode(self._episode, self._world)
        return text.getvalue()


@contextmanager
def served(
    world: StrPath | Mapping[str, Any],
    folder: Path,
    task: str | None = None,
    faults: Sequence[JSON] = (),
    seed: int | None = None,
    **flags: Any,
) -> Iterator[ServedEpisode]:
    """Start an episode, and serve it over HTTP on loopback until the block ends. Its MCP config goes in `folder`."""
    if unknown := flags.keys() - set(_FLAGS):
        hint = suggest(min(unknown), ("world", "task", "faults", "seed", *_FLAGS))
        raise InputError(f"The aw_bridge marker has no argument {min(unknown)!r}. {hint}")
    loaded, origin = read_world(world)
    loaded = with_faults(loaded, faults, installed_plugins())
    task = loaded.tasks[0].id if task is None and len(loaded.tasks) == 1 else task
    if task:
        loaded.task(task)

    @asynccontextmanager
    async def opened() -> AsyncIterator[tuple[Episode, str]]:
        async with aclosing(open_runtime(lambda: loaded, origin, **flags)) as runtime:
            episode = await Simulator(runtime).start(task, seed=seed)
            with listen(urls.DEFAULT_HOST, 0) as listener:
                async with http_app(EpisodeRouter(runtime)) as app, serving(app, listener):
                    yield episode, urls.origin(*listener.getsockname())

    with start_blocking_portal() as portal, portal.wrap_async_context_manager(opened()) as (episode, address):
        config = urls.plain_config(address, episode.id, loaded.servers)
        (path := folder / "mcp.json").write_text(json.dumps(config, indent=2))
        yield ServedEpisode(portal, episode, loaded, config, path)
        portal.call(partial(episode.finish, status="truncated", reason="the test did not finish it"))
