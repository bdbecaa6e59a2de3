"""The log's record of what the user and the agent said to each other."""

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
