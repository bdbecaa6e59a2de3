"""Finds the rows that are relevant to a call. Everything that a model is shown of large tables comes from here."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, islice
from typing import Any, NamedTuple

from aw_bridge.engine.records.records import Records
from aw_bridge.engine.world.table import Table, searchable
from aw_bridge.util.tool_names import words_of
from aw_bridge.util.values import ID_KEY, JSON, as_mapping, members

_MAX_TERMS = 30
_MAX_CANDIDATES = 100
"""The most rows to consider for one search term in one table."""
_SMALL_MAPPING_CHARS = 1000
_SEARCH_VERBS = {"search", "find", "query"}
_WORD = re.compile(r"\w{4,}")


class Found(NamedTuple):
    """A row that a search found."""

    table: str
    key: str | None
    """The row's key, or None in a free-form collection."""
    row: Any
    """The row as it was last known. It must not be modified."""
    is_named: bool = False
    """Whether the call gives the row's key."""


def rows_about(records: Records, values: Sequence[str], *, loosely: bool = False, tool: str = "") -> list[Found]:
    """Return the rows that are relevant to these values, the most relevant first.

    First come the rows whose keys are among the values. Then come the rows that hold the most values, or that one of
    the first rows refers to. If several tables have the same key, the table that `tool` is named after goes first.

    If no value is a key, `loosely` also takes rows that have a value inside a longer text. For a search tool, or with
    no `tool`, one word of a value is enough.
    """
    values = list(dict.fromkeys(values))[:_MAX_TERMS]
    named = sorted(named_rows(records, values), key=lambda found: not is_mentioned(found.table, tool))
    linked = list(named_rows(records, [value for found in named for value in values_in(found.row)]))
    words = _search_terms(values, tool) if loosely and not named else []
    candidates: list[Found] = []
    for table in records.tables.values():
        for value in values:
            candidates += islice(rows_holding(records, table, value), _MAX_CANDIDATES)
        for word in words:
            candidates += islice(_rows_containing(records, table, word), _MAX_CANDIDATES)
    referred, wanted = {found[:2] for found in linked}, set(values)

    def closeness(found: Found) -> tuple[int, int]:
        text = searchable(found.row) if words else ""
        return len(wanted & held_by(found.row)) + (found[:2] in referred), sum(w in text for w in words)

    others = sorted(_distinct(chain(linked, candidates)), key=closeness, reverse=True)
    found = _distinct(chain(named, (each._replace(is_named=False) for each in others)))
    return list(_distinct(part for each in found for part in _parts_to_show(records, each, wanted, words)))


def _search_terms(values: Sequence[str], tool: str) -> list[str]:
    if tool and _SEARCH_VERBS.isdisjoint(words_of(tool)):
        return [searchable(value)[1:-1] for value in values if len(value) > 3]
    return list(dict.fromkeys(_WORD.findall(" ".join(values).lower())))[:_MAX_TERMS]


def named_rows(records: Records, values: Iterable[str]) -> Iterator[Found]:
    """Yield the rows whose keys are among these values."""
    for value in dict.fromkeys(values):
        for name in records.tables:
            if (row := records.last_known(name, value)) is not None:
                yield Found(name, value, row, is_named=True)


def rows_holding(records: Records, table: Table, value: str) -> Iterator[Found]:
    """Yield the rows that have `value` as one of their values."""
    forms = [searchable(value), *([f": {value},", f": {value}}}"] if value.isdecimal() else ())]
    found = _distinct(chain.from_iterable(_rows_containing(records, table, form) for form in forms))
    return (each for each in found if value in held_by(each.row))


def first_rows(records: Records, table: Table) -> Iterator[Found]:
    """Yield the rows that the episode has changed, and then the other rows in order."""
    return _rows_containing(records, table, "")


def _rows_containing(records: Records, table: Table, text: str) -> Iterator[Found]:
    changed = dict(records.changed(table.name))
    for key, version in reversed(changed.items()):
        if version.row is not None and text in searchable(version.row):
            yield Found(table.name, key, version.row)
    for position in table.containing(text) if text else range(len(table.rows)):
        if (row_key := table.keys[position] if table.keys else None) not in changed:
            yield Found(table.name, row_key, table.rows[position])


def _distinct(found: Iterable[Found]) -> Iterator[Found]:
    seen: dict[object, Found] = {}  # keeps each row alive, so that its id() is not reused
    for each in found:
        if (identity := (each.table, each.key, id(each.row))) not in seen:
            seen[identity] = each
            yield each


def _parts_to_show(records: Records, found: Found, values: set[str], words: Sequence[str]) -> Iterator[Found]:
    """Yield the parts of a found row that the model should be shown.

    Free-form data may nest its rows, or be a single row whose fields look like a table's keys.
    """
    table = records.tables[found.table]
    if isinstance(found.row, dict | list):
        parts: list[Any] = [] if found.is_named else list(rows_in(found.row))
        parts = [p for p in parts if values.intersection(values_in(p)) or any(w in searchable(p) for w in words)]
        yield from (found if part is found.row else Found(found.table, None, part) for part in parts or [found.row])
    elif found.key is not None and table.chars < _SMALL_MAPPING_CHARS and not any(records.changed(found.table)):
        yield Found(found.table, None, table.collection, found.is_named)
    else:
        yield found


def values_in(value: Any, key: str = "") -> list[str]:
    """Return the strings in a value, and the numbers that are ids, in order."""
    if isinstance(value, dict | list):
        return [found for at, item in members(value) for found in values_in(item, at if isinstance(at, str) else key)]
    return [str(value)] if (isinstance(value, str) and value) or (type(value) is int and ID_KEY.search(key)) else []


def held_by(row: Any) -> set[str]:
    """Return a row's values, and the keys of any table inside it, such as the ids of a product's variants."""
    inner = (as_mapping(field) for field in as_mapping(row).values())
    return {*values_in(row), *(key for table in inner for key, entry in table.items() if isinstance(entry, dict))}


def rows_in(value: Any) -> Iterator[JSON]:
    """Yield the objects in a JSON value that hold data of their own, and not just other objects or lists."""
    if isinstance(value, dict) and any(isinstance(item, str | int | float) for item in value.values()):
        yield value
    else:
        for _, item in members(value):
            yield from rows_in(item)


@lru_cache(maxsize=4096)
def is_mentioned(table: str, text: str) -> bool:
    """Whether a text contains a table's name, in the singular or the plural: `getOrderItem` mentions `order_items`."""
    return re.sub(r"(?:ies|y|e?s|e)$", "", _letters(table)) in _letters(text)


def _letters(text: str) -> str:
    return re.sub(r"[\W_]+", "", text.lower())
