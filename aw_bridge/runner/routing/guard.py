"""Stopping an agent before it does something real that the run would not see: a tool of its own, or a child process."""

import logging
import shlex
import tempfile
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

import anyio

from aw_bridge.engine.world.mcp_schema import Tool
from aw_bridge.engine.world.server import FUNCTIONS
from aw_bridge.engine.world.world import World
from aw_bridge.mcp_config.entries import Launch
from aw_bridge.mcp_config.listing import connect, lists_of
from aw_bridge.mcp_config.variables import launches_of
from aw_bridge.runner.agents.command import AgentCommand
from aw_bridge.runner.agents.hookability import urls_for_native_programs
from aw_bridge.runner.config import RunConfig
from aw_bridge.runner.routing.agent_tools import (
    KNOWN,
    FunctionTool,
    is_handoff_or_answer,
    is_served,
    unknown_framework_message,
)
from aw_bridge.runner.routing.server_matching import ServerMatcher
from aw_bridge.util.errors import InputError
from aw_bridge_servers.gateway.offered import AgentTool
from aw_bridge_servers.hook.python.link import of_task

logger = logging.getLogger(__name__)
_LISTING_SECONDS = 60


class Guard:
    """Stops a run's agent before it uses a real tool.

    Each `check_` method raises InputError if it has to be stopped.
    """

    def __init__(self, world: World, config: RunConfig, matcher: ServerMatcher) -> None:
        self.served: dict[str, Sequence[Tool]] = {name: server.tools for name, server in world.servers.items()}
        """The tools that go over MCP, by server. A kept server that the world lacks is added when it is needed."""
        self._functions = world.servers[FUNCTIONS].tools_by_name if FUNCTIONS in world.servers else {}
        self._declared: dict[str, Tool] = {}
        """The function tools that the hook has declared, and that it will simulate or may run."""
        self._obstacles: dict[str, str] = {}
        self._warnings: set[str] = set()
        if _is_only_for_the_hook(world, config):
            # The gateway must not take a tool for simulated by its name, when nothing would stop its function.
            del self.served[FUNCTIONS]
        self.kept_servers: dict[str, Launch] = {}
        self.declared_harmless: set[str] = set()
        """The names of the tools that the agent's framework has declared as handoffs or structured answers."""
        self._world = world
        self._keep, self._is_real = config.keep, config.real
        self._matcher = matcher
        self._harmless: set[AgentTool] = set()
        self._listing = anyio.Lock()
        # An agent that is handed its config may open these without asking the hook.
        for name, launch in (launches_of(config.mcp_config) if config.mcp_config else {}).items():
            if (known := matcher.aliases.get(name, name)) in config.keep:
                self.kept_servers[known] = launch

    def may_be_real(self, tool: AgentTool) -> bool:
        """Whether a tool that the model is offered may have a real effect that the user has not allowed."""
        if tool not in self._harmless:
            is_declared = tool.name in self._declared or is_served(tool, {FUNCTIONS: list(self._declared.values())})
            if not (self._may_run(tool, self.served) or is_declared):
                return True
            self._harmless.add(tool)
        return False

    def note_mcp_contact(self, server: str) -> None:
        """Note that the agent has opened one of the world's servers over MCP."""
        self.served.setdefault(server, self._world.servers[server].tools)

    def declare(self, function: FunctionTool) -> bool:
        """Note a function tool that the agent has, and return whether its calls go to the episode."""
        if function.obstacle:
            self._obstacles[function.name] = function.obstacle
        is_simulated = self._is_simulated(function)
        if is_simulated or function.stays_real or self._is_kept(function.name):
            description, schema = function.listing["description"], function.listing["inputSchema"]
            self._declared[function.name] = Tool(name=function.name, description=description, inputSchema=schema)
        return is_simulated

    def check_function_call(self, function: FunctionTool) -> bool:
        """Check a framework's tool that is about to run, and return whether the episode answers in its place.

        The hook can't wait while a kept server is listed, so a tool that may be such a server's is let through.
        """
        if self._is_simulated(function):
            if function.lost_steering and not self._may_lose_steering(function.name):
                raise InputError(f"The agent was stopped. {function.lost_steering_problem}")
            self._warn_once(_changed_arguments(function, self._functions[function.name]))
            return True
        if function.obstacle:
            self._obstacles[function.name] = function.obstacle
        tool, servers = function.tool, dict(self.served)
        if self._functions and not (function.is_adapter or self._is_on_mcp):
            servers.pop(FUNCTIONS, None)
        is_allowed = function.stays_real or self._is_kept(tool.name) or self._may_run(tool, servers)
        if not is_allowed and (tool.is_function or not self._unlisted):
            self._refuse([tool])
        return False

    def check_framework(self, problem: str) -> None:
        """Check an agent whose framework has a version that the hook does not know."""
        if FUNCTIONS in self._world.servers and FUNCTIONS not in self._keep and not self._is_on_mcp:
            raise InputError(unknown_framework_message(problem))

    async def check_model_calls(self, tools: Sequence[AgentTool]) -> None:
        """Check the tools that the agent's model has just called."""
        async with self._listing:
            for name in self._unlisted:
                self.served[name] = await _list_tools(name, self.kept_servers[name])
        self._refuse(list(filter(self.may_be_real, tools)))

    def check_child(self, command: Sequence[str]) -> None:
        """Check a child process that the agent is about to start."""
        for url in urls_for_native_programs(command):
            name = self._matcher.name_at_address(url)
            if name in self._world.servers and name not in self._keep:
                raise InputError(
                    f"The agent was stopped before it used the real server {name!r}: it hands that server's address "
                    f"to a program which the hook can't redirect. Give it {{config}}, or pass --keep {name}."
                )

    @property
    def _unlisted(self) -> set[str]:
        return self.kept_servers.keys() - self.served.keys()

    @property
    def _is_on_mcp(self) -> bool:
        """Whether the server that would hold the function tools is known to be an MCP server."""
        return bool(self._world.servers[FUNCTIONS].fingerprints)

    def _matches_keep(self, name: str) -> bool:
        patterns = [pattern for pattern in self._keep if fnmatchcase(name, pattern)]
        self._matcher.used_keep_patterns.update(patterns)
        return bool(patterns)

    def _is_kept(self, function: str) -> bool:
        """Whether `--keep` names a function, or the server of all functions."""
        keeps_all = FUNCTIONS in self._keep and FUNCTIONS not in self._world.left_out
        keeps_all = keeps_all and not (self._functions and self._is_on_mcp) and self._matches_keep(FUNCTIONS)
        return self._matches_keep(function) or keeps_all

    def _may_run(self, tool: AgentTool, servers: Mapping[str, Sequence[Tool]]) -> bool:
        is_declared = tool.name in self.declared_harmless and not tool.is_function
        return self._matches_keep(tool.name) or is_declared or is_handoff_or_answer(tool) or is_served(tool, servers)

    def _is_simulated(self, function: FunctionTool) -> bool:
        if function.name not in self._functions or function.is_adapter or function.obstacle or function.stays_real:
            return False
        may_be_an_adapter = self._is_on_mcp and is_served(function.tool, {FUNCTIONS: self.served[FUNCTIONS]})
        return not (may_be_an_adapter or self._is_kept(function.name))

    def _may_lose_steering(self, name: str) -> bool:
        return self._is_real or name in self._world.servers[FUNCTIONS].ignore_steering

    def _warn_once(self, warning: str | None) -> None:
        if warning and warning not in self._warnings:
            self._warnings.add(warning)
            logger.warning("%s", warning)

    def _refuse(self, tools: Sequence[AgentTool]) -> None:
        if not (names := sorted({tool.name for tool in tools})):
            return
        lines = [
            f"The agent was stopped before it ran a tool of its own: {', '.join(names)}. No simulated server "
            "answers that, so it would really run, and no check would see it."
        ]
        for name in names:
            if name in self._obstacles:
                lines.append(f"{name} can't be simulated: {self._obstacles[name]}.")
            elif name in self._functions:
                lines.append(f"The world has {name}, but the hook can simulate only the function tools of {KNOWN}.")
        if set(names) - self._obstacles.keys() - self._functions.keys():
            lines.append(f"To simulate a function tool of {KNOWN}: aw-bridge clone -o WORLD --force -- AGENT...")
        lines.append(f"To let it run: {' '.join(f'--keep {shlex.quote(name)}' for name in names)}")
        raise InputError("\n  ".join(lines))


def _is_only_for_the_hook(world: World, config: RunConfig) -> bool:
    """Whether the world has function tools, and the agent is not known to have another way to call them."""
    if FUNCTIONS not in world.servers or world.servers[FUNCTIONS].fingerprints or FUNCTIONS in config.keep:
        return False
    return isinstance(config.agent, AgentCommand) and not config.agent.is_told_its_servers


def _changed_arguments(function: FunctionTool, listed: Tool) -> str | None:
    """Return a warning if a function takes arguments that the world does not know, or lacks one that it requires."""
    own, schema = function.tool.parameters, listed.input_schema
    unknown = own - schema["properties"].keys() if "properties" in schema else set()
    if not (names := unknown | (set(schema.get("required") or ()) - own)):
        return None
    return (
        f"The agent's {function.name} differs from the world's in its arguments: {', '.join(sorted(names))}. "
        "To update the world: aw-bridge clone -o WORLD --force -- AGENT..."
    )


async def _list_tools(name: str, launch: Launch) -> list[Tool]:
    of_task.set(None)  # the hook of an agent in this process would send our requests back to us
    try:
        with tempfile.TemporaryFile() as stderr, anyio.fail_after(_LISTING_SECONDS):
            async with connect(launch, stderr) as client:
                return [Tool.model_validate(tool) for tool in (await lists_of(client, lambda _: None))["tools"]]
    except Exception:
        logger.warning("The tools of the kept server %r could not be listed, so each needs a --keep of its own.", name)
        return []
