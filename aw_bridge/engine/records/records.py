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

_MOST_DOUBTS = 50
_EVERY_ROW, _NEW_ROWS = 0, 1
"""In place of a key, for a doubt about a table."""


class RowsNeededError(UnknownError):
    """The records can't say until the model has been asked about some rows."""

    def __init__(self, table: str | None, key: str | None = None, *, is_missing: bool = False) -> None:
        what = "the SQL database" if table is None else f"the row {key!r} of {table}" if key else f"the table {table}"
        super().__init__(f"{what} is not known" if is_missing else f"a call may have changed {what}")
        self.table = table
        self.key = key
        self.is_missing = is_missing
        """Whether it is a row of a partial table that nobody has seen. Otherwise it is in doubt."""


class QueryNeededError(RowsNeededError):
    """A check on real servers can't say until one of them has run this query."""

    def __init__(self, query: str) -> None:
        super().__init__(None)
        self.query = query


class Version(NamedTuple):
    """A row as the episode has left it."""

    row: Any
    """None if it was deleted."""
    position: int
    step: int
    """The step at which it was last known. That is 0 for a row as it was at the start."""
    exactness: Exactness
    tick: int


class _Doubt(NamedTuple):
    tick: int
    """Orders it among all changes, also within a step."""
    step: int


class Records:
    """The episode's tables and its SQL database.

    An episode holds the sum of its steps. A call works on a `draft`, whose changes become part of its step.
    """

    def __init__(
        self, tables: Mapping[str, Table], partial: Sequence[str], database: Database | None, foreign_keys: bool = False
    ) -> None:
        self.tables = tables
        """As they were at the start."""
        self.partial = partial
        self.database = database
        self.versions: ChainMap[tuple[str, str], Version] = ChainMap()
        self.changes: list[RowChange] = []
        """A draft's own."""
        self.statements: list[Statement] = []
        """A draft's own, once it is closed."""
        self.looked_up: dict[tuple[str, str | None], None] = {}
        """The rows that a draft was asked for. With no key, it searched the table."""
        self.exactness: Exactness = "exact"
        """Of all that a draft has read."""
        self.moment: Moment
        self.real_sql: Callable[[str], list[JSON]] | None = None
        """For a check on real servers: what gives a query's rows, in place of `database`."""
        self._needs_foreign_keys = foreign_keys
        self._doubts: ChainMap[tuple[str | None, str | int], tuple[_Doubt, ...]] = ChainMap()
        self._listed: ChainMap[str | None, Version] = ChainMap()
        """By table, when its new rows last became known."""
        self._indexes: dict[tuple[str, str], defaultdict[Any, set[str]]] = {}
        self._whole: set[str] = set()
        """The tables that a draft has found to be in no doubt."""
        self._tick = self._step = 0
        self._session: Session | None = None

    def draft(self, step: int, moment: Moment) -> "Records":
        draft = copy.copy(self)
        draft.versions, draft._doubts = self.versions.new_child(), self._doubts.new_child()
        draft._listed = self._listed.new_child()
        draft.changes, draft.statements, draft.looked_up, draft.exactness = [], [], {}, "exact"
        draft._indexes, draft._whole = {}, set()
        draft.moment, draft._step, draft._session = moment, step, None
        return draft

    def get(self, table: str, key: str | int) -> Any:
        """A copy of the row, or None if there is none. Raises UnknownError if that is not known."""
        initial, name = self._table(table), _checked_key(key)
        self.looked_up[table, name] = None
        version = self.versions.get((table, name))
        if version is None and name not in initial.positions:
            if table in self.partial:
                raise RowsNeededError(table, name, is_missing=True)
            self._need_new_rows(table, name)
            return None
        if version and version.row is None:
            self._need_new_rows(table, name)
        elif self.doubted_by(table, name):
            raise RowsNeededError(table, name)
        self._note(version)
        return _copy(version.row if version else initial.row(name))

    def find(self, table: str, where: Mapping[str, Any] | None = None) -> dict[str | int, Any]:
        """Copies of the rows that have these values, by key and in the table's order: {"name.first": "Ada"}."""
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
        changed = min((self._changed_with(table, *each) for each in wanted.items()), key=len, default=None)
        for key in dict(self.changed(table)) if changed is None else changed:
            found.append((self.versions[table, key].position, key, self.versions[table, key].row))
        return {
            _typed_key(initial, key, row): _copy(row)
            for _, key, row in sorted(found, key=lambda each: each[0])
            if row is not None and all(comparable(field_of(row, path)) == value for path, value in wanted.items())
        }

    def _changed_with(self, table: str, path: str, value: Any) -> Collection[str]:
        """The keys of the changed rows that have this value in a field, or had it earlier in this draft."""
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

    def sql(self, query: str, parameters: Sequence[Any] | JSON = ()) -> list[JSON]:
        """Run one statement on `state.sql`, and return its rows. Raises sqlite3.Error."""
        if self.real_sql:
            return self.real_sql(with_values(query, parameters))
        if self._needs_foreign_keys and isinstance(query, str) and first_word(query) != "SELECT":
            self._needs_foreign_keys = False
            self.execute("PRAGMA foreign_keys = ON")
        return self.execute(query, parameters).rows

    def execute(self, query: str, parameters: Sequence[Any] | JSON = ()) -> SqlResult:
        """Like `sql`, and also says how many rows were changed."""
        if self.database is None:
            raise ValueError("the world has no SQL database. Give it one in `state.sql`")
        if not isinstance(query, str) or not isinstance(parameters, list | tuple | dict):
            raise TypeError("sql takes a query as text, and its parameters as a list or a mapping")
        self._need_new_rows(None)
        self._session = self._session or self.database.open(self.moment)
        return self._session.execute(query, clean(parameters))

    def sql_rows(self, table: str, key: str | int | None, where: Mapping[str, Any]) -> dict[Any, JSON]:
        """Like `find`, for a table of `state.sql`. With a key, only the row that has it as its primary key."""
        if not self.real_sql:
            self.sql("SELECT 1")
        assert self.database is not None
        name, column = quoted(table), key_column(self.database, table)
        wanted = {**where} if key is None else {column: key}
        # Without the table's name, SQLite would take an unknown column in quotes for a text.
        test = " AND ".join(f"{name}.{quoted(field)} IS ?" for field in wanted) or "1"
        rows = self.sql(f"SELECT * FROM {name} WHERE {test}", list(wanted.values()))
        return {row.get(column, key or f"row {number}"): row for number, row in enumerate(rows, 1)}

    @property
    def used_sql(self) -> bool:
        return self._session is not None

    @property
    def in_transaction(self) -> bool:
        return self._session is not None and self._session.in_transaction

    def close(self) -> None:
        """End the draft's SQL session, after which `statements` has what it changed."""
        session, self._session = self._session, None
        if session and self.database and (statements := session.close()):
            self.statements += statements
            self.database = self.database.after(statements, self.moment)

    def last_known(self, table: str, key: str) -> Any:
        """The row itself, which must not be changed, whether or not it is in doubt."""
        version = self.versions.get((table, key))
        return version.row if version else self.tables[table].row(key) if table in self.tables else None

    def changed(self, table: str) -> Iterator[tuple[str, Version]]:
        return ((key, version) for (name, key), version in self.versions.items() if name == table)

    def doubted_by(self, table: str, key: str) -> list[int]:
        """The numbers of the steps that may have changed a row since it was last known."""
        return self._after(self.versions.get((table, key)), (table, key), (table, _EVERY_ROW))

    def extended_by(self, table: str | None) -> list[int]:
        """The numbers of the steps that may have added unknown rows to a table, or changed the SQL database."""
        return self._after(self._listed.get(table), (table, _NEW_ROWS), (table, _EVERY_ROW))

    def keys_in_doubt(self, table: str) -> list[str]:
        """Those that were put in doubt one by one."""
        keys = [key for name, key in self._doubts if name == table and isinstance(key, str)]
        return [key for key in keys if self._after(self.versions.get((table, key)), (table, key))]

    def need_whole(self, table: str) -> None:
        """Raises RowsNeededError if a call may have changed the table in a way that is not known yet."""
        if table in self._whole:
            return
        self.looked_up[table, None] = None
        self._need_new_rows(table)
        if keys := self.keys_in_doubt(table):
            raise RowsNeededError(table, keys[0])
        for _, version in self.changed(table):
            self._note(version)
        self._whole.add(table)

    def record(self, change: RowChange) -> None:
        """Add a change to this draft."""
        self.changes.append(change)
        self._apply(change)
        if change.kind != "put":
            self._whole.clear()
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
        """Take in a step of the episode."""
        self._step = step
        for change in changes:
            self._apply(change)
        if sql and moment and self.database:
            self.database = self.database.after(sql, moment)

    def _apply(self, change: RowChange) -> None:
        self._tick += 1
        table, key = change.table, change.key
        if change.kind in ("doubt", "doubt_new"):
            place = table, (_NEW_ROWS if change.kind == "doubt_new" else _EVERY_ROW if key is None else key)
            self._doubts[place] = (*self._doubts.get(place, ())[-_MOST_DOUBTS:], _Doubt(self._tick, self._step))
        elif table is None or key is None:
            self._listed[table] = Version(None, 0, self._step, change.exactness, self._tick)
        elif change.kind == "discover":
            self.versions[table, key] = Version(change.row, self._position(table, key), 0, change.exactness, 0)
            if doubts := self._doubts.get((table, _NEW_ROWS)):  # an earlier call may have written it
                self._doubts[table, key] = doubts
        else:
            position = self._position(table, key)
            self.versions[table, key] = Version(change.row, position, self._step, change.exactness, self._tick)

    def _position(self, table: str, key: str) -> int:
        """A row keeps its place, and a new one goes to the end."""
        initial, version = self.tables.get(table), self.versions.get((table, key))
        if version and version.row is not None:
            return version.position
        if initial and version is None and key in initial.positions:
            return initial.positions[key]
        return (len(initial.keys) if initial else 0) + self._tick

    def _write(self, table: str, key: str, row: Any) -> None:
        self._table(table)
        before = self.last_known(table, key)
        is_certain = not (self.doubted_by(table, key) or (before is None and self._may_exist(table)))
        if not (is_certain and to_json(before) == to_json(row)):
            self.record(RowChange(kind="put", table=table, key=key, row=row, before=before, exactness=self.exactness))

    def _may_exist(self, table: str) -> bool:
        return table in self.partial or bool(self.extended_by(table))

    def _need_new_rows(self, table: str | None, key: str | None = None) -> None:
        if self.extended_by(table):
            raise RowsNeededError(table, key)
        self._note(self._listed.get(table))

    def _after(self, version: Version | None, *places: tuple[str | None, str | int]) -> list[int]:
        known = version.tick if version else 0
        return sorted({doubt.step for place in places for doubt in self._doubts.get(place, ()) if doubt.tick > known})

    def _note(self, version: Version | None) -> None:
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
    """In a list whose keys are numbers, the number."""
    held = field_of(row, table.key_field) if table.is_list and table.key_field else MISSING
    return held if type(held) is int and str(held) == key else key


def _copy(row: Any) -> Any:
    return json.loads(to_json(row))
