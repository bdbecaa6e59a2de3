"""An open world, and how its episodes are found by name."""

import logging
import time
from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from aw_bridge.engine.episode import Episode, EpisodeFinishedError, Models, simulator_error_text
from aw_bridge.engine.errors import InputError
from aw_bridge.engine.history import History
from aw_bridge.engine.live import LiveEpisode
from aw_bridge.engine.plugins import Plugins
from aw_bridge.engine.scoring import require_judge
from aw_bridge.engine.steps import Step
from aw_bridge.engine.store.store import CURRENT, Entry, Store, check_episode_id, check_new_episode
from aw_bridge.engine.world import World

logger = logging.getLogger(__name__)
_EPISODES_IN_MEMORY = 4096
_PROCESS = "process:"


class OtherWorldError(InputError):
    """The id names an episode of some other world."""


class _Loaded(NamedTuple):
    entry: Entry
    episode: Episode
    world: World
    used: float


class Runtime:
    """A world, its models and a store."""

    def __init__(self, world: Callable[[], World], origin: str, models: Models, store: Store, plugins: Plugins) -> None:
        self.world = world
        """The world that an episode would start in now. A server's follows its file."""
        self.origin = origin
        self.store = store
        self._plugins = plugins
        self._models = models
        self._episodes: OrderedDict[int, _Loaded] = OrderedDict()
        """The one that was used last is last."""

    async def aclose(self) -> None:
        await self._models.aclose()
        self.store.close()

    def create(self, task: str | None, seed: int | None, **naming: Any) -> Entry | None:
        world = self.world()
        if task is not None:
            world.task(task)
        return self.store.create(world, self.origin, task=task, seed=seed, **naming)

    def require_judge(self, tasks: Iterable[str | None]) -> None:
        """Raise InputError if a check of these tasks needs a judge, and none is named."""
        specs = [spec for task in tasks if task for spec in self.world().task(task).checks]
        require_judge(list(map(self._plugins.check, specs)), self._models.judge)

    def load(self, entry: Entry) -> tuple[Episode, World]:
        """The episode, and its world as it was at the start."""
        if entry.summary.real and entry.summary.run is None:
            raise OtherWorldError(f"Episode {entry.summary.id} is a recording of real servers. Use another id.")
        if entry.key in self._episodes:
            _, episode, world, _ = self._episodes.pop(entry.key)
        else:
            world = self._world_of(entry)
            episode = Episode(entry, world, self.store, self._plugins, self._models)
        self._episodes[entry.key] = _Loaded(entry, episode, world, time.monotonic())
        if len(self._episodes) > _EPISODES_IN_MEMORY:
            self._episodes.popitem(last=False)
        return episode, world

    def find(self, episode_id: str) -> Entry | None:
        """Quicker than the store's, and right only in what an episode never changes."""
        loaded = self._episodes.get(self.store.key_of(episode_id) or 0)
        return loaded.entry if loaded else self.store.find(episode_id)

    @property
    def loaded(self) -> int:
        return len(self._episodes)

    def unload_idle(self, seconds: float) -> None:
        """Their next call finds them in the store."""
        while self._episodes and next(iter(self._episodes.values())).used < time.monotonic() - seconds:
            self._episodes.popitem(last=False)

    def void_calls_under_way(self, reason: str) -> None:
        """Before they are cancelled, which would blame their clients."""
        for entry, *_ in self._episodes.values():
            if self.store.pending_call(entry).exists():
                self.store.mark_failed(entry.key, simulator_error_text(reason))

    def live(self, entry: Entry) -> LiveEpisode:
        return LiveEpisode(entry, self._world_of(entry), self.store, self._plugins, self._models)

    def empty_history(self, task: str | None) -> History:
        """For going through an episode's steps without adding to it."""
        return History(self.world().for_task(task), 0, self._plugins.domain, self._models.predictor)

    def unload(self, entry: Entry) -> None:
        self._episodes.pop(entry.key, None)

    def _world_of(self, entry: Entry) -> World:
        with suppress(InputError):  # a file that is broken now does not concern an episode that has begun
            if entry.world_hash == (world := self.world()).hash:
                return world
        summary = entry.summary
        if summary.world != self.origin:
            raise OtherWorldError(f"Episode {summary.id} belongs to another world ({summary.world}). Use another id.")
        if summary.finished is None:
            logger.warning(
                "The world has changed since episode %s began, and the episode keeps the world as it was. "
                "To end it: aw-bridge episodes finish %s",
                *(summary.id, summary.id),
            )
        return self.store.world(entry.world_hash)


class Switchboard:
    """How servers reach episodes: by an id, which first use creates, or as the open episode of a holder."""

    def __init__(self, runtime: Runtime, task: str | None = None, seed: int | None = None) -> None:
        check_new_episode(None, seed)
        self.world = runtime.world()
        """As it was when serving began, which settles the servers that there are."""
        if task is not None:
            self.world.task(task)
        self._runtime = runtime
        self._task = task
        self._seed = seed

    async def call(self, name: str, server: str, tool: str, arguments: Mapping[str, Any] | None) -> Step:
        while True:
            try:
                return await self._load(name)[0].call(server, tool, arguments)
            except EpisodeFinishedError:
                if not is_holder(name):
                    raise
                # It ended while this call was in the queue, and the holder moves on to a new one.

    def world_of(self, name: str) -> World:
        """The world to list tools from. Listing starts no episode for a holder: an IDE lists far more than it runs."""
        if is_holder(name) and self._find(name) is None:
            return self._runtime.world()
        return self._load(name)[1]

    def _find(self, name: str) -> Entry | None:
        runtime = self._runtime
        return next(iter(runtime.store.held_by(name, runtime.origin)), None) if is_holder(name) else runtime.find(name)

    def _load(self, name: str) -> tuple[Episode, World]:
        how = {"holder" if is_holder(name) else "episode_id": name}
        while (entry := self._find(name) or self._runtime.create(self._task, self._seed, **how)) is None:
            pass  # a sibling server created it first
        if self._task not in (None, entry.summary.task):
            raise InputError(
                f"Episode {entry.summary.id} was not started on the task {self._task!r}. "
                f"Use another id, or end it: aw-bridge episodes finish {entry.summary.id}"
            )
        return self._runtime.load(entry)


def process_holder(identity: str) -> str:
    """The name of an agent process's open episode. No id can look like it."""
    return _PROCESS + identity


def is_holder(name: str) -> bool:
    return name == CURRENT or name.startswith(_PROCESS)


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
