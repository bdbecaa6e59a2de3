"""The check on what the records hold at the end."""

import sqlite3
from collections.abc import Mapping
from contextlib import closing
from difflib import get_close_matches
from typing import Any, Self

import anyio
from pydantic import Field, StrictInt, StrictStr, model_validator

from aw_bridge.plugin import (
    JSON,
    Check,
    Evidence,
    InputError,
    Records,
    World,
    as_select,
    suggest,
    wrong_fields,
)
from aw_bridge_plugins.checks import reference
from aw_bridge_plugins.checks.reference import ReferenceCall

_FORMS = {"key": {"table", "fields", "exists"}, "query": {"rows", "count"}, "same_as": {"ignore"}}
_OF_A_TABLE = {"table", "where", "count", "fields"}
_COMMON = {"kind", "weight"}
_MOST_SHOWN = 10


class StateCheck(Check):
    """Looks at the records as the episode left them: at one row, at the rows that a search finds, or at all."""

    kind: str = "state"
    table: str | None = None
    """A table of `state.records` or of `state.sql`."""
    key: StrictStr | StrictInt | None = None
    """The one row to look at."""
    where: JSON = {}
    """In place of `key`: look at the rows that have these values. There has to be at least one."""
    fields: JSON = {}
    """The values that the row, or each of the rows, must have. `name.first` is a field inside another."""
    exists: bool = True
    """False if there must be no row with that `key`."""
    count: int | None = Field(default=None, ge=0)
    """Exactly how many rows `where` or `query` must find."""
    query: str | None = None
    """A SELECT statement on `state.sql`. Without `rows` or `count`, it has to find at least one row."""
    rows: list[JSON | list[Any]] | None = None
    """What `query` must give, in order. A row is a list of its values, or a mapping of some of its columns."""
    same_as: list[ReferenceCall] | None = None
    """The records must be just what these calls would have made of them. `[]` says that nothing may change."""
    ignore: list[str] = []
    """What `same_as` leaves out, as globs: a table, or a field as `TABLE.FIELD`."""
    may_ask_model = True

    @model_validator(mode="after")
    def _one_meaning(self) -> Self:
        form = next((name for name in _FORMS if getattr(self, name) is not None), None)
        allowed = {form, *_FORMS[form]} if form else _OF_A_TABLE
        if "table" in allowed and self.table is None:
            raise ValueError("it needs `table`, `query` or `same_as`")
        if others := {name for name in self.model_fields_set if getattr(self, name) is not None} - allowed - _COMMON:
            raise ValueError(f"`{min(others)}` does not go with `{form or 'where'}`. Put it in another check")
        if self.fields and (not self.exists or self.count == 0):
            raise ValueError("a row that must not exist has no `fields`. To count rows by their values, use `where`")
        return self

    def problem_in(self, world: World) -> str | None:
        tables = [name for name, table in world.state.tables.items() if not table.flaw]
        if self.same_as is not None:
            if not (tables or world.state.sql):
                return "`same_as` compares tables, and the state has none. Add `state.records` or `state.sql`."
            return next(reference.problems_in(world, self.same_as, self.ignore), None)
        if self.query is not None:
            return _syntax_problem(self.query) if world.state.sql else "`query` needs a database in `state.sql`."
        if self.table in tables:
            if self.key is None and self.table in world.state.partial:
                return f"only some rows of {self.table} are known, so name one with `key`."
            return self._problem_with_where(world) if self.where else None
        if table := world.state.tables.get(str(self.table)):
            return f"{self.table} is not a table: {table.flaw and table.flaw[1]}. `state.keys` names a list's key."
        # An agent may make a SQL table, so that any name can be right.
        return None if world.state.sql else f"there is no table {self.table!r}. {suggest(str(self.table), tables)}"

    def _problem_with_where(self, world: World) -> str | None:
        """A misspelt field would find no rows, and so pass `count: 0`. A field may also be one that a call adds."""
        known = reference.fields_of(world, str(self.table))
        written = " ".join(s.tools_as_text + (s.program.source if s.program else "") for s in world.servers.values())
        for field in (path.partition(".")[0] for path in self.where if path not in known):
            if field not in known and field not in written and get_close_matches(field, known):
                return f"`where`: no row of {self.table} has the field {field!r}. {suggest(field, known)}"
        return None

    async def failure(self, evidence: Evidence) -> str | None:
        if self.same_as is not None:
            calls = [(call.server, call.tool, call.arguments) for call in self.same_as]
            problems = reference.unexpected(await evidence.differences_from(calls), self.ignore)
        else:
            problems = await anyio.to_thread.run_sync(self._look, evidence.records, abandon_on_cancel=True)
        more = [f"and {len(problems) - _MOST_SHOWN} more"] if len(problems) > _MOST_SHOWN else []
        return "; ".join([*problems[:_MOST_SHOWN], *more]) or None

    def _look(self, records: Records) -> list[str]:
        try:
            if self.query is not None:
                return self._problems_with_result(records.sql(as_select(self.query)))
            fields = self.fields if self.table in records.tables else _as_in_sql(self.fields)
            return self._problems_with_rows(self._found(records, str(self.table)), fields)
        except sqlite3.Error as error:
            if str(error).startswith(("no such table", "no such column")):  # the agent was to make it, or dropped it
                return [str(error)]
            raise InputError(f"SQLite refuses the query: {error}") from None

    def _found(self, records: Records, table: str) -> Mapping[Any, Any]:
        if table not in records.tables:
            return records.sql_rows(table, self.key, self.where)
        if self.key is None:
            return records.find(table, self.where)
        return {} if (row := records.get(table, self.key)) is None else {self.key: row}

    def _problems_with_rows(self, rows: Mapping[Any, Any], fields: JSON) -> list[str]:
        if self.key is not None and bool(rows) != self.exists:
            return [f"{self.table} {self.key} {'still exists' if rows else 'does not exist'}"]
        what = f"rows of {self.table}" + (f" with {self.where}" if self.where else "")
        if self.key is None and (problem := self._miscount(what, len(rows))):
            return [problem]
        return [f"{self.table} {key}: {each}" for key, row in rows.items() for each in wrong_fields(row, fields)]

    def _problems_with_result(self, rows: list[JSON]) -> list[str]:
        if self.rows is None:
            return [problem] if (problem := self._miscount("rows of the query", len(rows))) else []
        if len(rows) != len(self.rows):
            return [f"rows of the query: {len(rows)}; expected {len(self.rows)}. It gave {rows[:_MOST_SHOWN]}"]
        problems = []
        for number, (row, wanted) in enumerate(zip(rows, _as_in_sql(self.rows), strict=True), 1):
            if isinstance(wanted, list):
                row, wanted = {f"row {number}": list(row.values())}, {f"row {number}": wanted}
                problems += wrong_fields(row, wanted)
            else:
                problems += [f"row {number}: {each}" for each in wrong_fields(row, wanted)]
        return problems

    def _miscount(self, what: str, found: int) -> str | None:
        if found == self.count or (self.count is None and found):
            return None
        return f"{what}: {found}; expected {'at least 1' if self.count is None else self.count}"


def _syntax_problem(query: str) -> str | None:
    """Its tables are not looked at, since the agent may be the one to make them."""
    try:
        with closing(sqlite3.connect(":memory:")) as empty:
            empty.execute(f"EXPLAIN {as_select(query)}")
    except (sqlite3.Error, ValueError) as error:
        if not str(error).startswith("no such"):
            return f"`query` is not one SELECT statement: {error}."
    return None


def _as_in_sql(value: Any) -> Any:
    """SQLite keeps true as 1."""
    if isinstance(value, dict):
        return {key: _as_in_sql(item) for key, item in value.items()}
    return list(map(_as_in_sql, value)) if isinstance(value, list) else int(value) if isinstance(value, bool) else value
