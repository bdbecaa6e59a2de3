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
"""How many bytes of each stream's start and of its end are stored."""
_SUPERVISOR = [sys.executable, "-P", str(Path(__file__).with_name("supervisor.py"))]
_SHUTDOWN_SECONDS = 10
_T = TypeVar("_T")


class Capture:
    """Collects a stream's output: all of it up to `WHOLE_BYTES`, and beyond that only its start and its end."""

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
        """The whole output, or None if it was too long to keep."""
        return self._kept.decode(errors="replace") if self.size <= WHOLE_BYTES else None

    @property
    def text(self) -> str:
        """The start and the end of the output, for the store."""
        kept, left_out = self._kept, self.size - self._head - self._tail
        if left_out > 0:
            kept = kept[: self._head] + f"\n[{left_out:,} bytes left out]\n".encode() + kept[-self._tail :]
        return kept.decode(errors="replace")


class AgentProcess:
    """An agent's command, run under a supervisor. `on_flood` is called if a stream exceeds `FLOOD_BYTES`.

    `stdout` and `stderr` may be replaced while it runs.
    """

    def __init__(self, on_flood: Callable[[], None]) -> None:
        self.stdout = Capture(*STDOUT_BYTES)
        self.stderr = Capture(*STDERR_BYTES)
        self._on_flood = on_flood
        self._supervisor: int | None = None

    async def run(self, command: Sequence[str], environment: Mapping[str, str], stdin: int | None = None) -> int:
        """Run the command and return its exit code.

        Once this returns or is cancelled, none of its processes is left.
        """
        ours, theirs = socket.socketpair()
        with theirs, anyio.CancelScope(shield=True):
            channel = await UNIXSocketStream.from_socket(ours)
            supervisor = await anyio.open_process(
                [*_SUPERVISOR, str(theirs.fileno())],
                stdin=subprocess.DEVNULL if stdin is None else stdin,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C reaches only this process, which then ends the agent cleanly
            )
        self._supervisor = supervisor.pid
        report = bytearray()
        try:
            async with anyio.create_task_group() as readers:
                scopes = [anyio.CancelScope(shield=True) for _ in range(2)]
                readers.start_soon(self._read, scopes[0], supervisor.stdout, lambda: self.stdout)
                readers.start_soon(self._read, scopes[1], supervisor.stderr, lambda: self.stderr)
                try:
                    with suppress(anyio.BrokenResourceError):
                        request = {"command": list(command), "environment": dict(environment)}
                        await channel.send(json.dumps(request).encode() + b"\n")
                        async for data in channel:
                            report += data
                finally:
                    with anyio.CancelScope(shield=True):
                        await channel.aclose()
                    for scope in scopes:  # the pipes close with the last process, unless that can't be killed
                        scope.deadline = anyio.current_time() + _SHUTDOWN_SECONDS
        finally:
            with anyio.move_on_after(_SHUTDOWN_SECONDS, shield=True):
                await supervisor.aclose()
        outcome = json.loads(report) if report else {"code": supervisor.returncode or 1}
        if "error" in outcome:
            raise InputError(f"The agent {command[0]!r} can't be started: {outcome['error']}.")
        return int(outcome["code"])

    async def _read(
        self, scope: anyio.CancelScope, stream: ByteReceiveStream | None, capture: Callable[[], Capture]
    ) -> None:
        assert stream is not None
        with scope:
            async for data in stream:
                capture().add(data)
                if capture().size > FLOOD_BYTES:
                    self._on_flood()

    def living(self) -> list[psutil.Process]:
        """Return the agent's processes."""
        with suppress(psutil.Error):
            return psutil.Process(self._supervisor).children(recursive=True) if self._supervisor else []
        return []

    def cpu_seconds(self) -> float:
        """Return the CPU time that the agent's living processes have used."""
        return sum(self._map_processes(lambda process: sum(process.cpu_times()[:2])))

    def lost_variable(self) -> str | None:
        """Return the environment variable whose loss has left one of the agent's processes without the hook, if any."""
        lost = self._map_processes(lambda process: lost_variable(process.name(), process.environ()))
        return next(filter(None, lost), None)

    def _map_processes(self, inspect: Callable[[psutil.Process], _T]) -> list[_T]:
        results = []
        for process in self.living():
            with suppress(psutil.Error):
                results.append(inspect(process))
        return results


def require_posix() -> None:
    """Raise InputError on a system that can't run agents, which is Windows."""
    if os.name != "posix":
        raise InputError("Agents can be run only on Linux and macOS. On Windows, use WSL.")
