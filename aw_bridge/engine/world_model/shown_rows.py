"""What the world model is shown of the records: small tables at the start, and the rows that bear on each call."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any

from aw_bridge.engine.records import sql_tables
from aw_bridge.engine.records.records import Records
from aw_bridge.engine.records.retrieval import Found, first_rows, is_mentioned, rows_about, values_in
from aw_bridge.engine.records.table import Table, field_of
from aw_bridge.engine.steps import Call
from aw_bridge.engine.values import shorten, to_json
from aw_bridge.engine.world import State

_MOST_ROWS, _MOST_LISTED = 6, 40
_OTHER_ROWS_CHARS = 4000
"""For all the rows that a call does not name."""
_SAMPLE_CHARS = 600
_HEADING = "The rows that bear on this call, as they are now:"


def small_tables(tables: Mapping[str, Table], chars: int) -> dict[str, Table]:
    """Those that go whole into the opening: the smallest, for as long as they fit."""
    chosen = set()
    for table in sorted(tables.values(), key=lambda table: table.chars):
        if (chars := chars - table.chars) >= 0:
            chosen.add(table.name)
    return {name: table for name, table in tables.items() if name in chosen}


def whole_rows(table: Table) -> list[Any]:
    return table.collection if table.is_list and table.collection else [table.collection]


def opening_parts(state: State, chars: int) -> Iterator[str]:
    """For the system message: each small table, and a description of each large one."""
    small = small_tables(state.tables, chars)
    for name, table in state.tables.items():
        title = f"{name} (only some of its rows are known)" if name in state.partial else name
        if name in small:
            yield "\n".join([f"{title}:", *map(to_json, whole_rows(table))])
        elif table.flaw and table.flaw[0] is None:
            yield f"{title}:\n{shorten(to_json(table.collection), chars)}"
        else:
            absent = (
                ""
                if table.flaw or name in state.partial
                else " If a call gives a key and no such row is shown, there is none."
            )
            yield (
                f"{title} has {len(table.rows):,} rows. Each turn's Current State shows those that bear on its call."
                f"{absent} A row looks like this:\n{shorten(to_json(table.rows[0]), _SAMPLE_CHARS)}"
            )
    if database := state.database:
        definitions = shorten(";\n".join(sql_tables.definitions(database).values()), chars)
        yield f"The SQL database, of which each turn's Current State shows some rows:\n{definitions or '(no tables)'}"


def current_rows(call: Call, records: Records, opening_chars: int, screen: str) -> list[str]:
    """Lines for a turn's Current State. There are none while the opening has all the records as they are."""
    small = small_tables(records.tables, opening_chars)
    if len(small) == len(records.tables) and not records.versions and not records.database:
        return []
    values = values_in(call.arguments)
    found = rows_for(call, records) or (rows_about(records, [screen], loosely=True) if screen else [])
    listed = [] if found or values else list(_overview(call, records, small))
    # The opening still shows a small table's rows as they were at the start.
    stale = [Found(name, key, version.row) for (name, key), version in records.versions.items() if name in small]
    deleted = [
        Found(name, key, None, is_named=True)
        for (name, key), version in records.versions.items()
        if version.row is None and key in values
    ]
    named = [each for each in (*found, *deleted) if each.is_named]
    others = [each for each in found if not each.is_named][:_MOST_ROWS]
    lines = [_line(each, records) for each in named]
    lines += _fitting((_line(each, records) for each in (*others, *reversed(stale), *listed)), _OTHER_ROWS_CHARS)
    if records.database:
        rows = sql_tables.rows_with(records.database, values[:30], _MOST_ROWS)
        lines += _fitting((f"{name}: {to_json(row)}" for name, row in rows), _OTHER_ROWS_CHARS)
    return [_HEADING, *dict.fromkeys(lines)] if lines else []


def rows_for(call: Call, records: Records) -> list[Found]:
    """A read also finds rows by their words, as a search would."""
    values = [value for value in values_in(call.arguments) if not value.startswith("/") or not call.tool.seems_to_read]
    return rows_about(records, values, loosely=call.tool.seems_to_read, tool=call.tool.name)


def as_data(found: Found, records: Records) -> Any:
    """A row for a small model, which copies what it is shown: bare, unless its key would be lost."""
    field = records.tables[found.table].key_field
    holds_key = field is not None and str(field_of(found.row, field)) == found.key
    if isinstance(found.row, dict) and (found.key is None or found.is_named or holds_key):
        return found.row
    return {found.table if found.key is None else found.key: found.row}


def _overview(call: Call, records: Records, small: Mapping[str, Table]) -> Iterator[Found]:
    large = [table for name, table in records.tables.items() if name not in small]
    about = f"{call.tool.name} {call.tool.description or ''}"
    tables = [table for table in large if is_mentioned(table.name, about)]
    return islice(chain.from_iterable(first_rows(records, table) for table in tables), _MOST_LISTED)


def _line(found: Found, records: Records) -> str:
    if found.key is None:
        return f"{found.table}: {to_json(found.row)}"
    doubt = " (as last known: a later call may have changed it)" if records.doubted_by(found.table, found.key) else ""
    return f"{found.table} {to_json(found.key)}{doubt}: {'deleted' if found.row is None else to_json(found.row)}"


def _fitting(lines: Iterable[str], chars: int) -> Sequence[str]:
    """The first, however long, and then those that fit."""
    kept: dict[str, None] = {}
    for line in lines:
        if line not in kept and (not kept or len(line) <= chars):
            kept[line], chars = None, chars - len(line)
    return list(kept)
