"""Choosing which records the world model sees: small tables at the start, and the rows relevant to each call."""

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any

from aw_bridge.engine.log.steps import result_text
from aw_bridge.engine.records.records import Records
from aw_bridge.engine.records.retrieval import (
    Found,
    first_rows,
    held_by,
    is_mentioned,
    named_rows,
    rows_about,
    values_in,
)
from aw_bridge.engine.sql import tables as sql_tables
from aw_bridge.engine.world.call import Call
from aw_bridge.engine.world.state import State
from aw_bridge.engine.world.table import Table, comparable, field_of
from aw_bridge.util.values import JSON, as_mapping, parse_container, shorten, to_json

_MAX_ROWS, _MAX_LISTED = 6, 40
_OTHER_ROWS_CHARS = 4000
"""The total room for the rows that a call does not name."""
_SAMPLE_CHARS = 600
_LONG_FIELD_CHARS = 1000
_HEADING = "The rows that bear on this call, as they are now:"


def small_tables(tables: Mapping[str, Table], chars: int) -> dict[str, Table]:
    """Return the tables that the opening shows in full: the smallest ones, up to `chars` characters in total."""
    chosen = set()
    for table in sorted(tables.values(), key=lambda table: table.chars):
        if (chars := chars - table.chars) >= 0:
            chosen.add(table.name)
    return {name: table for name, table in tables.items() if name in chosen}


def whole_rows(table: Table) -> list[Any]:
    """Return a table's data as items to show one to a line: the rows of a list, or else the whole collection."""
    return table.collection if table.is_list and table.collection else [table.collection]


def opening_parts(state: State, chars: int) -> Iterator[str]:
    """Yield the system message's text about the records: each small table, and a description of each large one."""
    small = small_tables(state.tables, chars)
    for name, table in state.tables.items():
        title = f"{name} (only some of its rows are known)" if name in state.partial else name
        if name in small:
            yield "\n".join([f"{title}:", *map(to_json, whole_rows(table))])
        elif table.flaw and table.flaw[0] is None:
            yield f"{title}:\n{shorten(to_json(table.collection), chars)}"
        else:
            is_complete = not table.flaw and name not in state.partial
            absent = " If a call gives a key and no such row is shown, there is none." if is_complete else ""
            sample = f" A row looks like this:\n{shorten(to_json(table.rows[0]), _SAMPLE_CHARS)}" if table.rows else ""
            yield (
                f"{title} has {len(table.rows):,} rows. Each turn shows those that bear on its call, under Records."
                f"{absent}{sample}"
            )
    if database := state.database:
        definitions = shorten(";\n".join(sql_tables.definitions(database).values()), chars)
        yield f"The SQL database, of which each turn shows some rows under Records:\n{definitions or '(no tables)'}"


def looked_up_row(call: Call, result: JSON, records: Records, opening_chars: int) -> tuple[str, str] | None:
    """Return the table and key of a large table's row, if the call is a read that names it and returns only it."""
    if not call.tool.seems_to_read or result.get("isError") or (value := parse_container(result_text(result))) is None:
        return None
    small = small_tables(records.tables, opening_chars)
    for found in named_rows(records, values_in(call.arguments)):
        if found.table not in small and comparable(found.row) == comparable(value):
            return found.table, str(found.key)
    return None


def current_rows(
    call: Call, records: Records, opening_chars: int, screen: str, looked_up: Container[tuple[str, str | None]]
) -> list[str]:
    """Return the lines that show a turn the current rows relevant to its call.

    There are none while the opening still shows all the records as they are. `looked_up` has the rows whose turns the
    prompt leaves out. Such a row is always shown if it holds one of the call's values.
    """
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
    unnamed = [each for each in found if not each.is_named]
    seen = [each for each in unnamed if each[:2] in looked_up and held_by(each.row).intersection(values)]
    others = chain(seen, [each for each in unnamed if each not in seen][:_MAX_ROWS], reversed(stale), listed)
    lines = [_line(each, records) for each in named]
    lines += _absent_rows(records, values)
    lines += _fitting((_line(each, records, values) for each in others), _OTHER_ROWS_CHARS, len(seen))
    if records.database:
        rows = sql_tables.rows_with(records.database, values[:30], _MAX_ROWS)
        lines += _fitting((f"{name}: {to_json(row)}" for name, row in rows), _OTHER_ROWS_CHARS)
    return [_HEADING, *dict.fromkeys(lines)] if lines else []


def _absent_rows(records: Records, values: Sequence[str]) -> Iterator[str]:
    """Yield a line for each value that a partial table is known to have no row for, or the model would invent one."""
    for name, table in records.tables.items():
        if name in records.partial and not records.extended_by(name):
            keys = [key for key in values if key in table.absent and (name, key) not in records.versions]
            yield from (f"{name} {to_json(key)}: there is no such row" for key in keys)


def rows_for(call: Call, records: Records) -> list[Found]:
    """Return the rows relevant to a call. For a read, that includes rows that match by their words, as in a search."""
    values = [value for value in values_in(call.arguments) if not value.startswith("/") or not call.tool.seems_to_read]
    return rows_about(records, values, loosely=call.tool.seems_to_read, tool=call.tool.name)


def as_data(found: Found, records: Records) -> Any:
    """Return a row to show to a small model, which copies what it sees. It is bare, unless that would lose its key."""
    field = records.tables[found.table].key_field
    holds_key = field is not None and str(field_of(found.row, field)) == found.key
    if isinstance(found.row, dict) and (found.key is None or found.is_named or holds_key):
        return found.row
    return {found.table if found.key is None else found.key: found.row}


def _overview(call: Call, records: Records, small: Mapping[str, Table]) -> Iterator[Found]:
    """Return the first rows of the large tables that the tool's name or description mentions."""
    large = [table for name, table in records.tables.items() if name not in small]
    about = f"{call.tool.name} {call.tool.description or ''}"
    tables = [table for table in large if is_mentioned(table.name, about)]
    return islice(chain.from_iterable(first_rows(records, table) for table in tables), _MAX_LISTED)


def _line(found: Found, records: Records, values: Sequence[str] = ()) -> str:
    """Format a row as one line. A long mapping in it that has some of `values` as keys is cut to those entries."""
    if found.key is None:
        return f"{found.table}: {to_json(found.row)}"
    row, notes = found.row, []
    if records.doubted_by(found.table, found.key):
        notes.append("as last known: a later call may have changed it")
    for field, entries in as_mapping(row).items():
        wanted = {key: entries[key] for key in values if key in as_mapping(entries)}
        if wanted and len(wanted) < len(entries) and len(to_json(entries)) > _LONG_FIELD_CHARS:
            row = row | {field: wanted}
            notes.append(f"{field} has {len(entries)} entries, and only those that the call names are shown")
    note = f" ({'; '.join(notes)})" if notes else ""
    return f"{found.table} {to_json(found.key)}{note}: {'deleted' if row is None else to_json(row)}"


def _fitting(lines: Iterable[str], chars: int, at_least: int = 0) -> Sequence[str]:
    """Keep the first line or the first `at_least` lines, however long, and then those that fit in `chars`."""
    kept: dict[str, None] = {}
    for line in lines:
        if line not in kept and (len(kept) < max(at_least, 1) or len(line) <= chars):
            kept[line], chars = None, chars - len(line)
    return list(kept)
