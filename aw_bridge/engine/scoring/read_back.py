"""Asking real servers for the rows that a check looks at."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import anyio

from aw_bridge.engine.answering.answerer import Answerer, FaultedCall
from aw_bridge.engine.domain.validation import InvalidCallError
from aw_bridge.engine.log.row_changes import RowChange
from aw_bridge.engine.log.steps import Step, result_text, text_result
from aw_bridge.engine.records.doubt import correct_row
from aw_bridge.engine.records.records import QueryNeededError
from aw_bridge.engine.results.comparing import compare
from aw_bridge.engine.sql.tables import as_select
from aw_bridge.engine.world.call import Call
from aw_bridge.engine.world.server import AgentEndedError
from aw_bridge.engine.world.table import comparable
from aw_bridge.util.errors import SimulationError, UnknownError
from aw_bridge.util.values import JSON, as_mapping, parse_container, to_json


class ReadBack:
    """Reads rows from real servers for a check, and adds what they show to the answerer's history."""

    def __init__(self, answerer: Answerer, probe: Callable[[str, str, JSON], Awaitable[Step]]) -> None:
        self._answerer = answerer
        self._history = answerer.history
        self._steps = list(answerer.history.steps)
        self._probe = probe
        self._was_shown: dict[tuple[str, str], bool] = {}
        self._queried: dict[str, Step] = {}

    @property
    def is_complete(self) -> bool:
        """Whether the servers showed everything that was asked for."""
        return bool(self._was_shown or self._queried) and all(self._was_shown.values())

    @property
    def can_query(self) -> bool:
        """Whether some server has a tool that runs SQL."""
        return self._query_call("SELECT 1") is not None

    def rows_of(self, query: str) -> list[JSON]:
        """Return the rows of a query. Raises QueryNeededError until `run_query` has run it."""
        if (step := self._queried.get(query)) is None:
            raise QueryNeededError(query)
        return self._history.domain(step.server).query_rows(step.result)

    async def run_query(self, query: str) -> None:
        """Run a query on the real database, and keep its result for `rows_of`."""
        call = self._query_call(as_select(query))  # so that a check can't write to a real database
        assert call is not None
        self._queried[query] = await self._probe(*call)

    async def read_row(self, table: str, key: str, *, is_lenient: bool = False) -> bool:
        """Read a row from a real server. Returns True if the server has now shown it for the first time.

        `is_lenient` keeps the program's row where the real one differs only in ids and times. That is for a comparison
        with reference calls, whose ids and times are the program's too.
        """
        if (table, key) in self._was_shown:
            return False
        self._was_shown[table, key] = False
        records = self._history.state.records
        last = records.last_known(table, key)
        # A key that a program made up for a new row is not the one that the real server gave it.
        is_made_up = last is not None and records.tables[table].row(key) is None
        if is_made_up and not any(key in to_json([s.arguments, s.true_result or s.result]) for s in self._steps):
            return False
        if (found := await anyio.to_thread.run_sync(self._find_read_call, table, key)) is None:
            return False
        call, when_missing = found
        try:
            step = await self._probe(call.server, call.tool.name, call.arguments)
        except AgentEndedError:
            return False
        row = None if step.is_error else parse_container(step.text)
        if when_missing and compare(step.result, when_missing, call.arguments).masked:
            row = None
        elif not isinstance(row, dict):
            return False
        if is_lenient and row and last:
            row = (
                last
                if compare(_as_result(row), _as_result(last), known=self._known_ids_text(table, key)).masked
                else row
            )
        draft = self._history.state.records_draft()
        is_unseen = records.is_unseen(table, key) and not records.extended_by(table)
        correct_row(draft, table, key, row, is_at_start=is_unseen or self._history.state.is_untouched)
        self._history.append_rows(draft.changes)
        self._was_shown[table, key] = True
        return True

    def _query_call(self, query: str) -> tuple[str, str, JSON] | None:
        for name, server in self._history.world.servers.items():
            if call := self._history.domain(name).query_call(server, query):
                return name, *call
        return None

    def _known_ids_text(self, table: str, key: str) -> str:
        """Return the initial row and the calls' arguments as text. The ids in it are real, and not made up."""
        return to_json([self._history.state.records.tables[table].row(key), [s.arguments for s in self._steps]])

    def _find_read_call(self, table: str, key: str) -> tuple[Call, JSON | None] | None:
        """Find a call that reads this row, through a tool whose program returns the row unchanged.

        Returns the call and the result that it would have if the row did not exist, or None if no tool fits.
        """
        initial = self._history.state.records.tables[table]
        sample_row = self._history.state.records.last_known(table, key) or next(iter(initial.rows), None)
        for name, server in self._history.world.servers.items():
            for tool in server.tools:
                required = tool.input_schema.get("required") or list(as_mapping(tool.input_schema.get("properties")))
                has_program = server.program and server.program.answers(tool.name)
                if not (has_program and tool.seems_to_read and len(required) == 1):
                    continue
                for value in (key, *([int(key)] if key.isdecimal() else [])):
                    with suppress(InvalidCallError):
                        call = self._history.validate(name, tool.name, {required[0]: value})
                        result = self._result_with_row(sample_row, table, key, call)
                        if (
                            sample_row
                            and result
                            and comparable(parse_container(result_text(result))) == comparable(sample_row)
                        ):
                            return call, self._result_with_row(None, table, key, call)
        return None

    def _result_with_row(self, row: Any, table: str, key: str, call: Call) -> JSON | None:
        """Return what code would answer if the row had this value, or None if it can't answer or the call writes."""
        trial = self._answerer.until(0)
        trial.history.append_rows([RowChange(kind="put", table=table, key=key, row=row)])
        with suppress(UnknownError, SimulationError):
            if (draft := trial.answer_by_code(FaultedCall(call))) and not (draft.row_changes or draft.sql):
                return draft.result
        return None


def _as_result(row: Any) -> JSON:
    return text_result(to_json(row))
