"""Choosing how a run's agent is started."""

import shutil
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import TypeAlias

import anyio

from aw_bridge.engine.world.world import World
from aw_bridge.runner.agents.command import AgentCommand
from aw_bridge.runner.agents.config_files import AgentConfigFiles
from aw_bridge.runner.agents.function import AgentFunction, Assignment, CallTool, FunctionLauncher
from aw_bridge.runner.agents.launcher import AgentLauncher
from aw_bridge.runner.agents.process import CommandLauncher
from aw_bridge.runner.agents.resident.graph import Graph
from aw_bridge.runner.agents.resident.headers import read_headers
from aw_bridge.runner.agents.resident.launcher import ProcessPool, ResidentLauncher
from aw_bridge.runner.agents.resident.service import Service
from aw_bridge.runner.session.agent_session import AgentSession
from aw_bridge.runner.session.spec import EpisodeSpec
from aw_bridge.util.errors import InputError

Agent: TypeAlias = AgentCommand | AgentFunction


INTERFACE_FLAGS = ["stdin", "chat", "graph", "url", "body", "reply", "headers"]
"""The flags that say how an agent takes its user's turns."""


def agent_command(
    words: Sequence[str],
    *,
    stdin: Sequence[str] = (),
    chat: bool = False,
    graph: str | None = None,
    url: str | None = None,
    body: str | None = None,
    reply: str | None = None,
    headers: Sequence[str] | Mapping[str, str] = (),
) -> AgentCommand:
    """Return the agent that a command and the values of the `INTERFACE_FLAGS` describe."""
    if (
        len(ways := [flag for flag, given in (("--graph", graph), ("--url", url), ("--stdin", stdin or chat)) if given])
        > 1
    ):
        raise InputError(f"{ways[0]} does not go with {'--chat' if chat and ways[1] == '--stdin' else ways[1]}.")
    if headers and not url:
        raise InputError("--header goes with --url.")
    if graph:
        if script := next((word for word in words if word.endswith(".py")), None):
            raise InputError(f"With --graph, only the graph's Python goes after `--`. Leave out {script}.")
        python = next(filter(shutil.which, ("python", "python3")), "python")
        return AgentCommand(words or [python], resident=Graph(graph, body, reply))
    if url:
        if not words:
            raise InputError(
                "A service that is already running has no hook and would use its real tools, so nothing was sent to "
                "it. Give the command that starts it after `--`, as in: -- uvicorn app:app --port {port}"
            )
        return AgentCommand(words, resident=Service(url, body, reply, read_headers(headers)))
    if body or reply:
        raise InputError(f"--{'body' if body else 'reply'} goes with --url or --graph.")
    return AgentCommand(words, [stdin] if isinstance(stdin, str) else list(stdin), chat)


class Launchers:
    """Makes the launcher of each episode of a run."""

    def __init__(self, agent: Agent, world: World, files: AgentConfigFiles, pool: ProcessPool | None) -> None:
        self._agent, self._world, self._files, self._pool = agent, world, files, pool

    def launcher(self, spec: EpisodeSpec, session: AgentSession, call: CallTool) -> AgentLauncher:
        agent, prompt = self._agent, self._world.task(spec.task).prompt if spec.task else None
        if self._pool:
            return ResidentLauncher(session, self._pool)
        if isinstance(agent, AgentCommand):
            return CommandLauncher(session, agent, prompt or "", self._files, watch_hook=spec.is_first)
        tools, servers = self._world.listed_tools(), self._files.plain_config(spec.episode_id)
        assignment = Assignment(prompt, spec.task, spec.episode_id, spec.seed, tools, call, servers, base_url=None)
        return FunctionLauncher(session, agent, assignment)

    async def stop_idle(self) -> None:
        while self._pool and self._pool.idle:
            await self._pool.idle.pop().stop()


@asynccontextmanager
async def sole_launcher(command: AgentCommand, session: AgentSession, prompt: str) -> AsyncIterator[AgentLauncher]:
    """Yield the launcher of an agent that is started once, outside a run."""
    async with open_pool(command, None, reuses=False) as pool:
        yield (
            ResidentLauncher(session, pool)
            if pool
            else CommandLauncher(session, command, prompt, None, watch_hook=True)
        )


@asynccontextmanager
async def open_pool(agent: Agent, files: AgentConfigFiles | None, *, reuses: bool) -> AsyncIterator[ProcessPool | None]:
    """Yield the pool of an agent that stays up, and end its processes afterwards. Any other agent needs none."""
    if not (isinstance(agent, AgentCommand) and agent.resident):
        yield None
        return
    async with anyio.create_task_group() as tasks:
        try:
            yield ProcessPool(agent, files, tasks, reuses=reuses)
        finally:
            tasks.cancel_scope.cancel()
