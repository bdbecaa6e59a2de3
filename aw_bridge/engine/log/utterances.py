"""The log's record of what the user and the agent said to each other."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

from aw_bridge.engine.log.steps import Record

Role: TypeAlias = Literal["user", "assistant"]


class Utterance(Record):
    """One turn of the user, or one reply of the agent."""

    after_step: int
    """How many steps the episode had when this was said."""
    role: Role
    text: str
    started: float = 0
    """When it was said, as a Unix time, or 0 if that is not known."""


def or_one_exchange(said: Sequence[Utterance], prompt: str | None, answer: str | None, steps: int) -> list[Utterance]:
    """Return an episode's conversation. For an agent that took no turns, that is its prompt and its answer."""
    asked = [Utterance(after_step=0, role="user", text=prompt)] if prompt else []
    answered = [] if answer is None else [Utterance(after_step=steps, role="assistant", text=answer)]
    return list(said) or asked + answered
