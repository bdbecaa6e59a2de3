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
    """One call and the episode so far, as one fault sees them."""

    def __init__(self, answerer: Answerer, call: Call, index: int = -1, *, is_due: bool = True) -> None:
        history = answerer.history
        self.call = call
        """The call that is being answered."""
        self.world = history.world
        """The episode's world."""
        self.seed = history.seed
        """The episode's seed."""
        self.server = history.world.servers[call.server]
        """The server that the call goes to."""
        self.domain = history.domain(call.server)
        """That server's domain."""
        self.steps: Sequence[Step] = history.steps
        """The episode's steps before this call."""
        self.is_due = is_due
        """Whether the fault's target and trigger select this call."""
        self.note: JSON = {}
        """Data for the fault to remember. It is stored with the step if the fault strikes, and is then in `earlier`."""
        self.delay = 0.0
        """Seconds for which the reply is held back, if the fault strikes."""
        self.asked: list[StepDraft] = []
        """The answers that `result_before` got. Their cost is added to the step's."""
        self._answerer = answerer
        self._index = index

    @cached_property
    def known(self) -> Known:
        """The state that was known before the call."""
        return self._answerer.history.state.draft(self.call.server)

    @cached_property
    def earlier(self) -> list[tuple[Step, JSON]]:
        """The earlier steps that this fault struck, each with its note."""
        return [(step, strike.note) for step in self.steps for strike in step.strikes if strike.index == self._index]

    def error(self, trouble: str, message: str, /, **values: object) -> JSON:
        """Build an error result in the domain's own style.

        Args:
            trouble: The name of the problem, such as `timeout`.
            message: The text to use if the domain has none of its own for that problem.
            **values: The values for the text's `{fields}`.
        """
        words = self.domain.trouble(trouble, self.call, self.server) or message
        return self.domain.error(words.format(**values), self.server)

    def layout(self, result: JSON) -> Layout | None:
        """Return how the domain splits this result into items, or None if it has no layout of its own."""
        return self.domain.layout(self.call, result_text(result), self.server)

    def needs_model(self, server: str, tool: str, arguments: JSON) -> bool:
        """Return whether the world model would have to answer another call, if that call were made now."""
        try:
            return self._answerer.needs_model(self._answerer.history.validate(server, tool, arguments))
        except InvalidCallError:
            return False

    async def result_before(self, step: Step) -> JSON:
        """Return the result that this call would have had just before an earlier step. This may ask the model."""
        self.asked.append(draft := await self._answerer.until(step.number - 1).answer(self.call))
        return draft.result
