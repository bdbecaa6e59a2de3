"""The simulator as a run's backend, and whose fault it is when the agent does not wait for a call."""

import math
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any

import anyio
from anyio.abc import TaskGroup

from aw_bridge.engine.episodes.log import GAVE_UP, EpisodeFinishedError, simulator_error_text
from aw_bridge.engine.log.steps import Step
from aw_bridge.runner.agents.launcher import AgentLauncher
from aw_bridge.runner.backends.backend import CallBackend, EpisodeCalls
from aw_bridge.runner.context import RunContext
from aw_bridge.runner.session.writer import EpisodeWriter
from aw_bridge_servers.hook.python.link import of_task

_REACTION_SECONDS = 2.0
_NO_WAIT_SECONDS = 0.1
_EXIT_WAIT_SECONDS = 5.0


class SimulatedBackend(CallBackend):
    """Answers each tool call with the simulator."""

    def episode_calls(self, context: RunContext, writer: EpisodeWriter, launcher: AgentLauncher) -> EpisodeCalls:
        return SimulatedCalls(writer, launcher)


class _PendingCall:
    def __init__(self) -> None:
        self.started = anyio.current_time()
        self.scope = anyio.CancelScope()
        self.done = anyio.Event()
        self.outcome: Step | Exception = EpisodeFinishedError("The episode has ended.")


class SimulatedCalls(EpisodeCalls):
    """One episode's calls to the simulator. Each runs in its own task, so it can go on after the agent stops waiting.

    If the agent gives up on a slow call, the episode is a simulator error and gets no score. The agent must not be able
    to avoid a score in any other way. So the call is simply completed if the agent left at once, or right after the
    reply to a parallel call, or in a crash that is known to be its own: a fatal signal, or an uncaught programming
    error.
    """

    def __init__(self, writer: EpisodeWriter, launcher: AgentLauncher) -> None:
        self._writer, self._launcher, self._session = writer, launcher, launcher.session
        self._tasks = anyio.create_task_group()
        self._awaited: set[_PendingCall] = set()
        self._last_reply = -math.inf
        self._agent_exited = anyio.Event()

    def serving(self) -> TaskGroup:
        return self._tasks

    async def step(self, server: str, tool: str, arguments: Mapping[str, Any] | None) -> Step:
        """Produce the step for one call. The agent's clock is paused meanwhile."""
        step = await self._writer.step(server, tool, arguments)
        self._session.step_count = step.number
        return step

    async def call(self, server: str, tool: str, arguments: Mapping[str, Any] | None) -> Step:
        pending = _PendingCall()
        self._awaited.add(pending)
        self._tasks.start_soon(self._run_call, pending, partial(self.step, server, tool, arguments))
        try:
            await pending.done.wait()
        except anyio.get_cancelled_exc_class():
            self._abandon(pending)
            raise
        self._awaited.discard(pending)
        self._last_reply = anyio.current_time()
        if isinstance(pending.outcome, Exception):
            raise pending.outcome
        return pending.outcome

    def agent_left(self) -> None:
        self._agent_exited.set()
        for pending in list(self._awaited):
            self._abandon(pending)

    def _abandon(self, pending: _PendingCall) -> None:
        now = anyio.current_time()
        is_reaction = self._last_reply > max(pending.started, now - _REACTION_SECONDS)
        has_waited = now - pending.started > _NO_WAIT_SECONDS
        if pending in self._awaited and not pending.done.is_set() and has_waited and not is_reaction:
            self._tasks.start_soon(self._give_up, pending)
        self._awaited.discard(pending)

    async def _give_up(self, pending: _PendingCall) -> None:
        with anyio.move_on_after(_EXIT_WAIT_SECONDS):
            await self._agent_exited.wait()
        if not self._launcher.has_crashed:
            self._writer.mark_invalid(simulator_error_text(GAVE_UP))
            pending.scope.cancel()

    async def _run_call(self, pending: _PendingCall, call: Callable[[], Awaitable[Step]]) -> None:
        of_task.set(None)  # the hook of an agent in this process must not catch the world model's requests
        try:
            with pending.scope, self._session.clock.paused():
                pending.outcome = await call()
        except Exception as error:
            pending.outcome = error
        finally:
            pending.done.set()
