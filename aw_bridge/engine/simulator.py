"""An open world: where episodes are started, and found again by name."""

import logging
from collections import OrderedDict
from collections.abc import Mapping
from types import TracebackType
from typing import Any, Self

import anyio

from aw_bridge.engine.episode import Episode, EpisodeFinishedError
from aw_bridge.engine.errors import InputError
from aw_bridge.engine.plugins import Plugins
from aw_bridge.engine.steps import Step
from aw_bridge.engine.store.store import CURRENT, Entry, Store, check_episode_id, check_new_episode
from aw_bridge.engine.world import ModelSettings, World
from aw_bridge.engine.world_model.backend import Model
from aw_bridge.engine.world_model.predictor import Predictor

logger = logging.getLogger(__name__)
_EPISODES_IN_MEMORY = 4096


class Simulator:
    """A world, a world model and a store. Use it in `async with`, or close it with `aclose`."""

    def __init__(
        self, world: World, origin: str, model: Model, settings: ModelSettings, store: Store, plugins: Plugins
    ) -> None:
        self._world = world
        self._origin = origin
        self._store = store
        self._plugins = plugins
        self._predictor = Predictor(model, settings, store)
        self._episodes: OrderedDict[int, Episode] = OrderedDict()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        """Episodes stay open: only `Episode.finish` ends one."""
        with anyio.CancelScope(shield=True):
            await self._predictor.model.aclose()
        self._store.close()

    @property
    def tools(self) -> dict[str, list[dict[str, Any]]]:
        """Each server's tools, as MCP lists them."""
        return {name: [tool.as_listed() for tool in server.tools] for name, server in self._world.servers.items()}

    async def start(
        self, task: str | None = None, *, episode_id: str | None = None, seed: int | None = None
    ) -> Episode:
        """Start a new episode. Its seed is random unless given, and is recorded."""
        check_new_episode(episode_id, seed)
        if (entry := self._create(task, seed, episode_id=episode_id)) is None:
            raise InputError(f"There is already an episode {episode_id!r}. Resume it, or choose another id.")
        return self._episode(entry)

    async def resume(self, episode_id: str) -> Episode:
        """Pick up an episode of this world from the store, whichever process started it."""
        return self._episode(find_episode(self._store, episode_id, self._origin))

    def _create(self, task: str | None, seed: int | None, **name: str | None) -> Entry | None:
        if task is not None:
            self._world.task(task)
        return self._store.create(self._world, self._origin, task=task, seed=seed, **name)

    def _episode(self, entry: Entry) -> Episode:
        if entry.key not in self._episodes:
            self._episodes[entry.key] = Episode(
                entry, self._world_of(entry), self._store, self._plugins, self._predictor
            )
            if len(self._episodes) > _EPISODES_IN_MEMORY:
                self._episodes.popitem(last=False)
        self._episodes.move_to_end(entry.key)
        return self._episodes[entry.key]

    def _world_of(self, entry: Entry) -> World:
        if entry.world_hash == self._world.hash:
            return self._world
        summary = entry.summary
        if summary.world != self._origin:
            raise InputError(f"Episode {summary.id} belongs to another world ({summary.world}). Use another id.")
        if summary.finished is None:
            logger.warning(
                "The world has changed since episode %s began, and the episode keeps the world as it was. "
                "To end it: aw-bridge episodes finish %s",
                *(summary.id, summary.id),
            )
        return self._store.world(entry.world_hash)


class Switchboard:
    """How servers reach episodes: by an id, which first use creates, or as the open episode of a holder."""

    def __init__(self, simulator: Simulator, task: str | None = None, seed: int | None = None) -> None:
        check_new_episode(None, seed)
        self.world = simulator._world
        if task is not None:
            self.world.task(task)
        self._simulator = simulator
        self._task = task
        self._seed = seed

    @staticmethod
    def process_name(identity: str) -> str:
        """The name of an agent process's open episode. No id can look like it."""
        return f"process:{identity}"

    async def call(self, name: str, server: str, tool: str, arguments: Mapping[str, Any] | None) -> Step:
        while True:
            try:
                return await self._episode(name).call(server, tool, arguments)
            except EpisodeFinishedError:
                if not _is_holder(name):
                    raise
                # It ended while this call was in the queue, and the holder moves on to a new one.

    def world_of(self, name: str) -> World:
        """The world to list tools from. Listing starts no episode for a holder: an IDE lists far more than it runs."""
        if _is_holder(name) and self._find(name) is None:
            return self.world
        return self._episode(name)._stored_world

    def _find(self, name: str) -> Entry | None:
        store = self._simulator._store
        return next(iter(store.held_by(name, self._simulator._origin)), None) if _is_holder(name) else store.find(name)

    def _episode(self, name: str) -> Episode:
        how = {"holder" if _is_holder(name) else "episode_id": name}
        while (entry := self._find(name) or self._simulator._create(self._task, self._seed, **how)) is None:
            pass  # a sibling server created it first
        if self._task not in (None, entry.summary.task):
            raise InputError(
                f"Episode {entry.summary.id} was not started on the task {self._task!r}. "
                f"Use another id, or end it: aw-bridge episodes finish {entry.summary.id}"
            )
        return self._simulator._episode(entry)


def _is_holder(name: str) -> bool:
    return name == CURRENT or name.startswith("process:")


def find_episode(store: Store, name: str, origin: str | None = None) -> Entry:
    """The episode with this id, or the one that is `current`: in the world at `origin`, or in the only one."""
    check_episode_id(name)
    if name != CURRENT:
        if entry := store.find(name):
            return entry
        raise InputError(f"There is no episode {name!r} in {store.path}. See `aw-bridge episodes list`.")
    entries = store.held_by(CURRENT, origin)
    if not entries:
        raise InputError(f"No episode is current in {store.path}. The next tool call starts one.")
    if len(entries) > 1:
        choices = ", ".join(f"{entry.summary.id} ({entry.summary.world})" for entry in entries)
        raise InputError(f"Several worlds have a current episode. Name one by its id, or pass --world: {choices}.")
    return entries[0]
