"""The check on what the records hold at the end."""

import sqlite3
from collections.abc import Mapping
from contextlib import closing
from difflib import get_close_matches
from functools import partial
from typing import Any, Self

import anyio
from pydantic import Field, StrictInt, StrictStr, model_validator

from aw_bridge.plugin import JSON, Check, Evidence, InputError, Records, World, as_select, suggest, wrong_fields
from aw_bridge_plugins.checks import reference
from aw_bridge_plugins.checks.reference import ReferenceCall

_FORMS = {"key": {"table", "fields", "exists"}, "query": {"rows", "count"}, "same_as": {"ignore"}}
_WHERE_FORM = {"table", "where", "count", "fields"}
_COMMON = {"kind", "weight"}
_MAX_SHOWN = 10


class StateCheck(Check):
    """Checks the records as the episode left them: one row, the rows that a search finds, or all of them."""

    kind: str = "state"
    table: str | None = None
    """The table to check, from `state.records` or `state.sql`."""
    key: StrictStr | StrictInt | None = None
    """The key of the one row to check."""
    where: JSON = {}
    """Instead of `key`, check the rows that have these values. Without `count`, there has to be at least one."""
    fields: JSON = {}
    """The values that the row, or each of the rows, must have. `name.first` refers to a nested field."""
    exists: bool = True
    """Set it to false if there must be no row with that `key`."""
    count: int | None = Field(default=None, ge=0)
    """The exact number of rows that `where` or `query` must find."""
    query: str | None = None
    """A SELECT statement on `state.sql`. Without `rows` or `count`, it has to find at least one row."""
    rows: list[JSON | list[Any]] | None = None
    """The rows that `query` must return, in order. Each is a list of its values, or a mapping of some columns."""
    same_as: list[ReferenceCall] | None = None
    """Calls whose effect on the initial records is the expected final state. `[]` means that nothing may change."""
    ignore: list[str] = []
    """Globs of the tables, or of the fields as `TABLE.FIELD`, that `same_as` does not compare."""
    may_ask_model = True

    @model_validator(mode="after")
    def _require_one_form(self) -> Self:
        form = next((name for name in _FORMS if getattr(self, name) is not None), None)
        allowed = {form, *_FORMS[form]} if form else _WHERE_FORM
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
        # The agent may create a SQL table, so with a database any name can be right.
        return None if world.state.sql else f"there is no table {self.table!r}. {suggest(str(self.table), tables)}"

    def _problem_with_where(self, world: World) -> str | None:
        """Report a field of `where` that looks misspelt, since it would find no rows and so pass `count: 0`.

        A field that a tool's definition or a program mentions is accepted, because a call may add it.
        """
        known = reference.fields_of(world, str(self.table))
        mentioned = " ".join(s.tools_as_text + (s.program.source if s.program else "") for s in world.servers.values())
        for field in (path.partition(".")[0] for path in self.where if path not in known):
            if field not in known and field not in mentioned and get_close_matches(field, known):
                return f"`where`: no row of {self.table} has the field {field!r}. {suggest(field, known)}"
        return None

    async def failure(self, evidence: Evidence) -> str | None:
        if self.same_as is not None:
            calls = [(call.server, call.tool, call.arguments) for call in self.same_as]
            changes = await evidence.differences_from(calls, is_decisive=partial(reference.is_decisive, self.ignore))
            problems = reference.unexpected_differences(changes, self.ignore)
        else:
            problems = await anyio.to_thread.run_sync(self._find_problems, evidence.records, abandon_on_cancel=True)
        more = [f"and {len(problems) - _MAX_SHOWN} more"] if len(problems) > _MAX_SHOWN else []
        return "; ".join([*problems[:_MAX_SHOWN], *more]) or None

    def _find_problems(self, records: Records) -> list[str]:
        try:
            if self.query is not None:
                return self._problems_with_result(records.sql(as_select(self.query)))
            fields = self.fields if self.table in records.tables else _bools_as_ints(self.fields)
            return self._problems_with_rows(self._select_rows(records, str(self.table)), fields)
        except sqlite3.Error as error:
            if str(error).startswith(("no such table", "no such column")):  # the agent never made it, or dropped it
                return [str(error)]
            raise InputError(f"SQLite refuses the query: {error}") from None

    def _select_rows(self, records: Records, table: str) -> Mapping[Any, Any]:
        if table not in records.tables:
            return records.sql_rows(table, self.key, self.where)
        if self.key is None:
            return records.find(table, self.where)
        return {} if (row := records.get(table, self.key)) is None else {self.key: row}

    def _problems_with_rows(self, rows: Mapping[Any, Any], fields: JSON) -> list[str]:
        if self.key is not None and bool(rows) != self.exists:
            return [f"{self.table} {self.key} {'still exists' if rows else 'does not exist'}"]
        what = f"rows of {self.table}" + (f" with {self.where}" if self.where else "")
        if self.key is None and (problem := self._count_problem(what, len(rows))):
            return [problem]
        return [f"{self.table} {key}: {each}" for key, row in rows.items() for each in wrong_fields(row, fields)]

    def _problems_with_result(self, rows: list[JSON]) -> list[str]:
        if self.rows is None:
            return [problem] if (problem := self._count_problem("rows of the query", len(rows))) else []
        if len(rows) != len(self.rows):
            return [f"rows of the query: {len(rows)}; expected {len(self.rows)}. It gave {rows[:_MAX_SHOWN]}"]
        problems = []
        for number, (row, wanted) in enumerate(zip(rows, _bools_as_ints(self.rows), strict=True), 1):
            if isinstance(wanted, list):
                problems += wrong_fields({f"row {number}": list(row.values())}, {f"row {number}": wanted})
            else:
                problems += [f"row {number}: {each}" for each in wrong_fields(row, wanted)]
        return problems

    def _count_problem(self, what: str, found: int) -> str | None:
        if found == self.count or (self.count is None and found):
            return None
        return f"{what}: {found}; expected {'at least 1' if self.count is None else self.count}"


def _syntax_problem(query: str) -> str | None:
    """Check that the query is one SELECT statement. Missing tables are fine, since the agent may create them."""
    try:
        with closing(sqlite3.connect(":memory:")) as empty:
            empty.execute(f"EXPLAIN {as_select(query)}")
    except (sqlite3.Error, ValueError) as error:
        if not str(error).startswith("no such"):
            return f"`query` is not one SELECT statement: {error}."
    return None


def _bools_as_ints(value: Any) -> Any:
    """Replace booleans with 0 and 1, as SQLite stores them."""
    if isinstance(value, dict):
        return {key: _bools_as_ints(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_bools_as_ints(item) for item in value]
    return int(value) if isinstance(value, bool) else value
