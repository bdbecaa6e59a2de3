"""The interface that an exporter plugin implements, and the data that it is given."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, NamedTuple

from aw_bridge.engine.log.model_calls import ModelCall
from aw_bridge.engine.log.steps import Step, Summary
from aw_bridge.engine.log.utterances import Utterance
from aw_bridge.util.values import JSON


class Conversation(NamedTuple):
    """One domain's part of an episode in Qwen-AgentWorld's format, with what really happened as the observations."""

    domain: str
    system: str
    turns: Sequence[tuple[str, str]]
    """Pairs of a user message with an action and the assistant message with its observation."""
    reminder: str
    """The text that ends the user message which the model is to answer."""


class Exchange(NamedTuple):
    """One answered call from the agent to its own model, in Chat Completions form whichever API the agent used.

    A message's content is text. A tool call's arguments are an object, unless the model wrote invalid JSON.
    """

    messages: list[JSON]
    tools: list[JSON]
    reply: JSON
    call: ModelCall


@dataclass(frozen=True)
class Exported:
    """One episode, as an exporter gets it.

    It holds nothing of the task but its prompt, so that no check or hidden fact can end up in an exported prompt.
    """

    summary: Summary
    steps: Sequence[Step]
    conversations: Callable[[], Sequence[Conversation]]
    exchanges: Callable[[], Sequence[Exchange]]
    prompt: str | None
    tools: Mapping[tuple[str, str], JSON]
    """Each tool as a Chat Completions function with a unique name, keyed by server and tool name."""
    group: str
    """A key that is equal for episodes whose rewards can be compared."""
    utterances: Sequence[Utterance] = ()
    """The user's turns and the agent's replies, if the episode has a conversation."""


class ExportNotes(NamedTuple):
    """What an exporter reports about the output that it wrote."""

    rows: int
    figures: Mapping[str, float] = {}
    """Extra numbers for the output of `export --json`."""
    remarks: Sequence[str] = ()
    """Sentences to show to the user."""


class Exporter(ABC):
    """The base class of exporters. An exporter writes stored episodes in one file format."""

    name: ClassVar[str]
    """The name of the format."""
    only_real: ClassVar[bool] = False
    """Whether the exporter takes only episodes on real servers, and only those of their calls that reached a server."""

    def refuses(self, episode: Exported) -> str | None:
        """Return the reason why this episode can't be written, or None. Refused episodes are counted by reason."""
        return None

    def length(self, episode: Exported) -> int | None:
        """Return the tokens in the episode's longest row, or None unless a trainer may cut this format's rows."""
        return None

    @abstractmethod
    def write(self, episodes: Iterable[Exported], path: Path) -> ExportNotes | None:
        """Write a file or a folder at `path`. The episodes can be read only once, since they may not fit in memory."""
