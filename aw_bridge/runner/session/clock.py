"""An agent's time limit, which does not run while the agent waits for us."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import anyio


class Busy:
    """How many of something are under way."""

    def __init__(self) -> None:
        self.count = 0
        self._idle = anyio.Event()

    @contextmanager
    def one_more(self) -> Iterator[None]:
        self.count += 1
        try:
            yield
        finally:
            self.count -= 1
            if not self.count:
                self._idle.set()
                self._idle = anyio.Event()

    async def idle(self) -> None:
        while self.count:
            await self._idle.wait()


class Clock:
    def __init__(self, seconds: float) -> None:
        self.pauses = Busy()
        self._scope = anyio.CancelScope()
        self.reset(seconds)

    def reset(self, seconds: float) -> None:
        self._left = seconds
        self._scope.deadline = math.inf if self.pauses.count else anyio.current_time() + seconds

    @contextmanager
    def paused(self) -> Iterator[None]:
        if not self.pauses.count:
            self._left, self._scope.deadline = self._scope.deadline - anyio.current_time(), math.inf
        try:
            with self.pauses.one_more():
                yield
        finally:
            self.reset(self._left)

    async def runs_out_before(self, event: anyio.Event) -> bool:
        with self._scope:
            await event.wait()
        return not event.is_set()
