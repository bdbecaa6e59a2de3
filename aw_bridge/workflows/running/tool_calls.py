"""An episode's tool calls in a run, and whose fault it is when the agent does not wait for one."""

import math
from collections.abc import Awaitable, Callable

import anyio
from anyio.abc import TaskGroup

from aw_bridge.engine.errors import InputError
from aw_bridge.engine.steps import Step
from aw_bridge.workflows.running.clock import Clock
from aw_bridge_servers.hook.python.link import of_task

_REACTION_SECONDS = 2.0
_NO_WAIT_SECONDS = 0.1


class _Flight:
    def __init__(self) -> None:
        self.started = anyio.current_time()
        self.scope = anyio.CancelScope()
        self.landed = anyio.Event()
        self.outcome: Step | Exception = InputError("The episode has ended.")


class ToolCalls:
    """Each call runs in a task of its own, so that it can outlive the agent's interest in it."""

    def __init__(self, tasks: TaskGroup, clock: Clock) -> None:
        self._tasks = tasks
        self._clock = clock
        self._awaited: set[_Flight] = set()
        self._last_reply = -math.inf

    async def make(self, call: Callable[[], Awaitable[Step]]) -> Step:
        flight = _Flight()
        self._awaited.add(flight)
        self._tasks.start_soon(self._fly, flight, call)
        try:
            await flight.landed.wait()
        except anyio.get_cancelled_exc_class():
            self._abandon(flight)
            raise
        self._awaited.discard(flight)
        self._last_reply = anyio.current_time()
        if isinstance(flight.outcome, Exception):
            raise flight.outcome
        return flight.outcome

    def agent_left(self) -> None:
        for flight in list(self._awaited):
            self._abandon(flight)

    def _abandon(self, flight: _Flight) -> None:
        """Cancelling a call makes the episode a simulator error, which an agent must not be able to earn.

        So that is only for an agent that got tired of waiting. One that leaves at once, or right after the reply to a
        parallel call, did so for reasons of its own, and the call is completed.
        """
        now = anyio.current_time()
        is_reaction = self._last_reply > max(flight.started, now - _REACTION_SECONDS)
        if flight in self._awaited and not is_reaction and now - flight.started > _NO_WAIT_SECONDS:
            flight.scope.cancel()
        self._awaited.discard(flight)

    async def _fly(self, flight: _Flight, call: Callable[[], Awaitable[Step]]) -> None:
        of_task.set(None)  # inherited from an agent in this process, and the world model's requests are not its own
        try:
            with flight.scope, self._clock.paused():
                flight.outcome = await call()
        except Exception as error:
            flight.outcome = error
        finally:
            flight.landed.set()
