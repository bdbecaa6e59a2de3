"""`simulate`, and the thread on which the world behind its stand-in tools runs."""

import asyncio
import functools
import logging
import re
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from langchain_core.tools import BaseTool
from langchain_core.tools import tool as as_tool

from aw_bridge.engine.episodes.router import EpisodeRouter
from aw_bridge.engine.episodes.runtime import OtherWorldError, Runtime
from aw_bridge.engine.extension.plugins import installed_plugins
from aw_bridge.engine.loading.world_file import load_world, world_from_data
from aw_bridge.engine.log.steps import Step
from aw_bridge.engine.store.store import CURRENT, is_episode_id, new_episode_id
from aw_bridge.engine.world.server import FUNCTIONS
from aw_bridge.langgraph.stand_in import StandIn, describe, link_to_a_run
from aw_bridge.models.model import Model
from aw_bridge.util.errors import InputError
from aw_bridge.util.values import JSON, digest
from aw_bridge.wiring.opening import StrPath, open_runtime, origin_of, world_path

logger = logging.getLogger(__name__)


def simulate(
    tools: Sequence[BaseTool | Callable[..., Any]],
    world: StrPath | Mapping[str, Any] | None = None,
    *,
    task: str | None = None,
    model: str | Model | None = None,
    base_url: str | None = None,
    store: StrPath | None = None,
    seed: int | None = None,
) -> list[BaseTool]:
    """Return simulated stand-ins for a LangGraph agent's tools, with the same names and schemas.

    The simulator answers their calls, and the real tools never run. Each `thread_id` is an episode of that id, and
    calls without one share an episode. Under `aw-bridge run`, the calls go to the run's episode instead.

    Args:
        tools: All of the graph's tools, as LangChain tools or plain functions.
        world: The path of a world file, or the values of one. It needs no `servers`, since these tools become its
            server `tools`.
        task: The id of the world's task that each episode starts on.
        model: The world model, as a name like that of `--model`, or as a `Model` of your own.
        base_url: The URL of the world model's server.
        store: The path of the store. The default is `.aw-bridge/episodes.db`.
        seed: The seed of each episode. By default it is random.

    Raises:
        InputError: There are no tools, or the world is not valid.

    Examples:
        >>> tools = simulate([refund_order], {"state": {"notes": "Order B7 was delivered and cost 99."}})
        >>> print(tools[0].invoke({"order_id": "B7"}, {"configurable": {"thread_id": "run-1"}}))
    """
    originals = [tool if isinstance(tool, BaseTool) else as_tool(tool) for tool in tools]
    if not originals:
        raise InputError("simulate() needs at least one tool.")
    listed = {FUNCTIONS: [describe(tool) for tool in originals]}
    if world is None or isinstance(world, Mapping):
        loaded, source = world_from_data(dict(world or {}), installed_plugins(), Path.cwd(), listed), "values"
    else:
        path = world_path(world)
        loaded, source = load_world(path, installed_plugins(), listed), origin_of(path)
    origin = f"{source} with LangGraph tools {digest(listed)[:12]}"
    opening = threading.Lock()

    @functools.cache
    def simulation() -> _Simulation:
        return _Simulation(open_runtime(lambda: loaded, origin, model, base_url=base_url, store=store), task, seed)

    def submit(thread_id: object, tool: str, arguments: JSON) -> Future[Step]:
        with opening:
            return simulation().call(thread_id, tool, arguments)

    if link_to_a_run() is None:  # under a run, only a tool that is kept needs a simulation of its own
        simulation()
    definitions = loaded.server(FUNCTIONS).tools_by_name
    return [StandIn.of(tool, definitions[tool.name], submit) for tool in originals]


class _Simulation:
    """Runs a world on an event loop of its own, since graphs call tools from any thread and any event loop."""

    def __init__(self, runtime: Runtime, task: str | None, seed: int | None) -> None:
        self._default_episode = new_episode_id()
        self._seen: set[str] = set()
        self._loop = asyncio.new_event_loop()
        thread = threading.Thread(target=_run, args=(self._loop, runtime), name="aw-bridge", daemon=True)
        thread.start()
        weakref.finalize(self, _stop, self._loop, thread)
        self._router = EpisodeRouter(runtime, task, seed)

    def call(self, thread_id: object, tool: str, arguments: JSON) -> Future[Step]:
        episode = self._default_episode if thread_id is None else _episode_id(str(thread_id))
        return asyncio.run_coroutine_threadsafe(self._call(episode, tool, arguments), self._loop)

    async def _call(self, episode: str, tool: str, arguments: JSON) -> Step:
        is_first = episode not in self._seen
        self._seen.add(episode)
        try:
            step = await self._router.call(episode, FUNCTIONS, tool, arguments)
        except OtherWorldError:
            raise InputError(
                f"The episode of this thread_id, {episode}, began with other tools or another world. "
                "Pass all of a graph's tools to one simulate(), and use a new thread_id after you change them."
            ) from None
        if is_first and step.number > 1:
            logger.warning("Episode %s goes on from an earlier run. For a fresh start, use a new thread_id.", episode)
        return step


def _episode_id(thread_id: str) -> str:
    if is_episode_id(thread_id) and thread_id != CURRENT:
        return thread_id
    return f"thread-{re.sub(r'[^A-Za-z0-9]+', '-', thread_id)[:80].strip('-')}-{digest(thread_id)[:8]}"


def _run(loop: asyncio.AbstractEventLoop, runtime: Runtime) -> None:
    loop.run_forever()
    # Calls that are still in flight record that they were given up on, while the store is open.
    if pending := asyncio.all_tasks(loop):
        for task in pending:
            task.cancel()
        loop.run_until_complete(asyncio.wait(pending))
    loop.run_until_complete(runtime.aclose())
    loop.close()


def _stop(loop: asyncio.AbstractEventLoop, thread: threading.Thread) -> None:
    loop.call_soon_threadsafe(loop.stop)
    if thread is not threading.current_thread():
        thread.join(5)
