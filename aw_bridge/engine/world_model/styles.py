"""The two ways of talking to a world model: Qwen-AgentWorld's own format, and a compact one for small models."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, ClassVar

from aw_bridge.engine.domain import Domain, Primer
from aw_bridge.engine.model_settings import ModelSettings
from aw_bridge.engine.results import example_observation
from aw_bridge.engine.scope import Scope
from aw_bridge.engine.state.files import Files
from aw_bridge.engine.steps import Call
from aw_bridge.engine.values import digest, shorten, to_json
from aw_bridge.engine.world import State, World
from aw_bridge.engine.world_model import agentworld
from aw_bridge.engine.world_model.backend import Message
from aw_bridge.engine.world_model.briefing import Fact, file_fact, folder_fact
from aw_bridge.engine.world_model.shown_rows import opening_parts, small_tables, whole_rows

_ONLY_THE_FORMAT = "These examples show the format only. They did not happen in this episode."
_SIZE = re.compile(r"(?<![a-z0-9.])(\d+(?:\.\d+)?)([mb])(?![a-z0-9])")


class Style(ABC):
    compact: ClassVar[bool]
    state_chars: ClassVar[int]
    """The most that one turn tells of files and of other domains' steps."""
    table_chars: ClassVar[int]
    """The most that the opening holds of the records."""
    listed_paths: ClassVar[int]
    """The most paths in a folder's list."""
    _sampling: ClassVar[dict[str, Any]]

    def sampling(self, settings: ModelSettings, primer: Primer | None = None) -> dict[str, Any]:
        room = {"max_tokens": primer.max_tokens} if primer and self.compact else {}
        # The compact prompt leaves no room for reasoning, unless the user gives some.
        brief = {"may_think": False} if self.compact and settings.max_tokens is None else {}
        return self._sampling | room | brief | settings.model_dump(include=set(self._sampling), exclude_none=True)

    def initial_facts(self, initial: Files) -> list[Fact]:
        """What the opening says of files: all of a small tree, and only the paths of a larger one."""
        facts, room = [], self.state_chars // 4
        for file in initial.last_known_below("/"):
            if file.is_folder:
                continue
            facts.append(file_fact(file, (), fenced=not self.compact))
            if (room := room - len(facts[-1].text)) < 0:
                return [folder_fact("/", initial, initial, self.listed_paths)]
        return facts

    def definitions(self, domain: Domain, scope: Scope, call: Call) -> list[Fact]:
        """What the model has to be told of the called tool, because the opening does not say it."""
        return []

    @abstractmethod
    def opening(self, world: World, initial: Files, domain: Domain, scope: Scope) -> list[Message]:
        """The messages before the first turn."""

    @abstractmethod
    def user_turn(self, number: int, domain: Domain, scope: Scope, call: Call) -> str: ...

    @abstractmethod
    def assistant_turn(self, observation: str) -> str: ...

    @abstractmethod
    def reminder(self, hints: Sequence[str], constrained: bool, problem: str | None) -> str:
        """What closes the last user turn. It is not kept in the transcript."""

    @abstractmethod
    def read(self, text: str, reasoning: str | None) -> tuple[str | None, str | None]:
        """A reply's reasoning and its observation. `reasoning` is what the server has already set apart."""


class Full(Style):
    compact = False
    state_chars = 32_000
    table_chars = 16_000
    listed_paths = 100
    _sampling = agentworld.SAMPLING

    def opening(self, world: World, initial: Files, domain: Domain, scope: Scope) -> list[Message]:
        examples = self._shown(domain, scope, _examples(scope, recorded=True)) if scope.lists_tools else ""
        parts = (domain.action_space(scope), self._state(world.state, initial), examples, world.instructions)
        if template := world.templates.get(domain.name):
            return [Message(role="system", content=agentworld.system_message_from_template(template, *parts))]
        return [Message(role="system", content=agentworld.system_message(domain.role, *parts))]

    def definitions(self, domain: Domain, scope: Scope, call: Call) -> list[Fact]:
        if scope.lists_tools:
            return []
        examples = self._shown(domain, scope, _examples(scope, recorded=True, like=call))
        text = "\n\n".join(filter(None, [domain.definition(scope, call), examples]))
        return [Fact(f"\0{call.server}\0{call.tool.name}", digest(text)[:12], text)] if text else []

    def _shown(self, domain: Domain, scope: Scope, examples: Iterable[tuple[Call, str]]) -> str:
        shown = [
            agentworld.example(scope.label(call.server, call.tool.name), domain.action(scope, call), observation)
            for call, observation in examples
        ]
        return "\n\n".join([_ONLY_THE_FORMAT, *shown]) if shown else ""

    def user_turn(self, number: int, domain: Domain, scope: Scope, call: Call) -> str:
        return agentworld.user_turn(number, domain.action(scope, call), has_task=domain.has_task)

    def assistant_turn(self, observation: str) -> str:
        return agentworld.assistant_turn(observation)

    def reminder(self, hints: Sequence[str], constrained: bool, problem: str | None) -> str:
        complaint = f"An earlier prediction for this turn was unusable: {problem}.\n" if problem else ""
        return f"\n\n{complaint}{agentworld.JSON_REMINDER if constrained else agentworld.REMINDER}"

    def read(self, text: str, reasoning: str | None) -> tuple[str | None, str | None]:
        if reasoning is None:
            reasoning, text = agentworld.split_reasoning(text)
        return reasoning, agentworld.read_observation(text)

    def _state(self, state: State, initial: Files) -> str:
        parts = [state.notes.strip()]
        parts += opening_parts(state, self.table_chars)
        parts += [fact.text for fact in self.initial_facts(initial)]
        return "\n\n".join(part for part in parts if part)


class Compact(Style):
    """Small models follow what they are shown, not what they are told, and they copy any markup that they see.

    So there are no tool definitions, headings or fences: a worked session comes first, each call is one line with
    its tool's purpose below it, and the data that a call names is repeated right after it.
    """

    compact = True
    state_chars = 2_400
    table_chars = 9_000
    listed_paths = 25
    _sampling = {"temperature": 0.3, "top_p": 0.95, "top_k": 20, "max_tokens": 512}

    def opening(self, world: World, initial: Files, domain: Domain, scope: Scope) -> list[Message]:
        shown = domain.demonstration(scope)
        turns = [(self._data("Data:", shown.state), "Ready.")] if shown.turns else []
        for call, text in (*shown.turns, *_examples(scope, recorded=False)):
            turns.append((call if isinstance(call, str) else self.user_turn(0, domain, scope, call), text))
        files = [fact.text for fact in self.initial_facts(initial)]
        turns.append((self._data("Now a different server. Data:", world.state, *files, world.instructions), "Ready."))
        return _session(shown.role, turns)

    def user_turn(self, number: int, domain: Domain, scope: Scope, call: Call) -> str:
        return domain.compact_action(scope, call)

    def assistant_turn(self, observation: str) -> str:
        return observation

    def reminder(self, hints: Sequence[str], constrained: bool, problem: str | None) -> str:
        return "".join(f"\n# {agentworld.without_control_tokens(line)}" for line in hints)

    def read(self, text: str, reasoning: str | None) -> tuple[str | None, str | None]:
        # With no tags asked for, a blank reply is an empty result, and only a line break after it makes </think> a tag.
        if reasoning is None and re.search(r"</think>\s*\n", text):
            reasoning, text = agentworld.split_reasoning(text)
        observation = agentworld.read_observation(text)
        return reasoning, "" if observation is None and reasoning is None else observation

    def _data(self, heading: str, state: State, *more: str) -> str:
        lines = (heading, state.notes, *self._lines(state), *more)
        return agentworld.without_control_tokens("\n".join(line.strip() for line in lines if line.strip()))

    def _lines(self, state: State) -> Iterator[str]:
        for name, table in small_tables(state.tables, self.table_chars).items():
            yield from (to_json(row if isinstance(row, dict) else {name: row}) for row in whole_rows(table))


def primed(primer: Primer, world: World) -> list[Message]:
    about = [primer.role, shorten(world.state.notes.strip(), 1000), world.instructions.strip()]
    return _session(agentworld.without_control_tokens("\n".join(filter(None, about))), primer.turns)


def _session(role: str, turns: Sequence[tuple[str, str]]) -> list[Message]:
    messages = [Message(role="system", content=role)]
    for user, assistant in turns:
        user, assistant = map(agentworld.without_control_tokens, (user, assistant))
        messages += [Message(role="user", content=user), Message(role="assistant", content=assistant)]
    return messages


def style_for(model: str, settings: ModelSettings) -> Style:
    """By default, compact if the name gives under 4 billion parameters, or gives no size and the model is embedded."""
    if settings.prompt != "auto":
        return Compact() if settings.prompt == "compact" else Full()
    sizes = [
        float(size) / (1000 if unit == "m" else 1)
        for size, unit in _SIZE.findall(model.lower().split("/")[-1].partition("@")[0])
    ]
    billions = max(sizes, default=0)
    small = billions < 4 if billions > 0.01 else model.startswith("local:")  # a lone "1M" is a context length
    return Compact() if small else Full()


def _examples(scope: Scope, *, recorded: bool, like: Call | None = None) -> Iterator[tuple[Call, str]]:
    """A small model has no room for all recorded examples, and gets the nearest ones at each call."""
    for name, server in scope.servers.items():
        for example in server.examples:
            is_wanted = like is None or (like.server, like.tool.name) == (name, example.tool)
            if is_wanted and (recorded or example.given is None):
                text = agentworld.without_control_tokens(example_observation(example))
                yield Call(name, server.tools_by_name[example.tool], example.arguments), text.rstrip()
