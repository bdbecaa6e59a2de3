"""A domain's transcript in one episode. It is derived from the log, and only grows at the end."""

from collections.abc import Iterator, Mapping

from aw_bridge.engine.domain import agentworld
from aw_bridge.engine.domain.domain import Domain, Needs
from aw_bridge.engine.domain.history import History
from aw_bridge.engine.domain.outcome import Outcome
from aw_bridge.engine.domain.scope import Scope
from aw_bridge.engine.log.steps import Compaction, Step, Turn, Usage
from aw_bridge.engine.state.known import Known
from aw_bridge.engine.world.call import Call
from aw_bridge.engine.world_model.prompt import Prompt, SentTurns
from aw_bridge.engine.world_model.shown_rows import current_rows, looked_up_row
from aw_bridge.engine.world_model.state_context import (
    Fact,
    ShownState,
    StateContext,
    file_fact,
    folder_fact,
    original_fact,
)
from aw_bridge.engine.world_model.style import PromptStyle
from aw_bridge.models.model import Message
from aw_bridge.util.values import shorten, to_json

_MAX_DOUBTS = 5


class Transcript:
    """The turns of one domain in an episode, as the world model reads them."""

    def __init__(self, history: History, domain: Domain, style: PromptStyle) -> None:
        self.history = history
        self.domain = domain
        self.opening: list[Message] | None = None
        """The opening messages as they were first sent, or None until a model has been asked in this style."""
        self.compaction: Compaction | None = None
        self.usage: Usage | None = None
        """The usage of the latest step that the model answered."""
        self.initial_files = history.state.initial
        self.scope = Scope.of(history.world, domain.name)
        self._world = history.world
        self._style = style
        self._turns: list[Turn] = []
        self._sent = SentTurns()
        self.other_turns: list[Turn] = []
        """The turns of other domains since this domain's last turn."""
        self._looked_up: set[tuple[str, str]] = set()
        """The rows whose turns prompts leave out."""
        self._returns_rows_of: dict[tuple[str, str], str] = {}
        """The table that each of those turns' tools read, by server and tool."""
        self._latest: tuple[Call, str] | None = None

    def add(self, step: Step) -> None:
        if step.turn is None:
            return
        if step.turn.domain != self.domain.name:
            self.other_turns.append(step.turn)
            return
        self.other_turns, self._latest = [], None
        self._turns.append(step.turn)
        if step.turn.looked_up:
            self._looked_up.add(step.turn.looked_up)
            self._returns_rows_of[step.server, step.tool] = step.turn.looked_up[0]
        self.compaction = step.compaction or self.compaction
        self.usage = step.usage or self.usage
        if step.usage and step.usage.compact == self._style.compact:
            self.opening = step.opening or self.opening

    def continued(self, call: Call, context: StateContext, seen: Mapping[str, str] | None) -> Prompt:
        """Make the prompt in which `call` is the transcript's next turn."""
        opening, action = self.first_messages(), self.action(call)
        return Prompt(opening, self._turns, action, context, seen, self.compaction, sent=self._sent)

    def first_messages(self) -> list[Message]:
        """Return the opening messages that were sent earlier, or else build them."""
        return self.opening or self._style.opening(self._world, self.initial_files, self.domain, self.scope)

    def exact_turn(self, call: Call, outcome: Outcome) -> Turn:
        """Make the turn for a call that code answered.

        Its observation may be shortened, since the file tree keeps whatever the call wrote or read.
        """
        observation = shorten(outcome.observation, self._style.state_chars // 2)
        return self.turn(call, None, outcome, agentworld.without_control_tokens(observation))

    def turn(self, call: Call, shown_state: ShownState | None, outcome: Outcome, observation: str) -> Turn:
        """Make the turn that `call` will add to the transcript once its step is committed.

        Without `shown_state`, the only state that the turn shows is what happened in other domains.
        """
        shown_state = shown_state or StateContext(self.other_turns, self._style.state_chars).render({})
        arguments = shorten(to_json(call.arguments), 2000)
        failed = outcome.result.get("isError")
        return Turn(
            domain=self.domain.name,
            user=shown_state.added_to(self.action(call)),
            assistant=self._style.assistant_turn(observation),
            brief=f"- {call.server}: {call.tool.name} {arguments} -> {shorten(to_json(observation), 1000)}",
            may_write=not failed and not call.tool.is_read_only,
            shown=shown_state.shown,
            looked_up=None if shown_state.notes or shown_state.screen else self._looked_up_row(call, outcome),
        )

    def _looked_up_row(self, call: Call, outcome: Outcome) -> tuple[str, str] | None:
        if self._style.compact or not self._world.state.records:
            return None
        return looked_up_row(call, outcome.result, outcome.known.records, self._style.table_chars)

    def action(self, call: Call) -> str:
        """Write a call as a user turn. The latest is cached, since a step needs it for its prompt and for its turn."""
        if self._latest is None or self._latest[0] is not call:
            turn = self._style.user_turn(len(self._turns) + 1, self.domain, self.scope, call)
            self._latest = call, agentworld.without_control_tokens(turn)
        return self._latest[1]

    def rows(self, call: Call, needs: Needs, known: Known) -> list[str]:
        """Return lines that show the current rows relevant to a call."""
        if not (self._world.state.records or self._world.state.sql):
            return []
        lines = current_rows(call, known.records, self._style.table_chars, needs.screen, self._looked_up)
        if table := self._returns_rows_of.get((call.server, call.tool.name)):
            lines.append(f"In earlier turns, this tool returned the row of {table} that it was asked for, as it is.")
        return lines

    def file_facts(self, needs: Needs, known: Known) -> Iterator[Fact]:
        """Yield the files and folders that a call needs, for as long as they fit."""
        room = self._style.state_chars
        for path in dict.fromkeys(needs.files):
            if room <= 0 or (file := known.files.last_known(path)) is None:
                continue
            if file.is_folder:
                fact = folder_fact(file.path, known.files, self.initial_files, self._style.listed_paths)
            else:
                since = [shorten(step.turn.brief, 300) for step in known.since(path)[-_MAX_DOUBTS:] if step.turn]
                fact = file_fact(file, since, fenced=not self._style.compact)
            room -= len(fact.text)
            yield fact
            original = self.initial_files.last_known(path) if path in needs.originals else None
            if original and original.text not in (None, file.text):
                yield original_fact(original, fenced=not self._style.compact)
