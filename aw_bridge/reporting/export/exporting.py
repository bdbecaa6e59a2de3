"""Handing a store's episodes to an exporter, whose output appears whole or not at all."""

import logging
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from aw_bridge.engine.episodes.router import find_episode
from aw_bridge.engine.extension.exporters import Exported, Exporter, ExportNotes
from aw_bridge.engine.extension.plugins import installed_plugins
from aw_bridge.engine.store.store import Entry, Store
from aw_bridge.engine.world.world import World
from aw_bridge.recording.real_episodes import open_store, real_entries
from aw_bridge.reporting.export.views import load_exported
from aw_bridge.util.documents.text import refuse_overwrite
from aw_bridge.util.errors import InputError, suggest
from aw_bridge.util.values import JSON
from aw_bridge.wiring.opening import read_world
from aw_bridge.wiring.outputs import refuse_store, refuse_world

_SIMULATOR_ERROR = "the simulator failed in it"
_LEARNT = "the world has learnt from it"
logger = logging.getLogger(__name__)
_PROGRESS_EVERY = 2000
_TRL_MAX_LENGTH = 1024


class Written(NamedTuple):
    """A summary of an export."""

    files: list[str]
    episodes: int
    left_out: int
    reasons: dict[str, int]
    """How many episodes were left out for each reason."""
    longest: int | None
    """The length in tokens of the longest row, if the format measures it."""
    rows: int | None
    figures: JSON
    remarks: list[str]


def export(
    name: str, path: Path, store_path: Path, *, world: Path | None, force: bool, max_length: int | None, **filters: Any
) -> Written:
    """Write the episodes that match `filters` to `path`, in the format called `name`."""
    exporters = installed_plugins().exporters
    if name not in exporters:
        raise InputError(f"There is no format {name!r}. {suggest(name, exporters)}")
    exporter, given = exporters[name], read_world(world)[0] if world else None
    if not (exporter.only_real or store_path.exists()):
        raise InputError(f"There is no store at {store_path}. Name the right one with --store.")
    if max_length and type(exporter).length is Exporter.length:
        raise InputError(f"--max-length does not apply to the format {name!r}.")
    with closing(open_store(store_path)) as store:
        selector = _EpisodeSelector(exporter, store, given, max_length)
        episodes = selector.select(_matching_entries(store, exporter, **filters))
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix=".aw-bridge-", dir=path.parent) as folder:
                notes = exporter.write(episodes, draft := Path(folder) / (path.name or "export"))
                files = _move_into_place(draft, path, force, store_path, {*filter(None, [world]), *selector.worlds})
        except OSError as error:
            raise InputError(f"{path}: can't write it: {error.strerror or error}.") from None
    return selector.summary(files, notes)


def _matching_entries(
    store: Store,
    exporter: Exporter,
    *,
    ids: Sequence[str],
    min_reward: float | None,
    max_reward: float | None,
    **filters: Any,
) -> Iterator[Entry]:
    def is_within(reward: float | None) -> bool:
        if reward is None:
            return min_reward is None and max_reward is None
        return (min_reward is None or reward >= min_reward) and (max_reward is None or reward <= max_reward)

    named = real_entries(store, ids) if exporter.only_real else [find_episode(store, name) for name in ids]
    keys = {entry.key for entry in named}
    entries = (e for e in store.entries(**filters) if (not keys or e.key in keys) and is_within(e.summary.reward))
    if (first := next(entries, None)) is None:
        raise InputError("No episode matches.")
    return chain([first], entries)


class _EpisodeSelector:
    """Selects the episodes that can be exported, and counts the others by reason."""

    def __init__(self, exporter: Exporter, store: Store, given: World | None, max_length: int | None) -> None:
        self._exporter, self._store, self._world, self._max_length = exporter, store, given, max_length
        self._passed = self._long = self._longest = 0
        self._reasons: Counter[str] = Counter()
        self.worlds: set[Path] = set()
        """The files that the episodes came from: worlds, or for recordings their configs."""

    def select(self, entries: Iterable[Entry]) -> Iterator[Exported]:
        exporter, given, stored = self._exporter, self._world, lru_cache(8)(self._store.world)
        for number, entry in enumerate(entries, 1):
            if number % _PROGRESS_EVERY == 0:
                logger.info("Exporting: %s episodes so far", f"{number:,}")
            self.worlds.add(Path(entry.summary.world))
            episode = load_exported(entry, self._store, given or stored(entry.world_hash), only_real=exporter.only_real)
            if given and entry.summary.id in (given.learnt_from or ()):
                self._reasons[_LEARNT] += 1
            elif entry.summary.status == "simulator_error" and not exporter.only_real:
                self._reasons[_SIMULATOR_ERROR] += 1
            elif reason := exporter.refuses(episode):
                self._reasons[reason] += 1
            elif (length := exporter.length(episode)) and length > (self._max_length or length):
                self._reasons[f"it has a row of over {self._max_length} tokens"] += 1
            else:
                self._passed += 1
                self._long += (length or 0) > _TRL_MAX_LENGTH
                self._longest = max(self._longest, length or 0)
                yield episode
        if not self._passed:
            reasons = "".join(f"\n  {number}: {reason}" for reason, number in self._reasons.most_common())
            raise InputError(f"Every episode was left out, so nothing was written. By reason:{reasons}")

    def summary(self, files: Sequence[Path], notes: ExportNotes | None) -> Written:
        remarks = list(notes.remarks if notes else ())
        if self._long:
            remarks.append(
                f"Episodes with a row of over {_TRL_MAX_LENGTH:,} tokens: {self._long}, and the longest has about "
                f"{self._longest:,}. They are whole, but TRL's SFT cuts rows there unless its max_length is raised."
            )
        return Written(
            files=[str(file) for file in files],
            episodes=self._passed,
            left_out=self._reasons.total(),
            reasons=dict(self._reasons.most_common()),
            longest=self._longest or None,
            rows=notes.rows if notes else None,
            figures=dict(notes.figures if notes else {}),
            remarks=remarks,
        )


def _move_into_place(draft: Path, path: Path, force: bool, store: Path, worlds: Iterable[Path]) -> list[Path]:
    """Move an exporter's output to `path`, and return the files. Other files in an existing folder stay."""
    drafts = [draft] if draft.is_file() else sorted(file for file in draft.rglob("*") if file.is_file())
    if not drafts:
        raise InputError("These episodes hold nothing to export: no call is of a tool that their world lists.")
    if draft.is_dir() and path.is_file():
        raise InputError(f"{path} is a file, and this format is a folder.")
    moves = {file: path / file.relative_to(draft) for file in drafts}
    for target in moves.values():
        refuse_store(target, store)
        for world in worlds:
            refuse_world(target, world)
        refuse_overwrite(target, force)
    for file, target in moves.items():
        target.parent.mkdir(parents=True, exist_ok=True)
        file.replace(target)
    return list(moves.values())
