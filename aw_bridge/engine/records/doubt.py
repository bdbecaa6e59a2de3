"""Updates the records after a call that no program answered: what it may have changed, and what its result shows."""

import re
from collections.abc import Collection, Iterator
from itertools import islice
from typing import Any

from aw_bridge.engine.log.blocks import items_in
from aw_bridge.engine.log.row_changes import Exactness, RowChange
from aw_bridge.engine.log.steps import result_text
from aw_bridge.engine.records.records import Records
from aw_bridge.engine.records.retrieval import is_mentioned, named_rows, rows_holding, values_in
from aw_bridge.engine.world.call import Call
from aw_bridge.engine.world.table import Table, as_key, comparable, field_of
from aw_bridge.util.tool_names import CREATES, words_of
from aw_bridge.util.values import JSON, leaves, members, parse_container

_MAX_ROWS = 100
"""If more of a table's rows than this would be put in doubt, the whole table is put in doubt."""
_MAX_ROW_DEPTH = 3
_KEY_IN_PROSE = re.compile(r"#?\w(?:[\w@.+-]*\w)?")


def doubt_write(
    records: Records,
    call: Call,
    result: JSON,
    tables: Collection[str | None],
    *,
    may_add_rows: bool = True,
    changes: Collection[str] | None = None,
) -> None:
    """Put in doubt what a write may have changed. `tables` are those that its server deals with.

    The rows that the call or its result names are doubted, with the rows linked to them. A whole table is doubted if
    the call names no row at all, or if the tool is named after that table and the call names none of its rows.

    `changes` has the tables that the tool is known to change. One of those is doubted whole unless the call names a row
    of it, and in any other table only the rows that the call names are doubted.
    """
    key_fields = {table.key_field for table in records.tables.values()}
    key_arguments = [as_key(value) for field, value in call.arguments.items() if field in key_fields]
    asked = list(named_rows(records, [*values_in(call.arguments), *filter(None, key_arguments)]))
    # Any other number, or a word of the result, may be a key too.
    in_result = values_in(parse_container(text := result_text(result))) + _KEY_IN_PROSE.findall(text)
    named = [*asked, *named_rows(records, [*filter(None, map(as_key, leaves(call.arguments))), *in_result])]
    linked = list(named_rows(records, (value for found in named for value in values_in(found.row))))
    creates = not CREATES.isdisjoint(words_of(call.tool.name)[:2])
    for name, table in records.tables.items():
        if table.flaw:
            continue
        own = [found.key for found in asked if found.table == name]
        if changes is not None and not (name in changes and own):
            for key in [None] if name in changes else own:
                records.record(RowChange(kind="doubt", table=name, key=key))
            continue
        keys = dict.fromkeys(found.key for found in (*named, *linked) if found.table == name)
        for value in islice(dict.fromkeys(str(found.key) for found in named), _MAX_ROWS + 1):
            keys |= dict.fromkeys(each.key for each in islice(rows_holding(records, table, value), _MAX_ROWS + 1))
        is_subject = is_mentioned(name, call.tool.name) and not creates and not own
        if len(keys) > _MAX_ROWS or len(named) > _MAX_ROWS or is_subject or (name in tables and not asked):
            records.record(RowChange(kind="doubt", table=name))
            continue
        for key in keys:
            records.record(RowChange(kind="doubt", table=name, key=key))
        if may_add_rows and (name in tables or keys):
            records.record(RowChange(kind="doubt_new", table=name))
    if None in tables:
        records.record(RowChange(kind="doubt"))


def learn_from_result(records: Records, call: Call, result: JSON, exactness: Exactness) -> None:
    """Record the complete rows that a result shows, if they were unknown or in doubt."""
    for name, key, row in shown_rows(records, call.arguments, result):
        before = records.last_known(name, key)
        if records.doubted_by(name, key) or (before is None and records.extended_by(name)):
            records.record(RowChange(kind="learn", table=name, key=key, row=row, before=before, exactness=exactness))
        elif records.is_unseen(name, key):
            records.record(RowChange(kind="discover", table=name, key=key, row=row, exactness=exactness))


def correct_row(records: Records, table: str, key: str, real: Any, *, is_at_start: bool) -> None:
    """Replace a row with a real server's version.

    Fields that our row lacks are ignored, since a world may omit some.
    """
    before = records.last_known(table, key)
    if isinstance(before, dict) and isinstance(real, dict) and not records.doubted_by(table, key):
        real = {field: value for field, value in real.items() if field in before}
    if records.doubted_by(table, key) or comparable(real) != comparable(before) or before is None:
        kind: Any = "discover" if is_at_start else "learn"
        records.record(RowChange(kind=kind, table=table, key=key, row=real, before=None if is_at_start else before))


def shown_rows(records: Records, arguments: Any, result: JSON) -> list[tuple[str, str, JSON]]:
    """Return (table, key, row) for each object in a result that has all the fields of that table's rows."""
    if result.get("isError") or not records.tables:
        return []
    value = items_in(result) or parse_container(result_text(result)) or result.get("structuredContent")
    named = list(named_rows(records, values_in(arguments))) if isinstance(value, dict) else []
    shown: list[tuple[str, str, Any]] = []
    for name, table in records.tables.items():
        if table.key_field and not table.flaw:
            shown += _table_rows_in(records, table, value, 0)
        elif len(rows := [found for found in named if found.table == name]) == 1 and _has_fields(value, rows[0].row):
            shown.append((name, str(rows[0].key), value))  # such rows don't hold their keys, so the call has to say
    # Where tables have the same fields, such as `id` and `name`, there is no telling whose row it is.
    row_ids = [id(row) for _, _, row in shown]
    return [each for each in shown if len(records.tables) == 1 or row_ids.count(id(each[2])) == 1]


def _table_rows_in(records: Records, table: Table, value: Any, depth: int) -> Iterator[tuple[str, str, JSON]]:
    if isinstance(value, dict) and (key := as_key(field_of(value, str(table.key_field)))):
        sample = records.last_known(table.name, key) or next(iter(table.rows), None)
        if _has_fields(value, sample):
            yield table.name, key, value
            return
    for _, item in members(value) if depth < _MAX_ROW_DEPTH else ():
        yield from _table_rows_in(records, table, item, depth + 1)


def _has_fields(value: Any, sample: Any) -> bool:
    return isinstance(value, dict) and isinstance(sample, dict) and bool(sample) and sample.keys() <= value.keys()
