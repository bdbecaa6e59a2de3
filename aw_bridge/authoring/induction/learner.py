"""Learning one server's tables and functions from its recorded calls.

What a write does shows only in later reads, and what a read does depends on the writes before it. So learning goes in
rounds: each function that is found for a write makes more of the state known for the next round.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from aw_bridge.authoring.induction.recordings.calls import Episode, RecordedCall, read_split_lists
from aw_bridge.authoring.induction.recordings.start import Start, find_start
from aw_bridge.authoring.induction.recordings.tables import UNKNOWN, LearntTable, Place, Snapshot
from aw_bridge.authoring.induction.recordings.timeline import Changes, References, Timeline, follow, is_same
from aw_bridge.authoring.induction.recordings.writers import sounds_like_a_read, writing_tools
from aw_bridge.authoring.induction.rules.function import Induced, induce_function
from aw_bridge.engine.log.row_changes import Moment
from aw_bridge.engine.programs import sandbox
from aw_bridge.engine.world.program_outline import python_name
from aw_bridge.engine.world.table import as_key
from aw_bridge.engine.world.world import Program
from aw_bridge.util.errors import UnknownError
from aw_bridge.util.values import JSON

_ROUNDS, _LEAST_CALLS = 3, 6
_MODULES = ("datetime", "json", "random", "re")


@dataclass
class Induction:
    """What was learnt of a server."""

    start: Start
    functions: dict[str, Induced]
    """By tool."""
    changes: dict[str, list[str]]
    """By tool, the tables that a call may change when the model answers it."""
    writers: set[str]


def induce(
    episodes: Sequence[Episode], given: Sequence[LearntTable], taken: Collection[str] | None, existing: Program | None
) -> Induction:
    """Learn the tables that `given` lacks, and a function for each tool that `existing` has none for."""
    read_split_lists(episodes)
    writers = writing_tools(episodes)
    start = find_start(episodes, writers, given, taken, _follows)
    writers |= {call.tool.name for call in start.inferred}
    episodes = [episode for episode in episodes if episode[0].episode not in start.other_starts]
    references, by_tool = References(episodes, start.tables), defaultdict(list)
    for call in (call for episode in episodes for call in episode):
        by_tool[call.tool.name].append(call)
    missing = [tool for tool in by_tool if not (existing and existing.answers(tool))]
    functions: dict[str, Induced] = {}
    for number in range(_ROUNDS + 1):
        timeline = follow(episodes, start, references, writers, _Runner(functions, existing))
        found = {tool: _function(by_tool[tool], timeline, is_write=True) for tool in missing if tool in writers and number < _ROUNDS}
        if all(each == functions.get(tool) for tool, each in found.items()):
            break
        functions |= found
    functions |= {tool: _function(by_tool[tool], timeline, is_write=False) for tool in missing if tool not in writers}
    changes = {tool: _changes(tool, start, timeline, is_write=tool in writers or not sounds_like_a_read(calls[0].tool)) for tool, calls in by_tool.items() if not calls[0].tool.seems_to_read}
    return Induction(start, functions, changes, writers)


def _follows(calls: Sequence[RecordedCall], tables: dict[str, LearntTable]) -> bool:
    copies = {name: replace(table, later={}) for name, table in tables.items()}
    timeline = Timeline(before=dict.fromkeys(calls, Snapshot(copies)))
    found = induce_function(calls, timeline, is_write=False) if calls and tables else None
    return bool(found and found.source and "db." in found.source and found.is_complete)


def _function(calls: Sequence[RecordedCall], timeline: Timeline, *, is_write: bool) -> Induced:
    """Learn from all of a tool's calls, or else from those whose state is least likely to hide an unnoticed effect."""
    best, tried = induce_function(calls, timeline, is_write=is_write), len(calls)
    for risk in (1, 0):
        safer = [call for call in calls if timeline.risk[call] <= risk]
        if not best.is_complete and _LEAST_CALLS <= len(safer) < tried:
            other, tried = induce_function(safer, timeline, is_write=is_write), len(safer)
            best = other if other.is_complete else best
    return best


def _changes(tool: str, start: Start, timeline: Timeline, *, is_write: bool) -> list[str]:
    """Return the tables that a tool has changed, or that too few reads have shown it to leave alone."""
    if not is_write:
        return []
    mutable = {table for tables in timeline.changed.values() for table in tables}
    least = {name: 0 if name == start.counters.table else 2 if name in mutable else 1 for name in start.tables}
    return [name for name in start.tables if name in timeline.changed[tool] or timeline.unchanged[tool][name] < least[name]]


def with_imports(functions: Iterable[str], existing: str = "") -> str:
    """Join some functions, after the imports that they need and that `existing` lacks."""
    text = "\n\n".join(functions)
    needed = [name for name in _MODULES if re.search(rf"(?<![\w.]){name}\.\w+[.(]", text)]
    imports = "".join(f"import {name}\n" for name in needed if not re.search(rf"(?m)^import {name}$", existing))
    return f"{imports}\n\n{text}" if imports else text


class _Draft:
    """Stands in for an episode's records, to run a function on a snapshot."""

    moment = Moment(time=datetime(2026, 1, 1), seed=0)
    in_transaction = False

    def __init__(self, state: Snapshot) -> None:
        self._state, self.rows, self.lost = state, dict[Place, Any](), set[str]()

    def get(self, table: str, key: Any) -> Any:
        return self._state.get(table, key)

    def find(self, table: str, where: JSON | None) -> Any:
        return self._state.find(table, where)

    def put(self, table: str, key: Any, row: Any) -> None:
        self.rows[table, as_key(key) or ""] = row
        self._state = self._state.with_rows({(table, as_key(key) or ""): row})

    def delete(self, table: str, key: Any) -> None:
        self.put(table, key, None)

    def forget(self, table: str, key: Any) -> None:
        if key is None:
            self.lost.add(table)
        else:
            self.put(table, key, UNKNOWN)

    def sql(self, query: str, parameters: Any) -> Any:
        raise UnknownError("rules are not learnt on SQL")


class _Runner:
    """Runs the functions that are known so far, in the sandbox."""

    def __init__(self, functions: Mapping[str, Induced], existing: Program | None) -> None:
        self._existing = existing
        self._programs = {tool: Program(source=with_imports([f.source])) for tool, f in functions.items() if f.source}

    def __call__(self, call: RecordedCall, state: Snapshot) -> Changes | None:
        program, name = self._programs.get(call.tool.name, self._existing), python_name(call.tool.name)
        if program is None or (function := program.outline.functions.get(name)) is None:
            return None
        given = {python_name(key): value for key, value in call.arguments.items()}
        arguments = dict.fromkeys(function.required) | {k: v for k, v in given.items() if k in function.parameters or function.takes_any}
        draft = _Draft(state)
        try:
            value = sandbox.run(program, name, arguments, lambda: draft)  # type: ignore[arg-type,return-value]
        except (sandbox.CallFailedError, sandbox.ProgramError, UnknownError):
            return None
        is_right = is_same(value, call.reply.value) or value == call.text
        return Changes({p: r for p, r in draft.rows.items() if p[0] in state.tables}, draft.lost) if is_right else None
