"""Routing the MCP servers and the function tools of a run's agent: to its episode, unless they are kept."""

from dataclasses import dataclass, field

from aw_bridge.engine.world.server import FUNCTIONS
from aw_bridge.mcp_config.entries import Launch
from aw_bridge.mcp_config.fingerprints import describe_launch, fingerprints
from aw_bridge.runner.agents.launcher import AgentLauncher
from aw_bridge.runner.backends.backend import EpisodeCalls
from aw_bridge.runner.context import RunContext
from aw_bridge.runner.routing.agent_tools import FunctionTool
from aw_bridge.util.errors import InputError
from aw_bridge.util.values import JSON
from aw_bridge_servers.agent.function_calls import real_function
from aw_bridge_servers.mcp.server import CallHandler


@dataclass
class EpisodeRouting:
    """The `ServerRouter` of a run. It sends the world's servers to the episode, and leaves the kept ones real."""

    context: RunContext
    launcher: AgentLauncher
    calls: EpisodeCalls
    _kept: dict[str, list[str]] = field(default_factory=dict)

    async def handler_for(self, server: str) -> CallHandler:
        self.context.world.server(server)
        self.launcher.session.contacted = True
        if real_function.get():  # a function's call needs no list of tools
            return self.context.router
        self.context.guard.note_mcp_contact(server)
        return await self.calls.handler_for(server) or self.context.router

    def note_function(self, function: FunctionTool) -> None:
        self.launcher.session.contacted |= self.context.guard.declare(function)

    def note_steering(self, name: str) -> None:
        self.context.guard.declared_harmless.add(name)

    def note_unknown_framework(self, problem: str) -> None:
        self.context.guard.check_framework(problem)

    def takes_call(self, function: FunctionTool) -> bool:
        self.launcher.session.contacted |= FUNCTIONS in self.context.world.servers
        return self.context.guard.check_function_call(function)

    def server_for(self, launch: Launch, *, is_sure: bool) -> JSON:
        matcher = self.context.matcher
        if self.context.config_files.is_started_by(launch.command):
            return {"keep": True}
        if not is_sure and matcher.known(launch) is None:
            return {}
        if (name := matcher.require_name(launch)) not in self.context.config.keep:
            self.calls.note_launch(name, self.launcher.without_hook(launch))
            return {"server": name}
        if self._kept.setdefault(name, known := fingerprints(launch, strict=True)) != known:
            raise InputError(
                f"The agent opened `{describe_launch(launch)}` again with other settings, and --keep {name} leaves "
                "only one server real. Clone the agent again, so that each gets a name."
            )
        self.context.guard.kept_servers[name] = self.launcher.without_hook(launch)
        return {"keep": True}

    def tolerates(self, launch: Launch) -> bool:
        return "keep" in self.server_for(launch, is_sure=True)
