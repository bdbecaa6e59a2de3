"""An agent's time limit, which is paused while the agent waits for the simulator."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import anyio


class Busy:
    """Counts the operations that are under way, and lets a task wait until there are none."""

    def __init__(self) -> None:
        self.count = 0
        self._idle = anyio.Event()

    @contextmanager
    def counting(self) -> Iterator[None]:
        """Count one operation while the context lasts."""
        self.count += 1
        try:
            yield
        finally:
            self.count -= 1
            if not self.count:
                self._idle.set()
                self._idle = anyio.Event()

    async def idle(self) -> None:
        """Wait until no operation is under way."""
        while self.count:
            await self._idle.wait()


class Clock:
    """A countdown that can be paused."""

    def __init__(self, seconds: float) -> None:
        self.pauses = Busy()
        self._scope = anyio.CancelScope()
        self.reset(seconds)

    def reset(self, seconds: float) -> None:
        """Set the time that is left."""
        self._seconds_left = seconds
        self._scope.deadline = math.inf if self.pauses.count else anyio.current_time() + seconds

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Stop the countdown while the context lasts. Pauses may overlap."""
        if not self.pauses.count:
            self._seconds_left, self._scope.deadline = self._scope.deadline - anyio.current_time(), math.inf
        try:
            with self.pauses.counting():
                yield
        finally:
            self.reset(self._seconds_left)

    async def runs_out_before(self, event: anyio.Event) -> bool:
        """Wait for the event or the end of the countdown, and return whether the countdown ended first."""
        with self._scope:
            await event.wait()
        return not event.is_set()
