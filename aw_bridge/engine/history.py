"""What follows from an episode's steps, and the true answer to the call that comes next."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from aw_bridge.engine.admission import InvalidCallError, admit
from aw_bridge.engine.domain import Domain
from aw_bridge.engine.limits import MAX_EXACT_CHARS
from aw_bridge.engine.observing import observed
from aw_bridge.engine.outcome import from_state
from aw_bridge.engine.state.known import Knowledge, Known
from aw_bridge.engine.steps import Call, Step, result_text
from aw_bridge.engine.values import JSON
from aw_bridge.engine.world import World
from aw_bridge.engine.world_model.agentworld import without_control_tokens
from aw_bridge.engine.world_model.analogy import analogy, has_analogies
from aw_bridge.engine.world_model.backend import Message
from aw_bridge.engine.world_model.predictor import Predictor, Question
from aw_bridge.engine.world_model.recollection import recollect
from aw_bridge.engine.world_model.transcript import Transcript


class Circumstances(NamedTuple):
    """A call, and what faults want of its answer."""

    call: Call
    conditions: Sequence[str] = ()
    memory: Mapping[str, Any] = {}
    exact: bool = True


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
        self.knowledge = Knowledge(world)
        self.world = world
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

    def _observed(self, step: Step) -> Step:
        """A real server's step with its turn and its changes. They are not stored, since they depend on the world."""
        if step.server not in self.world.servers:
            return step
        transcript = self._transcript(domain := self.domain(step.server))
        try:
            call = self.admit(step.server, step.tool, step.true_arguments or step.arguments)
        except InvalidCallError:
            return step
        outcome = observed(domain, call, step.true_result or step.result, partial(self._draft, Circumstances(call)))
        if self.exact_answer(call):
            turn = transcript.exact_turn(call, outcome)
        else:  # as if the model had been asked, and been right
            prompt = self.question(call).prompt
            observation = without_control_tokens(outcome.observation)
            turn = transcript.turn(call, None if prompt.is_primer else prompt.told, outcome, observation)
        return step.model_copy(update=outcome.step_fields | {"result": step.result, "turn": turn})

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
        """The fields of the call's step: from known state, or else from the model."""
        under = Circumstances(asked) if isinstance(asked, Call) else asked
        transcript = self._transcript(self.domain(under.call.server))
        if (exact := self._from_state(transcript, under)) is None:
            return await self._from_model(transcript, under)
        if (size := len(result_text(exact["result"]))) > MAX_EXACT_CHARS:
            raise InvalidCallError(f"The result is too large ({size:,} characters; the limit is {MAX_EXACT_CHARS:,})")
        return exact

    def exact_answer(self, call: Call) -> JSON | None:
        """Like `answer`, but None where that would ask the model."""
        return self._from_state(self._transcript(self.domain(call.server)), Circumstances(call))

    def question(self, call: Call) -> Question:
        """What the model would be asked. It can read replies only until the next step is added."""
        return self._question(self._transcript(self.domain(call.server)), Circumstances(call))

    def opening(self, domain: str) -> list[Message]:
        """The messages before a domain's first turn."""
        return self._transcript(self._domains(domain)).first_messages()

    def _draft(self, under: Circumstances) -> Known:
        known = self.knowledge.draft(under.call.server)
        known.exact &= under.exact
        known.remembered |= under.memory
        return known

    def _from_state(self, transcript: Transcript, under: Circumstances) -> JSON | None:
        known = self._draft(under)
        if not known.exact or (outcome := from_state(transcript.domain, under.call, known)) is None:
            return None
        return outcome.step_fields | {"source": "state", "turn": transcript.exact_turn(under.call, outcome)}

    def _question(self, transcript: Transcript, under: Circumstances) -> Question:
        call, style, draft = under.call, self._predictor.style, partial(self._draft, under)
        needs = transcript.domain.needs(call, draft())
        server, is_provided_for = self.world.servers[call.server], needs.primer or needs.screen or needs.hints
        if style.compact and not is_provided_for and has_analogies(call, server):
            needs = replace(needs, primer=analogy(call, server, recollect(call, self.world, self.steps)))
        if under.conditions and not style.compact:  # a small model gets them as hints
            needs = replace(needs, screen="\n".join(filter(None, [*under.conditions, needs.screen])))
        prompt = transcript.prompt(call, needs, draft())
        hints = [*style.hints(call, needs, self.world.state, prompt.turns), *under.conditions]
        chars_per_token = transcript.usage.chars_per_token if transcript.usage else None
        return Question(
            transcript.domain, needs.primer, call, draft, hints, prompt, self.seed, chars_per_token, self._episode
        )

    async def _from_model(self, transcript: Transcript, under: Circumstances) -> JSON:
        question = self._question(transcript, under)
        prediction = await self._predictor.predict(question)
        call, prompt, outcome = question.call, question.prompt, prediction.outcome
        return outcome.step_fields | {
            "source": "model" if prediction.usage.requests else "cache",
            "turn": transcript.turn(call, None if prompt.is_primer else prediction.told, outcome, outcome.observation),
            "opening": None if transcript.opening or prompt.is_primer else prompt.opening,
            "reminder": "" if prompt.is_primer else prediction.reminder,
            "primer": prompt.messages(prediction.reminder, prediction.told) if prompt.is_primer else None,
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
