"""What an episode has to teach, wherever it came from."""

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from aw_bridge.engine.domain import agentworld
from aw_bridge.engine.results.comparing import Comparison, compare, masked
from aw_bridge.engine.results.reading import UnusableReplyError
from aw_bridge.engine.world_model.predictor import read_reply
from aw_bridge.engine.world_model.style import PromptStyle
from aw_bridge.models.model import Message, Reply
from aw_bridge.util.values import JSON, digest


@dataclass(frozen=True, eq=False)
class Transition:
    """A step that the world model would be asked about, and its truth."""

    messages: list[Message]
    sampling: JSON
    """As the simulator would ask."""
    observation: str
    """The truth, as a model writes it."""
    result: JSON
    as_result: Callable[[str], JSON]
    """What the simulator makes of an observation. Raises UnusableReplyError."""
    action: str
    earlier: Sequence[tuple[str, str]]
    """Each an action and its observation, for the judge."""
    arguments: JSON = field(default_factory=dict)
    known_ids: Container[str] = ()
    is_shared: bool = False
    """Whether it is known to be part of another episode too."""

    @cached_property
    def key(self) -> str:
        """The same for steps that differ only in the new ids and times of their results."""
        return digest(self.messages, masked(self.observation, self.arguments, self.known_ids))

    def compared(self, observation: str) -> Comparison | None:
        """None if the simulator would not take it."""
        try:
            return compare(self.result, self.as_result(observation), self.arguments, self.known_ids)
        except UnusableReplyError:
            return None

    def is_matched_by(self, observation: str | None) -> bool:
        return observation is not None and bool((found := self.compared(observation)) and found.masked)

    def reply(self, style: PromptStyle) -> str:
        """With no reasoning. A small model is spared the tags, unless the observation would be misread without."""
        is_plain = style.compact and observation_in(Reply(self.observation), style) == self.observation
        return self.observation if is_plain else agentworld.tagged(self.observation)


class TranscriptTurn(NamedTuple):
    user: str
    assistant: str
    is_whole: bool
    """A transcript shortens a long observation, which then must not be learnt."""


class Trajectory(NamedTuple):
    """An episode's transcript in one domain."""

    opening: list[Message]
    turns: list[TranscriptTurn]


@dataclass(eq=False)
class TrainingData:
    episode: str
    key: str
    """The same for episodes that went the same way."""
    transitions: list[Transition] = field(default_factory=list)
    trajectories: list[Trajectory] = field(default_factory=list)
    unreadable: int = 0
    """Steps whose real result no reply of a model would give."""
    is_in_world: bool = False
    """Whether the world has learnt from it, so that prompts may hold its answers."""


def observation_in(reply: Reply, style: PromptStyle) -> str | None:
    try:
        return read_reply(reply, style)[1]
    except UnusableReplyError:
        return None
