"""Serving one call of a function tool to the hook. `hook/python/tools/calls.py` has the other end."""

import json
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextvars import ContextVar

import anyio

from aw_bridge.engine.episodes.log import simulator_error_text
from aw_bridge.engine.log.steps import Step
from aw_bridge.util.errors import BridgeError, InputError
from aw_bridge.util.values import JSON

logger = logging.getLogger(__name__)

real_function: ContextVar[Callable[[JSON], Awaitable[JSON]] | None] = ContextVar("real_function", default=None)
"""While a function's call is answered, this runs the function in the agent's process and returns its MCP result."""


async def serve_function_call(
    answer: Callable[[], Awaitable[Step]], incoming: AsyncIterator[str], write: Callable[[str], Awaitable[None]]
) -> None:
    """Send the hook the step that `answer` makes. The call is cancelled if the hook closes the connection."""
    results_in, results = anyio.create_memory_object_stream[JSON](1)

    async def run(arguments: JSON) -> JSON:
        await write(json.dumps({"run": arguments}) + "\n")
        return await results.receive()

    async def read() -> None:
        async for line in incoming:
            await results_in.send(json.loads(line))
        tasks.cancel_scope.cancel()

    real_function.set(run)
    with results_in, results:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(read)
            await write(json.dumps(await _reply(answer)) + "\n")
            tasks.cancel_scope.cancel()


async def _reply(answer: Callable[[], Awaitable[Step]]) -> JSON:
    try:
        step = await answer()
    except InputError as error:
        return {"error": str(error)}
    except BridgeError as error:
        logger.error("%s", error)
        return {"error": simulator_error_text(error)}
    is_altered = step.true_result is not None or step.error_code is not None
    return step.model_dump(include={"result", "source", "fault", "delay"}) | {"is_altered": is_altered}
