"""The function tools that `clone -- AGENT` finds, and the tools of the agent's that it can't account for."""

import logging
import shlex
from collections.abc import Collection, Mapping, Sequence
from fnmatch import fnmatchcase

from aw_bridge.authoring.clone.from_config import build_server
from aw_bridge.engine.world.mcp_schema import Tool
from aw_bridge.engine.world.server import FUNCTIONS, Server
from aw_bridge.mcp_config.listing import ListingError
from aw_bridge.runner.routing.agent_tools import KNOWN, FunctionTool, is_handoff_or_answer, is_served
from aw_bridge.util.errors import InputError
from aw_bridge.util.secrets.masker import Masker
from aw_bridge.util.values import shorten
from aw_bridge_servers.gateway.offered import AgentTool

logger = logging.getLogger(__name__)
Served = Mapping[str, Sequence[Tool]]


class FoundFunctions:
    """Collects what the hook and the gateway show of an agent's tools. `served` is always its MCP servers' tools."""

    def __init__(self, keep: Collection[str]) -> None:
        self.offered: list[AgentTool] = []
        """The tools in the agent's model request."""
        self.steering: set[str] = set()
        self._keep = keep
        self._functions: dict[str, FunctionTool] = {}
        self._ambiguous: set[str] = set()

    def add(self, function: FunctionTool) -> None:
        earlier = self._functions.get(function.name)
        if earlier and earlier.tool.parameters != function.tool.parameters:
            self._ambiguous.add(function.name)
        self._functions[function.name] = function

    def is_kept(self, name: str) -> bool:
        return FUNCTIONS in self._keep or any(fnmatchcase(name, pattern) for pattern in self._keep)

    def names(self, served: Served) -> list[str]:
        """Return the names of the functions that would really run, unless they are simulated."""
        return [
            name
            for name, function in self._functions.items()
            if not (function.is_adapter or function.stays_real or is_served(function.tool, served))
        ]

    def as_server(self, served: Served, masker: Masker) -> Server | None:
        """Return the server of the functions that can be simulated and are not kept, if there are any."""
        listed = []
        for function in (self._functions[name] for name in self.names(served) if not self.is_kept(name)):
            if function.obstacle:
                name = function.name
                logger.warning(
                    "%s can't be simulated: %s. It needs --keep %s.", name, function.obstacle, shlex.quote(name)
                )
                continue
            if function.lost_steering:
                logger.warning("A run may stop at %s. %s", function.name, function.lost_steering_problem)
            if function.name in self._ambiguous:
                logger.warning("Several functions are called %s. The world has only the last one.", function.name)
            listed.append(function.listing)
        try:
            return build_server(FUNCTIONS, {"tools": listed}, masker) if listed else None
        except ListingError as error:
            raise InputError(f"The agent's function tools can't be cloned: {error}") from None

    def unexplained(self, served: Served) -> str | None:
        """Say which tools the model was offered that belong to no server and to no framework, and why that may be."""
        functions = {name: each for name, each in self._functions.items() if not each.is_adapter}
        own = [Tool(name=name, description=each.listing["description"]) for name, each in functions.items()]
        known = {**served, "": own}
        names = [
            tool.name
            for tool in self.offered
            if not (tool.name in functions or tool.name in self.steering or self.is_kept(tool.name))
            if not (is_handoff_or_answer(tool) or is_served(tool, known))
        ]
        if not names:
            return None
        return (
            f"The agent offered its model tools of no server that it opened: {shorten(', '.join(names), 500)}.\n"
            "  If it has cached a server's tool list, clear that cache and clone again, or clone from its MCP config: "
            "aw-bridge clone CONFIG -o WORLD\n"
            f"  If they are its own functions, the hook simulates them only as tools of {KNOWN}."
        )
