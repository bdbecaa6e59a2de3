"""The initial contents of one collection of a world's records. Episodes share it, and never change it."""

from array import array
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any

from aw_bridge.util.values import as_mapping, sorted_json, to_json

DEFAULT_KEY = "id"
MISSING = object()


def as_key(value: Any) -> str | None:
    """Convert text or a whole number to a row key, so that 7 is the same key as "7". Return None for other values."""
    if isinstance(value, str):
        return value
    return str(int(value)) if type(value) is int or (type(value) is float and value.is_integer()) else None


def field_of(row: Any, path: str) -> Any:
    """Return the value at a path such as `name.first`, or MISSING."""
    if isinstance(row, dict) and path in row:
        return row[path]
    for part in path.split("."):
        if isinstance(row, list) and part.isdecimal() and int(part) < len(row):
            row = row[int(part)]
        elif not isinstance(row, dict) or (row := row.get(part, MISSING)) is MISSING:
            return MISSING
    return row


def comparable(value: Any) -> Any:
    """Return a hashable form that is equal for equal JSON values: 99 equals 99.0, but true does not equal 1."""
    if isinstance(value, dict):
        return frozenset((key, comparable(item)) for key, item in value.items())
    if isinstance(value, list | tuple):
        return "list", *map(comparable, value)
    return ("bool", value) if isinstance(value, bool) else value


class Table:
    """A read-only, indexed view of one collection of records.

    A mapping is a keyed table, and so is a list whose rows each have a unique key. Any other collection is free-form:
    its rows can be searched and shown to the model, but have no keys. In a mapping, null says that a key has no row.
    """

    def __init__(self, name: str, collection: Any, key_field: str | None = None) -> None:
        self.name = name
        self.collection = collection
        self.is_list = isinstance(collection, list)
        self.absent = {key for key, row in as_mapping(collection).items() if row is None}
        """The keys that are known to have no row."""
        if self.absent:
            collection = {key: row for key, row in collection.items() if row is not None}
        self.rows: Sequence[Any] = (
            collection if self.is_list else list(collection.values()) if isinstance(collection, dict) else [collection]
        )
        self.keys: list[str] = []
        self.positions: dict[str, int] = {}
        self.flaw: tuple[int | None, str] | None = None
        """For a free-form collection, the position of the row at fault and the reason why it has no keys."""
        self.key_field = key_field or (DEFAULT_KEY if self.is_list else None)
        self._indexes: dict[str, dict[Any, list[int]]] = {}
        if isinstance(collection, dict):
            self.keys = list(collection)
            self.positions = dict(zip(self.keys, range(len(self.keys)), strict=True))
            self.key_field = key_field or self._guess_key_field()
        elif not self.is_list:
            self.flaw = None, "it is neither a list of rows nor a mapping of keys to rows"
        elif flaw := self._read_keys(str(self.key_field)):
            self.flaw, self.positions = flaw, {}
        else:
            self.keys = list(self.positions)

    def _read_keys(self, field: str) -> tuple[int, str] | None:
        for position, row in enumerate(self.rows):
            value = field_of(row, field)
            if not (key := as_key(value)):
                if value is MISSING or value in (None, ""):
                    return position, f"this row has no {field!r}"
                return position, f"this row's {field!r} is {sorted_json(value)[:60]}, and not text or a whole number"
            if (first := self.positions.setdefault(key, position)) != position:
                return position, f"this row has the same {field!r} as row {first + 1}: {key!r}"
        return None

    def _guess_key_field(self) -> str | None:
        first = self.rows[0] if self.rows else None
        fields = first.items() if isinstance(first, dict) else ()
        return next((field for field, value in fields if as_key(value) == self.keys[0]), None)

    def row(self, key: str) -> Any:
        return None if (position := self.positions.get(key)) is None else self.rows[position]

    def where(self, path: str, value: Any) -> Sequence[int]:
        """Return the positions of the rows that have this value in this field. A field is indexed on first use."""
        if path not in self._indexes:
            index: dict[Any, list[int]] = {}
            for position, row in enumerate(self.rows):
                index.setdefault(comparable(field_of(row, path)), []).append(position)
            self._indexes[path] = index
        return self._indexes[path].get(comparable(value), ())

    def containing(self, text: str) -> Iterator[int]:
        """Yield the positions of the rows whose `searchable` text contains `text`."""
        whole, starts = self._search_text
        offset = whole.find(text)
        while 0 <= offset < len(whole):
            yield (position := bisect_right(starts, offset) - 1)
            offset = whole.find(text, starts[position + 1])

    @cached_property
    def _search_text(self) -> tuple[str, Sequence[int]]:
        """All rows as one searchable string, and the offset of each row in it.

        One string is searched a hundred times faster than the rows, and is smaller than an index of all values.
        """
        lines = [searchable(row) for row in self.rows]
        return "\n".join(lines), array("q", accumulate((len(line) + 1 for line in lines), initial=0))

    @cached_property
    def chars(self) -> int:
        """The approximate length of the table as JSON, estimated from its first rows."""
        sample = self.rows[:1000]
        key_chars = 0 if self.is_list else len(to_json(self.keys[:1000]))
        absent_chars = sum(len(key) + len('"": null, ') for key in self.absent)
        return (len(to_json(sample)) + key_chars) * (len(self.rows) // max(len(sample), 1) or 1) + absent_chars


def searchable(row: Any) -> str:
    """Return a row as the lower-case JSON text in which searches look."""
    return to_json(row).lower()
