"""The check on what was said in a conversation, and when."""

import math
from collections.abc import Sequence
from typing import Literal, Self

from pydantic import model_validator

from aw_bridge.plugin import Evidence, Step, Target, World
from aw_bridge_plugins.checks.called import TargetOrName, label, step_numbers
from aw_bridge_plugins.checks.texts import TextCheck


class Said(TextCheck):
    """Checks the agent's replies. One must meet `contains`, `regex` and `equals`, and all must meet `lacks`."""

    kind: str = "said"
    before: TargetOrName | None = None
    """Count only what was said before the first such call."""
    after: TargetOrName | None = None
    """Count only what was said after the first such call that succeeded."""
    by: Literal["agent", "user"] = "agent"
    """Whose words to check."""

    @model_validator(mode="after")
    def _require_a_condition(self) -> Self:
        if not self.has_conditions:
            raise ValueError("say what must be said, with `contains`, `lacks`, `regex` or `equals`")
        return self

    def problem_in(self, world: World) -> str | None:
        return next(filter(None, (call.problem_in(world) for call in (self.before, self.after) if call)), None)

    async def failure(self, evidence: Evidence) -> str | None:
        steps, role = evidence.steps, "assistant" if self.by == "agent" else "user"
        start = next(step_numbers(self.after, steps), math.inf) if self.after else 0
        said = [each for each in evidence.utterances if each.role == role and each.after_step >= start]
        # An attempt already needs what must come before it. Only a success allows what must not.
        succeeded = next(step_numbers(self.before, steps), math.inf) if self.before else math.inf
        attempted = _first_attempt(self.before, steps) if self.before else math.inf
        forbidding = TextCheck(kind=self.kind, lacks=self.lacks, ignore_case=self.ignore_case)
        for each in (each for each in said if each.after_step < succeeded):
            if problem := forbidding.mismatch(f"what the {self.by} said{self._when}", each.text):
                return problem
        wanting = self.model_copy(update={"lacks": []})
        problems = [wanting.mismatch("the last", each.text) for each in said if each.after_step < attempted]
        if not wanting.has_conditions or None in problems:
            return None
        if self.after and start == math.inf:
            return f"there was no successful call of {label(self.after)}"
        if not problems:
            return f"the {self.by} said nothing{self._when}"
        return f"nothing that the {self.by} said{self._when} fits; {problems[-1]}"

    @property
    def _when(self) -> str:
        bounds = (("after", self.after), ("before", self.before))
        return " and".join(f" {word} {label(call)}" for word, call in bounds if call)


def _first_attempt(target: Target, steps: Sequence[Step]) -> float:
    """Return the number of the first step that matches, whatever came of it."""
    calls = ((step, step.arguments if isinstance(step.arguments, dict) else {}) for step in steps)
    return next(
        (step.number for step, arguments in calls if target.matches(step.server, step.tool, arguments)), math.inf
    )
