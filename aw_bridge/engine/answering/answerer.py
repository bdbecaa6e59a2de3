"""Finding the true answer to an episode's next call: from code if possible, and otherwise from the world model."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import anyio

from aw_bridge.engine.answering.exact import ExactAnswer, exact_answer, may_be_slow
from aw_bridge.engine.answering.real_results import correct_records, real_outcome, update_records
from aw_bridge.engine.domain.agentworld import without_control_tokens
from aw_bridge.engine.domain.history import History
from aw_bridge.engine.domain.validation import InvalidCallError
from aw_bridge.engine.log.row_changes import Moment
from aw_bridge.engine.log.step_draft import StepDraft
from aw_bridge.engine.log.steps import Step, result_text, text_result
from aw_bridge.engine.records.records import Records, RowsNeededError
from aw_bridge.engine.state.known import Known
from aw_bridge.engine.world.call import Call
from aw_bridge.engine.world.mcp_schema import Tool
from aw_bridge.engine.world.world import World
from aw_bridge.engine.world_model.predictor import PredictionRequest, Predictor
from aw_bridge.engine.world_model.prompt_builder import PromptBuilder
from aw_bridge.engine.world_model.row_prompts import AskedRows, ask_for_rows
from aw_bridge.engine.world_model.row_questions import row_question
from aw_bridge.engine.world_model.transcript import Transcript
from aw_bridge.util.errors import SimulationError
from aw_bridge.util.limits import MAX_EXACT_CHARS, MAX_ROW_QUESTIONS


class FaultedCall(NamedTuple):
    """A call, with what faults require of its answer."""

    call: Call
    conditions: Sequence[str] = ()
    """The conditions that the world model is told to obey."""
    memory: Mapping[str, Any] = {}
    """The values that faults added to the server's remembered state."""
    exact: bool = True
    """If False, the world model answers even where code could."""
    moment: Moment | None = None
    """A clock and a seed to use in place of the step's own."""
    rows: AskedRows = AskedRows()
    """The rows that the model has supplied for this call so far."""


class Answerer:
    """Answers the next call of an episode.

    Answering changes nothing. The history moves on only when the call's step is passed to `add`.
    """

    def __init__(self, history: History, predictor: Predictor, episode: int | None = None) -> None:
        self.history = history
        self.prompts = PromptBuilder(history, predictor.style, episode)
        self.sql_differs_at: int | None = None
        """The first step at which a real server answered differently from the episode's SQL database."""
        self._predictor = predictor
        self._episode = episode

    def add(self, step: Step) -> None:
        """Append a step to the history."""
        self.history.append(self._interpreted(step) if step.source == "real" else step)

    def until(self, count: int, world: World | None = None) -> "Answerer":
        """Return an answerer that has only the first `count` steps, optionally in another world."""
        history = History(world or self.history.world, self.history.seed, self.history.domains)
        earlier = Answerer(history, self._predictor, self._episode)
        for step in self.history.steps[:count]:
            earlier.add(step)
        return earlier

    async def answer(self, call: Call | FaultedCall) -> StepDraft:
        """Answer from code, after asking the model for any rows that the code needs. Otherwise ask the model."""
        faulted = FaultedCall(call) if isinstance(call, Call) else call
        server = faulted.call.server
        is_slow = may_be_slow(self.history.domain(server), faulted.call, self.history.world.servers[server])
        # The transcript is fetched here, since a thread that was given up on could race with the next call.
        draft, transcript = None, self._transcript(faulted.call)
        while len(faulted.rows.requests) < MAX_ROW_QUESTIONS:
            try:
                by_code = partial(self.answer_by_code, faulted, transcript)
                draft = await anyio.to_thread.run_sync(by_code, abandon_on_cancel=True) if is_slow else by_code()
                break
            except RowsNeededError as needed:
                faulted = await self._with_rows(needed, faulted)
        faulted.rows.add_cost_to(draft := draft or await self._answer_by_model(faulted))
        return draft

    def answer_by_code(self, faulted: FaultedCall, transcript: Transcript | None = None) -> StepDraft | None:
        """Answer with no model, or return None. Raises RowsNeededError if the model has to supply rows first."""
        if (exact := self._exact_answer(faulted)) is None:
            return None
        if (size := len(result_text(exact.outcome.result))) > MAX_EXACT_CHARS:
            raise SimulationError(f"the result is too large ({size:,} characters; the limit is {MAX_EXACT_CHARS:,})")
        turn = (transcript or self._transcript(faulted.call)).exact_turn(faulted.call, exact.outcome)
        draft = exact.outcome.as_draft(exact.source)
        draft.turn = turn
        return draft

    def needs_model(self, call: Call) -> bool:
        """Return whether `answer` would ask the model anything."""
        try:
            return self._exact_answer(FaultedCall(call)) is None
        except RowsNeededError:
            return True
        except (SimulationError, InvalidCallError):
            return False

    def request(self, call: Call) -> PredictionRequest:
        """Build the request that the model would get for a call."""
        return self.prompts.request(call, partial(self._known, FaultedCall(call)))

    async def find_rows(self, needed: RowsNeededError) -> StepDraft:
        """Ask the model for rows that a check needs.

        The returned step carries those rows, and is not an agent's call.
        """
        call = Call(next(iter(self.history.world.servers)), Tool(name="rows"), {})
        faulted = await self._with_rows(needed, FaultedCall(call))
        draft = StepDraft("model", text_result(""), "predicted")
        self._known(faulted).add_record_changes(draft)
        faulted.rows.add_cost_to(draft)
        return draft

    def _transcript(self, call: Call) -> Transcript:
        return self.prompts.transcript(self.history.domain(call.server))

    def _known(self, faulted: FaultedCall) -> Known:
        known = self.history.state.draft(faulted.call.server, partial(self._records, faulted))
        known.exact &= faulted.exact
        known.remembered |= faulted.memory
        if faulted.rows.changes:
            _ = known.records  # load the supplied rows, which are part of the step whoever answers it
        return known

    def _records(self, faulted: FaultedCall) -> Records:
        records = self.history.state.records_draft(faulted.moment)
        records.adopt(faulted.rows.changes, faulted.rows.statements)
        return records

    def _exact_answer(self, faulted: FaultedCall) -> ExactAnswer | None:
        domain, known = self.history.domain(faulted.call.server), partial(self._known, faulted)
        return exact_answer(domain, faulted.call, known, is_untouched=self.history.state.is_untouched)

    async def _with_rows(self, needed: RowsNeededError, faulted: FaultedCall) -> FaultedCall:
        world, seed, known = self.history.world, self.history.seed, partial(self._known, faulted)
        question = row_question(needed, self._records(faulted), world, self.history.steps)
        rows = await ask_for_rows(faulted.rows, question, self._predictor, world, seed, faulted.call, known)
        return faulted._replace(rows=rows)

    async def _answer_by_model(self, faulted: FaultedCall) -> StepDraft:
        call, transcript = faulted.call, self._transcript(faulted.call)
        request = self.prompts.request(call, partial(self._known, faulted), faulted.conditions)
        prediction = await self._predictor.predict(request)
        prompt, outcome = request.prompt, prediction.outcome
        update_records(self.history.world, self.history.domains, call, outcome, "predicted")
        draft = outcome.as_draft("model" if prediction.usage.requests else "cache")
        draft.exactness, draft.guessed = "predicted", self._predictor.is_stand_in
        draft.usage, draft.request, draft.compaction = prediction.usage, prediction.request, prediction.compaction
        draft.turn = transcript.turn(
            call, None if prompt.is_standalone else prediction.shown_state, outcome, outcome.observation
        )
        draft.shown_rows = prediction.shown_state.rows
        if prompt.is_standalone:
            draft.primer = prompt.messages(prediction.reminder, prediction.shown_state)
        else:
            draft.opening, draft.reminder = None if transcript.opening else list(prompt.opening), prediction.reminder
        return draft

    def _interpreted(self, step: Step) -> Step:
        """Return a real server's step with its transcript turn and its state changes filled in.

        The log does not store those, since they depend on the world.
        """
        history = self.history
        if step.server not in history.world.servers:
            return step
        domain = history.domain(step.server)
        try:
            call = history.validate(step.server, step.tool, step.true_arguments or step.arguments)
        except InvalidCallError:
            return step
        faulted, exact = FaultedCall(call, moment=step.moment), None
        with suppress(RowsNeededError, SimulationError, InvalidCallError):
            exact = self._exact_answer(faulted)
        result = step.true_result or step.result
        outcome = real_outcome(domain, call, result, exact and exact.outcome, partial(self._known, faulted))
        if not exact or outcome.known is not exact.outcome.known:
            if exact and exact.outcome.known.records.used_sql and not result.get("isError"):
                self.sql_differs_at = self.sql_differs_at or step.number
            # A program that is wrong about a write's result still shows which tables get new rows.
            is_described = exact is not None and any(c.kind == "put" for c in exact.outcome.known.records.changes)
            update_records(history.world, history.domains, call, outcome, "exact", may_add_rows=not is_described)
            correct_records(call, outcome, is_untouched=history.state.is_untouched)
        draft, transcript = replace(StepDraft.of(step), row_changes=[], sql=[], shown_rows=""), self._transcript(call)
        if exact:
            draft.turn = transcript.exact_turn(call, outcome)
        else:  # write the turn as if the model had been asked, and had been right
            prompt = self.request(call).prompt
            shown_state = None if prompt.is_standalone else prompt.shown_state
            draft.turn = transcript.turn(call, shown_state, outcome, without_control_tokens(outcome.observation))
            draft.shown_rows = shown_state.rows if shown_state else ""
        outcome.add_changes_to(draft)
        return step.model_copy(update=vars(draft))
