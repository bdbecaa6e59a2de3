"""Choosing how a run's agent is started."""

from typing import TypeAlias

from aw_bridge.engine.world.world import World
from aw_bridge.runner.agents.command import AgentCommand
from aw_bridge.runner.agents.config_files import AgentConfigFiles
from aw_bridge.runner.agents.function import AgentFunction, Assignment, CallTool, FunctionLauncher
from aw_bridge.runner.agents.launcher import AgentLauncher
from aw_bridge.runner.agents.process import CommandLauncher
from aw_bridge.runner.session.agent_session import AgentSession
from aw_bridge.runner.session.spec import EpisodeSpec

Agent: TypeAlias = AgentCommand | AgentFunction


def launcher_for(
    agent: Agent, world: World, files: AgentConfigFiles, spec: EpisodeSpec, session: AgentSession, call: CallTool
) -> AgentLauncher:
    """Return the launcher that starts this agent, a command or a function, for one episode."""
    prompt = world.task(spec.task).prompt if spec.task else None
    if isinstance(agent, AgentCommand):
        return CommandLauncher(session, agent, prompt or "", files, watch_hook=spec.is_first)
    tools, servers = world.listed_tools(), files.plain_config(spec.episode_id)
    assignment = Assignment(prompt, spec.task, spec.episode_id, spec.seed, tools, call, servers, base_url=None)
    return FunctionLauncher(session, agent, assignment)
