"""Choosing how a run's agent is started."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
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


INTERFACE_FLAGS = ["stdin", "chat", "graph", "url", "body", "reply"]
"""The flags that say how an agent takes its user's turns."""


def agent_command(words: Sequence[str], *, stdin: Sequence[str] = (), chat: bool = False) -> AgentCommand:
    """Return the agent that a command and the values of the `INTERFACE_FLAGS` describe."""
    return AgentCommand(words, [stdin] if isinstance(stdin, str) else list(stdin), chat)


class Launchers:
    """Makes the launcher of each episode of a run."""

    def __init__(self, agent: Agent, world: World, files: AgentConfigFiles) -> None:
        self._agent, self._world, self._files = agent, world, files

    def launcher(self, spec: EpisodeSpec, session: AgentSession, call: CallTool) -> AgentLauncher:
        agent, prompt = self._agent, self._world.task(spec.task).prompt if spec.task else None
        if isinstance(agent, AgentCommand):
            return CommandLauncher(session, agent, prompt or "", self._files, watch_hook=spec.is_first)
        tools, servers = self._world.listed_tools(), self._files.plain_config(spec.episode_id)
        assignment = Assignment(prompt, spec.task, spec.episode_id, spec.seed, tools, call, servers, base_url=None)
        return FunctionLauncher(session, agent, assignment)


@asynccontextmanager
async def sole_launcher(command: AgentCommand, session: AgentSession, prompt: str) -> AsyncIterator[AgentLauncher]:
    """Yield the launcher of an agent that is started once, outside a run."""
    yield CommandLauncher(session, command, prompt, files=None, watch_hook=True)
