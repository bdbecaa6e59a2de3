"""What follows from an episode's steps, and the true answer to the call that comes next."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import anyio

from aw_bridge.engine.admission import InvalidCallError, admit
from aw_bridge.engine.domain import Domain
from aw_bridge.engine.errors import SimulationError
from aw_bridge.engine.exact_answers import ExactAnswer, exact_answer, may_be_slow
from aw_bridge.engine.limits import MAX_EXACT_CHARS, MAX_ROW_QUESTIONS
from aw_bridge.engine.listed import Tool
from aw_bridge.engine.observing import correct_records, observed, update_records
from aw_bridge.engine.records.changes import Moment, RowChange
from aw_bridge.engine.records.records import Records, RowsNeededError
from aw_bridge.engine.state.known import Knowledge, Known
from aw_bridge.engine.steps import Call, Step, result_text, text_result
from aw_bridge.engine.values import JSON
from aw_bridge.engine.world import World
from aw_bridge.engine.world_model.agentworld import without_control_tokens
from aw_bridge.engine.world_model.analogy import analogy, has_analogies
from aw_bridge.engine.world_model.backend import Message
from aw_bridge.engine.world_model.predictor import Predictor, Question
from aw_bridge.engine.world_model.recollection import data_hints, recollect
from aw_bridge.engine.world_model.row_prompts import AskedRows, ask_for_rows
from aw_bridge.engine.world_model.row_questions import row_question
from aw_bridge.engine.world_model.transcript import Transcript


class Circumstances(NamedTuple):
    """A call, and what faults want of its answer."""

    call: Call
    conditions: Sequence[str] = ()
    memory: Mapping[str, Any] = {}
    exact: bool = True
    moment: Moment | None = None
    """In place of the step's own clock and seed."""
    rows: AskedRows = AskedRows()


class History:
    """It writes no step: answering a call changes nothing here until that call's step is added."""

    def __init__(
        self,
        world: World,
        seed: int,
        domains: Callable[[str], Domain],
        predictor: Predictor,
        episode: int | None = None,
    ) -> None:
        self.steps: list[Step] = []
        self.knowledge = Knowledge(world, seed)
        self.world = world
        self.sql_differs_at: int | None = None
        """The first step at which a real server answered otherwise than the episode's SQL database does."""
        self.seed = seed
        self._domains = domains
        self._predictor = predictor
        self._episode = episode
        self._transcripts: dict[str, Transcript] = {}

    def add(self, step: Step) -> None:
        if step.source == "real":
            step = self._observed(step)
        self.steps.append(step)
        for transcript in self._transcripts.values():
            transcript.add(step)
        self.knowledge.add(step)

    @property
    def next_place(self) -> JSON:
        """The number, server, tool and arguments for a step that only carries rows, and is no call of the agent's."""
        return {"number": len(self.steps) + 1, "server": next(iter(self.world.servers)), "tool": "", "arguments": {}}

    def add_rows(self, changes: list[RowChange]) -> None:
        """Take in some rows that no call of the episode showed."""
        self.add(Step(**self.next_place, result=text_result(""), source="state", row_changes=changes))

    def _observed(self, step: Step) -> Step:
        """A real server's step with its turn and its changes. They are not stored, since they depend on the world."""
        if step.server not in self.world.servers:
            return step
        transcript = self._transcript(domain := self.domain(step.server))
        try:
            call = self.admit(step.server, step.tool, step.true_arguments or step.arguments)
        except InvalidCallError:
            return step
        under, exact = Circumstances(call, moment=step.moment), None
        with suppress(RowsNeededError, SimulationError, InvalidCallError):
            exact = self._exact(under)
        result = step.true_result or step.result
        outcome = observed(domain, call, result, exact and exact.outcome, partial(self._draft, under))
        if not exact or outcome.known is not exact.outcome.known:
            if exact and exact.outcome.known.records.used_sql and not result.get("isError"):
                self.sql_differs_at = self.sql_differs_at or step.number
            # A program that is wrong about a write's result still shows which tables get new rows.
            is_described = exact is not None and any(c.kind == "put" for c in exact.outcome.known.records.changes)
            update_records(self.world, self._domains, call, outcome, "exact", may_add_rows=not is_described)
            correct_records(call, outcome, is_untouched=self.knowledge.is_untouched)
        if exact:
            turn, rows = transcript.exact_turn(call, outcome), ""
        else:  # as if the model had been asked, and been right
            prompt = self.question(call).prompt
            told = None if prompt.is_primer else prompt.told
            turn = transcript.turn(call, told, outcome, without_control_tokens(outcome.observation))
            rows = told.rows if told else ""
        fresh: JSON = {"row_changes": [], "sql": [], "result": step.result, "turn": turn, "shown_rows": rows}
        return step.model_copy(update=fresh | outcome.step_fields | {"result": step.result})

    def domain(self, server: str) -> Domain:
        return self._domains(self.world.server(server).domain)

    def admit(self, server: str, tool: str, arguments: Any) -> Call:
        """Raises InvalidCallError."""
        return admit(self.domain(server), server, self.world.servers[server], tool, arguments)

    def until(self, count: int, world: World | None = None) -> "History":
        """As it was after its first steps, or would have been in another world."""
        earlier = History(world or self.world, self.seed, self._domains, self._predictor, self._episode)
        for step in self.steps[:count]:
            earlier.add(step)
        return earlier

    async def answer(self, asked: Call | Circumstances) -> JSON:
        """The fields of the call's step: from code, with any rows that it needs, or else from the model."""
        under = Circumstances(asked) if isinstance(asked, Call) else asked
        is_slow = may_be_slow(self.domain(under.call.server), under.call, self.world.servers[under.call.server])
        fields = None
        while len(under.rows.requests) < MAX_ROW_QUESTIONS:
            try:
                if is_slow:
                    fields = await anyio.to_thread.run_sync(self.by_code, under, abandon_on_cancel=True)
                else:
                    fields = self.by_code(under)
                break
            except RowsNeededError as needed:
                under = under._replace(rows=await self._ask_for_rows(needed, under))
        return under.rows.added_to(fields or await self._from_model(under))

    def by_code(self, under: Circumstances) -> JSON | None:
        """Like `answer`, but None where the model has to answer. Raises RowsNeededError where it has to give rows."""
        if (exact := self._exact(under)) is None:
            return None
        if (size := len(result_text(exact.outcome.result))) > MAX_EXACT_CHARS:
            raise SimulationError(f"the result is too large ({size:,} characters; the limit is {MAX_EXACT_CHARS:,})")
        turn = self._transcript(self.domain(under.call.server)).exact_turn(under.call, exact.outcome)
        return exact.outcome.step_fields | {"source": exact.source, "turn": turn}

    def needs_model(self, call: Call) -> bool:
        """Whether `answer` would ask the model anything."""
        try:
            return self._exact(Circumstances(call)) is None
        except RowsNeededError:
            return True
        except (SimulationError, InvalidCallError):
            return False

    async def rows_step(self, needed: RowsNeededError) -> JSON:
        """The fields of a step that is no call, in which the model says what a check needs to know of some rows."""
        under = Circumstances(Call(next(iter(self.world.servers)), Tool(name="rows"), {}))
        under = under._replace(rows=await self._ask_for_rows(needed, under))
        return under.rows.added_to({"source": "model", "result": text_result("")} | self._draft(under).record_fields())

    def question(self, call: Call) -> Question:
        """What the model would be asked. It can read replies only until the next step is added."""
        return self._question(self._transcript(self.domain(call.server)), Circumstances(call))

    def opening(self, domain: str) -> list[Message]:
        """The messages before a domain's first turn."""
        return self._transcript(self._domains(domain)).first_messages()

    def _draft(self, under: Circumstances) -> Known:
        known = self.knowledge.draft(under.call.server, partial(self._records, under))
        known.exact &= under.exact
        known.remembered |= under.memory
        if under.rows.changes:
            _ = known.records  # they are part of the step, whoever answers it
        return known

    def _records(self, under: Circumstances) -> Records:
        records = self.knowledge.records_draft(under.moment)
        records.adopt(under.rows.changes, under.rows.statements)
        return records

    def _exact(self, under: Circumstances) -> ExactAnswer | None:
        domain, draft = self.domain(under.call.server), partial(self._draft, under)
        return exact_answer(domain, under.call, draft, is_untouched=self.knowledge.is_untouched)

    async def _ask_for_rows(self, needed: RowsNeededError, under: Circumstances) -> AskedRows:
        question, draft = (
            row_question(needed, self._records(under), self.world, self.steps),
            partial(self._draft, under),
        )
        return await ask_for_rows(under.rows, question, self._predictor, self.world, self.seed, under.call, draft)

    def _question(self, transcript: Transcript, under: Circumstances) -> Question:
        call, style, draft = under.call, self._predictor.style, partial(self._draft, under)
        needs, known = transcript.domain.needs(call, draft()), draft()
        hints: Sequence[str] = ()
        if style.compact:
            if not (needs.primer or needs.screen or needs.hints) and has_analogies(call, known.server):
                given = recollect(call, self.world, self.steps, known.records)
                needs = replace(needs, primer=analogy(call, known.server, given))
            if not needs.primer:
                hints = needs.hints or data_hints(call, self.steps, known.records)
            elif not needs.primer.question:
                hints = needs.hints
        prompt = transcript.prompt(call, needs, known, under.conditions)
        chars_per_token = transcript.usage.chars_per_token if transcript.usage else None
        hints = [*hints, *under.conditions]
        return Question(
            transcript.domain, needs.primer, call, draft, hints, prompt, self.seed, chars_per_token, self._episode
        )

    async def _from_model(self, under: Circumstances) -> JSON:
        transcript = self._transcript(self.domain(under.call.server))
        question = self._question(transcript, under)
        prediction = await self._predictor.predict(question)
        call, prompt, outcome = question.call, question.prompt, prediction.outcome
        update_records(self.world, self._domains, call, outcome, "predicted")
        return outcome.step_fields | {
            "source": "model" if prediction.usage.requests else "cache",
            "exactness": "predicted",
            "guessed": self._predictor.is_stand_in,
            "turn": transcript.turn(call, None if prompt.is_primer else prediction.told, outcome, outcome.observation),
            "opening": None if transcript.opening or prompt.is_primer else prompt.opening,
            "reminder": "" if prompt.is_primer else prediction.reminder,
            "primer": prompt.messages(prediction.reminder, prediction.told) if prompt.is_primer else None,
            "shown_rows": prediction.told.rows,
            "compaction": prediction.compaction,
            "usage": prediction.usage,
            "request": prediction.request,
        }

    def _transcript(self, domain: Domain) -> Transcript:
        if domain.name not in self._transcripts:
            transcript = Transcript(self.world, self.knowledge.initial, domain, self._predictor.style)
            for step in self.steps:
                transcript.add(step)
            self._transcripts[domain.name] = transcript
        return self._transcripts[domain.name]
