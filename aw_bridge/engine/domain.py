"""What a domain plugin provides."""

import re
import textwrap
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar, Self

from aw_bridge.engine.steps import GET_PROMPT, READ_RESOURCE, Call, error_result
from aw_bridge.engine.values import JSON, to_json
from aw_bridge.engine.world import Server, State, World
from aw_bridge.engine.world_model import agentworld


class UnusableReplyError(Exception):
    """The model's reply can't be an answer to this call. The model is told the message and asked again."""


@dataclass(frozen=True)
class Scope:
    """The servers of a world that one domain simulates."""

    servers: Mapping[str, Server]

    @classmethod
    def of(cls, world: World, domain: str) -> Self:
        return cls({name: server for name, server in world.servers.items() if server.domain == domain})

    @cached_property
    def _owners(self) -> Counter[str]:
        return Counter(tool.name for server in self.servers.values() for tool in server.tools)

    def label(self, server: str, tool: str) -> str:
        """A tool's name for the model: its own, unless that could mean more than one server's."""
        every_server_could = tool in (READ_RESOURCE, GET_PROMPT) and len(self.servers) > 1
        return f"{server}__{tool}" if every_server_could or self._owners[tool] > 1 else tool


@dataclass(frozen=True)
class Answer:
    """An exact answer from known state."""

    result: JSON
    changes: dict[str, str | None] = field(default_factory=dict)
    """Files that the call wrote, or None for those that stop being known."""


@dataclass(frozen=True)
class Demonstration:
    """The start of the compact prompt: a role in a line or two, then a short session in some other world."""

    role: str = "You are a program. Each message is a command. Reply with only its output."
    state: State = field(default_factory=State)
    turns: Sequence[tuple[Call, str]] = ()


class Domain(ABC):
    """One kind of environment: how to describe it to the world model, and how to read the model's answers."""

    name: ClassVar[str]
    role: ClassVar[str]
    """The opening of the system message."""
    demonstration: ClassVar[Demonstration] = Demonstration()

    @abstractmethod
    def action_space(self, scope: Scope) -> str:
        """The tool definitions, for the system message."""

    @abstractmethod
    def read(self, call: Call, observation: str) -> JSON:
        """The MCP result for what the model predicted. Raises UnusableReplyError to have it asked again."""

    def action(self, scope: Scope, call: Call) -> str:
        """The fenced block that shows a call to the model."""
        return agentworld.tool_action(scope.label(call.server, call.tool.name), call.arguments)

    def compact_action(self, scope: Scope, call: Call) -> str:
        """A call as a small model is shown it: as code, with the first sentence of the tool's description."""
        arguments = ", ".join(f"{to_json(name)[1:-1]}={to_json(value)}" for name, value in call.arguments.items())
        code = agentworld.without_control_tokens(f"{scope.label(call.server, call.tool.name)}({arguments})")
        purpose = re.split(r"(?<=\.)\s", call.tool.description or "", maxsplit=1)[0]
        return f"{code}\n# {textwrap.shorten(purpose, 200, placeholder='...')}" if purpose else code

    def reply_schema(self, call: Call) -> JSON | None:
        """The JSON Schema to hold the model to when it is asked again, after an unusable reply."""
        return None

    def answer(self, call: Call, state: State) -> Answer | None:
        """The exact answer if known state settles it. None leaves the call to the model."""
        return None

    def error(self, message: str) -> JSON:
        """A failure that did not come from the model, as this kind of environment would report it."""
        return error_result(message)
