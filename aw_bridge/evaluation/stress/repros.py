"""The replay files of a stress test: one for each fault that broke the agent, and each task that failed with none."""

import os
from collections.abc import Hashable, Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import NamedTuple

from aw_bridge.engine.store.store import Entry
from aw_bridge.evaluation.replay.conventions import SUFFIX
from aw_bridge.evaluation.replay.recorded_episode import RecordedEpisode
from aw_bridge.evaluation.replay.saving import file_stem, for_each, replay_problem, save_episode
from aw_bridge.runner.executor import EpisodeExecutor

_MAX_REPLAYS = 3


class Repro(NamedTuple):
    """A failed episode and its replay file."""

    entry: Entry
    path: Path
    replays: bool | None = None
    problem: str | None = None


class Repros:
    """Saves one episode of each failure. A failure is given as its episodes, the most telling first."""

    def __init__(self, executor: EpisodeExecutor, folder: Path) -> None:
        self.saved: dict[Hashable, Repro] = {}
        self._executor, self._folder = executor, folder
        self._begun: set[Hashable] = set()

    async def save_checked(self, failures: Mapping[Hashable, Sequence[Entry]], jobs: int) -> None:
        """Save the first episode of each that replays. An agent may have randomness of its own, which no file holds.

        A failure that another call has begun is left to that call.
        """

        async def save(failure: Hashable) -> None:
            if failure in self._begun:
                return
            self._begun.add(failure)
            for entry in failures[failure][:_MAX_REPLAYS]:
                recording = RecordedEpisode.of(self._executor.store, entry)
                if (problem := await replay_problem(self._executor, recording)) is None:
                    break
            self.saved[failure] = Repro(entry, self._save(entry), problem is None, problem)

        await for_each(failures, save, jobs)

    def save_rest(self, failures: Mapping[Hashable, Sequence[Entry]]) -> None:
        """Save the failures that a stopped test had no time to check."""
        for failure, entries in failures.items():
            if failure not in self.saved:
                self.saved[failure] = Repro(entries[0], self._save(entries[0]))

    def _save(self, entry: Entry) -> Path:
        words = [fault[key] for fault in entry.summary.faults or () for key in ("kind", "tool") if key in fault]
        name = file_stem(" ".join([entry.summary.task or "", *(words or ["control"])]))
        # An earlier file of that name may be somebody's regression test by now.
        stems = (f"{name}-{number}" if number > 1 else name for number in count(1))
        path = next(path for stem in stems if not os.path.lexists(path := self._folder / f"{stem}{SUFFIX}"))
        save_episode(self._executor.store, entry, path, self._executor.config.masker())
        return path
