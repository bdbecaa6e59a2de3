"""Saving episodes as replay files, and checking that those replay."""

import re
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import anyio

from aw_bridge.engine.store.store import Entry, Store
from aw_bridge.evaluation.replay import replay_file
from aw_bridge.evaluation.replay.recorded_episode import FORMAT, RecordedEpisode
from aw_bridge.evaluation.replay.replayer import open_replay
from aw_bridge.runner.executor import EpisodeExecutor
from aw_bridge.util.documents.text import refuse_overwrite
from aw_bridge.util.errors import BridgeError, InputError
from aw_bridge.util.secrets.masker import Masker
from aw_bridge.wiring.outputs import has_mark

_Item = TypeVar("_Item")
_MAX_NAME_CHARS = 120


def file_stem(text: str) -> str:
    """Return a text, such as a task's id, as the start of a file name that every system takes."""
    return re.sub(r"[^A-Za-z0-9_]+", "-", text)[:_MAX_NAME_CHARS].strip("-") or "episode"


def check_output(path: Path, force: bool) -> None:
    """Raise InputError unless a replay file may be written there. Even `force` replaces only another replay file."""
    refuse_overwrite(path, force)
    if path.exists() and not has_mark(path, f'"{FORMAT}"'):
        raise InputError(f"{path} is no replay file, so it is not replaced. Choose another name.")


def save_episode(store: Store, entry: Entry, path: Path, masker: Masker) -> RecordedEpisode:
    """Write an episode of the store as a replay file, and return what the file holds.

    It keeps the patterns to ignore of a file that it replaces.
    """
    if (summary := entry.summary).status == "simulator_error":
        raise InputError(f"Episode {summary.id} had a simulator error, so there is nothing to repeat: {summary.error}")
    recording = RecordedEpisode.of(store, entry)
    with suppress(InputError):  # there is no such file, or it is damaged
        recording = recording.model_copy(update={"ignore": replay_file.load(path).ignore})
    replay_file.save(recording, path, masker)
    return recording


async def replay_problem(executor: EpisodeExecutor, recording: RecordedEpisode) -> str | None:
    """Replay an episode of a run in a new process, as a user will. Return why it went differently, or None."""
    config = replace(executor.config.unbudgeted_and_local, tasks=(), split=None, real=False, reset=None)
    async with open_replay(recording, replace(config, real_faults=False), executor.world, {}) as (replaying, replay):
        await replaying.execute(replay)
        try:
            report = replay.report()
        except BridgeError as error:
            return str(error)
    what = report.divergence.what if report.divergence else "The episode ended differently."
    return None if report.as_recorded else f"{what} The agent may have chance or state of its own."


async def for_each(items: Iterable[_Item], work: Callable[[_Item], Awaitable[None]], jobs: int) -> None:
    """Do some work on each item, with `jobs` at a time."""
    waiting = iter(items)

    async def work_on_next() -> None:
        for item in waiting:
            await work(item)

    async with anyio.create_task_group() as tasks:
        for _ in range(jobs):
            tasks.start_soon(work_on_next)
