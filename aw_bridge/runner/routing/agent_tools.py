"""Telling an agent's own tools from those of its MCP servers, and from handoffs and structured answers."""

import re
import shlex
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from aw_bridge.engine.world.mcp_schema import Tool
from aw_bridge.engine.world.server import FUNCTIONS
from aw_bridge.util.tool_names import names_a_write, words_of
from aw_bridge.util.values import JSON, as_mapping
from aw_bridge_servers.gateway.offered import AgentTool

KNOWN = "LangChain, the OpenAI Agents SDK, Pydantic AI or ADK"
"""The frameworks whose function tools the hook can simulate."""
_HANDOFF = re.compile(
    r"(?!.*human)(?:transfer_(?:back_)?to_\w+|hand_?off(?:_to_\w+)?|\w+_to_coworker|To[A-Z]\w*(?:Agent|Assistant))"
)
_HANDOFF_PARAMETERS = {
    *("agent", "agent_name", "to_agent", "coworker", "context", "input", "instructions", "message", "query"),
    *("question", "reason", "request", "summary", "task", "task_description"),
}
_FRAMEWORK_TOOLS = re.compile(
    r"final_result(?:_\w+)?|final_answer|set_model_response|response_format(?:_\w+)?|extract(?:-\d+)?|json"
    r"|StructuredOutput|structured_output|write_todos|exit_loop"
)
"""Frameworks' names for the tool that takes a structured answer, and for those that keep a plan or end a loop."""
_ANSWER_WORDS = [[word] for word in "answer decision info output plan report response result status summary".split()]
_CLASS_NAME = re.compile(r"[A-Z][A-Za-z0-9]*")
_MIN_DISTINCTIVE_CHARS = 20


class FunctionTool(NamedTuple):
    """A tool of an agent's framework, as the hook describes it."""

    listing: JSON
    """The tool as an MCP server would list it."""
    is_adapter: bool
    """Whether it is known to pass its calls on to an MCP server."""
    is_surely_a_function: bool
    """Whether it is known not to be such an adapter."""
    makes_command: bool
    only_steers: bool
    obstacle: str | None
    """Why it can't be simulated, as the end of a sentence."""
    lost_steering: str | None = None
    """Why simulating it may send the agent another way, as the end of a sentence."""

    @property
    def name(self) -> str:
        return str(self.listing["name"])

    @property
    def tool(self) -> AgentTool:
        parameters = frozenset(as_mapping(self.listing["inputSchema"].get("properties")))
        facts = {"is_function": self.is_surely_a_function, "makes_command": self.makes_command}
        return AgentTool(self.name, self.listing["description"], parameters, **facts)

    @property
    def stays_real(self) -> bool:
        """Whether it has no outside effect, and has to run for the agent to work."""
        return self.only_steers or is_handoff_or_answer(self.tool._replace(is_function=True))

    @property
    def lost_steering_problem(self) -> str:
        """What is wrong with simulating a function that has `lost_steering`, and what the user can do."""
        return (
            f"A simulated {self.name} may not steer the agent as the real one does: {self.lost_steering}.\n"
            "  To simulate it, move the steering into a tool or a node of its own.\n"
            f"  If only its result matters, add `ignore_steering: [{self.name}]` to the world's server `{FUNCTIONS}`.\n"
            f"  If it is safe to run, pass --keep {shlex.quote(self.name)}."
        )


def unknown_framework_message(problem: str) -> str:
    """Return the error for a framework's version that the hook reported as unknown."""
    return (
        f"The agent was stopped, since its function tools can't be simulated with {problem}. "
        "Install a version that the hook knows, or upgrade aw-bridge."
    )


def is_served(tool: AgentTool, servers: Mapping[str, Sequence[Tool]]) -> bool:
    """Whether the tool belongs to one of these servers, under its own name or one that a framework derived from it."""
    return not tool.is_function and any(
        _is_same_tool(tool, server, own) for server, tools in servers.items() for own in tools
    )


def _is_same_tool(tool: AgentTool, server: str, served: Tool) -> bool:
    name, served_name = _normalized(tool.name), _normalized(served.name)
    text, served_text = _normalized(tool.description), _normalized(served.description or "")
    parameters = served.input_schema.get("properties", {}).keys()
    added = name.replace(served_name, "", 1).replace(_normalized(server), "", 1)
    if served_name in name and added in ("", "mcp", "mcptool"):
        # Frameworks add to a description, or cut a long one.
        agrees = served_text in text or (served_text.startswith(text) and len(text) >= _MIN_DISTINCTIVE_CHARS)
        is_spelt_alike = re.sub(r"\W", "_", served.name) in re.sub(r"\W", "_", tool.name)
        return agrees if text and served_text else is_spelt_alike and tool.parameters <= parameters
    # With any other prefix, or a name that was cut or changed, only the description can identify it.
    is_renamed = len(served_text) >= _MIN_DISTINCTIVE_CHARS and tool.parameters == parameters
    return bool(text) and text == served_text and (served_name in name or is_renamed)


@lru_cache(maxsize=4096)
def _normalized(text: str) -> str:
    return re.sub(r"[\W_]+", "", text.lower())


def is_handoff_or_answer(tool: AgentTool) -> bool:
    """Whether the tool hands over to another agent or takes a structured answer, and so has no outside effect."""
    if tool.is_function:
        return bool(_HANDOFF.fullmatch(tool.name)) and (tool.makes_command or not tool.parameters)
    if _HANDOFF.fullmatch(tool.name):  # unlike transfer_to_account(amount, iban)
        return tool.parameters <= _HANDOFF_PARAMETERS or _normalized(tool.description).startswith("handoffto")
    if _FRAMEWORK_TOOLS.fullmatch(tool.name) or "StructuredOutputTool" in tool.description:
        return True
    is_forced = tool.is_only_choice or (tool.must_call_one and _CLASS_NAME.fullmatch(tool.name) is not None)
    return is_forced and (words_of(tool.name)[-1:] in _ANSWER_WORDS or not names_a_write(tool.name))
