"""The interface between the engine and a prompt format."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from aw_bridge.engine.domain import agentworld
from aw_bridge.engine.domain.domain import Domain, Needs, Primer
from aw_bridge.engine.domain.scope import Scope
from aw_bridge.engine.results.reading import example_observation
from aw_bridge.engine.state.files import Files
from aw_bridge.engine.state.known import Known
from aw_bridge.engine.world.call import Call
from aw_bridge.engine.world.world import World
from aw_bridge.engine.world_model.prompt import Prompt
from aw_bridge.engine.world_model.row_questions import RowQuestion
from aw_bridge.engine.world_model.state_context import Fact, file_fact, folder_fact
from aw_bridge.models.model import Message
from aw_bridge.models.settings import ModelSettings

if TYPE_CHECKING:
    from aw_bridge.engine.world_model.transcript import Transcript


class PromptStyle(ABC):
    """A way of talking to a world model: Qwen-AgentWorld's own format, or the compact one for small models."""

    compact: ClassVar[bool]
    """Whether this is the plain format, with no Markdown or tags.

    Steps record it, since each style's opening differs.
    """
    state_chars: ClassVar[int]
    """The most characters that one turn spends on files and on other domains' steps."""
    table_chars: ClassVar[int]
    """The most characters that the opening spends on the records."""
    listed_paths: ClassVar[int]
    """The most paths that the listing of a folder shows."""
    _sampling: ClassVar[dict[str, Any]]

    def sampling(self, settings: ModelSettings, primer: Primer | None = None) -> dict[str, Any]:
        """Return the sampling fields of a request. The user's settings win over the style's."""
        return self._sampling | settings.model_dump(include=set(self._sampling), exclude_none=True)

    def initial_facts(self, initial: Files) -> list[Fact]:
        """Return the opening's facts about files: the contents of a small tree, or only the paths of a larger one."""
        facts, room = [], self.state_chars // 4
        for file in initial.last_known_below("/"):
            if file.is_folder:
                continue
            facts.append(file_fact(file, (), fenced=not self.compact))
            if (room := room - len(facts[-1].text)) < 0:
                return [folder_fact("/", initial, initial, self.listed_paths)]
        return facts

    @abstractmethod
    def prompt(
        self, transcript: "Transcript", call: Call, needs: Needs, known: Known, conditions: Sequence[str] = ()
    ) -> Prompt:
        """Build the prompt for a call. `conditions` are what faults want the model to know."""

    @abstractmethod
    def row_prompt(self, rows: RowQuestion, world: World) -> Prompt:
        """Build the prompt that asks for some rows of the records."""

    @abstractmethod
    def opening(self, world: World, initial: Files, domain: Domain, scope: Scope) -> list[Message]:
        """Build the messages that come before the first turn."""

    @abstractmethod
    def user_turn(self, number: int, domain: Domain, scope: Scope, call: Call) -> str:
        """Write a call as the user message of turn `number`."""

    @abstractmethod
    def assistant_turn(self, observation: str) -> str:
        """Write an observation as an assistant message."""

    @abstractmethod
    def reminder(self, hints: Sequence[str], constrained: bool, problem: str | None) -> str:
        """Return the text that ends the last user turn. It is not kept in the transcript."""

    @abstractmethod
    def read(self, text: str, reasoning: str | None) -> tuple[str | None, str | None]:
        """Split a reply into its reasoning and its observation.

        `reasoning` is any that the server already split off.
        """


def example_calls(scope: Scope, *, recorded: bool, like: Call | None = None) -> Iterator[tuple[Call, str]]:
    """Yield the servers' examples, each as a call and its observation. `like` keeps only those of one tool."""
    for name, server in scope.servers.items():
        for example in server.examples:
            is_wanted = like is None or (like.server, like.tool.name) == (name, example.tool)
            if is_wanted and (recorded or example.given is None):
                text = agentworld.without_control_tokens(example_observation(example))
                yield Call(name, server.tools_by_name[example.tool], example.arguments), text.rstrip()
