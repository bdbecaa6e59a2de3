"""One collection of a world's records as it is at the start. Episodes share it, and never change it."""

from array import array
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any

from aw_bridge.util.values import sorted_json, to_json

DEFAULT_KEY = "id"
MISSING = object()


def as_key(value: Any) -> str | None:
    """A key is text or a whole number, and 7 is the same key as "7". None for any other value."""
    if isinstance(value, str):
        return value
    return str(int(value)) if type(value) is int or (type(value) is float and value.is_integer()) else None


def field_of(row: Any, path: str) -> Any:
    """The value at a path such as `name.first`, or MISSING."""
    if isinstance(row, dict) and path in row:
        return row[path]
    for part in path.split("."):
        if isinstance(row, list) and part.isdecimal() and int(part) < len(row):
            row = row[int(part)]
        elif not isinstance(row, dict) or (row := row.get(part, MISSING)) is MISSING:
            return MISSING
    return row


def comparable(value: Any) -> Any:
    """A hashable form that is equal for equal JSON values: 99 is 99.0, but true is not 1."""
    if isinstance(value, dict):
        return frozenset((key, comparable(item)) for key, item in value.items())
    if isinstance(value, list | tuple):
        return "list", *map(comparable, value)
    return ("bool", value) if isinstance(value, bool) else value


class Table:
    """A mapping is a table, and so is a list whose rows each have their own key.

    Any other collection is free-form: its rows can be searched and shown to the model, but have no keys.
    """

    def __init__(self, name: str, collection: Any, key_field: str | None = None) -> None:
        self.name = name
        self.collection = collection
        self.is_list = isinstance(collection, list)
        self.rows: Sequence[Any] = (
            collection if self.is_list else list(collection.values()) if isinstance(collection, dict) else [collection]
        )
        self.keys: list[str] = []
        self.positions: dict[str, int] = {}
        self.flaw: tuple[int | None, str] | None = None
        """Why it is free-form, with the position of the row that is at fault."""
        self.key_field = key_field or (DEFAULT_KEY if self.is_list else None)
        self._indexes: dict[str, dict[Any, list[int]]] = {}
        if isinstance(collection, dict):
            self.keys = list(collection)
            self.positions = dict(zip(self.keys, range(len(self.keys)), strict=True))
            self.key_field = key_field or self._field_that_holds_the_key()
        elif not self.is_list:
            self.flaw = None, "it is neither a list of rows nor a mapping of keys to rows"
        elif flaw := self._read_keys(str(self.key_field)):
            self.flaw, self.positions = flaw, {}
        else:
            self.keys = list(self.positions)

    def _read_keys(self, field: str) -> tuple[int, str] | None:
        for position, row in enumerate(self.rows):
            value = field_of(row, field)
            if (key := as_key(value)) is None or not key:
                if value is MISSING or value in (None, ""):
                    return position, f"this row has no {field!r}"
                return position, f"this row's {field!r} is {sorted_json(value)[:60]}, and not text or a whole number"
            if (first := self.positions.setdefault(key, position)) != position:
                return position, f"this row has the same {field!r} as row {first + 1}: {key!r}"
        return None

    def _field_that_holds_the_key(self) -> str | None:
        first = self.rows[0] if self.rows else None
        fields = first.items() if isinstance(first, dict) else ()
        return next((field for field, value in fields if as_key(value) == self.keys[0]), None)

    def row(self, key: str) -> Any:
        return None if (position := self.positions.get(key)) is None else self.rows[position]

    def where(self, path: str, value: Any) -> Sequence[int]:
        """The positions of the rows that have this value in this field. The first use of a field indexes it."""
        if path not in self._indexes:
            index: dict[Any, list[int]] = {}
            for position, row in enumerate(self.rows):
                index.setdefault(comparable(field_of(row, path)), []).append(position)
            self._indexes[path] = index
        return self._indexes[path].get(comparable(value), ())

    def containing(self, text: str) -> Iterator[int]:
        """The positions of the rows whose `searchable` text has this."""
        whole, starts = self._text
        offset = whole.find(text)
        while 0 <= offset < len(whole):
            yield (position := bisect_right(starts, offset) - 1)
            offset = whole.find(text, starts[position + 1])

    @cached_property
    def _text(self) -> tuple[str, Sequence[int]]:
        """One text is searched a hundred times faster than the rows, and is smaller than an index of all values."""
        lines = [searchable(row) for row in self.rows]
        return "\n".join(lines), array("q", accumulate((len(line) + 1 for line in lines), initial=0))

    @cached_property
    def chars(self) -> int:
        """About how long it is as JSON, going by its first rows."""
        sample = self.rows[:1000]
        return (len(to_json(sample)) + len(to_json(self.keys[:1000])) * (not self.is_list)) * (
            len(self.rows) // max(len(sample), 1) or 1
        )


def searchable(row: Any) -> str:
    return to_json(row).lower()
