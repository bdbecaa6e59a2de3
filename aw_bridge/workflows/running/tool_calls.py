"""An episode's tool calls in a run, and whose fault it is when the agent does not wait for one."""

import math
from collections.abc import Awaitable, Callable

import anyio
from anyio.abc import TaskGroup

from aw_bridge.engine.episode import EpisodeFinishedError
from aw_bridge.engine.steps import Step
from aw_bridge.workflows.running.clock import Clock
from aw_bridge_servers.hook.python.link import of_task

_REACTION_SECONDS = 2.0
_NO_WAIT_SECONDS = 0.1
_DYING_SECONDS = 5.0


class _Flight:
    def __init__(self) -> None:
        self.started = anyio.current_time()
        self.scope = anyio.CancelScope()
        self.landed = anyio.Event()
        self.outcome: Step | Exception = EpisodeFinishedError("The episode has ended.")


class ToolCalls:
    """Each call runs in a task of its own, so that it can outlive the agent's interest in it.

    An agent that gets tired of waiting makes its episode a simulator error, which it must not be able to earn in any
    other way. So the call is just completed if the agent left at once, or right after the reply to a parallel call, or
    in a crash that is known to be its own: a fatal signal, or an uncaught programming error.
    """

    def __init__(self, tasks: TaskGroup, clock: Clock, on_giving_up: Callable[[], None]) -> None:
        self._tasks = tasks
        self._clock = clock
        self._on_giving_up = on_giving_up
        self._awaited: set[_Flight] = set()
        self._last_reply = -math.inf
        self._left = anyio.Event()
        self._crashed = False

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

    def agent_left(self, *, crashed: bool) -> None:
        self._crashed = crashed
        self._left.set()
        for flight in list(self._awaited):
            self._abandon(flight)

    def _abandon(self, flight: _Flight) -> None:
        now = anyio.current_time()
        is_reaction = self._last_reply > max(flight.started, now - _REACTION_SECONDS)
        has_waited = now - flight.started > _NO_WAIT_SECONDS
        if flight in self._awaited and not flight.landed.is_set() and has_waited and not is_reaction:
            self._tasks.start_soon(self._give_up, flight)
        self._awaited.discard(flight)

    async def _give_up(self, flight: _Flight) -> None:
        with anyio.move_on_after(_DYING_SECONDS):
            await self._left.wait()
        if not self._crashed:
            self._on_giving_up()
            flight.scope.cancel()

    async def _fly(self, flight: _Flight, call: Callable[[], Awaitable[Step]]) -> None:
        of_task.set(None)  # inherited from an agent in this process, and the world model's requests are not its own
        try:
            with flight.scope, self._clock.paused():
                flight.outcome = await call()
        except Exception as error:
            flight.outcome = error
        finally:
            flight.landed.set()
