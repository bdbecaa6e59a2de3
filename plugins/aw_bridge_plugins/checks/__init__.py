"""The built-in check kinds."""

from collections.abc import Callable

from pydantic import Field

from aw_bridge.plugin import Check, Evidence, Target, hookimpl


class Called(Target, Check):
    """Counts the matching calls whose true result was a success."""

    kind: str = "called"
    times: int | None = Field(default=None, ge=0)
    """Exactly this often. Without it, at least once."""

    async def failure(self, evidence: Evidence) -> str | None:
        count = sum(step.succeeded and self.matches(step.server, step.tool, step.arguments) for step in evidence.steps)
        if count == self.times or (self.times is None and count):
            return None
        which = f"{self.tool} with {self.arguments}" if self.arguments else self.tool
        return f"successful calls of {which}: {count}; expected {'at least 1' if self.times is None else self.times}"


class Answer(Check):
    """Looks at the agent's final answer."""

    kind: str = "answer"
    contains: str

    async def failure(self, evidence: Evidence) -> str | None:
        if evidence.answer is None:
            return "the episode was finished without an answer"
        return None if self.contains in evidence.answer else f"the answer does not contain {self.contains!r}"


@hookimpl
def register_checks(register: Callable[[type[Check]], None]) -> None:
    register(Called)
    register(Answer)
