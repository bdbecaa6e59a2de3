"""The records at the end of an episode, for checks. Whatever is not known is found out first.

In the simulator, the world model is asked. On real servers it never is: the records follow the real calls, and each row
that a check looks at is read back from the server, where a tool returns it.
"""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Protocol, TypeVar

import anyio

from aw_bridge.engine.answering.answerer import Answerer, FaultedCall
from aw_bridge.engine.log.row_changes import Exactness, Moment, RowChange, least_exact
from aw_bridge.engine.log.step_draft import StepDraft, StepHeader
from aw_bridge.engine.log.steps import Step
from aw_bridge.engine.records.records import QueryNeededError, Records, RowsNeededError
from aw_bridge.engine.results.comparing import reports_failure
from aw_bridge.engine.scoring.read_back import ReadBack
from aw_bridge.engine.sql.tables import sql_differences
from aw_bridge.engine.world.call import Call
from aw_bridge.engine.world.table import comparable
from aw_bridge.util.errors import InputError, UnknownError
from aw_bridge.util.values import JSON, digest, sorted_json, to_json

_Value = TypeVar("_Value")
MOST_QUESTIONS = 200
_NOT_REAL = (
    "On real servers, a row can be checked only if a program follows the calls that change it, or a tool reads it"
)


class Inquiry(Protocol):
    """How a check's calls are made, so that they are counted, and kept for a replay."""

    async def probe(self, server: str, tool: str, arguments: JSON) -> Step: ...

    async def recalled(self, question: str, header: StepHeader, ask: Callable[[], Awaitable[StepDraft]]) -> Step: ...


class EndState:
    def __init__(self, answerer: Answerer, inquiry: Inquiry, *, has_real_servers: bool) -> None:
        self.exactness: Exactness = "exact"
        """Of all that `differences_from` has read."""
        self.is_real = has_real_servers or any(step.source == "real" for step in answerer.history.steps)
        self._answerer = answerer
        self._steps = list(answerer.history.steps)
        self._inquiry = inquiry
        self._read_back = ReadBack(answerer, inquiry.probe)
        self._inferred_sql = False

    @property
    def is_read_back(self) -> bool:
        """Whether real servers showed all that was looked at."""
        return self._read_back.is_complete and not self._inferred_sql

    def records(self) -> Records:
        draft = self._answerer.history.state.records_draft()
        if self.is_real and self._read_back.can_query:
            draft.real_sql = self._read_back.rows_of
        return draft

    async def find_out(self, needed: RowsNeededError, answerer: Answerer | None = None) -> None:
        await (self._ask_the_server if self.is_real else self._ask_the_model)(answerer or self._answerer, needed)

    async def confirm(self, used: Records) -> bool:
        """On real servers, read back the rows that a check used. Returns whether the server showed any anew."""
        if used.used_sql:
            self._check_sql_can_be_inferred()
        rows = [(table, key) for table, key in used.looked_up if key is not None]
        rows += [(table, at) for table, key in used.looked_up if key is None for at, _ in used.changed(table)]
        return self.is_real and any([await self._read_back.row(*row) for row in rows])

    async def differences_from(self, calls: Sequence[Call]) -> list[RowChange]:
        """How the records differ from what these calls would have made of them. `before` is the expected row."""
        expected = self._answerer.until(0)
        await self._touched(self._answerer)
        for place, (call, moment) in enumerate(zip(calls, self._moments(calls), strict=True)):
            self._share_discoveries(expected)
            await self._make(expected, place, FaultedCall(call, moment=moment))
        touched = [await self._touched(answerer) for answerer in (expected, self._answerer)]
        rows = list(dict.fromkeys(row for each in touched for row in each))
        for row in rows if self.is_real else ():
            await self._read_back.row(*row, is_lenient=True)
        self._share_discoveries(expected)
        wanted, found = expected.history.state.records, self._answerer.history.state.records
        changes = [
            RowChange(kind="put", table=table, key=key, before=before, row=row)
            for table, key in rows
            if comparable(before := wanted.last_known(table, key)) != comparable(row := found.last_known(table, key))
        ]
        if wanted.database and found.database:
            self._check_sql_can_be_inferred()
            changes += await anyio.to_thread.run_sync(sql_differences, wanted.database, found.database)
        return changes

    def _check_sql_can_be_inferred(self) -> None:
        self._inferred_sql = True
        if step := self._answerer.sql_differs_at:
            raise InputError(
                f"step {step} shows that the real database differs from `state.sql`, so its rows can't be inferred. "
                "Give a --reset that restores it"
            )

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

    def _share_discoveries(self, expected: Answerer) -> None:
        """Both sides start from the same rows, also where the episode was the first to see one."""
        known = expected.history.state.records.versions
        changes = [
            change for step in self._answerer.history.steps for change in step.row_changes if change.kind == "discover"
        ]
        if new := [change for change in changes if (change.table, change.key) not in known]:
            expected.history.append_rows(new)

    async def _make(self, expected: Answerer, place: int, under: FaultedCall) -> None:
        call = under.call
        draft = await self._retrying(expected, lambda: expected.by_code(under))
        header = expected.history.next_header(call)
        if draft is None and self.is_real:
            raise InputError(f"no program answers the reference call {call.tool.name}. {_NOT_REAL}")
        question = digest("reference", place, call.server, call.tool.name, sorted_json(call.arguments))
        step = (
            draft.as_step(header)
            if draft
            else await self._inquiry.recalled(question, header, partial(expected.answer, under))
        )
        # Some servers report a refusal as an ordinary result.
        if step.is_error or (
            not (step.row_changes or step.sql or call.tool.seems_to_read) and reports_failure(step.text)
        ):
            raise InputError(f"the reference call {call.tool.name} {to_json(call.arguments)} fails: {step.text}")
        self.exactness = least_exact(self.exactness, step.exactness)
        expected.add(step)

    async def _touched(self, answerer: Answerer) -> list[tuple[str, str]]:
        """The rows that may differ from the start, once none is in doubt."""

        def settled() -> Records:
            records = answerer.history.state.records_draft()
            for name, table in records.tables.items():
                if not table.flaw:
                    records.need_whole(name)
            if records.database:
                records.sql("SELECT 1")
            return records

        records = await self._retrying(answerer, settled)
        self.exactness = least_exact(self.exactness, records.exactness)
        return [row for row, version in records.versions.items() if version.step]

    async def _retrying(self, answerer: Answerer, work: Callable[[], _Value]) -> _Value:
        for _ in range(MOST_QUESTIONS):
            try:
                return await anyio.to_thread.run_sync(work, abandon_on_cancel=True)
            except RowsNeededError as needed:
                await self.find_out(needed, answerer)
            except UnknownError as error:
                raise InputError(str(error)) from None
        raise too_many_questions()

    async def _ask_the_model(self, answerer: Answerer, needed: RowsNeededError) -> None:
        writes = [
            [step.server, step.tool, step.arguments]
            for step in answerer.history.steps
            if step.turn and step.row_changes
        ]
        side = "episode" if answerer is self._answerer else sorted_json(writes)
        question = digest("rows", needed.table, needed.key, needed.is_missing or side)
        header = answerer.history.next_header()._replace(tool=f"the rows of {needed.table or 'the SQL database'}")
        answerer.add(await self._inquiry.recalled(question, header, partial(answerer.find_rows, needed)))

    async def _ask_the_server(self, answerer: Answerer, needed: RowsNeededError) -> None:
        if isinstance(needed, QueryNeededError):
            return await self._read_back.run(needed.query)
        table, key = needed.table, needed.key
        is_for_us = answerer is self._answerer or needed.is_missing
        if is_for_us and table and key and await self._read_back.row(table, key):
            return None if answerer is self._answerer else self._share_discoveries(answerer)
        raise InputError(f"{needed}. {_NOT_REAL}")


def too_many_questions() -> InputError:
    return InputError(f"rows were asked for {MOST_QUESTIONS} times, and more are in doubt")
