"""Finding the recorded reads that can be replayed: those that show the starting state, and would repeat."""

import re
from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

from aw_bridge.engine.log.steps import Step
from aw_bridge.engine.records.doubt import shown_rows
from aw_bridge.engine.records.retrieval import named_rows, values_in
from aw_bridge.engine.results.comparing import reports_failure, shown, times_in
from aw_bridge.engine.state.known import EpisodeState
from aw_bridge.engine.world.server import RecordedRead
from aw_bridge.engine.world.table import comparable
from aw_bridge.engine.world.world import World
from aw_bridge.evaluation.fidelity.facts import days_after, is_write
from aw_bridge.recording.real_episodes import RealEpisode
from aw_bridge.util.secrets.files import MASK
from aw_bridge.util.values import sorted_json, to_json

_ABSENCE = re.compile(r"not found|no such|does(?: not|n't) exist", re.IGNORECASE)
"""Failures that say that something is missing. Any other failure may be temporary."""
_VARYING_TOOL = re.compile(r"(?<![a-z])(?:time|now|clock|random|uuid)(?![a-z])")


class Read(NamedTuple):
    """A recorded read, with the episode and the server that it came from."""

    episode: str
    server: str
    read: RecordedRead

    @property
    def key(self) -> tuple[str, str, str | None, str]:
        return self.server, self.read.tool, self.read.task, sorted_json(self.read.arguments)


def reads_in(episodes: Sequence[RealEpisode], learn_from: Container[str], world: World) -> list[Read]:
    """Return the replayable reads of the episodes whose ids are in `learn_from`.

    `episodes` must be all real episodes, oldest first. One that is not learnt from may still have written something, or
    show that a tool's results vary.
    """
    found: dict[object, Read] = {}
    first: dict[object, Read] = {}
    varying: set[tuple[str, str]] = set()
    disputed: set[object] = set()
    written: set[str] | None = None
    for episode in episodes:
        for step, read in _before_any_write(episode, world):
            # Under `run --real` each episode starts afresh. A recording may go on from where the last one stopped.
            if not episode.summary.run and _may_show_writes(step, written):
                if first.get(read.key, read).read.result != read.read.result:
                    disputed.add(read.key)
                continue
            if first.setdefault(read.key, read).read.result != read.read.result:
                varying.add((step.server, step.tool))
            elif episode.summary.id in learn_from and _would_repeat(step, episode, world.for_task(read.read.task)):
                found.setdefault(read.key, read)
        for step in episode.steps:
            if is_write(step, world) and not step.is_error:
                written = {*(written or ()), *_named_values(step)}
    return [read for key, read in found.items() if key not in disputed and (read.server, read.read.tool) not in varying]


def _before_any_write(episode: RealEpisode, world: World) -> Iterator[tuple[Step, Read]]:
    task = next((task for task in world.tasks if task.id == episode.summary.task), None)
    if episode.summary.task and task is None:
        return  # there is no telling what state it started with
    for place, (number, step) in enumerate(zip(episode.numbers, episode.steps, strict=True), 1):
        # A step that is missing here was on another server, or lost its reply. It may have written.
        if number != place or is_write(step, world):
            return
        if isinstance(step.arguments, dict):
            own = task.id if task and task.has_own_start else None
            read = RecordedRead(tool=step.tool, arguments=step.arguments, result=step.result, task=own)
            yield step, Read(episode.summary.id, step.server, read)


def _may_show_writes(step: Step, written: set[str] | None) -> bool:
    """Whether a read may show what earlier episodes wrote. Only a look-up of something they never named is safe."""
    if written is None:
        return False
    asked, text = values_in(step.arguments), shown(step.result)
    is_look_up = bool(asked) and not text.lstrip().startswith("[") and all(value in text for value in asked)
    return not is_look_up or not written.isdisjoint(_named_values(step))


def _named_values(step: Step) -> set[str]:
    """Return what a step names: the values of its arguments, and the words in its result that could be keys."""
    keys = (word for word in re.findall(r"[\w#@.-]*\w", shown(step.result)) if _is_like_a_key(word))
    return {*values_in(step.arguments), *keys}


def _is_like_a_key(word: str) -> bool:
    return "@" in word or (any(map(str.isdigit, word)) and any(map(str.isalpha, word)))


def _would_repeat(step: Step, episode: RealEpisode, world: World) -> bool:
    """Whether the same call would give the same result in another episode."""
    server, text = world.servers[step.server], shown(step.result)
    if server.roots or server.domain != "mcp" or MASK in to_json([step.arguments, step.result]):
        return False  # files and screens are known in other ways, and a masked secret is not what the server said
    has_failed = step.is_error or reports_failure(text)
    if (has_failed and not _ABSENCE.search(text)) or _VARYING_TOOL.search(step.tool.lower()):
        return False
    if any(days_after(episode.summary.started, time) in (-1, 0, 1) for time in times_in(text)):
        return False  # it may show the clock
    return _agrees_with_records(step, world, has_failed=has_failed)


def _agrees_with_records(step: Step, world: World, *, has_failed: bool) -> bool:
    """Whether a result is consistent with the world's own rows, which take precedence."""
    records = EpisodeState(world).records
    if has_failed:
        return not any(named_rows(records, values_in(step.arguments)))
    for table, key, row in shown_rows(records, step.arguments, step.result):
        own = records.last_known(table, key)
        if own is None and not records.is_unseen(table, key):
            return False
        if own is not None and any(comparable(row[field]) != comparable(value) for field, value in own.items()):
            return False
    return True
