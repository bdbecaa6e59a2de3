"""Finding the episode that a server's call belongs to: by its id, as `current`, or by the agent's process."""

from collections.abc import Mapping
from typing import Any

from aw_bridge.engine.episodes.episode import Episode
from aw_bridge.engine.episodes.log import EpisodeFinishedError
from aw_bridge.engine.episodes.pipeline import EpisodePipeline
from aw_bridge.engine.episodes.runtime import Runtime
from aw_bridge.engine.log.steps import Step
from aw_bridge.engine.store.store import CURRENT, Entry, Store, check_episode_id, check_new_episode
from aw_bridge.engine.world.world import World
from aw_bridge.util.errors import InputError

_PROCESS = "process:"


class EpisodeRouter:
    """Routes a server's calls to episodes by name, and creates an episode on first use.

    A name is an episode id or a holder. A holder is `current` or an agent process. It stands for the episode that it
    has open, and gets a new one when that ends.
    """

    def __init__(self, runtime: Runtime, task: str | None = None, seed: int | None = None) -> None:
        check_new_episode(None, seed)
        self.world = runtime.world()
        """The world as it was when serving began, which fixes the set of servers."""
        if task is not None:
            self.world.task(task)
        self._runtime = runtime
        self._task = task
        self._seed = seed

    async def call(self, name: str, server: str, tool: str, arguments: Mapping[str, Any] | None) -> Step:
        """Make a call in the episode that `name` stands for."""
        while True:
            try:
                return await Episode(self._load(name)[0]).call(server, tool, arguments)
            except EpisodeFinishedError:
                if not is_holder(name):
                    raise
                # The episode ended while this call was waiting, so try again in the holder's next one.

    def world_of(self, name: str) -> World:
        """Return the world to list tools from.

        Listing starts no episode for a holder, since an IDE lists tools far more often than it calls them.
        """
        if is_holder(name) and self._find(name) is None:
            return self._runtime.world()
        return self._load(name)[1]

    def _find(self, name: str) -> Entry | None:
        runtime = self._runtime
        return next(iter(runtime.store.held_by(name, runtime.origin)), None) if is_holder(name) else runtime.find(name)

    def _load(self, name: str) -> tuple[EpisodePipeline, World]:
        naming = {"holder" if is_holder(name) else "episode_id": name}
        while (entry := self._find(name) or self._runtime.create(self._task, self._seed, **naming)) is None:
            pass  # a sibling server created it first
        if self._task not in (None, entry.summary.task):
            raise InputError(
                f"Episode {entry.summary.id} was not started on the task {self._task!r}. "
                f"Use another id, or end it: aw-bridge episodes finish {entry.summary.id}"
            )
        return self._runtime.load(entry)


def process_holder(identity: str) -> str:
    """Return the holder name for an agent process. It can't clash with an episode id."""
    return _PROCESS + identity


def is_holder(name: str) -> bool:
    """Return whether a name is `current` or an agent process's, and so not an episode id."""
    return name == CURRENT or name.startswith(_PROCESS)


def find_episode(store: Store, name: str, origin: str | None = None) -> Entry:
    """Return the episode with this id, or raise InputError.

    `current` means the current episode of the world at `origin`. Without `origin`, only one world may have one.
    """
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
