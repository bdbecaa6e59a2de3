"""One call of a function tool, on a connection of its own to the run.

The hook sends the call. The run replies with `{}` if the function is to run as usual, and otherwise with the step.
Under `--real`, it first sends `run`, and the hook runs the function and sends back its result.
"""

from __future__ import annotations

import asyncio
import json
import socket
import threading
from contextlib import asynccontextmanager, contextmanager
from typing import Any, AsyncIterator, Awaitable, Callable, Dict, Iterator, Optional

from ..link import Link, answer_in, current, recorded_function
from .function import Function, result_of_exception

Arguments = Dict[str, Any]
AsyncRun = Callable[[Arguments], Awaitable[Any]]
Finish = Optional[Callable[[AsyncRun], Awaitable[Any]]]

_MAX_LINE_BYTES = 1 << 30
_PAUSES = {"GraphBubbleUp", "CallDeferred", "ApprovalRequired"}
"""The exceptions with which a tool pauses its agent. The call has not happened yet, so they make no step."""


def active_link() -> Link | None:
    """Return the link that gets tool calls. It is None inside a real function, whose calls are part of its own step."""
    return None if recorded_function.get() else current()


class _Call:
    def __init__(self, link: Link, function: Function, arguments: Arguments) -> None:
        facts = {**function.facts, "lost_steering": function.lost_steering}
        self.question = _line({**link.address, "ask": "call", "function": facts, "arguments": arguments})
        self.has_run = False
        self.value: Any = None
        self._error: Exception | None = None
        self._function = function

    @contextmanager
    def running(self) -> Iterator[None]:
        """Let the real function run, and keep any exception that it raises."""
        self.has_run, self._error, token = True, None, recorded_function.set(self._function.name)
        try:
            yield
        except Exception as error:
            if _PAUSES.intersection(kind.__name__ for kind in type(error).__mro__):
                raise
            self._error = error
        finally:
            recorded_function.reset(token)

    def report(self) -> bytes:
        return _line(self._function.result_of(self.value) if self._error is None else result_of_exception(self._error))

    def outcome(self, step: dict[str, Any]) -> Any:
        if not self.has_run or step["is_altered"]:
            return self._function.value_of(step)
        if self._error is not None:
            raise self._error
        return self.value


def _line(message: dict[str, Any]) -> bytes:
    return json.dumps(message, default=str).encode() + b"\n"


def call(link: Link, function: Function, arguments: Arguments, run: Callable[[Arguments], Any]) -> Any:
    """Make a call, and return or raise as the function would. `run` runs the real function with some arguments."""
    if link.thread is threading.current_thread():
        link.ask("may_run", function=function.facts)  # the run can't answer a call while its own thread waits
        return run(arguments)
    this = _Call(link, function, arguments)
    connection = socket.create_connection(("127.0.0.1", link.address["port"]), None)
    with connection, connection.makefile("rb") as lines:
        connection.sendall(this.question)
        while "run" in (reply := answer_in(lines.readline())):
            with this.running():
                this.value = run(reply["run"])
            connection.sendall(this.report())
    return this.outcome(reply) if reply else run(arguments)


async def call_async(link: Link, function: Function, arguments: Arguments, run: AsyncRun) -> Any:
    """Like `call`, for an async function."""
    async with answered(link, function, arguments) as finish:
        return await (finish(run) if finish else run(arguments))


@asynccontextmanager
async def answered(
    link: Link, function: Function, arguments: Arguments, timeout: float | None = None
) -> AsyncIterator[Finish]:
    """Send a call and wait for the simulator. Yield what finishes the call, or None if the function runs as usual.

    The framework's `timeout` is meant to cover only the finishing. A slow world model then can't trip it, whereas a
    real function or a fault's delay can.
    """
    this = _Call(link, function, arguments)
    reader, writer = await asyncio.open_connection("127.0.0.1", link.address["port"], limit=_MAX_LINE_BYTES)
    writer.write(this.question)
    first = asyncio.ensure_future(reader.readline())

    async def finish(run: AsyncRun) -> Any:
        reply = answer_in(await first)
        while "run" in reply:
            with this.running():
                this.value = await run(reply["run"])
            writer.write(this.report())
            reply = answer_in(await reader.readline())
        if timeout and reply["delay"] >= timeout:
            await asyncio.Event().wait()  # until the framework's timeout ends the call
        return this.outcome(reply)

    try:
        while not first.done():
            await asyncio.wait([first], timeout=timeout)
            if timeout and not first.done() and link.ask("delay")["seconds"] >= timeout:
                break
        yield None if first.done() and not answer_in(first.result()) else finish
    finally:
        first.cancel()
        writer.close()


def ask_to_run(function: Function) -> None:
    """Ask the run whether a function that can't be simulated may run. Raises ConnectionRefusedError if it may not."""
    if link := active_link():
        link.ask("may_run", function=function.facts)
