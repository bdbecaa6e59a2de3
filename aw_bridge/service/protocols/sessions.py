"""What the protocols share: a session is an episode that has a reward, and that ends if its client leaves."""

import logging
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import anyio
from pydantic import ValidationError

from aw_bridge.engine.log.steps import Summary
from aw_bridge.engine.store.store import Entry, new_episode_id
from aw_bridge.engine.world.task import Task
from aw_bridge.service.bodies import NewEpisode
from aw_bridge.service.episodes import TrainerEpisodes
from aw_bridge.util.documents.base import dotted
from aw_bridge.util.errors import BridgeError, InputError, ModelError

logger = logging.getLogger(__name__)
PREFIX = "session-"
"""The start of a session's episode id, by which abandoned ones are found, also after a restart."""
ROW_KEYS = ("task", "seed", "faults", "max_steps", "group")
"""The keys of a data row that say which episode to start."""


def check_task(task: Task, *, plays_user: bool) -> None:
    """Raise InputError if a protocol can't train on this task."""
    if not task.checks:
        raise InputError(f"The task {task.id!r} has no checks, so it has no reward. Add `checks` to it.")
    if task.user and not plays_user:
        raise InputError(
            f"The task {task.id!r} has a `user`, and NeMo Gym's protocol has no way to carry the user's turns. "
            "Use --protocol openenv, or the episode API."
        )


def start_session(
    episodes: TrainerEpisodes, row: Mapping[str, Any], *, plays_user: bool, episode_id: str | None = None
) -> Entry:
    """Start the episode that a data row describes. Keys of the row that are not ours are ignored."""
    given = {key: row[key] for key in ROW_KEYS if row.get(key) is not None}
    try:
        request = NewEpisode(**given, id=episode_id or PREFIX + new_episode_id())
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{dotted(first['loc'][:1])}: {first['msg']}.") from None
    tasks = episodes.runtime.world().tasks
    if (task := episodes.task(request.task) or (tasks[0] if len(tasks) == 1 else None)) is None:
        raise InputError("The row has no `task`. `aw-bridge export --world WORLD --format PROTOCOL` writes rows.")
    check_task(task, plays_user=plays_user)
    return episodes.start(request, task)


def reward_of(summary: Summary) -> float:
    """Return a finished episode's reward. Raises ModelError if it has none, since no protocol can say so otherwise."""
    if summary.reward is None:
        logger.warning("Episode %s has no reward: %s", summary.id, summary.error)
        raise ModelError(f"aw-bridge simulator error: no reward. See `aw-bridge episodes show {summary.id}`.")
    return summary.reward


async def abandon(episodes: TrainerEpisodes, entry: Entry, why: str) -> None:
    """End a session that was never scored. It gets no reward, since nobody knows how it would have ended."""
    episodes.runtime.store.mark_failed(entry.key, f"The session was abandoned: {why}.")
    await episodes.finish(entry, None, "truncated")


async def end_idle_sessions(episodes: TrainerEpisodes, seconds: float) -> None:
    """Keep ending the sessions that have had no step for this long."""
    store, origin = episodes.runtime.store, episodes.runtime.origin
    while True:
        await anyio.sleep(min(seconds / 4, 10))
        with suppress(BridgeError):  # /health reports a store that fails
            for key in store.catalogue.idle_episodes(origin, PREFIX, time.time() - seconds):
                entry = store.entry(key)
                if episodes.is_from_before_a_restart(entry) or not store.pending_call(entry).exists():
                    await abandon(episodes, entry, f"it was idle for {seconds:g} s (see --idle)")
