"""An episode's records: the world's tables with the episode's changes on top."""

import copy
import json
from collections import ChainMap, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from aw_bridge.engine.log.row_changes import Exactness, Moment, RowChange, Statement, least_exact
from aw_bridge.engine.sql.connection import SqlResult, first_word
from aw_bridge.engine.sql.database import Database, Session
from aw_bridge.engine.sql.tables import key_column, quoted, with_values
from aw_bridge.engine.world.table import MISSING, Table, as_key, comparable, field_of
from aw_bridge.util.errors import UnknownError, suggest
from aw_bridge.util.values import JSON, clean, to_json

_MAX_DOUBTS = 50
_EVERY_ROW, _NEW_ROWS = 0, 1
"""These two take the place of a row's key in a doubt about a whole table."""


class RowsNeededError(UnknownError):
    """The records can't answer until the model has been asked about some rows."""

    def __init__(self, table: str | None, key: str | None = None, *, is_missing: bool = False) -> None:
        what = "the SQL database" if table is None else f"the row {key!r} of {table}" if key else f"the table {table}"
        super().__init__(f"{what} is not known" if is_missing else f"a call may have changed {what}")
        self.table = table
        self.key = key
        self.is_missing = is_missing
        """Whether the row is an unseen row of a partial table. Otherwise it is in doubt."""


class QueryNeededError(RowsNeededError):
    """A check on real servers can't go on until one of them has run this query."""

    def __init__(self, query: str) -> None:
        super().__init__(None)
        self.query = query


class Version(NamedTuple):
    """A row as the episode has left it."""

    row: Any
    """The row, or None if it was deleted."""
    position: int
    step: int
    """The step at which the row was last known. That is 0 for a row as it was at the start."""
    exactness: Exactness
    tick: int


class _Doubt(NamedTuple):
    tick: int
    """The doubt's position among all changes, which also orders it within a step."""
    step: int


class Records:
    """The episode's tables and its SQL database.

    The episode's own instance has all its steps applied. A call works on a `draft`, whose changes become part of its
    step.
    """

    def __init__(
        self, tables: Mapping[str, Table], partial: Sequence[str], database: Database | None, foreign_keys: bool = False
    ) -> None:
        self.tables = tables
        """The tables as they were at the start."""
        self.partial = partial
        self.database = database
        self.versions: ChainMap[tuple[str, str], Version] = ChainMap()
        self.changes: list[RowChange] = []
        """The changes that were made in this draft."""
        self.statements: list[Statement] = []
        """The SQL statements with which this draft changed the database. The list is complete after `close`."""
        self.looked_up: dict[tuple[str, str | None], None] = {}
        """The (table, key) pairs that this draft was asked for. A key of None means that it searched the table."""
        self.exactness: Exactness = "exact"
        """The lowest exactness of anything that this draft has read."""
        self.moment: Moment
        self.real_sql: Callable[[str], list[JSON]] | None = None
        """For a check on real servers, a function that returns a query's rows. It is used in place of `database`."""
        self._needs_foreign_keys = foreign_keys
        self._doubts: ChainMap[tuple[str | None, str | int], tuple[_Doubt, ...]] = ChainMap()
        self._new_rows_known: ChainMap[str | None, Version] = ChainMap()
        """By table, the point at which its new rows last became known."""
        self._exactness_limits: Mapping[str, Exactness] = {}
        """By table, the highest exactness that any of its rows can still have."""
        self._indexes: dict[tuple[str, str], defaultdict[Any, set[str]]] = {}
        self._certain_tables: set[str] = set()
        """The tables in which this draft has found nothing in doubt."""
        self._tick = self._step = 0
        self._session: Session | None = None

    def draft(self, step: int, moment: Moment) -> "Records":
        """Return a copy for one call to work on. Its changes don't affect this object."""
        draft = copy.copy(self)
        draft.versions, draft._doubts = self.versions.new_child(), self._doubts.new_child()
        draft._new_rows_known = self._new_rows_known.new_child()
        draft.changes, draft.statements, draft.looked_up, draft.exactness = [], [], {}, "exact"
        draft._indexes, draft._certain_tables = {}, set()
        draft.moment, draft._step, draft._session = moment, step, None
        return draft

    def get(self, table: str, key: str | int) -> Any:
        """Return a copy of a row, or None if there is no such row. Raises UnknownError if the row is not known."""
        initial, name = self._table(table), _checked_key(key)
        self._look_up(table, name)
        version = self.versions.get((table, name))
        if version is None and name not in initial.positions:
            if self.is_unseen(table, name):
                raise RowsNeededError(table, name, is_missing=True)
            self._require_known_new_rows(table, name)
            return None
        if version and version.row is None:
            self._require_known_new_rows(table, name)
        elif self.doubted_by(table, name):
            raise RowsNeededError(table, name)
        self._track_exactness(version)
        return _copy(version.row if version else initial.row(name))

    def find(self, table: str, where: Mapping[str, Any] | None = None) -> dict[str | int, Any]:
        """Return copies of the rows that match `where`, by key and in the table's order.

        `where` maps field paths to values, as in {"name.first": "Ada"}.
        """
        initial = self._table(table)
        if not isinstance(where := where or {}, Mapping) or not all(isinstance(path, str) for path in where):
            raise TypeError('the second argument of find maps fields to values, as in {"status": "open"}')
        if table in self.partial:
            raise UnknownError(f"only some rows of {table} are known")
        self.need_whole(table)
        if initial.is_list and (key := as_key(where.get(str(initial.key_field)))) is not None:
            row = self.last_known(table, key)  # 7 is the same key as "7"
            where = {**where, str(initial.key_field): key if row is None else field_of(row, str(initial.key_field))}
        wanted = {path: comparable(value) for path, value in where.items()}
        candidates = (initial.where(path, value) for path, value in where.items())
        positions = min(candidates, key=len, default=range(len(initial.keys)))
        found = [(at, initial.keys[at], initial.rows[at]) for at in positions]
        found = [each for each in found if (table, each[1]) not in self.versions]
        changed = min((self._changed_keys_with(table, *each) for each in wanted.items()), key=len, default=None)
        for key in dict(self.changed(table)) if changed is None else changed:
            found.append((self.versions[table, key].position, key, self.versions[table, key].row))
        return {
            _typed_key(initial, key, row): _copy(row)
            for _, key, row in sorted(found, key=lambda each: each[0])
            if row is not None and all(comparable(field_of(row, path)) == value for path, value in wanted.items())
        }

    def _changed_keys_with(self, table: str, path: str, value: Any) -> Collection[str]:
        """Return the keys of the changed rows that have this value in a field, or had it earlier in this draft."""
        if (index := self._indexes.get((table, path))) is None:
            index = self._indexes[table, path] = defaultdict(set)
            for key, version in self.changed(table):
                index[comparable(field_of(version.row, path))].add(key)
        return index.get(value, ())

    def put(self, table: str, key: str | int, row: Any) -> None:
        """Add a row, or replace the one that has this key."""
        if row is None:
            raise TypeError("a row can't be None. To remove one, use delete")
        self._write(table, _checked_key(key), clean(row))

    def delete(self, table: str, key: str | int) -> None:
        """Remove the row, if there is one."""
        self._write(table, _checked_key(key), None)

    def forget(self, table: str, key: str | int | None = None) -> None:
        """Put a row in doubt, or the whole table if there is no key."""
        self._table(table)
        name = None if key is None else _checked_key(key)
        self.record(RowChange(kind="doubt", table=table, key=name))
        if name is not None and self.last_known(table, name) is None and not self.is_unseen(table, name):
            self.record(RowChange(kind="doubt_new", table=table))

    def sql(self, query: str, parameters: Sequence[Any] | JSON = ()) -> list[JSON]:
        """Run one statement on `state.sql`, and return its rows. Raises sqlite3.Error."""
        if self.real_sql:
            return self.real_sql(with_values(query, parameters))
        if self._needs_foreign_keys and isinstance(query, str) and first_word(query) != "SELECT":
            self._needs_foreign_keys = False
            self.execute("PRAGMA foreign_keys = ON")
        return self.execute(query, parameters).rows

    def execute(self, query: str, parameters: Sequence[Any] | JSON = ()) -> SqlResult:
        """Like `sql`, but also return how many rows were changed."""
        if self.database is None:
            raise ValueError("the world has no SQL database. Give it one in `state.sql`")
        if not isinstance(query, str) or not isinstance(parameters, list | tuple | dict):
            raise TypeError("sql takes a query as text, and its parameters as a list or a mapping")
        self._require_known_new_rows(None)
        self._session = self._session or self.database.open(self.moment)
        return self._session.execute(query, clean(parameters))

    def sql_rows(self, table: str, key: str | int | None, where: Mapping[str, Any]) -> dict[Any, JSON]:
        """Like `find`, for a table of `state.sql`. Given a key, return only the row that has that primary key."""
        if not self.real_sql:
            self.sql("SELECT 1")
        assert self.database is not None
        name, column = quoted(table), key_column(self.database, table)
        wanted = {**where} if key is None else {column: key}
        # Without the table's name, SQLite would take an unknown column in quotes for a string.
        condition = " AND ".join(f"{name}.{quoted(field)} IS ?" for field in wanted) or "1"
        rows = self.sql(f"SELECT * FROM {name} WHERE {condition}", list(wanted.values()))
        return {row.get(column, key or f"row {number}"): row for number, row in enumerate(rows, 1)}

    @property
    def used_sql(self) -> bool:
        return self._session is not None

    @property
    def in_transaction(self) -> bool:
        return self._session is not None and self._session.in_transaction

    def close(self) -> None:
        """End the draft's SQL session, and add the statements that changed the database to `statements`."""
        session, self._session = self._session, None
        if session and self.database and (statements := session.close()):
            self.statements += statements
            self.database = self.database.after(statements, self.moment)

    def last_known(self, table: str, key: str) -> Any:
        """Return a row as it was last known, even if it is in doubt. It is not a copy, so don't modify it."""
        version = self.versions.get((table, key))
        return version.row if version else self.tables[table].row(key) if table in self.tables else None

    def is_unseen(self, table: str, key: str) -> bool:
        """Whether this is a key of a partial table about which nothing is known, not even that it has no row."""
        if table not in self.partial or (table, key) in self.versions:
            return False
        return key not in self.tables[table].positions and key not in self.tables[table].absent

    def changed(self, table: str) -> Iterator[tuple[str, Version]]:
        """Yield (key, version) for each row of a table that the episode has written or learnt."""
        return ((key, version) for (name, key), version in self.versions.items() if name == table)

    def doubted_by(self, table: str, key: str) -> list[int]:
        """Return the numbers of the steps that may have changed a row since it was last known."""
        return self._doubting_steps(self.versions.get((table, key)), (table, key), (table, _EVERY_ROW))

    def extended_by(self, table: str | None) -> list[int]:
        """Return the numbers of the steps that may have added unknown rows to a table.

        If `table` is None, return those that may have changed the SQL database.
        """
        return self._doubting_steps(self._new_rows_known.get(table), (table, _NEW_ROWS), (table, _EVERY_ROW))

    def keys_in_doubt(self, table: str) -> list[str]:
        """Return the keys of the rows that are in doubt individually, not just as part of their table."""
        keys = [key for name, key in self._doubts if name == table and isinstance(key, str)]
        return [key for key in keys if self._doubting_steps(self.versions.get((table, key)), (table, key))]

    def need_whole(self, table: str) -> None:
        """Raise RowsNeededError if a call may have changed the table in a way that is not known yet."""
        if table in self._certain_tables:
            return
        self._look_up(table, None)
        self._require_known_new_rows(table)
        if keys := self.keys_in_doubt(table):
            raise RowsNeededError(table, keys[0])
        for _, version in self.changed(table):
            self._track_exactness(version)
        self._certain_tables.add(table)

    def record(self, change: RowChange) -> None:
        """Add a change to this draft."""
        self.changes.append(change)
        self._apply(change)
        if change.kind != "put":
            self._certain_tables.clear()
        for (table, path), index in self._indexes.items():
            if table == change.table and change.key is not None and change.row is not None:
                index[comparable(field_of(change.row, path))].add(change.key)

    def adopt(self, changes: Sequence[RowChange], statements: Sequence[Statement]) -> None:
        """Start this draft with what the model has said of the rows that its call needs."""
        for change in changes:
            self.record(change)
            self.exactness = least_exact(self.exactness, change.exactness)
        if statements and self.database:
            self.statements += statements
            self.database = self.database.after(statements, self.moment)

    def add(self, step: int, changes: Sequence[RowChange], sql: Sequence[Statement], moment: Moment | None) -> None:
        """Apply a committed step of the episode."""
        self._step = step
        for change in changes:
            self._apply(change)
        if sql and moment and self.database:
            self.database = self.database.after(sql, moment)

    def limit_exactness(self, tables: Collection[str], exactness: Exactness) -> None:
        """Make no later read of these tables more exact than this."""
        old = self._exactness_limits
        self._exactness_limits = {**old, **{name: least_exact(exactness, old.get(name, "exact")) for name in tables}}

    def _look_up(self, table: str, key: str | None) -> None:
        self.looked_up[table, key] = None
        if limit := self._exactness_limits.get(table):
            self.exactness = least_exact(self.exactness, limit)

    def _apply(self, change: RowChange) -> None:
        self._tick += 1
        table, key = change.table, change.key
        if change.is_doubt:
            place = table, (_NEW_ROWS if change.kind == "doubt_new" else _EVERY_ROW if key is None else key)
            self._doubts[place] = (*self._doubts.get(place, ())[-_MAX_DOUBTS:], _Doubt(self._tick, self._step))
        elif table is None or key is None:
            self._new_rows_known[table] = Version(None, 0, self._step, change.exactness, self._tick)
        elif change.kind == "discover":
            self.versions[table, key] = Version(change.row, self._position(table, key), 0, change.exactness, 0)
            if doubts := self._doubts.get((table, _NEW_ROWS)):  # an earlier call may have written it
                self._doubts[table, key] = doubts
        else:
            position = self._position(table, key)
            self.versions[table, key] = Version(change.row, position, self._step, change.exactness, self._tick)

    def _position(self, table: str, key: str) -> int:
        """Return a row's position in its table. An existing row keeps its place, and a new one goes to the end."""
        initial, version = self.tables.get(table), self.versions.get((table, key))
        if version and version.row is not None:
            return version.position
        if initial and version is None and key in initial.positions:
            return initial.positions[key]
        return (len(initial.keys) if initial else 0) + self._tick

    def _write(self, table: str, key: str, row: Any) -> None:
        self._table(table)
        before = self.last_known(table, key)
        may_exist = before is None and (self.is_unseen(table, key) or self.extended_by(table))
        is_certain = not (may_exist or self.doubted_by(table, key))
        if not (is_certain and to_json(before) == to_json(row)):
            self.record(RowChange(kind="put", table=table, key=key, row=row, before=before, exactness=self.exactness))

    def _require_known_new_rows(self, table: str | None, key: str | None = None) -> None:
        if self.extended_by(table):
            raise RowsNeededError(table, key)
        self._track_exactness(self._new_rows_known.get(table))

    def _doubting_steps(self, version: Version | None, *places: tuple[str | None, str | int]) -> list[int]:
        known_at = version.tick if version else 0
        doubts = (doubt for place in places for doubt in self._doubts.get(place, ()))
        return sorted({doubt.step for doubt in doubts if doubt.tick > known_at})

    def _track_exactness(self, version: Version | None) -> None:
        if version and version.exactness != "exact":
            self.exactness = least_exact(self.exactness, version.exactness)

    def _table(self, name: str) -> Table:
        if not isinstance(name, str) or name not in self.tables:
            raise ValueError(f"`state.records` has no table {name!r}. {suggest(str(name), self.tables)}")
        if flaw := self.tables[name].flaw:
            where = "" if flaw[0] is None else f"row {flaw[0] + 1}: "
            raise ValueError(f"{name!r} is not a table: {where}{flaw[1]}. `state.keys` names a list's key")
        return self.tables[name]


def _checked_key(key: Any) -> str:
    if (name := as_key(key)) is None:
        raise TypeError(f"a key is text or a whole number, not {key!r:.60}")
    return str(clean(name))


def _typed_key(table: Table, key: str, row: Any) -> str | int:
    """Return the key as an int if the table is a list whose row stores it as one, and otherwise as text."""
    held = field_of(row, table.key_field) if table.is_list and table.key_field else MISSING
    return held if type(held) is int and str(held) == key else key


def _copy(row: Any) -> Any:
    return json.loads(to_json(row))
