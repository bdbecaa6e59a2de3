"""The check on which calls were made."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from aw_bridge.plugin import Check, Evidence, Step, Target, World

Named = Annotated[Target, BeforeValidator(lambda given: {"tool": given} if isinstance(given, str) else given)]


class Called(Target, Check):
    """Looks at the calls whose true result was a success."""

    kind: str = "called"
    times: int | None = Field(default=None, ge=0)
    """Exactly this often. Without it, at least once."""
    after: Named | None = None
    """No matching call may come before one of these."""
    order: list[Named] = Field(default=[], min_length=2)
    """These were called in this order, whatever came between."""

    @model_validator(mode="after")
    def _one_meaning(self) -> Self:
        if self.order and (others := self.model_fields_set - {"kind", "weight", "order"}):
            raise ValueError(f"`order` names its own calls. Put `{min(others)}` in an item of it, or in another check")
        return self

    def problem_in(self, world: World) -> str | None:
        others = [*self.order, *([self.after] if self.after else [])]
        return super().problem_in(world) or next(filter(None, (other.problem_in(world) for other in others)), None)

    async def failure(self, evidence: Evidence) -> str | None:
        if self.order:
            return self._out_of_order(evidence.steps)
        numbers = list(_numbers(self, evidence.steps))
        if len(numbers) != self.times and (self.times is not None or not numbers):
            expected = "at least 1" if self.times is None else self.times
            return f"successful calls of {_label(self)}: {len(numbers)}; expected {expected}"
        if self.after and numbers and not any(n < numbers[0] for n in _numbers(self.after, evidence.steps)):
            return f"{_label(self)} was called at step {numbers[0]}, before any successful {_label(self.after)}"
        return None

    def _out_of_order(self, steps: Sequence[Step]) -> str | None:
        reached = 0
        for target in self.order:
            if (number := next((n for n in _numbers(target, steps) if n > reached), None)) is None:
                return f"no successful call of {_label(target)}" + f" after step {reached}" * bool(reached)
            reached = number
        return None


def _numbers(target: Target, steps: Sequence[Step]) -> Iterator[int]:
    done = (step for step in steps if step.succeeded)
    return (
        step.number for step in done if target.matches(step.server, step.tool, step.true_arguments or step.arguments)
    )


def _label(target: Target) -> str:
    return f"{target.tool} with {target.arguments}" if target.arguments else target.tool
