"""The tables that rules are learnt on, and their state at one point of an episode."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, islice
from typing import Any, Literal, TypeAlias

from aw_bridge.authoring.induction.names import (
    are_alike,
    is_date_text,
    is_scalar,
    names_a_state,
    names_an_id,
    singular,
    stems,
)
from aw_bridge.engine.world.table import Table, as_key, comparable, field_of
from aw_bridge.util.errors import UnknownError
from aw_bridge.util.values import JSON, as_mapping

Place: TypeAlias = tuple[str, str]
"""A table's name and a key."""
Path: TypeAlias = tuple[str, ...]
ANY = "*"
"""In a path, any item of a list or of an inner table."""
_MAX_SAMPLED_ROWS, _MAX_CATEGORIES = 2000, 8
_ITEMS_PER_ROW = 4
"""When a field of inner items is judged, this many items count as one row."""
_MOST_KEYS = 0.8


class Missing:
    """Stands in for a value that there is not."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __repr__(self) -> str:
        return self._name


UNKNOWN = Missing("UNKNOWN")
"""The recordings don't show the value. It neither supports a rule nor contradicts it."""


@dataclass(eq=False)
class LearntTable:
    """A table as it was at the start of the episodes."""

    name: str
    key_field: str | None
    rows: JSON
    """The rows by key. None says that a key has no row."""
    is_whole: bool
    kind: Literal["given", "rows", "replies", "values"] = "rows"
    """`replies` keeps a tool's replies by its argument, and `values` has a few rows with fixed keys."""
    is_counters: bool = False
    """Whether it is the `values` table with the last number that each series has handed out."""
    shown: set[str] = field(default_factory=set)
    """The fields that some reply shows."""
    later: dict[str, list[Any]] = field(default_factory=dict)
    """By key, the rows that the episodes showed at any time."""
    listing_of: str | None = None
    """The table whose rows this one has in the shorter form in which a list shows them."""
    _domains: dict[Path, Counter[Any]] = field(default_factory=dict, init=False)

    @cached_property
    def index(self) -> Table:
        return Table(self.name, self.rows)

    @property
    def noun(self) -> str:
        return singular(self.name)

    @property
    def origin(self) -> str:
        """The name that a table shares with the table of its listing."""
        return self.listing_of or self.name

    @property
    def has_content_keys(self) -> bool:
        """Whether its rows have no id, so that each has its values as its key."""
        return self.key_field is None and bool(self.fields) and "|" in next(iter(self.rows), "|")

    def present_keys(self) -> list[str]:
        return [key for key, row in self.rows.items() if row is not None]

    def has_key(self, key: str | None) -> bool:
        """Whether a row ever had this key, or a call showed that none has."""
        return key in self.rows or key in self.later

    def samples(self) -> Iterator[Any]:
        """Yield rows from the start and from later, to learn what the table's rows are like."""
        rows = chain(islice(self.rows.values(), _MAX_SAMPLED_ROWS), chain.from_iterable(self.later.values()))
        return (row for row in rows if row is not None)

    @cached_property
    def fields(self) -> list[str]:
        return list(dict.fromkeys(name for row in self.samples() for name in as_mapping(row)))

    def domain(self, path: Path) -> Counter[Any]:
        """Count the values at a path over all rows. A list counts as whether it has items."""
        if path not in self._domains:
            values = (value for row in self.samples() for value in values_at(row, path))
            self._domains[path] = Counter(value if is_scalar(value) else (bool(value),) for value in values)
        return self._domains[path]

    def some_row(self, key: str) -> Any:
        """Return a row like the others, with this key, or None if the table has none."""
        row = next(self.samples(), None)
        if not isinstance(row, dict) or self.key_field not in row:
            return row
        return row | {self.key_field: int(key) if isinstance(row[self.key_field], int) and key.isdecimal() else key}

    def blank_fields(self) -> JSON:
        """Return the likely first value of each field that no reply shows: false, null or 0, if some row has that."""
        blanks = {
            name: [value for value in self.domain((name,)) if not value]
            for name in self.fields
            if name not in self.shown
        }
        return {name: values[0] for name, values in blanks.items() if len(values) == 1}

    def is_category(self, path: Path) -> bool:
        """Whether a field has one of a few fixed values, as a status or a flag has."""
        values = self.domain(path)
        has_plain_values = {*map(type, values)} <= {str, bool, type(None)}
        if any(map(is_date_text, values)) or not (path and has_plain_values and 0 < len(values) <= _MAX_CATEGORIES):
            return False
        if names_a_state(path[-1]) or bool in map(type, values):
            return True
        rows = max(len(self.rows), len(self.later), values.total() // _ITEMS_PER_ROW if ANY in path else 0)
        return 1 < len(values) <= rows / 2 and not names_an_id(path[-1])

    def is_referred_to(self, name: str, values: Iterable[Any], tool: str = "") -> bool:
        """Whether an argument or a field with this name and these values holds keys of this table."""
        keys = {key for value in values if (key := as_key(value))}
        found = sum(map(self.has_key, keys))
        if not found or self.kind == "values":
            return False
        own = stems(self.name) | stems(self.key_field or "")
        is_vague = stems(name) <= {"key", "number"}
        is_named = not own.isdisjoint(stems(name)) or (is_vague and are_alike(self.name, tool))
        if all(re.fullmatch(r"-?\d{1,4}", key) for key in keys):  # every table has a row 3
            return is_named and (singular(name) == name or names_an_id(name))
        return is_named or found >= len(keys) / 3


def referred_to(tables: Iterable[LearntTable], name: str, values: Sequence[Any], tool: str = "") -> list[LearntTable]:
    """Return the tables whose keys an argument or a field holds. `assignee_id` names none, so its values decide."""
    tables = [table for table in tables if table.kind != "values"]
    if (named := [table for table in tables if table.is_referred_to(name, values, tool)]) or not names_an_id(name):
        return named
    keys = {key for value in values if (key := as_key(value))}
    fitting = [table for table in tables if table.fields and sum(map(table.has_key, keys)) > _MOST_KEYS * len(keys) > 1]
    return sorted(fitting, key=lambda table: len(table.rows))[:1] if stems(name) else []


def values_at(value: Any, path: Path) -> Iterator[Any]:
    """Yield every value at a path inside a value."""
    if not path:
        yield value
    elif path[0] == ANY:
        items = value if isinstance(value, list) else as_mapping(value).values()
        for item in items:
            yield from values_at(item, path[1:])
    elif isinstance(value, dict) and path[0] in value:
        yield from values_at(value[path[0]], path[1:])


@dataclass(frozen=True, eq=False)
class Snapshot:
    """What is known of the tables at one point of an episode. It answers as a program's `db` does."""

    tables: Mapping[str, LearntTable]
    changed: Mapping[Place, Any] = field(default_factory=dict)
    open: frozenset[str] = frozenset()
    """The tables that may have new rows which nobody has seen."""
    lost: frozenset[str] = frozenset()
    """The tables of which only the rows in `changed` are known."""
    _found: dict[object, Any] = field(default_factory=dict, init=False)

    def row(self, table: str, key: str) -> Any:
        """Return a row, or None if there is none, or UNKNOWN."""
        if (table, key) in self.changed:
            return self.changed[table, key]
        initial = self.tables[table]
        if table in self.lost or (key not in initial.rows and (table in self.open or not initial.is_whole)):
            return UNKNOWN
        return initial.rows.get(key)

    def get(self, table: str, key: Any) -> Any:
        if (name := as_key(key)) is None:
            raise TypeError("not a key")
        if (row := self.row(table, name)) is UNKNOWN:
            raise UnknownError(table)
        return row

    def find(self, table: str, where: JSON | None = None) -> JSON:
        if (question := (table, comparable(where))) not in self._found:
            self._found[question] = self._find(self.tables[table], where or {})
        if (found := self._found[question]) is None:
            raise UnknownError(table)
        return as_mapping(found)

    def _find(self, table: LearntTable, where: JSON) -> JSON | None:
        """Return the rows that have these values, or None if the table is not known well enough to tell."""
        changed = {key: row for (name, key), row in self.changed.items() if name == table.name}
        if not table.is_whole or table.name in self.open | self.lost or any(r is UNKNOWN for r in changed.values()):
            return None
        index, wanted = table.index, [(path, comparable(value)) for path, value in where.items()]
        matching = min((index.where(*each) for each in where.items()), key=len, default=range(len(index.keys)))
        positions = sorted({*matching, *(index.positions[key] for key in changed if key in index.positions)})
        rows = {index.keys[at]: index.rows[at] for at in positions} | changed
        return {
            key: row
            for key, row in rows.items()
            if row is not None and all(comparable(field_of(row, path)) == value for path, value in wanted)
        }

    def with_rows(self, rows: Mapping[Place, Any]) -> "Snapshot":
        return replace(self, changed={**self.changed, **rows}) if rows else self

    def without(self, tables: Iterable[str]) -> "Snapshot":
        """Return a snapshot in which nothing is known of these tables."""
        if not (lost := frozenset(tables)):
            return self
        changed = {place: row for place, row in self.changed.items() if place[0] not in lost}
        return replace(self, changed=changed, lost=self.lost | lost)
