"""Routing the MCP servers that a run's agent opens: to its episode, or to the real server if that is kept."""

from dataclasses import dataclass, field

from aw_bridge.mcp_config.entries import Launch
from aw_bridge.mcp_config.fingerprints import describe_launch, fingerprints
from aw_bridge.runner.agents.launcher import AgentLauncher
from aw_bridge.runner.backends.backend import EpisodeCalls
from aw_bridge.runner.context import RunContext
from aw_bridge.util.errors import InputError
from aw_bridge.util.values import JSON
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
        return await self.calls.handler_for(server) or self.context.router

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
