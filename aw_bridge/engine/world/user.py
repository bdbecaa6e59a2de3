"""The section of a task that says how its user answers the agent."""

from collections.abc import Sequence
from typing import Self

from pydantic import ConfigDict, Field, field_validator, model_validator

from aw_bridge.util.patterns import compile_re2
from aw_bridge.util.section import Section

_MAX_TURNS = 20


class AnswerRule(Section):
    """What the user says whenever the agent's reply matches a pattern."""

    model_config = ConfigDict(serialize_by_alias=True)

    pattern: str = Field(alias="if", min_length=1)
    """An RE2 pattern that must match somewhere in the reply. Begin it with `(?i)` to ignore case."""
    say: str
    """The user's answer."""

    @field_validator("pattern")
    @classmethod
    def _compiles(cls, pattern: str) -> str:
        compile_re2(pattern)
        return pattern

    def matches(self, reply: str) -> bool:
        return compile_re2(self.pattern).search(reply.rstrip().encode(errors="replace")) is not None


class User(Section):
    """A task's user, who answers each reply of the agent with the first of `turns`, `answers` and `goal` that can."""

    turns: list[str] = []
    """What the user says after the prompt, in order, whatever the agent replies."""
    answers: list[AnswerRule] = []
    """Rules for answering the agent. The first that matches its reply is used."""
    goal: str | None = None
    """What the user wants and knows, for the model that `--user-model` names."""
    max_turns: int | None = Field(default=None, ge=1)
    """The most turns of the user, counting the prompt. The default is 20, or as many as `turns` needs."""

    @model_validator(mode="after")
    def _can_speak(self) -> Self:
        if not (self.turns or self.answers or (self.goal or "").strip()):
            raise ValueError("give the user something to say, with `turns`, `answers` or `goal`")
        if self.turn_limit <= len(self.turns):
            raise ValueError(f"the prompt and `turns` make {len(self.turns) + 1} turns, which is over `max_turns`")
        return self

    @property
    def turn_limit(self) -> int:
        return self.max_turns or max(_MAX_TURNS, len(self.turns) + 1)

    def scripted_answer(self, replies: Sequence[str]) -> str | None:
        """Return what `turns` or `answers` says to the last of the agent's replies, or None if neither applies."""
        if len(replies) <= len(self.turns):
            return self.turns[len(replies) - 1]
        return next((rule.say for rule in self.answers if rule.matches(replies[-1])), None)
