"""The two ways of talking to a world model: Qwen-AgentWorld's own format, and a compact one for small models."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

from aw_bridge.engine.domain import Domain, Scope
from aw_bridge.engine.steps import Call, Turn
from aw_bridge.engine.values import shorten, to_json
from aw_bridge.engine.world import ModelSettings, State, World
from aw_bridge.engine.world_model import agentworld
from aw_bridge.engine.world_model.backend import Message

_SIZE = re.compile(r"(?<![a-z0-9.])(\d+(?:\.\d+)?)([mb])(?![a-z0-9])")


class Style(ABC):
    compact: ClassVar[bool]
    _sampling: ClassVar[dict[str, Any]]

    def sampling(self, settings: ModelSettings) -> dict[str, Any]:
        return self._sampling | settings.model_dump(include=set(self._sampling), exclude_none=True)

    @abstractmethod
    def opening(self, world: World, domain: Domain, scope: Scope) -> list[Message]:
        """The messages before the first turn."""

    @abstractmethod
    def user_turn(self, number: int, domain: Domain, scope: Scope, call: Call) -> str: ...

    @abstractmethod
    def assistant_turn(self, observation: str) -> str: ...

    @abstractmethod
    def reminder(self, call: Call, state: State, turns: Sequence[Turn], constrained: bool, problem: str | None) -> str:
        """What closes the last user turn. It is not kept in the transcript."""

    @abstractmethod
    def read(self, text: str, reasoning: str | None) -> tuple[str | None, str | None]:
        """A reply's reasoning and its observation. `reasoning` is what the server has already set apart."""


class Full(Style):
    compact = False
    _sampling = agentworld.SAMPLING

    def opening(self, world: World, domain: Domain, scope: Scope) -> list[Message]:
        examples = [
            f"{agentworld.action_section(domain.action(scope, call))}\n{agentworld.assistant_turn(observation)}"
            for call, observation in _examples(scope)
        ]
        if examples:
            examples.insert(0, "These show the format only. They did not happen in this episode.")
        parts = (domain.action_space(scope), self._state(world.state), "\n\n".join(examples), world.instructions)
        if template := world.templates.get(domain.name):
            return [Message(role="system", content=agentworld.system_message_from_template(template, *parts))]
        return [Message(role="system", content=agentworld.system_message(domain.role, *parts))]

    def user_turn(self, number: int, domain: Domain, scope: Scope, call: Call) -> str:
        return agentworld.user_turn(number, domain.action(scope, call))

    def assistant_turn(self, observation: str) -> str:
        return agentworld.assistant_turn(observation)

    def reminder(self, call: Call, state: State, turns: Sequence[Turn], constrained: bool, problem: str | None) -> str:
        complaint = f"An earlier prediction for this turn was unusable: {problem}.\n" if problem else ""
        return f"\n\n{complaint}{agentworld.JSON_REMINDER if constrained else agentworld.REMINDER}"

    def read(self, text: str, reasoning: str | None) -> tuple[str | None, str | None]:
        if reasoning is None:
            reasoning, text = agentworld.split_reasoning(text)
        return reasoning, agentworld.read_observation(text)

    def _state(self, state: State) -> str:
        parts = [state.notes.strip()]
        parts += ["\n".join([f"{name}:", *map(to_json, _rows(records))]) for name, records in state.records.items()]
        for path, content in state.files.items():
            fence = "```"
            while fence in content:
                fence += "`"
            parts.append("\n".join([f"File {path}:", fence, content.removesuffix("\n"), fence]))
        return "\n\n".join(part for part in parts if part)


class Compact(Style):
    """Small models follow what they are shown, not what they are told, and they copy any markup that they see.

    So there are no tool definitions, headings or fences: a worked session comes first, each call is one line with
    its tool's purpose below it, and the data that a call names is repeated right after it.
    """

    compact = True
    _sampling = {"temperature": 0.3, "top_p": 0.95, "top_k": 20, "max_tokens": 512}
    _MOST_FACTS = 5

    def opening(self, world: World, domain: Domain, scope: Scope) -> list[Message]:
        shown = domain.demonstration
        turns = [(self._data("Data:", shown.state), "Ready.")] if shown.turns else []
        turns += [(self.user_turn(0, domain, scope, call), text) for call, text in (*shown.turns, *_examples(scope))]
        turns.append(
            (f"{self._data('Now a different server. Data:', world.state)}\n{world.instructions}".strip(), "Ready.")
        )
        messages = [Message(role="system", content=shown.role)]
        for user, assistant in turns:
            messages += [Message(role="user", content=user), Message(role="assistant", content=assistant)]
        return messages

    def user_turn(self, number: int, domain: Domain, scope: Scope, call: Call) -> str:
        return domain.compact_action(scope, call)

    def assistant_turn(self, observation: str) -> str:
        return observation

    def reminder(self, call: Call, state: State, turns: Sequence[Turn], constrained: bool, problem: str | None) -> str:
        named = [to_json(value) for value in call.arguments.values() if isinstance(value, str) and value]
        facts = [shorten(line, 1000) for line in self._lines(state) if any(value in line for value in named)]
        if not facts:
            return ""
        lines = [f"Data: {fact}" for fact in facts[: self._MOST_FACTS]]
        # The data is as it was at the start, so what may have changed it since must come after it.
        others = [turn for turn in turns if turn.may_write and f" {call.tool.name} {{" not in turn.brief]
        changes = [turn for turn in others if any(value in turn.brief for value in named)]
        lines += [f"Since then: {turn.brief.partition(': ')[2]}" for turn in changes[-2:]]
        return "".join(f"\n# {agentworld.without_control_tokens(line)}" for line in lines)

    def read(self, text: str, reasoning: str | None) -> tuple[str | None, str | None]:
        # With no tags asked for, a blank reply is an empty result, and only a line break after it makes </think> a tag.
        if reasoning is None and re.search(r"</think>\s*\n", text):
            reasoning, text = agentworld.split_reasoning(text)
        observation = agentworld.read_observation(text)
        return reasoning, "" if observation is None and reasoning is None else observation

    def _data(self, heading: str, state: State) -> str:
        return "\n".join(line for line in (heading, state.notes.strip(), *self._lines(state)) if line)

    def _lines(self, state: State) -> Iterator[str]:
        for name, records in state.records.items():
            yield from (to_json(row if isinstance(row, dict) else {name: row}) for row in _rows(records))
        yield from (to_json({"path": path, "content": content}) for path, content in state.files.items())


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


def _rows(records: Any) -> list[Any]:
    return records if isinstance(records, list) and records else [records]


def _examples(scope: Scope) -> Iterator[tuple[Call, str]]:
    for name, server in scope.servers.items():
        for example in server.examples:
            text = example.observation if isinstance(example.observation, str) else to_json(example.observation)
            yield Call(name, server.tools_by_name[example.tool], example.arguments), text.rstrip()
