"""The training data that one episode provides, whether it came from a store or from AgentWorldBench rows."""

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
    """A step that the world model would be asked to predict, with its real result."""

    messages: list[Message]
    sampling: JSON
    """The sampling parameters that the simulator would use."""
    observation: str
    """The real result, in the form that a model should write it."""
    result: JSON
    as_result: Callable[[str], JSON]
    """Converts an observation to a tool result, as the simulator would. Raises UnusableReplyError."""
    action: str
    earlier: Sequence[tuple[str, str]]
    """The earlier pairs of an action and its observation, for the judge."""
    arguments: JSON = field(default_factory=dict)
    known_ids: Container[str] = ()
    is_shared: bool = False
    """Whether the step is known to be part of another episode too."""

    @cached_property
    def key(self) -> str:
        """A hash that is the same for steps that differ only in the new ids and times in their results."""
        return digest(self.messages, masked(self.observation, self.arguments, self.known_ids))

    def compared(self, observation: str) -> Comparison | None:
        """Compare a predicted observation with the real result. Return None if the simulator would reject it."""
        try:
            return compare(self.result, self.as_result(observation), self.arguments, self.known_ids)
        except UnusableReplyError:
            return None

    def is_matched_by(self, observation: str | None) -> bool:
        """Whether a predicted observation equals the real result, apart from new ids and times."""
        return observation is not None and bool((found := self.compared(observation)) and found.masked)

    def reply(self, style: PromptStyle) -> str:
        """Return the target reply, without reasoning. A compact one has no tags, unless it would be misread."""
        is_plain = style.compact and observation_in(Reply(self.observation), style) == self.observation
        return self.observation if is_plain else agentworld.tagged(self.observation)


class TranscriptTurn(NamedTuple):
    """One action and its observation in a transcript."""

    user: str
    assistant: str
    is_whole: bool
    """False if the transcript shortened the observation, which then must not be trained on."""


class Trajectory(NamedTuple):
    """An episode's transcript in one domain."""

    opening: list[Message]
    turns: list[TranscriptTurn]


@dataclass(eq=False)
class TrainingData:
    """The transitions and trajectories of one episode."""

    episode: str
    key: str
    """A hash that is the same for episodes with the same calls and results."""
    transitions: list[Transition] = field(default_factory=list)
    trajectories: list[Trajectory] = field(default_factory=list)
    unreadable: int = 0
    """How many steps have a real result that no reply of a model could produce."""
    is_in_world: bool = False
    """Whether the world has learnt from this episode, so that prompts may contain its answers."""


def observation_in(reply: Reply, style: PromptStyle) -> str | None:
    """Return the observation in a reply, or None if the reply is unusable."""
    try:
        return read_reply(reply, style)[1]
    except UnusableReplyError:
        return None
