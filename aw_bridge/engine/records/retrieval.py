"""Finding the rows that bear on a call. All that a model is shown of large tables comes from here."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, islice
from typing import Any, NamedTuple

from aw_bridge.engine.records.records import Records
from aw_bridge.engine.world.table import Table, searchable
from aw_bridge.util.tool_names import words_of
from aw_bridge.util.values import ID_KEY, JSON, as_mapping, members

_MOST_TERMS = 30
_MOST_CANDIDATES = 100
"""For one term in one table."""
_SMALL_MAPPING_CHARS = 1000
_SEARCHES = {"search", "find", "query"}
_WORD = re.compile(r"\w{4,}")


class Found(NamedTuple):
    table: str
    key: str | None
    """None in a free-form collection."""
    row: Any
    """As it was last known. It must not be changed."""
    is_named: bool = False
    """Whether the call gives its key."""


def rows_about(records: Records, values: Sequence[str], *, loosely: bool = False, tool: str = "") -> list[Found]:
    """The rows that bear on these values, the closest first.

    First come the rows whose keys they are. Then come those that hold the most of them, or that a named row refers to.
    If several tables have a key, the one that `tool` is named after goes first.

    Where no row is named, `loosely` also takes rows that have a value inside a longer text. For a search, or with no
    `tool`, one word of a value is enough.
    """
    values = list(dict.fromkeys(values))[:_MOST_TERMS]
    named = sorted(named_rows(records, values), key=lambda found: not is_mentioned(found.table, tool))
    linked = list(named_rows(records, [value for found in named for value in values_in(found.row)]))
    words = _terms(values, tool) if loosely and not named else []
    candidates: list[Found] = []
    for table in records.tables.values():
        for value in values:
            candidates += islice(rows_holding(records, table, value), _MOST_CANDIDATES)
        for word in words:
            candidates += islice(_containing(records, table, word), _MOST_CANDIDATES)
    referred, wanted = {found[:2] for found in linked}, set(values)

    def closeness(found: Found) -> tuple[int, int]:
        text = searchable(found.row) if words else ""
        return len(wanted & held_by(found.row)) + (found[:2] in referred), sum(w in text for w in words)

    others = sorted(_distinct(chain(linked, candidates)), key=closeness, reverse=True)
    found = _distinct(chain(named, (each._replace(is_named=False) for each in others)))
    return list(_distinct(part for each in found for part in _as_shown(records, each, wanted, words)))


def _terms(values: Sequence[str], tool: str) -> list[str]:
    if tool and _SEARCHES.isdisjoint(words_of(tool)):
        return [searchable(value)[1:-1] for value in values if len(value) > 3]
    return list(dict.fromkeys(_WORD.findall(" ".join(values).lower())))[:_MOST_TERMS]


def named_rows(records: Records, values: Iterable[str]) -> Iterator[Found]:
    """The rows whose keys are among these values."""
    for value in dict.fromkeys(values):
        for name in records.tables:
            if (row := records.last_known(name, value)) is not None:
                yield Found(name, value, row, is_named=True)


def rows_holding(records: Records, table: Table, value: str) -> Iterator[Found]:
    """The rows that have this as one of their values."""
    forms = [searchable(value), *([f": {value},", f": {value}}}"] if value.isdecimal() else ())]
    found = _distinct(chain.from_iterable(_containing(records, table, form) for form in forms))
    return (each for each in found if value in held_by(each.row))


def first_rows(records: Records, table: Table) -> Iterator[Found]:
    """The rows that the episode has changed, and then the others in their order."""
    return _containing(records, table, "")


def _containing(records: Records, table: Table, text: str) -> Iterator[Found]:
    changed = dict(records.changed(table.name))
    for key, version in reversed(changed.items()):
        if version.row is not None and text in searchable(version.row):
            yield Found(table.name, key, version.row)
    for position in table.containing(text) if text else range(len(table.rows)):
        if (own := table.keys[position] if table.keys else None) not in changed:
            yield Found(table.name, own, table.rows[position])


def _distinct(found: Iterable[Found]) -> Iterator[Found]:
    seen: dict[object, Found] = {}  # it keeps each row alive, so that no id comes twice
    for each in found:
        if (identity := (each.table, each.key, id(each.row))) not in seen:
            seen[identity] = each
            yield each


def _as_shown(records: Records, found: Found, values: set[str], words: Sequence[str]) -> Iterator[Found]:
    """Free-form data may nest its rows, or be one row whose fields look like a table's keys."""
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
    """The texts in a value, and the numbers that are ids, in their order."""
    if isinstance(value, dict | list):
        return [found for at, item in members(value) for found in values_in(item, at if isinstance(at, str) else key)]
    return [str(value)] if (isinstance(value, str) and value) or (type(value) is int and ID_KEY.search(key)) else []


def held_by(row: Any) -> set[str]:
    """A row's values, and the keys of any table inside it, such as a product's variants by their ids."""
    inner = (as_mapping(field) for field in as_mapping(row).values())
    return {*values_in(row), *(key for table in inner for key, entry in table.items() if isinstance(entry, dict))}


def rows_in(value: Any) -> Iterator[JSON]:
    """The objects in a JSON value that hold data, and not only lists of other objects."""
    if isinstance(value, dict) and any(isinstance(item, str | int | float) for item in value.values()):
        yield value
    else:
        for _, item in members(value):
            yield from rows_in(item)


@lru_cache(maxsize=4096)
def is_mentioned(table: str, text: str) -> bool:
    """Whether a text has a table's name, in the singular or the plural: `getOrderItem` mentions `order_items`."""
    return re.sub(r"(?:ies|y|e?s|e)$", "", _letters(table)) in _letters(text)


def _letters(text: str) -> str:
    return re.sub(r"[\W_]+", "", text.lower())
