"""Stopping the work on a request whose client has left."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio
from starlette.requests import Request


@asynccontextmanager
async def until_disconnect(request: Request) -> AsyncIterator[None]:
    """Cancel the block if the client disconnects. The request's body must have been read."""

    async def stop_when_the_client_leaves() -> None:
        await request.receive()  # after the body, only a disconnect can come
        tasks.cancel_scope.cancel()

    try:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(stop_when_the_client_leaves)
            yield
            tasks.cancel_scope.cancel()
    except ExceptionGroup as group:
        raise group.exceptions[0] from None
