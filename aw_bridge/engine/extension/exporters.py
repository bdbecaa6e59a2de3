"""What an exporter plugin provides, and what it is given."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, NamedTuple

from aw_bridge.engine.log.model_calls import ModelCall
from aw_bridge.engine.log.steps import Step, Summary
from aw_bridge.util.values import JSON


class Conversation(NamedTuple):
    """One domain's part of an episode in Qwen-AgentWorld's format, with what really happened as the observations."""

    domain: str
    system: str
    turns: Sequence[tuple[str, str]]
    """Each the user message with an action, and the assistant message with its observation."""
    reminder: str
    """What closes the user message that the model is to answer."""


class Exchange(NamedTuple):
    """A call of the agent to its own model that was answered, in the form of Chat Completions whatever its API was.

    A message's content is text, and a tool call's arguments are an object unless the model wrote no JSON.
    """

    messages: list[JSON]
    tools: list[JSON]
    reply: JSON
    call: ModelCall


@dataclass(frozen=True)
class Exported:
    """Nothing of a task but its prompt is here, so that no check or hidden fact can end up in a prompt."""

    summary: Summary
    steps: Sequence[Step]
    conversations: Callable[[], Sequence[Conversation]]
    exchanges: Callable[[], Sequence[Exchange]]
    prompt: str | None
    tools: Mapping[tuple[str, str], JSON]
    """By server and name, each tool as a function of Chat Completions, with a name that no other has."""
    group: str
    """The same for episodes whose rewards can be compared."""


class ExportNotes(NamedTuple):
    rows: int
    figures: Mapping[str, float] = {}
    """For `export --json`."""
    remarks: Sequence[str] = ()
    """Sentences for the user."""


class Exporter(ABC):
    """A file format for recorded episodes."""

    name: ClassVar[str]
    only_real: ClassVar[bool] = False
    """Whether it takes only episodes on real servers, and of those only the calls that reached one."""

    def refuses(self, episode: Exported) -> str | None:
        """Why this episode can't be written, or None. Refused episodes are counted by their reasons."""
        return None

    def length(self, episode: Exported) -> int | None:
        """The tokens of its longest row, if the format is one whose rows a trainer may cut."""
        return None

    @abstractmethod
    def write(self, episodes: Iterable[Exported], path: Path) -> ExportNotes | None:
        """Write a file or a folder at `path`. The episodes can be read only once, since they may not fit in memory."""
