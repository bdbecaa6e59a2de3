"""A trainer works in a thread of its own, and asks the event loop for whatever needs a model's server."""

import asyncio
import concurrent.futures
from collections.abc import Awaitable, Callable
from typing import TypeVar

import anyio
from anyio.from_thread import BlockingPortal

from aw_bridge.util.errors import first_cause

_Result = TypeVar("_Result")


class StoppedError(Exception):
    """Ends a training between two steps."""


class TrainerThread:
    _portal: BlockingPortal

    async def run(self, work: Callable[[], None], stop: Callable[[], object]) -> None:
        """If this is cancelled, `stop` has to make the work end soon."""
        # Not anyio's threads: asyncio's own cancellation would leave one behind, still writing its checkpoint.
        try:
            async with BlockingPortal() as self._portal:
                running = asyncio.get_running_loop().run_in_executor(None, work)
                try:
                    await asyncio.shield(running)
                except asyncio.CancelledError:
                    stop()
                    with anyio.CancelScope(shield=True):
                        await running
                    raise
        except ExceptionGroup as group:
            raise first_cause(group) from None

    def wait_for(self, function: Callable[[], Awaitable[_Result]]) -> _Result:
        """From the thread."""
        try:
            return self._portal.call(function)
        except (concurrent.futures.CancelledError, asyncio.CancelledError):
            raise StoppedError from None
        except ExceptionGroup as group:
            raise first_cause(group) from None
