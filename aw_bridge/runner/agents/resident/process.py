"""One process of an agent that stays up. It serves one episode at a time, under an address that lasts."""

import secrets
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import anyio
from anyio.abc import TaskStatus

from aw_bridge.engine.episodes.log import EpisodeFinishedError
from aw_bridge.engine.log.agent_start import SideCall
from aw_bridge.engine.log.steps import Step
from aw_bridge.engine.store.store import new_episode_id
from aw_bridge.engine.world.world import World
from aw_bridge.runner.agents.command import AgentCommand
from aw_bridge.runner.agents.config_files import AgentConfigFiles
from aw_bridge.runner.agents.environment import agent_environment, exit_text, with_files
from aw_bridge.runner.agents.launcher import AgentLauncher
from aw_bridge.runner.agents.resident.interface import Channel
from aw_bridge.util.errors import InputError
from aw_bridge.util.values import JSON, sorted_json
from aw_bridge_servers.agent.host import AgentConnection, Host
from aw_bridge_servers.agent.process import FLOOD_BYTES, AgentProcess
from aw_bridge_servers.mcp.server import CallHandler

_ASKED_ONCE = ("open", "connect", "timeout")
"""The hook's questions whose subjects, such as a server's keys, also matter to the episodes that follow."""


class ResidentProcess:
    """A process, and the episode that it serves now.

    The agent may keep its MCP connections open, so they lead here, and each call goes on to the current episode.
    """

    channel: Channel
    """It is set once `run` has started."""

    def __init__(self, command: AgentCommand, files: AgentConfigFiles | None) -> None:
        self.process = AgentProcess(self._stop_for_flood)
        self.added_variables: dict[str, str] = {}
        self.started = time.time()
        self.startup_calls: list[SideCall] = []
        """What it asked its provider before it was ready, as when it indexes documents. Every replay needs those."""
        self.exited = anyio.Event()
        self.failure: str | InputError | None = None
        """How it exited, or why it could not be started."""
        self.has_stray_calls = False
        """Whether it has called a tool between two episodes."""
        self._command, self._files = command, files
        self._alias, self._token = new_episode_id(), secrets.token_urlsafe(16)
        self._scope, self._stopped = anyio.CancelScope(), anyio.Event()
        self._current: tuple[AgentLauncher, AgentConnection] | None = None
        self._handlers: dict[str, _Forwarder] = {}
        self._questions: dict[str, JSON] = {}

    async def run(self, host: Host, lasting: AgentConnection, *, task_status: TaskStatus[None]) -> None:
        """Run the process, and return once it is stopped. Start this with `TaskGroup.start`."""
        assert self._command.resident is not None
        link = host.link(lasting)
        command, own = with_files(self._command, "", self._files, self._alias)
        try:
            async with self._command.resident.open(command.words) as self.channel:
                with self._scope, ExitStack() as stack:
                    if self._files:
                        stack.enter_context(self._files.written(self._alias, link))
                    environment, self.added_variables = agent_environment(host, link, self.channel.variables | own)
                    task_status.started()
                    try:
                        code = await self.process.run(self.channel.command, environment)
                        self.failure = exit_text(code) or "it exited"
                    except InputError as error:
                        self.failure = error
                    self.exited.set()
                    await anyio.sleep_forever()  # a launcher may still be using the channel
        finally:
            self._stopped.set()

    async def stop(self) -> None:
        """End the process, and wait until it is gone."""
        self._scope.cancel()
        with anyio.CancelScope(shield=True):
            await self._stopped.wait()

    @contextmanager
    def serving(self, host: Host, launcher: AgentLauncher, episode: AgentConnection) -> Iterator[AgentConnection]:
        """Send the process's traffic and its output to an episode, and yield the connection that it knows."""
        self._current = launcher, episode
        self.process.stdout, self.process.stderr = launcher.stdout, launcher.stderr
        for question in self._questions.values():
            episode.answer_hook(question)
        lasting = episode._replace(
            episode_id=self._alias, token=self._token, answer_hook=self._answer_hook, handler_for=self._handler_for
        )
        try:
            with host.serving(lasting):
                yield lasting
        finally:
            self._current = None

    def episode(self) -> AgentConnection:
        """Return the connection of the episode that it serves now."""
        if self._current is None:
            self.has_stray_calls = True
            raise EpisodeFinishedError("The episode has ended.")
        return self._current[1]

    def _answer_hook(self, question: JSON) -> JSON:
        if question["ask"] in _ASKED_ONCE:
            subject = question["layer"] if question["ask"] == "timeout" else sorted_json(question)
            self._questions[subject] = question
        episode = self.episode()
        answer = episode.answer_hook(question)
        if "url" in answer:
            return answer | {"url": answer["url"].replace(f"/e/{episode.episode_id}/", f"/e/{self._alias}/")}
        return answer

    async def _handler_for(self, server: str) -> CallHandler:
        episode = self.episode()
        world = (await episode.handler_for(server)).world_of(episode.episode_id)
        self._handlers.setdefault(server, _Forwarder(self, world)).world = world
        return self._handlers[server]

    def _stop_for_flood(self) -> None:
        if self._current:
            self._current[0].session.end("truncated", f"it printed over {FLOOD_BYTES >> 30} GB")


class _Forwarder:
    """Passes each call of a lasting connection to the episode that the process serves at that moment."""

    def __init__(self, process: ResidentProcess, world: World) -> None:
        self._process, self.world = process, world

    def world_of(self, name: str) -> World:
        return self.world

    async def call(self, name: str, server: str, tool: str, arguments: Mapping[str, Any] | None) -> Step:
        episode = self._process.episode()
        return await (await episode.handler_for(server)).call(episode.episode_id, server, tool, arguments)
