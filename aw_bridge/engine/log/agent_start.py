"""What a replay has to know of an agent's run, beyond its steps and its model calls."""

from typing import Any

from pydantic import AwareDatetime

from aw_bridge.engine.log.steps import Record
from aw_bridge.util.values import JSON


class AgentStart(Record):
    """When, where and with which settings an episode's agent was started."""

    time: AwareDatetime
    """What the agent's clock showed when its process started."""
    true_time: AwareDatetime | None = None
    """In a replay, where `time` is the recorded one, what the machine's own clock showed."""
    zone: str | None
    """The name of its time zone, if that is known."""
    seconds: float
    """The time from then until the episode's end."""
    machine: dict[str, str]
    """Facts of its machine that may find their way into a prompt, such as the working folder."""
    settings: JSON
    """The run's limits, `--answer` and `--policy-model`."""


class SideCall(Record):
    """A request to a model provider for something other than a reply, such as embeddings or a token count."""

    service: str
    """The method and the end of the path, such as `POST /embeddings`."""
    request: Any = None
    status: int
    response: Any = None
