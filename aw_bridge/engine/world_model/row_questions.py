"""Asking the world model for the rows that code needs: one that nobody has seen, or those that are in doubt."""

import json
import re
import sqlite3
from collections.abc import Callable, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

from aw_bridge.engine.log.row_changes import RowChange, Statement
from aw_bridge.engine.log.steps import Step
from aw_bridge.engine.records.records import Records, RowsNeededError
from aw_bridge.engine.records.retrieval import first_rows, rows_about, values_in
from aw_bridge.engine.results.reading import UnusableReplyError
from aw_bridge.engine.sql import tables as sql_tables
from aw_bridge.engine.world.table import Table, field_of
from aw_bridge.engine.world.world import World
from aw_bridge.util.schemas import Schema
from aw_bridge.util.values import JSON, clean, shorten, to_json

_SAMPLES, _MAX_ROWS, _ROW_CHARS, _ROWS_CHARS = 3, 12, 2000, 6000
_FENCED = re.compile(r"\A\s*```\w*\s*(.*?)```\s*\Z", re.DOTALL)
_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}

_INVENT = """\
You are the database behind a set of tools. The action get_row asks for one row of a table, and that row exists. \
Reply with only the row, as JSON with the same fields as the table's other rows. Invent specific and plausible values \
that agree with all that you are shown."""
_CHANGED_ROWS = """\
You are the database behind a set of tools. You are shown some calls that were made, and rows of one table as they \
were before. The action get_changes asks what those calls did to that table. Reply with only a JSON object: for each \
row that changed, its key and the fields that have new values; for each new row, its key and the whole row; for each \
deleted row, its key and null. Reply {} if the table is as it was."""
_CHANGED_SQL = """\
You are the SQLite database behind a set of tools. You are shown some calls that were made, and the database as it \
was before. The action get_statements asks what those calls did to it. Reply with only a JSON list of the SQL \
statements that they ran to change it. Reply [] if they changed nothing."""
_BOOKING = '- hotel: book_room {"room_id": "R2", "guest": "Noor"} -> "Booked room R2 for Noor."'
_MAIL = '- hotel: send_mail {"to": "Noor", "about": "R2"} -> "Sent."'
_ROOM = '"R2": {"id": "R2", "beds": 2, "free": true}'


class RowAnswer(NamedTuple):
    """The changes to the records that the model's answer to a `RowQuestion` amounts to."""

    changes: Sequence[RowChange] = ()
    statements: Sequence[Statement] = ()


class RowQuestion(NamedTuple):
    """A question about rows for the world model. It is asked on its own, outside the episode's transcript."""

    role: str
    examples: Sequence[tuple[Sequence[str], JSON, str]]
    """Worked examples, each with its facts, the action's arguments and the reply."""
    facts: Sequence[str]
    action: str
    arguments: JSON
    schema: JSON
    interpret: Callable[[Any], RowAnswer]

    def read(self, observation: str) -> RowAnswer:
        """Parse and validate the model's reply. Raises UnusableReplyError."""
        fenced = _FENCED.match(observation)
        try:
            value = clean(json.loads(fenced[1] if fenced else observation, strict=False))
        except (ValueError, RecursionError):
            raise UnusableReplyError("it is not one JSON value") from None
        return self.interpret(value)


def row_question(needed: RowsNeededError, records: Records, world: World, steps: Sequence[Step]) -> RowQuestion:
    """Build the question that gets the needed rows. `records` is the draft of the call that needs them."""
    if needed.table is None:
        return _about_sql(records, _steps_numbered(records.extended_by(None), steps), world)
    if needed.is_missing:
        return _about_missing_row(world, records.tables[needed.table], str(needed.key))
    return _about_table(records, records.tables[needed.table], needed.key, steps, world)


def _about_missing_row(world: World, table: Table, key: str) -> RowQuestion:
    """Build the question that has the model invent a row which nobody has seen.

    It depends on the initial state and not on the history, so all episodes with one seed share the answer.
    """
    samples = [(at, table.row(at)) for at in table.keys[:_SAMPLES]]
    schema = _schema_of(table.rows[:20], is_row=True) if samples else {"type": "object"}
    validator, field = Schema(schema), table.key_field

    def interpret(row: Any) -> RowAnswer:
        if isinstance(row, dict) and field and "." not in field:
            is_number = bool(samples) and type(field_of(samples[0][1], field)) is int and key.isdecimal()
            row |= {field: int(key) if is_number else key}
        if problem := "it is null" if row is None else validator.problem(row):
            raise UnusableReplyError(f"the row is not like the table's others: {problem}")
        return RowAnswer([RowChange(kind="discover", table=table.name, key=key, row=row, exactness="consistent")])

    referring = rows_about(Records(world.state.tables, (), None), [key])[:_SAMPLES]
    return RowQuestion(
        role=_INVENT,
        examples=[((), {"table": table.name, "key": at}, shorten(to_json(row), _ROW_CHARS)) for at, row in samples],
        facts=[f"A row of {found.table}: {shorten(to_json(found.row), _ROW_CHARS)}" for found in referring],
        action="get_row",
        arguments={"table": table.name, "key": key},
        schema=schema,
        interpret=interpret,
    )


def _about_table(
    records: Records, table: Table, wanted: str | None, steps: Sequence[Step], world: World
) -> RowQuestion:
    """Build the question of what earlier calls did to the rows of a table that are in doubt."""
    name, new_rows = table.name, records.extended_by(table.name)
    shown = _rows_to_ask_about(records, table, wanted, _steps_numbered(new_rows, steps))
    writes = _steps_numbered(
        sorted({*new_rows, *chain.from_iterable(records.doubted_by(name, key) for key in shown)}), steps
    )
    facts = _describe_calls(writes, world)
    for key, row in shown.items():
        first = records.doubted_by(name, key)[0]
        before = "" if first == writes[0].number else f"Just before {steps[first - 1].tool} at step {first}: "
        facts.append(f"{before}{to_json(key)}: {shorten(to_json(row), _ROW_CHARS)}")
    if table.rows and not shown:
        facts.append(f"A row of {name} looks like this: {shorten(to_json(table.rows[0]), _ROW_CHARS)}")
    new_row = Schema(_schema_of(table.rows[:20]) if table.rows else {})

    def interpret(reply: Any) -> RowAnswer:
        if isinstance(reply, dict) and list(reply) == [name] and name not in shown:
            reply = reply[name]
        if not isinstance(reply, dict):
            raise UnusableReplyError("it is not a JSON object with rows by their keys")
        rows = {key: _merged(row, reply.get(key, row)) for key, row in shown.items()}
        for key, row in reply.items():
            if new_rows and row is not None and key not in shown and records.last_known(name, key) is None:
                if problem := new_row.problem(row):
                    raise UnusableReplyError(f"the new row {key!r} is not like the table's others: {problem}")
                rows[key] = row
        changes = [
            RowChange(kind="learn", table=name, key=key, row=row, before=shown.get(key), exactness="predicted")
            for key, row in rows.items()
        ]
        return RowAnswer(
            [*changes, RowChange(kind="learn", table=name, exactness="predicted")] if new_rows else changes
        )

    rooms = {"table": "rooms"}
    examples = [([_MAIL, _ROOM], rooms, "{}"), ([_BOOKING, _ROOM], rooms, '{"R2": {"free": false}}')]
    schema: JSON = {"type": "object"}
    if not new_rows or shown:  # limiting a weak model to the rows that it was shown makes its reply usable
        fields = {
            key: {"anyOf": [_schema_of([row], is_required=False), {"type": "null"}]} for key, row in shown.items()
        }
        schema |= {"properties": fields, "additionalProperties": _schema_of(table.rows[:20]) if new_rows else False}
    return RowQuestion(_CHANGED_ROWS, examples, facts, "get_changes", {"table": name}, schema, interpret)


def _rows_to_ask_about(records: Records, table: Table, wanted: str | None, writes: Sequence[Step]) -> JSON:
    """Return by key the row that is needed, and as many other rows in doubt as fit."""
    related = rows_about(records, [value for step in writes for value in values_in(step.arguments)])
    others = chain(related, islice(first_rows(records, table), _MAX_ROWS))
    keys = [wanted, *records.keys_in_doubt(table.name), *(found.key for found in others if found.table == table.name)]
    shown: JSON = {}
    for key in keys:
        if key is not None and records.doubted_by(table.name, key):
            row = records.last_known(table.name, key)
            if shown and (len(shown) == _MAX_ROWS or len(to_json([shown, row])) > _ROWS_CHARS):
                break
            shown[key] = row
    return shown


def _about_sql(records: Records, writes: Sequence[Step], world: World) -> RowQuestion:
    """Build the question of which SQL statements some earlier calls ran."""
    database = records.database
    assert database is not None
    values = [value for step in writes for value in values_in(step.arguments)][:30]
    rows = [f"{name}: {to_json(row)}" for name, row in sql_tables.rows_with(database, values, _SAMPLES)]
    tables = [shorten("\n".join(part), _ROWS_CHARS) for part in (list(sql_tables.definitions(database).values()), rows)]

    def interpret(queries: Any) -> RowAnswer:
        if not isinstance(queries, list) or not all(isinstance(query, str) for query in queries):
            raise UnusableReplyError("it is not a JSON list of SQL statements")
        session = database.open(records.moment)
        try:
            for query in queries:
                session.execute(query, [])
        except (sqlite3.Error, ValueError) as error:
            raise UnusableReplyError(f"SQLite refuses a statement: {error}") from None
        return RowAnswer([RowChange(kind="learn", exactness="predicted")], session.close())

    rooms = "CREATE TABLE rooms (id TEXT PRIMARY KEY, free INTEGER)"
    booked = to_json(["UPDATE rooms SET free = 0 WHERE id = 'R2'"])
    examples: list[tuple[Sequence[str], JSON, str]] = [([_MAIL, rooms], {}, "[]"), ([_BOOKING, rooms], {}, booked)]
    schema = {"type": "array", "items": {"type": "string"}}
    return RowQuestion(
        _CHANGED_SQL, examples, [*_describe_calls(writes, world), *tables], "get_statements", {}, schema, interpret
    )


def _steps_numbered(numbers: Sequence[int], steps: Sequence[Step]) -> list[Step]:
    return [steps[number - 1] for number in numbers]


def _describe_calls(writes: Sequence[Step], world: World) -> list[str]:
    """Return lines that describe these steps' tools, followed by each call with its result."""
    tools = [world.servers[step.server].tools_by_name.get(step.tool) for step in writes]
    about = [f"{tool.name}: {shorten(tool.description, 1000)}" for tool in tools if tool and tool.description]
    return [*dict.fromkeys(about), *(step.turn.brief for step in writes if step.turn)]


def _merged(row: Any, changed: Any) -> Any:
    if not isinstance(row, dict) or changed is None:
        return changed
    if not isinstance(changed, dict):
        raise UnusableReplyError("a row that changed is an object with its new fields, or null")
    nested = {
        key: value for key, value in changed.items() if isinstance(value, dict) and isinstance(row.get(key), dict)
    }
    return row | changed | {key: _merged(row[key], value) for key, value in nested.items()}


def _schema_of(samples: Sequence[Any], *, is_row: bool = False, is_required: bool = True) -> JSON:
    """Infer the JSON Schema that some values share. With `is_row`, it forbids fields that no sample has."""
    kinds = {_TYPES.get(type(sample), "number" if isinstance(sample, float) else "null") for sample in samples}
    if not kinds - {"null"}:
        return {}
    schema: JSON = {"type": sorted(kinds) if len(kinds) > 1 else min(kinds)}
    if kinds == {"object"}:
        fields = dict.fromkeys(chain.from_iterable(samples))
        common = [field for field in fields if all(field in sample for sample in samples)]
        schema["properties"] = {
            field: _schema_of([s[field] for s in samples if field in s], is_required=is_required and len(samples) > 1)
            for field in (fields if is_row else common)
        }
        schema |= {"required": common} if is_required else {}
        schema |= {"additionalProperties": False} if is_row else {}
    elif kinds == {"array"}:
        schema["items"] = _schema_of([item for sample in samples for item in sample][:20], is_required=is_required)
    return schema
