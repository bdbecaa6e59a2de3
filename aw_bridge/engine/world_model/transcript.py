"""A domain's transcript in one episode. It is derived from the log, and only grows at the end."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from aw_bridge.engine.domain import Domain, Needs
from aw_bridge.engine.outcome import Outcome
from aw_bridge.engine.scope import Scope
from aw_bridge.engine.state.files import Files
from aw_bridge.engine.state.known import Known
from aw_bridge.engine.steps import Call, Compaction, Step, Turn, Usage
from aw_bridge.engine.values import shorten, to_json
from aw_bridge.engine.world import World
from aw_bridge.engine.world_model import agentworld
from aw_bridge.engine.world_model.backend import Message
from aw_bridge.engine.world_model.briefing import Briefing, Fact, Told, file_fact, folder_fact, original_fact
from aw_bridge.engine.world_model.prompt import Prompt
from aw_bridge.engine.world_model.shown_rows import current_rows, looked_up_row
from aw_bridge.engine.world_model.styles import Style, primed

_MOST_DOUBTS = 5


class Transcript:
    def __init__(self, world: World, initial: Files, domain: Domain, style: Style) -> None:
        self.domain = domain
        self.opening: list[Message] | None = None
        """As it was first sent, once a model that takes this style has been asked."""
        self.compaction: Compaction | None = None
        self.usage: Usage | None = None
        """Of the latest step that the model answered."""
        self._world = world
        self._initial = initial
        self._scope = Scope.of(world, domain.name)
        self._style = style
        self._turns: list[Turn] = []
        self._elsewhere: list[Turn] = []
        self._looked_up: set[tuple[str, str]] = set()
        """The rows whose turns prompts leave out."""
        self._returns_rows_of: dict[tuple[str, str], str] = {}
        """The table that each of those turns' tools read, by server and tool."""
        self._latest: tuple[Call, str] | None = None

    def add(self, step: Step) -> None:
        if step.turn is None:
            return
        if step.turn.domain != self.domain.name:
            self._elsewhere.append(step.turn)
            return
        self._elsewhere, self._latest = [], None
        self._turns.append(step.turn)
        if step.turn.looked_up:
            self._looked_up.add(step.turn.looked_up)
            self._returns_rows_of[step.server, step.tool] = step.turn.looked_up[0]
        self.compaction = step.compaction or self.compaction
        self.usage = step.usage or self.usage
        if step.usage and step.usage.compact == self._style.compact:
            self.opening = step.opening or self.opening

    def prompt(self, call: Call, needs: Needs, known: Known, conditions: Sequence[str] = ()) -> Prompt:
        """A small model gets the `conditions` of faults as hints, and not from here."""
        if self._style.compact and (primer := needs.primer):
            opening = primed(primer, self._world)
            if primer.question:
                return Prompt(opening, [], agentworld.without_control_tokens(primer.question), is_primer=True)
            told = Briefing((), self._style.state_chars, list(self._facts(needs, known)), needs.screen)
            return Prompt(opening, [], self._action(call), told, is_primer=True)
        facts = [*self._style.definitions(self.domain, self._scope, call), *self._facts(needs, known)]
        briefing = Briefing(
            self._elsewhere, self._style.state_chars, facts, needs.screen, self._rows(call, needs, known)
        )
        if not self._style.compact:
            screen, other = (needs.screen, "") if self.domain.has_screen else ("", needs.screen)
            briefing = replace(briefing, screen=screen, remark="\n".join(filter(None, [*conditions, other])))
        # A small model does not look back, so it is told again at each call.
        seen = None if self._style.compact else {f.key: f.version for f in self._style.initial_facts(self._initial)}
        return Prompt(self.first_messages(), self._turns, self._action(call), briefing, seen, self.compaction)

    def first_messages(self) -> list[Message]:
        return self.opening or self._style.opening(self._world, self._initial, self.domain, self._scope)

    def exact_turn(self, call: Call, outcome: Outcome) -> Turn:
        """The tree keeps what such a call wrote or read, so the transcript can do with less."""
        observation = shorten(outcome.observation, self._style.state_chars // 2)
        return self.turn(call, None, outcome, agentworld.without_control_tokens(observation))

    def turn(self, call: Call, told: Told | None, outcome: Outcome, observation: str) -> Turn:
        """What `call` will add to the transcript once its step is committed. Without `told`, it has only the news."""
        told = told or Briefing(self._elsewhere, self._style.state_chars).told({})
        arguments = shorten(to_json(call.arguments), 2000)
        failed = outcome.result.get("isError")
        return Turn(
            domain=self.domain.name,
            user=told.kept_in(self._action(call)),
            assistant=self._style.assistant_turn(observation),
            brief=f"- {call.server}: {call.tool.name} {arguments} -> {shorten(to_json(observation), 1000)}",
            may_write=not failed and not call.tool.is_read_only,
            shown=told.shown,
            looked_up=None if told.notes or told.screen else self._looked_up_row(call, outcome),
        )

    def _looked_up_row(self, call: Call, outcome: Outcome) -> tuple[str, str] | None:
        if self._style.compact or not self._world.state.records:
            return None
        return looked_up_row(call, outcome.result, outcome.known.records, self._style.table_chars)

    def _action(self, call: Call) -> str:
        """A step needs it twice: for its prompt and for its turn."""
        if self._latest is None or self._latest[0] is not call:
            turn = self._style.user_turn(len(self._turns) + 1, self.domain, self._scope, call)
            self._latest = call, agentworld.without_control_tokens(turn)
        return self._latest[1]

    def _rows(self, call: Call, needs: Needs, known: Known) -> list[str]:
        """A small model gets them as hints."""
        if self._style.compact or not (self._world.state.records or self._world.state.sql):
            return []
        lines = current_rows(call, known.records, self._style.table_chars, needs.screen, self._looked_up)
        if table := self._returns_rows_of.get((call.server, call.tool.name)):
            lines.append(f"In earlier turns, this tool returned the row of {table} that it was asked for, as it is.")
        return lines

    def _facts(self, needs: Needs, known: Known) -> Iterator[Fact]:
        room = self._style.state_chars
        for path in dict.fromkeys(needs.files):
            if room <= 0 or (file := known.files.last_known(path)) is None:
                continue
            if file.is_folder:
                fact = folder_fact(file.path, known.files, self._initial, self._style.listed_paths)
            else:
                since = [shorten(step.turn.brief, 300) for step in known.since(path)[-_MOST_DOUBTS:] if step.turn]
                fact = file_fact(file, since, fenced=not self._style.compact)
            room -= len(fact.text)
            yield fact
            if (
                path in needs.originals
                and (first := self._initial.last_known(path))
                and first.text not in (None, file.text)
            ):
                yield original_fact(first, fenced=not self._style.compact)
