"""One call, as one fault sees it."""

from collections.abc import Sequence
from functools import cached_property

from aw_bridge.engine.answering.answerer import Answerer
from aw_bridge.engine.domain.domain import Layout
from aw_bridge.engine.domain.validation import InvalidCallError
from aw_bridge.engine.log.step_draft import StepDraft
from aw_bridge.engine.log.steps import Step, result_text
from aw_bridge.engine.state.known import Known
from aw_bridge.engine.world.call import Call
from aw_bridge.util.values import JSON


class Scene:
    def __init__(self, answerer: Answerer, call: Call, index: int = -1, *, is_due: bool = True) -> None:
        history = answerer.history
        self.call = call
        self.world = history.world
        self.seed = history.seed
        self.server = history.world.servers[call.server]
        self.domain = history.domain(call.server)
        self.steps: Sequence[Step] = history.steps
        """The episode so far."""
        self.is_due = is_due
        """Whether the fault's target and trigger choose this call."""
        self.note: JSON = {}
        """Kept with the step, if the fault strikes."""
        self.delay = 0.0
        """Seconds for which the reply is held back."""
        self.asked: list[StepDraft] = []
        """The outcomes of `result_before`, whose cost the step bears."""
        self._answerer = answerer
        self._index = index

    @cached_property
    def known(self) -> Known:
        """As it was before the call."""
        return self._answerer.history.state.draft(self.call.server)

    @cached_property
    def earlier(self) -> list[tuple[Step, JSON]]:
        """The steps that this fault struck, each with its note."""
        return [(step, strike.note) for step in self.steps for strike in step.strikes if strike.index == self._index]

    def error(self, trouble: str, message: str, /, **values: object) -> JSON:
        """A failure in the domain's own words for this trouble, or else in `message`. `values` fill its {fields}."""
        words = self.domain.trouble(trouble, self.call, self.server) or message
        return self.domain.error(words.format(**values), self.server)

    def layout(self, result: JSON) -> Layout | None:
        return self.domain.layout(self.call, result_text(result), self.server)

    def needs_model(self, server: str, tool: str, arguments: JSON) -> bool:
        """Whether the world model would have to answer another call, if that were made now."""
        try:
            return self._answerer.needs_model(self._answerer.history.validate(server, tool, arguments))
        except InvalidCallError:
            return False

    async def result_before(self, step: Step) -> JSON:
        """What this call would have returned just before an earlier step. It may take a call to the model."""
        self.asked.append(draft := await self._answerer.until(step.number - 1).answer(self.call))
        return draft.result
