"""Sending many requests to a model concurrently, for commands that go on after one request has failed."""

from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

import anyio

from aw_bridge.models.deadline import model_deadline
from aw_bridge.models.model import Model, Request
from aw_bridge.util.errors import ModelError, first_cause

_PING = Request([{"role": "user", "content": "Say yes."}], temperature=1, top_p=1, top_k=20, max_tokens=16, seed=0)
_Item = TypeVar("_Item")


async def each(items: Iterable[_Item], work: Callable[[_Item], Awaitable[None]], jobs: int) -> None:
    """Run `work` on every item, with at most `jobs` running at once. The first exception cancels the rest."""
    waiting = iter(items)

    async def worker() -> None:
        for item in waiting:
            await work(item)

    try:
        async with anyio.create_task_group() as workers:
            for _ in range(min(jobs, 4096)):
                workers.start_soon(worker)
    except ExceptionGroup as group:
        raise first_cause(group) from None


def is_milestone(done: int, total: int, milestones: int = 20) -> bool:
    """Return whether to report progress after `done` items, so that long work prints only `milestones` lines."""
    return done * milestones // total > (done - 1) * milestones // total


async def check_is_up(model: Model, seconds: float, name: str = "The world model") -> None:
    """Raise ModelError if the model can't answer a trivial request.

    This tells a model that is down from a request that failed because of its own prompt.
    """
    try:
        with model_deadline(seconds):
            await model.complete(_PING)
            return
    except Exception as error:
        raise ModelError(f"{name} is down: {error}.") from None
    raise ModelError(f"{name} is down: it gave no answer in {seconds:g} s.")
