"""The check on what the records hold at the end."""

import sqlite3
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any, Self

import anyio
from pydantic import Field, StrictInt, StrictStr, model_validator

from aw_bridge.plugin import (
    JSON,
    Check,
    Evidence,
    InputError,
    Options,
    Records,
    RowChange,
    World,
    differing_fields,
    suggest,
    wrong_fields,
)

_FORMS = {"key": {"table", "fields", "exists"}, "query": {"rows", "count"}, "same_as": {"ignore"}}
_OF_A_TABLE = {"table", "where", "count", "fields"}
_COMMON = {"kind", "weight"}
_MOST_SHOWN = 10


class ReferenceCall(Options):
    tool: str
    """The tool to call."""
    arguments: JSON = {}
    """What to call it with."""
    server: str | None = None
    """Needed only if several servers have the tool."""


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
            return next(_problems_with_calls(self.same_as, world), None)
        if self.query is not None:
            return None if world.state.sql else "`query` needs a database in `state.sql`."
        if self.table in tables:
            is_searched = self.key is None and self.table in world.state.partial
            return f"only some rows of {self.table} are known, so name one with `key`." if is_searched else None
        if table := world.state.tables.get(str(self.table)):
            return f"{self.table} is not a table: {table.flaw and table.flaw[1]}. `state.keys` names a list's key."
        # An agent may make a SQL table, so that any name can be right.
        return None if world.state.sql else f"there is no table {self.table!r}. {suggest(str(self.table), tables)}"

    async def failure(self, evidence: Evidence) -> str | None:
        if self.same_as is not None:
            calls = [(call.server, call.tool, call.arguments) for call in self.same_as]
            problems = [line for change in await evidence.differences_from(calls) for line in self._unexpected(change)]
        else:
            problems = await anyio.to_thread.run_sync(self._look, evidence.records, abandon_on_cancel=True)
        more = [f"and {len(problems) - _MOST_SHOWN} more"] if len(problems) > _MOST_SHOWN else []
        return "; ".join([*problems[:_MOST_SHOWN], *more]) or None

    def _look(self, records: Records) -> list[str]:
        try:
            if self.query is not None:
                return self._problems_with_result(records.sql(self.query))
            return self._problems_with_rows(self._found(records, str(self.table)))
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

    def _problems_with_rows(self, rows: Mapping[Any, Any]) -> list[str]:
        if self.key is not None and bool(rows) != self.exists:
            return [f"{self.table} {self.key} {'still exists' if rows else 'does not exist'}"]
        what = f"rows of {self.table}" + (f" with {self.where}" if self.where else "")
        if self.key is None and (problem := self._miscount(what, len(rows))):
            return [problem]
        return [f"{self.table} {key}: {each}" for key, row in rows.items() for each in wrong_fields(row, self.fields)]

    def _problems_with_result(self, rows: list[JSON]) -> list[str]:
        if self.rows is None:
            return [problem] if (problem := self._miscount("rows of the query", len(rows))) else []
        if len(rows) != len(self.rows):
            return [f"rows of the query: {len(rows)}; expected {len(self.rows)}. It gave {rows[:_MOST_SHOWN]}"]
        problems = []
        for number, (row, wanted) in enumerate(zip(rows, self.rows, strict=True), 1):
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

    def _unexpected(self, change: RowChange) -> Iterator[str]:
        if not self._ignores(str(change.table)):
            yield from differing_fields(change, lambda path: self._ignores(f"{change.table}.{path}"))

    def _ignores(self, name: str) -> bool:
        return any(fnmatchcase(name, glob) or fnmatchcase(name, f"{glob}.*") for glob in self.ignore)


def _problems_with_calls(calls: list[ReferenceCall], world: World) -> Iterator[str]:
    for call in calls:
        try:
            server = world.servers[world.owner(call.tool, call.server)]
        except InputError as error:
            yield f"`same_as`: {error}"
        else:
            validator = server.tools_by_name[call.tool].without_broken_schemas.input_validator
            if problem := validator.problem(call.arguments):
                yield f"`same_as`: {call.tool} does not take these arguments: {problem}."
