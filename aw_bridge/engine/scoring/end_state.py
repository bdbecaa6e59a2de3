"""The records at the end of an episode, for checks. Rows that are not known are fetched first.

In the simulator, the world model is asked for them. On real servers it never is: the records follow the real calls, and
each row that a check looks at is read back from the server, if a tool returns it.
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
from aw_bridge.engine.scoring import known_differences
from aw_bridge.engine.scoring.read_back import ReadBack
from aw_bridge.engine.sql.tables import sql_differences
from aw_bridge.engine.world.call import Call
from aw_bridge.engine.world.table import comparable
from aw_bridge.util.errors import InputError, UnknownError
from aw_bridge.util.values import JSON, digest, sorted_json, to_json

_Value = TypeVar("_Value")
MAX_QUESTIONS = 200
_NOT_REAL = (
    "On real servers, a row can be checked only if a program follows the calls that change it, or a tool reads it"
)


class Prober(Protocol):
    """Makes a check's calls, so that their cost is counted and their results are kept for a replay."""

    async def probe(self, server: str, tool: str, arguments: JSON) -> Step: ...

    async def recall_or_ask(
        self, question: str, header: StepHeader, ask: Callable[[], Awaitable[StepDraft]]
    ) -> Step: ...


class EndState:
    """The records at the end of an episode, as one check reads them."""

    def __init__(self, answerer: Answerer, prober: Prober, *, has_real_servers: bool) -> None:
        self.exactness: Exactness = "exact"
        """The lowest exactness of anything that `differences_from` has read."""
        self.is_real = has_real_servers or any(step.source == "real" for step in answerer.history.steps)
        self._answerer = answerer
        self._steps = list(answerer.history.steps)
        self._prober = prober
        self._read_back = ReadBack(answerer, prober.probe)
        self._inferred_sql = False

    @property
    def is_read_back(self) -> bool:
        """Whether real servers showed everything that the check looked at."""
        return self._read_back.is_complete and not self._inferred_sql

    def records(self) -> Records:
        """Return a fresh draft of the final records."""
        draft = self._answerer.history.state.records_draft()
        if self.is_real and self._read_back.can_query:
            draft.real_sql = self._read_back.rows_of
        return draft

    async def fetch_rows(self, needed: RowsNeededError, answerer: Answerer | None = None) -> None:
        """Get the needed rows from a real server or the world model, for `answerer` or else for the episode itself."""
        await (self._ask_the_server if self.is_real else self._ask_the_model)(answerer or self._answerer, needed)

    async def confirm(self, used: Records) -> bool:
        """On real servers, read back the rows that a check used. Returns whether any was shown for the first time."""
        if used.used_sql:
            self._check_sql_can_be_inferred()
        rows = [(table, key) for table, key in used.looked_up if key is not None]
        rows += [(table, at) for table, key in used.looked_up if key is None for at, _ in used.changed(table)]
        return self.is_real and any([await self._read_back.read_row(*row) for row in rows])

    async def differences_from(
        self, calls: Sequence[Call], is_decisive: Callable[[RowChange], bool] | None
    ) -> list[RowChange]:
        """Return how the records differ from what these calls would have made of them, as `Evidence` describes."""
        expected = self._answerer.until(0)
        if self.is_real:  # reading a row back may discover it, and the reference calls have to start from that row
            await self._touched_rows(self._answerer)
        for index, (call, moment) in enumerate(zip(calls, self._moments(calls), strict=True)):
            self._share_discoveries(expected)
            await self._make_reference_call(expected, index, FaultedCall(call, moment=moment))
        if not self.is_real and (known := self._known_differences(expected, is_decisive)) is not None:
            return known
        touched = [await self._touched_rows(answerer) for answerer in (expected, self._answerer)]
        rows = list(dict.fromkeys(row for each in touched for row in each))
        for row in rows if self.is_real else ():
            await self._read_back.read_row(*row, is_lenient=True)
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

    def _known_differences(
        self, expected: Answerer, is_decisive: Callable[[RowChange], bool] | None
    ) -> list[RowChange] | None:
        """Return the differences if the rows in doubt can't change the verdict, and otherwise None."""
        sides = expected.history, self._answerer.history
        if self.exactness != "exact" or not any(map(known_differences.has_doubts, sides)):
            return None
        exactness = known_differences.exactness_of_writes(self._answerer.history)
        if exactness == "exact" and known_differences.made_same_writes(*sides):
            return []
        self._share_discoveries(expected)
        if is_decisive and (changes := list(filter(is_decisive, known_differences.certain_differences(*sides)))):
            self.exactness = exactness
            return changes
        return None

    def _check_sql_can_be_inferred(self) -> None:
        self._inferred_sql = True
        if step := self._answerer.sql_differs_at:
            raise InputError(
                f"step {step} shows that the real database differs from `state.sql`, so its rows can't be inferred. "
                "Give a --reset that restores it"
            )

    def _moments(self, calls: Sequence[Call]) -> list[Moment | None]:
        """Return the clock and seed of the agent's call that matches each reference call.

        With those, a reference call makes the same ids and times as the agent's did.
        """
        unmatched = [step for step in self._steps if step.moment and step.wrote_records]
        moments: dict[int, Moment | None] = {}
        for is_strict in (True, False):
            for index, call in enumerate(calls):
                matching = [step for step in unmatched if (step.server, step.tool) == (call.server, call.tool.name)]
                matching = [step for step in matching if not is_strict or step.arguments == call.arguments]
                if matching and index not in moments:
                    unmatched.remove(matching[0])
                    moments[index] = matching[0].moment
        return [moments.get(index) for index in range(len(calls))]

    def _share_discoveries(self, expected: Answerer) -> None:
        """Copy the rows that the episode discovered to `expected`, so that both sides start from the same rows."""
        known = expected.history.state.records.versions
        changes = [
            change for step in self._answerer.history.steps for change in step.row_changes if change.kind == "discover"
        ]
        if new := [change for change in changes if (change.table, change.key) not in known]:
            expected.history.append_rows(new)

    async def _make_reference_call(self, expected: Answerer, index: int, faulted: FaultedCall) -> None:
        """Make one reference call and add its step to `expected`. Raises InputError if the call fails."""
        call = faulted.call
        draft = await self._retrying(expected, lambda: expected.answer_by_code(faulted))
        header = expected.history.next_header(call)
        if draft is None and self.is_real:
            raise InputError(f"no program answers the reference call {call.tool.name}. {_NOT_REAL}")
        question = digest("reference", index, call.server, call.tool.name, sorted_json(call.arguments))
        if draft:
            step = draft.as_step(header)
        else:
            step = await self._prober.recall_or_ask(question, header, partial(expected.answer, faulted))
        # Some servers report a refusal as an ordinary result.
        if step.is_error or (
            not (step.row_changes or step.sql or call.tool.seems_to_read) and reports_failure(step.text)
        ):
            raise InputError(f"the reference call {call.tool.name} {to_json(call.arguments)} fails: {step.text}")
        self.exactness = least_exact(self.exactness, step.exactness)
        expected.add(step)

    async def _touched_rows(self, answerer: Answerer) -> list[tuple[str, str]]:
        """Resolve every row that is in doubt, and return the table and key of each that may differ from the start."""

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
        """Run `work` in a thread, and run it again after fetching any rows that it needs."""
        for _ in range(MAX_QUESTIONS):
            try:
                return await anyio.to_thread.run_sync(work, abandon_on_cancel=True)
            except RowsNeededError as needed:
                await self.fetch_rows(needed, answerer)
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
        answerer.add(await self._prober.recall_or_ask(question, header, partial(answerer.find_rows, needed)))

    async def _ask_the_server(self, answerer: Answerer, needed: RowsNeededError) -> None:
        if isinstance(needed, QueryNeededError):
            return await self._read_back.run_query(needed.query)
        table, key = needed.table, needed.key
        can_read_back = answerer is self._answerer or needed.is_missing
        if can_read_back and table and key and await self._read_back.read_row(table, key):
            return None if answerer is self._answerer else self._share_discoveries(answerer)
        raise InputError(f"{needed}. {_NOT_REAL}")


def too_many_questions() -> InputError:
    """Return the error for a check that still needs rows after `MAX_QUESTIONS` fetches."""
    return InputError(f"rows were asked for {MAX_QUESTIONS} times, and more are in doubt")
