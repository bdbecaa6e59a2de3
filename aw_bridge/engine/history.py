"""What follows from an episode's steps, and the true answer to the call that comes next."""

from functools import partial

from aw_bridge.engine.domain import Domain
from aw_bridge.engine.outcome import from_state
from aw_bridge.engine.plugins import Plugins
from aw_bridge.engine.state.known import Knowledge
from aw_bridge.engine.steps import Call, Step
from aw_bridge.engine.values import JSON
from aw_bridge.engine.world import World
from aw_bridge.engine.world_model.predictor import Predictor, Question
from aw_bridge.engine.world_model.transcript import Transcript


class History:
    """It writes no step: answering a call changes nothing here until that call's step is added."""

    def __init__(self, world: World, seed: int, plugins: Plugins, predictor: Predictor) -> None:
        self.steps: list[Step] = []
        self.knowledge = Knowledge(world)
        self._world = world
        self._seed = seed
        self._plugins = plugins
        self._predictor = predictor
        self._transcripts: dict[str, Transcript] = {}

    def add(self, step: Step) -> None:
        self.steps.append(step)
        for transcript in self._transcripts.values():
            transcript.add(step)
        self.knowledge.add(step)

    def domain(self, server: str) -> Domain:
        return self._plugins.domain(self._world.server(server).domain)

    async def answer(self, call: Call) -> JSON:
        """The fields of the call's step: from known state, or else from the model."""
        transcript = self._transcript(self.domain(call.server))
        return self._from_state(transcript, call) or await self._from_model(transcript, call)

    def _from_state(self, transcript: Transcript, call: Call) -> JSON | None:
        known = self.knowledge.draft(call.server)
        if not known.exact or (outcome := from_state(transcript.domain, call, known)) is None:
            return None
        return outcome.step_fields | {"source": "state", "turn": transcript.exact_turn(call, outcome)}

    async def _from_model(self, transcript: Transcript, call: Call) -> JSON:
        draft = partial(self.knowledge.draft, call.server)
        needs = transcript.domain.needs(call, draft())
        prompt = transcript.prompt(call, needs, draft())
        hints = self._predictor.style.hints(call, needs, self._world.state, prompt.turns)
        chars_per_token = transcript.usage.chars_per_token if transcript.usage else None
        prediction = await self._predictor.predict(
            Question(transcript.domain, needs.primer, call, draft, hints, prompt, self._seed, chars_per_token)
        )
        outcome = prediction.outcome
        return outcome.step_fields | {
            "source": "model" if prediction.usage.requests else "cache",
            "turn": transcript.turn(call, None if prompt.is_primer else prediction.told, outcome, outcome.observation),
            "opening": None if transcript.opening or prompt.is_primer else prompt.opening,
            "compaction": None if prediction.compaction == transcript.compaction else prediction.compaction,
            "usage": prediction.usage,
            "request": prediction.request,
        }

    def _transcript(self, domain: Domain) -> Transcript:
        if domain.name not in self._transcripts:
            transcript = Transcript(self._world, self.knowledge.initial, domain, self._predictor.style)
            for step in self.steps:
                transcript.add(step)
            self._transcripts[domain.name] = transcript
        return self._transcripts[domain.name]
