"""The records at the end of an episode, for checks. Whatever is not known is found out first.

In the simulator, the world model is asked. On real servers it never is: the records follow the real calls, and each row
that a check looks at is read back from the server, where a tool returns it.
"""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Protocol, TypeVar

import anyio

from aw_bridge.engine.admission import InvalidCallError
from aw_bridge.engine.comparing import compare
from aw_bridge.engine.errors import InputError, SimulationError
from aw_bridge.engine.history import Circumstances, History
from aw_bridge.engine.records.changes import Exactness, Moment, RowChange, least_exact
from aw_bridge.engine.records.doubt import correct
from aw_bridge.engine.records.records import Records, RowsNeededError
from aw_bridge.engine.records.sql_tables import sql_differences
from aw_bridge.engine.records.table import comparable
from aw_bridge.engine.state.files import UnknownError
from aw_bridge.engine.steps import Call, Step, result_text, text_result
from aw_bridge.engine.values import JSON, as_mapping, digest, parse_container, sorted_json, to_json

_Value = TypeVar("_Value")
MOST_QUESTIONS = 200
_NOT_REAL = (
    "On real servers, a row can be checked only if a program follows the calls that change it, or a tool reads it"
)


class Inquiry(Protocol):
    """How a check's calls are made, so that they are counted, and kept for a replay."""

    async def probe(self, server: str, tool: str, arguments: JSON) -> Step: ...

    async def recalled(self, question: str, place: JSON, ask: Callable[[], Awaitable[JSON]]) -> Step: ...


class EndState:
    def __init__(self, history: History, inquiry: Inquiry) -> None:
        self.exactness: Exactness = "exact"
        """Of all that `differences_from` has read."""
        self.read_back: dict[tuple[str, str], bool] = {}
        """On real servers, the rows that were looked at, each with whether the server itself showed it."""
        self.is_real = any(step.source == "real" for step in history.steps)
        self._history = history
        self._steps = list(history.steps)
        self._inquiry = inquiry

    def records(self) -> Records:
        return self._history.knowledge.records_draft()

    async def find_out(self, needed: RowsNeededError, history: History | None = None) -> None:
        await (self._ask_the_server if self.is_real else self._ask_the_model)(history or self._history, needed)

    async def confirm(self, used: Records) -> bool:
        """On real servers, read back the rows that a check used. Returns whether the server showed any anew."""
        rows = [(table, key) for table, key in used.looked_up if key is not None]
        rows += [(table, at) for table, key in used.looked_up if key is None for at, _ in used.changed(table)]
        return self.is_real and any([await self._read_back(*row) for row in rows])

    async def differences_from(self, calls: Sequence[Call]) -> list[RowChange]:
        """How the records differ from what these calls would have made of them. `before` is the expected row."""
        expected = self._history.until(0)
        await self._touched(self._history)
        for place, (call, moment) in enumerate(zip(calls, self._moments(calls), strict=True)):
            self._share_discoveries(expected)
            await self._make(expected, place, Circumstances(call, moment=moment))
        touched = [await self._touched(history) for history in (expected, self._history)]
        rows = list(dict.fromkeys(row for each in touched for row in each))
        for row in rows if self.is_real else ():
            await self._read_back(*row)
        self._share_discoveries(expected)
        wanted, found = expected.knowledge.records, self._history.knowledge.records
        changes = [
            RowChange(kind="put", table=table, key=key, before=before, row=row)
            for table, key in rows
            if comparable(before := wanted.last_known(table, key)) != comparable(row := found.last_known(table, key))
        ]
        if wanted.database and found.database:
            changes += await anyio.to_thread.run_sync(sql_differences, wanted.database, found.database)
        return changes

    def _moments(self, calls: Sequence[Call]) -> list[Moment | None]:
        """A reference call gets the clock and seed of the agent's like call, and so makes the same ids and times."""
        free = [step for step in self._steps if step.moment and step.wrote_records]
        moments: dict[int, Moment | None] = {}
        for is_strict in (True, False):
            for place, call in enumerate(calls):
                like = [step for step in free if (step.server, step.tool) == (call.server, call.tool.name)]
                like = [step for step in like if not is_strict or step.arguments == call.arguments]
                if like and place not in moments:
                    free.remove(like[0])
                    moments[place] = like[0].moment
        return [moments.get(place) for place in range(len(calls))]

    def _share_discoveries(self, expected: History) -> None:
        """Both sides start from the same rows, also where the episode was the first to see one."""
        known = expected.knowledge.records.versions
        changes = [change for step in self._history.steps for change in step.row_changes if change.kind == "discover"]
        if new := [change for change in changes if (change.table, change.key) not in known]:
            expected.add(_note(expected, row_changes=new))

    async def _make(self, expected: History, place: int, under: Circumstances) -> None:
        call = under.call
        fields = await self._retrying(expected, lambda: expected.by_code(under))
        own: JSON = _place(expected) | {"server": call.server, "tool": call.tool.name, "arguments": call.arguments}
        if fields is None and self.is_real:
            raise InputError(f"no program answers the reference call {call.tool.name}. {_NOT_REAL}")
        question = digest("reference", place, call.server, call.tool.name, sorted_json(call.arguments))
        step = (
            Step(**fields | own)
            if fields
            else await self._inquiry.recalled(question, own, partial(expected.answer, under))
        )
        if step.is_error:
            raise InputError(f"the reference call {call.tool.name} {to_json(call.arguments)} fails: {step.text}")
        self.exactness = least_exact(self.exactness, step.exactness)
        expected.add(step)

    async def _touched(self, history: History) -> list[tuple[str, str]]:
        """The rows that may differ from the start, once none is in doubt."""

        def settled() -> Records:
            records = history.knowledge.records_draft()
            for name, table in records.tables.items():
                if not table.flaw:
                    records.need_whole(name)
            if records.database:
                records.sql("SELECT 1")
            return records

        records = await self._retrying(history, settled)
        self.exactness = least_exact(self.exactness, records.exactness)
        return [row for row, version in records.versions.items() if version.step]

    async def _retrying(self, history: History, work: Callable[[], _Value]) -> _Value:
        for _ in range(MOST_QUESTIONS):
            try:
                return await anyio.to_thread.run_sync(work, abandon_on_cancel=True)
            except RowsNeededError as needed:
                await self.find_out(needed, history)
            except UnknownError as error:
                raise InputError(str(error)) from None
        raise too_many_questions()

    async def _ask_the_model(self, history: History, needed: RowsNeededError) -> None:
        writes = [[step.server, step.tool, step.arguments] for step in history.steps if step.turn and step.row_changes]
        side = "episode" if history is self._history else sorted_json(writes)
        question = digest("rows", needed.table, needed.key, needed.is_missing or side)
        place = _place(history) | {"tool": f"the rows of {needed.table or 'the SQL database'}"}
        history.add(await self._inquiry.recalled(question, place, partial(history.rows_step, needed)))

    async def _ask_the_server(self, history: History, needed: RowsNeededError) -> None:
        table, key = needed.table, needed.key
        is_for_us = history is self._history or needed.is_missing
        if is_for_us and table and key and (table, key) not in self.read_back and await self._read_back(table, key):
            return None if history is self._history else self._share_discoveries(history)
        raise InputError(f"{needed}. {_NOT_REAL}")

    async def _read_back(self, table: str, key: str) -> bool:
        """Returns whether the real server has now shown the row for the first time."""
        if (table, key) in self.read_back:
            return False
        self.read_back[table, key] = False
        records = self._history.knowledge.records
        last = records.last_known(table, key)
        # A key that a program made up for a new row is not the one that the real server gave it.
        is_made_up = last is not None and records.tables[table].row(key) is None
        if is_made_up and not any(key in to_json([s.arguments, s.true_result or s.result]) for s in self._steps):
            return False
        if (reader := await anyio.to_thread.run_sync(self._reader, table, key)) is None:
            return False
        call, when_missing = reader
        step = await self._inquiry.probe(call.server, call.tool.name, call.arguments)
        row = None if step.is_error else parse_container(step.text)
        if when_missing and compare(step.result, when_missing, call.arguments).masked:
            row = None
        elif not isinstance(row, dict):
            return False
        # Ids and times that the real server made up differ from the program's, which says nothing about the agent.
        if row and last and compare(_as_result(row), _as_result(last), known=self._start(table, key)).masked:
            row = last
        draft = self._history.knowledge.records_draft()
        is_unseen = table in records.partial and last is None and not records.extended_by(table)
        correct(draft, table, key, row, is_at_start=is_unseen or self._history.knowledge.is_untouched)
        self._history.add(_note(self._history, row_changes=draft.changes))
        self.read_back[table, key] = True
        return True

    def _start(self, table: str, key: str) -> str:
        """The text of all whose ids are facts, and not made up."""
        return to_json([self._history.knowledge.records.tables[table].row(key), [s.arguments for s in self._steps]])

    def _reader(self, table: str, key: str) -> tuple[Call, JSON | None] | None:
        """A read of this row by a tool whose program returns such rows as they are, and its result if there is none."""
        initial = self._history.knowledge.records.tables[table]
        like = self._history.knowledge.records.last_known(table, key) or next(iter(initial.rows), None)
        for name, server in self._history.world.servers.items():
            for tool in server.tools:
                required = tool.input_schema.get("required") or list(as_mapping(tool.input_schema.get("properties")))
                if not (
                    server.program and server.program.answers(tool.name) and tool.seems_to_read and len(required) == 1
                ):
                    continue
                for value in (key, *([int(key)] if key.isdecimal() else [])):
                    with suppress(InvalidCallError):
                        call = self._history.admit(name, tool.name, {required[0]: value})
                        result = self._if_the_row_were(like, table, key, call)
                        if like and result and comparable(parse_container(result_text(result))) == comparable(like):
                            return call, self._if_the_row_were(None, table, key, call)
        return None

    def _if_the_row_were(self, row: Any, table: str, key: str, call: Call) -> JSON | None:
        trial = self._history.until(0)
        trial.add(_note(trial, row_changes=[RowChange(kind="put", table=table, key=key, row=row)]))
        with suppress(UnknownError, SimulationError):
            if (fields := trial.by_code(Circumstances(call))) and not (fields.get("row_changes") or fields.get("sql")):
                return as_mapping(fields["result"])
        return None


def too_many_questions() -> InputError:
    return InputError(f"rows were asked for {MOST_QUESTIONS} times, and more are in doubt")


def _as_result(row: Any) -> JSON:
    return text_result(to_json(row))


def _place(history: History) -> JSON:
    return {"number": len(history.steps) + 1, "server": next(iter(history.world.servers)), "tool": "", "arguments": {}}


def _note(history: History, **fields: Any) -> Step:
    """A step that is no call, and only tells a history of some rows."""
    return Step(**_place(history), result=text_result(""), source="state", **fields)
