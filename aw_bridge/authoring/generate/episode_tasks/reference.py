"""Making a real episode's calls again in a world, with no model, to find the writes that solve its task."""

from typing import NamedTuple

from aw_bridge.authoring.generate.tasks.rejection import RejectedError
from aw_bridge.engine.answering.answerer import Answerer, FaultedCall
from aw_bridge.engine.domain.validation import InvalidCallError
from aw_bridge.engine.log.steps import Step
from aw_bridge.engine.records.records import RowsNeededError
from aw_bridge.engine.results.failures import is_plain_refusal
from aw_bridge.engine.world.call import Call
from aw_bridge.util.errors import SimulationError


class RepeatedCall(NamedTuple):
    """A real step, and the same call in the world."""

    real: Step
    simulated: Step | None
    """None for a read or a refused call that only the world model could answer."""

    @property
    def is_write(self) -> bool:
        return self.simulated is not None and self.simulated.may_have_changed_records


def repeated_calls(steps: list[Step], answerer: Answerer) -> list[RepeatedCall]:
    """Make each call in the answerer's world. Raises RejectedError unless every write has its real outcome there."""
    return [RepeatedCall(step, _repeat(step, answerer)) for step in steps]


def _repeat(real: Step, answerer: Answerer) -> Step | None:
    try:
        call = answerer.history.validate(real.server, real.tool, real.arguments)
    except InvalidCallError as error:
        tool = answerer.history.world.servers[real.server].tools_by_name.get(real.tool)
        if real.is_error or (tool and tool.seems_to_read):
            return None
        raise RejectedError("differs", f"the world refuses {real.tool}: {error}") from None
    has_failed = real.is_error or is_plain_refusal(real.text, call)
    may_have_written = not (has_failed or call.tool.seems_to_read)
    if (step := _exact_step(call, answerer)) is None:
        if may_have_written:
            raise RejectedError("inexact", f"no program answers this call of {real.tool} exactly")
        return None
    if has_failed and step.may_have_changed_records:
        raise RejectedError("differs", f"{real.tool} failed on the real server, and succeeds in the world")
    if may_have_written and not step.succeeded and step.text != real.text:
        raise RejectedError("differs", f"{real.tool} fails in the world: {step.text}")
    answerer.add(step)
    return step


def _exact_step(call: Call, answerer: Answerer) -> Step | None:
    try:
        draft = answerer.answer_by_code(FaultedCall(call))
    except (RowsNeededError, SimulationError, InvalidCallError):
        return None
    return draft.as_step(answerer.history.next_header(call)) if draft and draft.exactness == "exact" else None
