"""Finding the arguments, and the fields of rows, that hold keys of tables."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from aw_bridge.authoring.induction.recordings.calls import Episode, RecordedCall
from aw_bridge.authoring.induction.recordings.tables import (
    ANY,
    LearntTable,
    Path,
    Place,
    Snapshot,
    referred_to,
    values_at,
)
from aw_bridge.engine.world.table import as_key
from aw_bridge.util.values import members

_MAX_PATH_LENGTH = 3


class References:
    """Which arguments and which fields of rows hold keys of which tables."""

    def __init__(self, episodes: Sequence[Episode], tables: Mapping[str, LearntTable]) -> None:
        values: defaultdict[tuple[str, Path], list[Any]] = defaultdict(list)
        for call in (call for episode in episodes for call in episode):
            for path, value in _scalars(call.arguments, ()):
                values[call.tool.name, path].append(value)
        self.of_tools = self._resolved(values, tables, are_tools=True)
        values.clear()
        for table in tables.values():
            for row in table.samples():
                for path, value in _scalars(row, ()):
                    values[table.name, path] += [] if path == (table.key_field,) else [value]
        self.of_rows = self._resolved(values, tables, are_tools=False)

    @staticmethod
    def _resolved(
        values: Mapping[tuple[str, Path], list[Any]], tables: Mapping[str, LearntTable], *, are_tools: bool
    ) -> defaultdict[str, list[tuple[Path, str]]]:
        """Return, by tool or table, each path that holds keys, with the table that they belong to."""
        found: defaultdict[str, list[tuple[Path, str]]] = defaultdict(list)
        for (owner, path), seen in values.items():
            name = next((part for part in reversed(path) if part != ANY), "")
            targets = referred_to(tables.values(), name, seen, owner if are_tools else "")
            found[owner] += [(path, table.name) for table in targets]
        return found

    def named_by(self, call: RecordedCall, state: Snapshot) -> set[Place]:
        """Return the rows that a call names, and those that they refer to."""
        named = set(_places(call.arguments, self.of_tools[call.tool.name]))
        return named.union(*(_places(state.row(*place), self.of_rows[place[0]]) for place in named))


def _scalars(value: Any, path: Path) -> Iterator[tuple[Path, Any]]:
    """Yield each plain value with its path, in which `ANY` stands for a position or an inner table's key."""
    if not isinstance(value, dict | list):
        yield path, value
    elif len(path) < _MAX_PATH_LENGTH:
        for name, item in members(value):
            is_entry = isinstance(name, int) or (isinstance(item, dict) and any(map(str.isdigit, name[-2:])))
            yield from _scalars(item, (*path, ANY if is_entry else name))


def _places(value: Any, references: Sequence[tuple[Path, str]]) -> Iterator[Place]:
    """Yield the rows that some arguments, or a row, refer to."""
    return ((table, key) for path, table in references for each in values_at(value, path) if (key := as_key(each)))
