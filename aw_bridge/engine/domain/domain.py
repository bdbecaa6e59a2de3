"""What a domain plugin provides."""

import re
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from aw_bridge.engine.domain import agentworld
from aw_bridge.engine.domain.scope import Scope
from aw_bridge.engine.log.steps import error_result
from aw_bridge.engine.results import reading
from aw_bridge.engine.state.known import Known
from aw_bridge.engine.world.call import Call
from aw_bridge.engine.world.mcp_schema import Tool
from aw_bridge.engine.world.world import Server, State
from aw_bridge.util.section import Section
from aw_bridge.util.values import JSON, as_code


@dataclass(frozen=True)
class Answer:
    """A result for the agent, where the model's transcript is to keep some other text for it."""

    result: JSON
    observation: str


@dataclass(frozen=True)
class Primer:
    """A whole prompt for one call to a small model, in place of the demonstration and the history.

    Such a model tends to repeat its last reply. Where state says all that matters, it does far better after a few
    examples of this very kind of call.
    """

    role: str
    turns: Sequence[tuple[str, str]]
    """Each a question and its reply."""
    question: str = ""
    """By default, the needed files and the screen, then the call and the hints."""
    max_tokens: int = 1024
    """The room for the reply."""


@dataclass(frozen=True)
class Needs:
    """What the model has to be shown in order to answer a call."""

    files: Sequence[str] = ()
    """Absolute paths, the most needed first. A folder stands for a list of what it holds."""
    screen: str = ""
    """What the agent is looking at, or any other text to show at this call."""
    hints: Sequence[str] = ()
    """Lines that a small model gets right after the call. They are not kept in the transcript."""
    primer: Primer | None = None
    originals: Sequence[str] = ()
    """Those of `files` that the model also needs as they were at the start, as for a diff."""


@dataclass(frozen=True)
class Demonstration:
    """The start of the compact prompt: a role in a line or two, then a short session in some other world."""

    role: str = "You are a program. Each message is a command. Reply with only its output."
    state: State = field(default_factory=State)
    turns: Sequence[tuple[Call | str, str]] = ()
    """Each a call, or a user message as it is, and the reply."""


@dataclass(frozen=True)
class Layout:
    """A result's text as its items and the frame around them, so that what a fault makes of it looks native."""

    items: Sequence[str]
    written: Callable[[Sequence[str]], str] = "\n".join
    """The text with these items instead, or with none."""
    saying: Callable[[str], str] = str
    """One more item, which carries this text."""
    page: Callable[[int, int], str] | None = None
    """The text with the items from a start to an end, if the tool has its own way to say that there are more."""


class Domain:
    """One kind of environment: how to describe it to the world model, and how to read the model's answers.

    Only `name` and `role` are required. The defaults treat any tool as an MCP tool. One instance serves all episodes
    at once, so what belongs to an episode goes in `known`.
    """

    name: ClassVar[str]
    role: ClassVar[str]
    """The opening of the system message."""
    starter: ClassVar[Path | str | None] = None
    """The world file that the domain's name stands for."""
    options: ClassVar[type[Section]] = Section
    """What a server may give as its `options`."""
    has_screen: ClassVar[bool] = True
    """Whether `Needs.screen` is shown as the turn's Current State. Otherwise it follows the action."""
    has_task: ClassVar[bool] = False
    """Whether a turn has a Task Instruction section."""

    def tools(self, server: Server) -> Sequence[Tool]:
        """The tools of a server that gives none of its own."""
        return ()

    def problem_in(self, server: Server) -> str | None:
        """Why this server can't be simulated, and what to do about it. The world is then refused."""
        return None

    def located(self, server: Server, find_file: Callable[[str], Path]) -> JSON:
        """New values for the options that name files. A ValueError refuses the world.

        `find_file` takes a path that is relative to the world file.
        """
        return {}

    def recognise(self, server: Server, command: Sequence[str], cwd: Path) -> JSON | None:
        """For `clone`: the keys to add to a real server's entry, if it belongs to this domain.

        One more key may be `sql`, the path of a SQLite file of which the world is to start with a copy.
        """
        return None

    def accept(self, tool: Tool, arguments: JSON) -> JSON:
        """The arguments to check against the tool's schema, for a real tool that takes more than it lists."""
        return arguments

    def answer(self, call: Call, known: Known) -> JSON | Answer | None:
        """The exact result if known state settles it. None, or an UnknownError, leaves the call to the model."""
        return None

    def uses_sql(self, server: Server) -> bool:
        """Whether `answer` runs SQL for this server. It is then called in a thread, since a query can be slow."""
        return False

    def query_call(self, server: Server, query: str) -> tuple[str, JSON] | None:
        """The tool and the arguments with which the real server runs a SELECT, so that a check can ask it."""
        return None

    def query_rows(self, result: JSON) -> list[JSON]:
        """The rows in that call's result. Raises sqlite3.Error if the query failed."""
        raise NotImplementedError

    def needs(self, call: Call, known: Known) -> Needs:
        """By default, the files and folders that the arguments name."""
        values = [item for value in call.arguments.values() for item in (value if isinstance(value, list) else [value])]
        named = [known.files.last_known(value) for value in values if isinstance(value, str) and value]
        return Needs([file.path for file in named if file])

    def action_space(self, scope: Scope) -> str:
        """The tool definitions, for the system message."""
        return scope.definitions()

    def definition(self, scope: Scope, call: Call) -> str:
        """The called tool's definition, for its first turn, where the system message does not list the tools."""
        return scope.definition(call.server, call.tool)

    def demonstration(self, scope: Scope) -> Demonstration:
        """What a small model is shown in place of the role and the tool definitions."""
        return Demonstration()

    def action(self, scope: Scope, call: Call) -> str:
        """The fenced block that shows a call to the model."""
        return agentworld.tool_action(scope.label(call.server, call.tool.name), call.arguments)

    def compact_action(self, scope: Scope, call: Call) -> str:
        """A call as a small model is shown it: as code, with the first sentence of the tool's description."""
        code = as_code(scope.label(call.server, call.tool.name), call.arguments)
        purpose = re.split(r"(?<=\.)\s", call.tool.description or "", maxsplit=1)[0]
        return f"{code}\n# {textwrap.shorten(purpose, 200, placeholder='...')}" if purpose else code

    def read(self, call: Call, observation: str, known: Known) -> JSON | Answer:
        """The MCP result for what the model predicted. Raises UnusableReplyError to have it asked again."""
        result, known.failed = reading.read(call, observation, known.server.examples, known.failed)
        return result

    def forget(self, call: Call, known: Known) -> None:
        """Before `read`: drop from `known` whatever a call that goes to the model may change."""
        if not call.tool.is_read_only:
            known.files.forget()

    def reply_schema(self, call: Call, known: Known) -> JSON | None:
        """The JSON Schema to hold the model to when it is asked again, after an unusable reply."""
        return reading.reply_schema(call.tool, known.server.examples)

    def error(self, message: str, server: Server) -> JSON:
        """A failure that did not come from the model, as this kind of environment would report it."""
        return error_result(message)

    def trouble(self, name: str, call: Call, server: Server) -> str | None:
        """This environment's own message for a trouble such as `timeout`, if it has one. It may hold {fields}."""
        return None

    def layout(self, call: Call, text: str, server: Server) -> Layout | None:
        """How a successful result is built. By default, as JSON or else as lines."""
        return None
