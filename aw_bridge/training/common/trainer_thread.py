"""Running a trainer in its own thread."""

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
    """Runs a trainer in a thread, from which it can ask the event loop for anything that needs a model's server."""

    _portal: BlockingPortal

    async def run(self, work: Callable[[], None], stop: Callable[[], object]) -> None:
        """Run `work` in a thread. On cancellation, call `stop`, which must make the work end soon, and wait for it."""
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
        """Run an async function on the event loop, and wait for its result. Call this from the trainer's thread."""
        try:
            return self._portal.call(function)
        except (concurrent.futures.CancelledError, asyncio.CancelledError):
            raise StoppedError from None
        except ExceptionGroup as group:
            raise first_cause(group) from None
