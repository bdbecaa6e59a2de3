"""Learning one server's tables and functions from its recorded calls.

What a write does shows only in later reads, and what a read does depends on the writes before it. So learning goes in
rounds: each function that is found for a write makes more of the state known for the next round.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from aw_bridge.authoring.induction.recordings.calls import Episode, RecordedCall, read_split_lists
from aw_bridge.authoring.induction.recordings.letter_case import fold_keys
from aw_bridge.authoring.induction.recordings.start import Start, find_start
from aw_bridge.authoring.induction.recordings.tables import LearntTable, Snapshot
from aw_bridge.authoring.induction.recordings.timeline import References, Timeline, follow
from aw_bridge.authoring.induction.recordings.writers import sounds_like_a_read, writing_tools
from aw_bridge.authoring.induction.rules.function import Induced, induce_function
from aw_bridge.authoring.induction.rules.source import literal
from aw_bridge.authoring.induction.running import Functions
from aw_bridge.authoring.induction.sampling import enough_of
from aw_bridge.engine.world.server import Program

_ROUNDS, _LEAST_CALLS, _MAX_CALLS_FOR_A_TRIAL = 3, 6, 300
_GOOD_SHARE = 0.8


@dataclass
class Induction:
    """What was learnt of a server."""

    start: Start
    functions: dict[str, Induced]
    """By tool."""
    changes: dict[str, list[str]]
    """By tool, the tables that a call may change when the model answers it."""
    writers: set[str]
    """The tools that seem to change something."""


def induce(
    episodes: Sequence[Episode], given: Sequence[LearntTable], taken: Collection[str] | None, existing: Program | None
) -> Induction:
    """Learn the tables that `given` lacks, and a function for each tool that `existing` has none for.

    `taken` has the names that a new table can't have. If it is None, no table is made.
    """
    read_split_lists(episodes)
    fold_keys(episodes, given)
    writers = writing_tools(episodes)
    start = find_start(episodes, writers, given, taken, _follows)
    writers |= {call.tool.name for call in start.inferred}
    episodes = enough_of([episode for episode in episodes if episode[0].episode not in start.other_starts])
    references, by_tool = References(episodes, start.tables), defaultdict(list)
    for call in (call for episode in episodes for call in episode):
        by_tool[call.tool.name].append(call)
    missing = [tool for tool in by_tool if not (existing and existing.answers(tool))]
    functions: dict[str, Induced] = {}
    for number in range(_ROUNDS):
        # The reads come first, since their functions show what the writes have done. At the end they are learnt again.
        for is_write in (False, True) if number < _ROUNDS - 1 else (True, False):
            known = Functions({tool: found.source for tool, found in functions.items()}, existing)
            timeline = follow(episodes, start, references, writers, known)
            for tool in (tool for tool in missing if (tool in writers) == is_write):
                if number in (0, _ROUNDS - 1) or functions[tool].gaps or is_write:
                    functions[tool] = _function(by_tool[tool], timeline, is_write=is_write)
                    _note_shown_fields(start, "" if is_write else functions[tool].source or "")
    changes = {tool: list[str]() for tool, calls in by_tool.items() if not calls[0].tool.seems_to_read}
    for tool in (tool for tool in changes if tool in writers or not sounds_like_a_read(by_tool[tool][0].tool)):
        changes[tool] = [name for name, table in start.tables.items() if timeline.may_change(tool, table)]
    return Induction(start, functions, changes, writers)


def _note_shown_fields(start: Start, source: str) -> None:
    """Note the fields that a read's function returns, since a reply in prose may show more than was matched."""
    replies = "".join(line for line in source.split("\n") if line.lstrip().startswith("return "))
    for table in (table for table in start.tables.values() if f"({literal(table.name)}," in source):
        table.shown.update(name for name in table.fields if f"[{name!r}]" in replies.replace('"', "'"))


def _follows(calls: Sequence[RecordedCall], tables: dict[str, LearntTable]) -> bool:
    """Whether a rule gives a read's replies from these tables, so that the replies need no table of their own."""
    copies = {name: replace(table, later={}) for name, table in tables.items()}
    calls = calls[:_MAX_CALLS_FOR_A_TRIAL]
    timeline = Timeline(before=dict.fromkeys(calls, Snapshot(copies)))
    found = induce_function(calls, timeline, is_write=False) if calls and tables else None
    return bool(found and found.source and "db." in found.source and found.is_complete)


def _function(calls: Sequence[RecordedCall], timeline: Timeline, *, is_write: bool) -> Induced:
    """Learn from all of a tool's calls, or else from those whose state is least likely to hide an unnoticed effect."""
    best, tried = induce_function(calls, timeline, is_write=is_write), len(calls)
    for risk in (1, 0):
        safer = [call for call in calls if timeline.risk[call] <= risk or call.seems_refused]
        if best.share < _GOOD_SHARE and _LEAST_CALLS <= len(safer) < tried:
            other, tried = induce_function(safer, timeline, is_write=is_write), len(safer)
            best = other if other.is_complete and other.share > best.share + 1 - _GOOD_SHARE else best
    return best
