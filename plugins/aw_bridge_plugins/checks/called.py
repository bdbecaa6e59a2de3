"""The check on which calls were made."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from aw_bridge.plugin import Check, Evidence, Step, Target, World

TargetOrName = Annotated[Target, BeforeValidator(lambda given: {"tool": given} if isinstance(given, str) else given)]
"""A target, which may also be written as just the tool's name."""


class Called(Target, Check):
    """Checks which calls the agent made. A call counts only if its true result was a success."""

    kind: str = "called"
    times: int | None = Field(default=None, ge=0)
    """The exact number of matching calls. By default, at least one."""
    after: TargetOrName | None = None
    """A call that must have succeeded before the first matching call."""
    order: list[TargetOrName] = Field(default=[], min_length=2)
    """Calls that must have been made in this order. Other calls may come between them."""

    @model_validator(mode="after")
    def _order_stands_alone(self) -> Self:
        if self.order and (others := self.model_fields_set - {"kind", "weight", "order"}):
            raise ValueError(f"`order` names its own calls. Put `{min(others)}` in an item of it, or in another check")
        return self

    def problem_in(self, world: World) -> str | None:
        others = [*self.order, *([self.after] if self.after else [])]
        return super().problem_in(world) or next(filter(None, (other.problem_in(world) for other in others)), None)

    async def failure(self, evidence: Evidence) -> str | None:
        if self.order:
            return self._order_failure(evidence.steps)
        numbers = list(step_numbers(self, evidence.steps))
        if len(numbers) != self.times and (self.times is not None or not numbers):
            expected = "at least 1" if self.times is None else self.times
            return f"successful calls of {label(self)}: {len(numbers)}; expected {expected}"
        if self.after and numbers and not any(n < numbers[0] for n in step_numbers(self.after, evidence.steps)):
            return f"{label(self)} was called at step {numbers[0]}, before any successful {label(self.after)}"
        return None

    def _order_failure(self, steps: Sequence[Step]) -> str | None:
        reached = 0
        for target in self.order:
            if (number := next((n for n in step_numbers(target, steps) if n > reached), None)) is None:
                after = f" after step {reached}" if reached else ""
                return f"no successful call of {label(target)}{after}"
            reached = number
        return None


def step_numbers(target: Target, steps: Sequence[Step]) -> Iterator[int]:
    """Yield the numbers of the steps that match and succeeded."""
    for step in steps:
        if step.succeeded and target.matches(step.server, step.tool, step.true_arguments or step.arguments):
            yield step.number


def label(target: Target) -> str:
    return f"{target.tool} with {target.arguments}" if target.arguments else target.tool
