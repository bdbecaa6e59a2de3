"""Stopping an agent before it does something real that the run would not see: a tool of its own, or a child process."""

import logging
import shlex
import tempfile
from collections.abc import Sequence
from fnmatch import fnmatchcase

import anyio

from aw_bridge.engine.world.mcp_schema import Tool
from aw_bridge.engine.world.world import World
from aw_bridge.mcp_config.entries import Launch
from aw_bridge.mcp_config.listing import connect, lists_of
from aw_bridge.mcp_config.variables import launches_of
from aw_bridge.runner.agents.hookability import urls_for_native_programs
from aw_bridge.runner.config import RunConfig
from aw_bridge.runner.routing.agent_tools import is_handoff_or_answer, is_served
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
        self.kept_servers: dict[str, Launch] = {}
        self.declared_harmless: set[str] = set()
        """The names of the tools that the agent's framework has declared as handoffs or structured answers."""
        self._world = world
        self._keep = config.keep
        self._matcher = matcher
        self._harmless: set[AgentTool] = set()
        self._listing = anyio.Lock()
        # An agent that is handed its config may open these without asking the hook.
        for name, launch in (launches_of(config.mcp_config) if config.mcp_config else {}).items():
            if (known := matcher.aliases.get(name, name)) in config.keep:
                self.kept_servers[known] = launch

    def may_be_real(self, tool: AgentTool) -> bool:
        """Whether the tool may have a real effect that the user has not allowed with `--keep`."""
        if tool not in self._harmless:
            patterns = [pattern for pattern in self._keep if fnmatchcase(tool.name, pattern)]
            self._matcher.used_keep_patterns.update(patterns)
            is_declared = tool.name in self.declared_harmless and not tool.is_function
            if not (patterns or is_declared or is_handoff_or_answer(tool) or is_served(tool, self.served)):
                return True
            self._harmless.add(tool)
        return False

    async def check_model_calls(self, tools: Sequence[AgentTool]) -> None:
        """Check the tools that the agent's model has just called."""
        async with self._listing:
            for name in self._unlisted:
                self.served[name] = await _list_tools(name, self.kept_servers[name])
        self._refuse(list(filter(self.may_be_real, tools)))

    def check_tool_run(self, tool: AgentTool) -> None:
        """Check a framework's tool that is about to run.

        The hook can't wait while a kept server is listed, so a tool that may be such a server's is let through.
        """
        if self.may_be_real(tool) and (tool.is_function or not self._unlisted):
            self._refuse([tool])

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

    def _refuse(self, tools: Sequence[AgentTool]) -> None:
        if names := sorted({tool.name for tool in tools}):
            raise InputError(
                f"The agent was stopped before it ran a tool of its own: {', '.join(names)}. No simulated server "
                "answers that, so it would really run, and no check would see it.\n"
                f"  To let it run: {' '.join(f'--keep {shlex.quote(name)}' for name in names)}\n"
                "  To simulate it, serve it over MCP and clone the agent again."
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
