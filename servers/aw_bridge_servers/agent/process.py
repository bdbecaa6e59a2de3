"""Running an agent's command under its supervisor, and keeping what it prints."""

import json
import os
import socket
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import anyio
import psutil
from anyio.abc import ByteReceiveStream, UNIXSocketStream

from aw_bridge.util.errors import InputError
from aw_bridge_servers.hook.environment import lost_variable

FLOOD_BYTES = 1 << 30
WHOLE_BYTES = 64 << 20
STDOUT_BYTES, STDERR_BYTES = (32_000, 224_000), (16_000, 48_000)
"""How much of each stream's start and end is stored."""
_SUPERVISOR = [sys.executable, "-P", str(Path(__file__).with_name("supervisor.py"))]
_LAST_SECONDS = 10
_Seen = TypeVar("_Seen")


class Capture:
    """A stream: all of it up to `WHOLE_BYTES`, and beyond that its start and its end."""

    def __init__(self, head: int, tail: int) -> None:
        self.size = 0
        self._head, self._tail = head, tail
        self._kept = bytearray()

    def add(self, data: bytes) -> None:
        self.size += len(data)
        self._kept += data
        if len(self._kept) > WHOLE_BYTES:
            del self._kept[self._head : -self._tail]

    @property
    def whole(self) -> str | None:
        return self._kept.decode(errors="replace") if self.size <= WHOLE_BYTES else None

    @property
    def text(self) -> str:
        """The start and the end, to be stored."""
        kept, left_out = self._kept, self.size - self._head - self._tail
        if left_out > 0:
            kept = kept[: self._head] + f"\n[{left_out:,} bytes left out]\n".encode() + kept[-self._tail :]
        return kept.decode(errors="replace")


class AgentProcess:
    def __init__(self, on_flood: Callable[[], None]) -> None:
        self.stdout = Capture(*STDOUT_BYTES)
        self.stderr = Capture(*STDERR_BYTES)
        self._on_flood = on_flood
        self._supervisor: int | None = None

    async def run(self, command: Sequence[str], environment: Mapping[str, str], stdin: int | None = None) -> int:
        """The exit code. Once this returns or is cancelled, nothing that the agent started is left."""
        ours, theirs = socket.socketpair()
        with theirs, anyio.CancelScope(shield=True):
            line = await UNIXSocketStream.from_socket(ours)
            supervisor = await anyio.open_process(
                [*_SUPERVISOR, str(theirs.fileno())],
                stdin=subprocess.DEVNULL if stdin is None else stdin,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C is for us, and the agent then ends in good order
            )
        self._supervisor = supervisor.pid
        report = bytearray()
        try:
            async with anyio.create_task_group() as readers:
                reading = [anyio.CancelScope(shield=True) for _ in range(2)]
                for scope, stream, capture in zip(
                    reading, (supervisor.stdout, supervisor.stderr), (self.stdout, self.stderr), strict=True
                ):
                    readers.start_soon(self._read, scope, stream, capture)
                try:
                    with suppress(anyio.BrokenResourceError):
                        order = {"command": list(command), "environment": dict(environment)}
                        await line.send(json.dumps(order).encode() + b"\n")
                        async for data in line:
                            report += data
                finally:
                    with anyio.CancelScope(shield=True):
                        await line.aclose()
                    for scope in reading:  # the pipes end with the last process, unless that can't be ended
                        scope.deadline = anyio.current_time() + _LAST_SECONDS
        finally:
            with anyio.move_on_after(_LAST_SECONDS, shield=True):
                await supervisor.aclose()
        ending = json.loads(report) if report else {"code": supervisor.returncode or 1}
        if "error" in ending:
            raise InputError(f"The agent {command[0]!r} can't be started: {ending['error']}.")
        return int(ending["code"])

    async def _read(self, scope: anyio.CancelScope, stream: ByteReceiveStream | None, capture: Capture) -> None:
        assert stream is not None
        with scope:
            async for data in stream:
                capture.add(data)
                if capture.size > FLOOD_BYTES:
                    self._on_flood()

    def cpu_seconds(self) -> float:
        """Of all the agent's living processes."""
        return sum(self._each(lambda process: sum(process.cpu_times()[:2])))

    def lost_variable(self) -> str | None:
        """The variable for want of which one of the agent's processes runs without the hook."""
        return next(filter(None, self._each(lambda process: lost_variable(process.name(), process.environ()))), None)

    def _each(self, look: Callable[[psutil.Process], _Seen]) -> list[_Seen]:
        seen = []
        with suppress(psutil.Error):
            for process in psutil.Process(self._supervisor).children(recursive=True) if self._supervisor else ():
                with suppress(psutil.Error):
                    seen.append(look(process))
        return seen


def require_posix() -> None:
    if os.name != "posix":
        raise InputError("Agents can be run only on Linux and macOS. On Windows, use WSL.")
