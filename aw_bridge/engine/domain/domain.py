"""The interface of a domain plugin."""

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
from aw_bridge.engine.world.server import Server
from aw_bridge.engine.world.state import State
from aw_bridge.util.section import Section
from aw_bridge.util.values import JSON, as_code


@dataclass(frozen=True)
class Answer:
    """A result for the agent, together with a different text for the model's transcript to keep."""

    result: JSON
    observation: str


@dataclass(frozen=True)
class Primer:
    """A whole prompt for one call to a small model, in place of the demonstration and the history.

    Such a model tends to repeat its last reply. Where the state says everything that matters, it does far better after
    a few examples of the same kind of call.
    """

    role: str
    turns: Sequence[tuple[str, str]]
    """Example turns, as (question, reply) pairs."""
    question: str = ""
    """The final question. By default it is the needed files and the screen, then the call and the hints."""
    max_tokens: int = 1024
    """The most tokens that the reply may have."""


@dataclass(frozen=True)
class Needs:
    """What the model has to be shown in order to answer a call."""

    files: Sequence[str] = ()
    """Absolute paths, the most important first. A folder is shown as a list of its entries."""
    screen: str = ""
    """What the agent is looking at, or any other text to show at this call."""
    hints: Sequence[str] = ()
    """Lines that a small model gets right after the call. They are not kept in the transcript."""
    primer: Primer | None = None
    originals: Sequence[str] = ()
    """The paths in `files` that the model also needs as they were at the start, as for a diff."""


@dataclass(frozen=True)
class Demonstration:
    """The start of the compact prompt: a role in a line or two, then a short session in some other world."""

    role: str = "You are a program. Each message is a command. Reply with only its output."
    state: State = field(default_factory=State)
    turns: Sequence[tuple[Call | str, str]] = ()
    """Example turns. Each pairs a call, or a literal user message, with its reply."""


@dataclass(frozen=True)
class Layout:
    """A result's text split into items, with ways to rebuild it, so that a fault's edits keep the tool's format."""

    items: Sequence[str]
    written: Callable[[Sequence[str]], str] = "\n".join
    """Builds the result's text from another list of items, which may be empty."""
    saying: Callable[[str], str] = str
    """Builds one more item that carries the given text."""
    page: Callable[[int, int], str] | None = None
    """Builds the text for the items from a start to an end, if the tool has its own way to say that there are more."""


class Domain:
    """One kind of environment: how to describe it to the world model, and how to read the model's answers.

    Only `name` and `role` are required. The defaults treat any tool as an MCP tool. One instance serves all episodes
    at once, so what belongs to an episode goes in `known`.
    """

    name: ClassVar[str]
    """The name that a server gives as its `domain`."""
    role: ClassVar[str]
    """The opening of the system message."""
    starter: ClassVar[Path | str | None] = None
    """The world file that is opened when the domain's name is given in place of a world."""
    options: ClassVar[type[Section]] = Section
    """The model that validates a server's `options`."""
    has_screen: ClassVar[bool] = True
    """Whether `Needs.screen` is shown as the turn's Current State. Otherwise it follows the action."""
    has_task: ClassVar[bool] = False
    """Whether a turn has a Task Instruction section."""

    def tools(self, server: Server) -> Sequence[Tool]:
        """Return the default tools, for a server that lists none of its own."""
        return ()

    def problem_in(self, server: Server) -> str | None:
        """Explain why this server can't be simulated and what to do about it, or return None.

        If there is a problem, the world is refused.
        """
        return None

    def located(self, server: Server, find_file: Callable[[str], Path]) -> JSON:
        """Return new values for the options that name files. Raise ValueError to refuse the world.

        `find_file` takes a path that is relative to the world file.
        """
        return {}

    def recognise(self, server: Server, command: Sequence[str], cwd: Path) -> JSON | None:
        """Return the keys that `clone` adds to a real server's entry, or None if the server isn't of this domain.

        The result may also have the key `sql`, with the path of a SQLite file that the world starts with a copy of.
        """
        return None

    def accept(self, tool: Tool, arguments: JSON) -> JSON:
        """Return the arguments to validate against the tool's schema.

        Override this for a real tool that accepts more than its schema says.
        """
        return arguments

    def answer(self, call: Call, known: Known) -> JSON | Answer | None:
        """Return the exact result, if the known state determines it.

        Return None or raise UnknownError to leave the call to the model.
        """
        return None

    def uses_sql(self, server: Server) -> bool:
        """Whether `answer` runs SQL for this server. It is then called in a thread, since a query can be slow."""
        return False

    def query_call(self, server: Server, query: str) -> tuple[str, JSON] | None:
        """Return the tool and the arguments that run a SELECT on the real server, for a check to use, or None."""
        return None

    def query_rows(self, result: JSON) -> list[JSON]:
        """Return the rows in the result of a `query_call`. Raise sqlite3.Error if the query failed."""
        raise NotImplementedError

    def needs(self, call: Call, known: Known) -> Needs:
        """Return what the model must be shown to answer a call.

        The default is the files and folders that the arguments name.
        """
        values = [item for value in call.arguments.values() for item in (value if isinstance(value, list) else [value])]
        named = [known.files.last_known(value) for value in values if isinstance(value, str) and value]
        return Needs([file.path for file in named if file])

    def action_space(self, scope: Scope) -> str:
        """Return the tool definitions for the system message."""
        return scope.definitions()

    def definition(self, scope: Scope, call: Call) -> str:
        """Return the called tool's definition.

        It is shown at the tool's first turn if the system message does not list the tools.
        """
        return scope.definition(call.server, call.tool)

    def demonstration(self, scope: Scope) -> Demonstration:
        """Return what a small model is shown in place of the role and the tool definitions."""
        return Demonstration()

    def action(self, scope: Scope, call: Call) -> str:
        """Return the fenced block that shows a call to the model."""
        return agentworld.tool_action(scope.label(call.server, call.tool.name), call.arguments)

    def compact_action(self, scope: Scope, call: Call) -> str:
        """Format a call for a small model: as code, with the first sentence of the tool's description."""
        code = as_code(scope.label(call.server, call.tool.name), call.arguments)
        purpose = re.split(r"(?<=\.)\s", call.tool.description or "", maxsplit=1)[0]
        return f"{code}\n# {textwrap.shorten(purpose, 200, placeholder='...')}" if purpose else code

    def read(self, call: Call, observation: str, known: Known) -> JSON | Answer:
        """Turn the model's prediction into an MCP result. Raise UnusableReplyError to have the model asked again."""
        result, known.failed = reading.read(call, observation, known.server.examples, known.failed)
        return result

    def forget(self, call: Call, known: Known) -> None:
        """Drop from `known` whatever a call that goes to the model may change. This is called before `read`."""
        if not call.tool.is_read_only:
            known.files.forget()

    def reply_schema(self, call: Call, known: Known) -> JSON | None:
        """Return the JSON Schema that constrains the model when it is asked again after an unusable reply, or None."""
        return reading.reply_schema(call.tool, known.server.examples)

    def error(self, message: str, server: Server) -> JSON:
        """Return the result with which this environment would report a failure that did not come from the model."""
        return error_result(message)

    def trouble(self, name: str, call: Call, server: Server) -> str | None:
        """Return this environment's own message for a problem such as `timeout`, or None. It may hold {fields}."""
        return None

    def layout(self, call: Call, text: str, server: Server) -> Layout | None:
        """Split a successful result's text into its items. Return None to have it read as JSON, or else as lines."""
        return None
