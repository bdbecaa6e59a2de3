"""An open world with its models and its store, and the episodes that it has in memory."""

import logging
import time
from collections import OrderedDict
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from aw_bridge.engine.answering.answerer import Answerer
from aw_bridge.engine.domain.history import History
from aw_bridge.engine.episodes.log import simulator_error_text
from aw_bridge.engine.episodes.pipeline import EpisodePipeline, Models
from aw_bridge.engine.extension.plugins import Plugins
from aw_bridge.engine.scoring.reward import require_judge
from aw_bridge.engine.store.store import Entry, Store
from aw_bridge.engine.world.task import Task
from aw_bridge.engine.world.world import World
from aw_bridge.util.errors import InputError

logger = logging.getLogger(__name__)
_EPISODES_IN_MEMORY = 8192


class OtherWorldError(InputError):
    """The id names an episode of some other world."""


class _Loaded(NamedTuple):
    entry: Entry
    episode: EpisodePipeline
    world: World
    last_used: float


class Runtime:
    """Creates and loads the episodes of one world, and caches the recently used ones in memory."""

    def __init__(self, world: Callable[[], World], origin: str, models: Models, store: Store, plugins: Plugins) -> None:
        self.world = world
        """Returns the world that a new episode would start in. For a server, it follows edits to the world file."""
        self.origin = origin
        self.store = store
        self._plugins = plugins
        self._models = models
        self._episodes: OrderedDict[int, _Loaded] = OrderedDict()
        """The cached episodes by key, from least to most recently used."""

    async def aclose(self) -> None:
        await self._models.aclose()
        self.store.close()

    def create(self, task: str | None, seed: int | None, **naming: Any) -> Entry | None:
        """Add an episode to the store. Returns None if its id or holder already has one."""
        world = self.world()
        if task is not None and not naming.get("own_task"):
            world.task(task)
        return self.store.create(world, self.origin, task=task, seed=seed, **naming)

    def require_judge(self, tasks: Iterable[str | None]) -> None:
        """Raise InputError if a check of these tasks needs a judge, and none is named."""
        for task in filter(None, tasks):
            self.require_judge_for(self.world().task(task))

    def require_judge_for(self, task: Task) -> None:
        require_judge(list(map(self._plugins.check, task.checks)), self._models.judge)

    @property
    def has_user_model(self) -> bool:
        return self._models.user is not None

    def load(self, entry: Entry) -> tuple[EpisodePipeline, World]:
        """Return the episode, and its world as it was when the episode started."""
        if entry.summary.real and entry.summary.run is None:
            raise OtherWorldError(f"Episode {entry.summary.id} is a recording of real servers. Use another id.")
        if entry.key in self._episodes:
            _, episode, world, _ = self._episodes.pop(entry.key)
        else:
            world = self._world_of(entry)
            episode = EpisodePipeline(entry, world, self.store, self._plugins, self._models)
            episode.on_finish = lambda: self.unload(entry)
        self._episodes[entry.key] = _Loaded(entry, episode, world, time.monotonic())
        if len(self._episodes) > _EPISODES_IN_MEMORY:
            self._episodes.popitem(last=False)
        return episode, world

    def find(self, episode_id: str) -> Entry | None:
        """Look an episode up, preferring the cache.

        Only the entry's fields that never change are sure to be current.
        """
        loaded = self._episodes.get(self.store.key_of(episode_id) or 0)
        return loaded.entry if loaded else self.store.find(episode_id)

    @property
    def loaded(self) -> int:
        """The number of episodes in memory."""
        return len(self._episodes)

    def unload_idle(self, seconds: float) -> None:
        """Drop from memory the episodes that have been unused for this long. Their next call loads them again."""
        while self._episodes and next(iter(self._episodes.values())).last_used < time.monotonic() - seconds:
            self._episodes.popitem(last=False)

    def invalidate_calls_under_way(self, reason: str) -> None:
        """Mark each episode that has a call in progress as a simulator error.

        Call this before cancelling those calls, or the error would say that their clients gave up.
        """
        for entry, *_ in self._episodes.values():
            if self.store.pending_call(entry).exists():
                self.store.mark_failed(entry.key, simulator_error_text(reason))

    def new_answerer(self, task: str | None) -> Answerer:
        """Make an answerer with no steps, for going through an episode without adding to its log."""
        return Answerer(History(self.world().for_task(task), 0, self._plugins.domain), self._models.predictor)

    def unload(self, entry: Entry) -> None:
        self._episodes.pop(entry.key, None)

    def _world_of(self, entry: Entry) -> World:
        with suppress(InputError):  # an episode that has begun can go on even if the world file is now broken
            if (stored := self.store.world(entry.world_hash, world := self.world())).servers is world.servers:
                return stored
        summary = entry.summary
        if summary.world != self.origin:
            raise OtherWorldError(f"Episode {summary.id} belongs to another world ({summary.world}). Use another id.")
        if summary.finished is None:
            logger.warning(
                "The world has changed since episode %s began, and the episode keeps the world as it was. "
                "To end it: aw-bridge episodes finish %s",
                summary.id,
                summary.id,
            )
        return self.store.world(entry.world_hash)
