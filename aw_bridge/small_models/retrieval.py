"""Picking the few facts relevant to a call. A small model can't find them in a history, but it can use them."""

from collections.abc import Sequence
from typing import Any

from aw_bridge.engine.log.steps import Step
from aw_bridge.engine.records.doubt import shown_rows
from aw_bridge.engine.records.records import Records
from aw_bridge.engine.records.retrieval import Found, rows_in, values_in
from aw_bridge.engine.results.comparing import shown
from aw_bridge.engine.world.call import Call
from aw_bridge.engine.world.table import Table
from aw_bridge.engine.world.world import World
from aw_bridge.engine.world_model.shown_rows import as_data, rows_for
from aw_bridge.util.paths import is_within
from aw_bridge.util.values import JSON, members, one_line, parse_container, shorten, to_json

DATA, BEFORE, SINCE = "Data: ", "Before: ", "Since: "
RESULT = "result"
"""In a table named after a tool, the key that holds what the tool returns at the start. Other keys are arguments."""
_MAX_DATA, _MAX_CHANGES, _LINE_CHARS, _NAMED_CHARS = 4, 4, 1200, 4000


def relevant_facts(call: Call, world: World, steps: Sequence[Step], records: Records) -> list[str]:
    """Return the lines of facts to show with a call.

    For a read that was made before, these are its earlier result and the changes since. Otherwise they are the data
    that the call names.
    """
    done = [step for step in steps if step.succeeded and step.turn]
    tools = {tool.name for server in world.servers.values() for tool in server.tools}
    found = [each for each in rows_for(call, records) if each.table not in tools]
    before = _earlier_result(call, world, done) if call.tool.seems_to_read else None
    if before and not any(each.is_named and _known_at(each, records) > before[0] for each in found):
        number, text = before
        changes = [step for step in done if step.number > number and may_have_changed(step, call, world)]
        values = _values(call.arguments)
        if parse_container(text) and values & _values(parse_container(text)):
            changes = [step for step in changes if values & _values(step.arguments)]
        return [BEFORE + shorten(one_line(text), _LINE_CHARS), *_since_lines(changes, call)]
    return _data_facts(call, world, done, found, records)


def data_hints(call: Call, steps: Sequence[Step], records: Records) -> list[str]:
    """Return the rows that a call names, and the later calls that may have changed them.

    These hints are for a tool that has no recorded examples.
    """
    if not (found := rows_for(call, records)[:_MAX_DATA]):
        return []
    values, known_at = _values(call.arguments), min(_known_at(each, records) for each in found)
    later = [step for step in steps[known_at:] if step.source != "program" and step.tool != call.tool.name]
    turns = [step.turn for step in later if step.turn and step.turn.may_write]
    changes = [turn for turn in turns if any(to_json(value) in turn.brief for value in values)]
    since = [f"Since then: {turn.brief.partition(': ')[2]}" for turn in changes[-2:]]
    return [*(_data_line(as_data(each, records), is_named=each.is_named) for each in found), *since]


def _known_at(found: Found, records: Records) -> int:
    version = records.versions.get((found.table, found.key or ""))
    return version.step if version else 0


def _data_line(row: Any, *, is_named: bool) -> str:
    return DATA + shorten(to_json(row), _NAMED_CHARS if is_named else _LINE_CHARS)


def may_have_changed(step: Step, call: Call, world: World) -> bool:
    """Return whether an earlier step wrote to the call's server, or to files below a path that the call names."""
    folders = [value for value in _values(call.arguments) if value.startswith("/")]
    touched = [c.to or c.path for c in step.changes if c.kind not in ("read", "list")]
    if step.server != call.server:
        return any(is_within(path, folder) for path in touched for folder in folders)
    tool = world.servers[step.server].tools_by_name.get(step.tool)
    return step.succeeded and tool is not None and not tool.seems_to_read


def _earlier_result(call: Call, world: World, done: Sequence[Step]) -> tuple[int, str] | None:
    """Return the step number and result of the latest identical call. A result from the initial state is step 0."""
    for step in reversed(done):
        if (step.server, step.tool, step.arguments) == (call.server, call.tool.name, call.arguments):
            return step.number, shown(step.true_result or step.result)
    for _, row in members(world.state.records.get(call.tool.name)):
        if isinstance(row, dict) and row == call.arguments | {RESULT: row.get(RESULT)}:
            return 0, row[RESULT] if isinstance(row[RESULT], str) else to_json(row[RESULT])
    return None


def _data_facts(call: Call, world: World, done: Sequence[Step], found: Sequence[Found], records: Records) -> list[str]:
    """Return the latest version of each row relevant to the call, and the steps that may have changed them since."""
    values = {value for value in _values(call.arguments) if not value.startswith("/")}
    rows: dict[str, tuple[int, JSON, bool]] = {}
    for each in found:
        row = as_data(each, records)
        rows.setdefault(identity(row), (_known_at(each, records), row, each.is_named))
    for step in done:
        if step.server == call.server and step.source != "program":
            for row in _rows_in_result(call, step, records):
                number, _, is_named = rows.get(identity(row), (0, row, False))
                if number <= step.number:
                    rows[identity(row)] = step.number, row, is_named
    chosen = list(rows.values())[:_MAX_DATA]
    newest = {number for number, *_ in chosen}
    named = values | {str(next(iter(row.values()), "")) for _, row, _ in chosen}
    is_overview = not values or (call.tool.seems_to_read and not chosen and values != _values(call.arguments))
    changes = [
        step
        for step in done
        if step.number > min(newest, default=0) and step.number not in newest
        if (may_have_changed(step, call, world) and (named & _values(step.arguments) or is_overview))
        or any(change.path.endswith(f"/{value}") for change in step.changes if not change.is_doubt for value in values)
    ]
    return [*(_data_line(row, is_named=is_named) for _, row, is_named in chosen), *_since_lines(changes, call)]


def _rows_in_result(call: Call, step: Step, records: Records) -> list[JSON]:
    """Return the rows in a step's result that are relevant to the call.

    Rows that belong to a table are left out, since the records have their latest versions.
    """
    result = step.true_result or step.result
    if not (rows := list(rows_in(parse_container(shown(result))))):
        return []
    held = [row for table, key, row in shown_rows(records, step.arguments, result) if (table, key) in records.versions]
    others = Records({step.tool: Table(step.tool, [row for row in rows if row not in held])}, (), None)
    return [each.row for each in rows_for(call, others)]


def _since_lines(changes: Sequence[Step], call: Call) -> list[str]:
    """Describe the latest changes, leaving out any folder that the call names, which would be most of each line."""
    folders = [value for value in _values(call.arguments) if value.startswith("/")]
    lines = []
    for step in changes[-_MAX_CHANGES:]:
        given = {key: value for key, value in members(step.arguments) if value not in folders}
        text = ", ".join(f"{key}={to_json(value)}" for key, value in given.items())
        for folder in folders:
            text = text.replace(f'"{folder.rstrip("/")}/', '"')
        lines.append(f"{SINCE}{step.tool}({shorten(text, 300)})")
    return lines


def identity(row: JSON) -> str:
    """Return a key that is the same for two versions of one row."""
    key = next((key for key in ("id", "uuid", "key", "name") if key in row), None)
    return to_json([sorted(row), row[key]] if key else row)


def _values(value: Any) -> set[str]:
    return set(values_in(value))
