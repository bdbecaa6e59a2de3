"""Typing lines into a chat loop, as a person would: each when the agent is ready for it."""

import fcntl
import os
import sys
import termios
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

import anyio

_POLL_SECONDS = 0.2
_BUSY_CPU_SECONDS = 0.015
_QUIET_SECONDS, _LONG_QUIET_SECONDS = 2.0, 30.0


class StdinDriver(AbstractContextManager["StdinDriver"]):
    """Types lines into an agent's stdin.

    Stdin stays open, since at end of file some chat loops spin for ever and others drop the query that they are on.
    """

    def __init__(self, lines: Sequence[str], cpu_seconds: Callable[[], float], is_served: Callable[[], bool]) -> None:
        self.stdin, self._write_end = os.pipe()
        os.set_blocking(self._write_end, False)
        self.inode = os.fstat(self.stdin).st_ino
        self._lines = lines
        self._cpu_seconds = cpu_seconds
        self._is_served = is_served
        self._waiting = anyio.Event()
        self._reads_to_eof = False
        self._is_sure: bool | None = None
        self._open_fds = [self.stdin, self._write_end]

    def __exit__(self, *failure: object) -> None:
        while self._open_fds:
            os.close(self._open_fds.pop())

    def note_waiting(self, *, for_the_end: bool, is_sure: bool) -> None:
        """Note that the hook saw the agent ask for a line or, with `for_the_end`, read all of its input."""
        self._reads_to_eof |= for_the_end
        if for_the_end or not self._has_unread():
            self._is_sure = is_sure
            self._waiting.set()

    async def type(self) -> None:
        """Type the lines. Return when the agent has dealt with all of them and only waits for another."""
        for line in self._lines:
            if not self._reads_to_eof:
                # Without the hook, idleness is the only sign. An agent that has asked before will ask again.
                seconds = _QUIET_SECONDS if self._is_sure is None else _LONG_QUIET_SECONDS
                await self._wait_for_idle(seconds, self._waiting)
                self._waiting = anyio.Event()
            await self._write(f"{line}\n".encode(errors="replace"))
        if not self._reads_to_eof:
            await self._waiting.wait()
        if self._reads_to_eof:
            os.close(self._open_fds.pop())
            await anyio.sleep_forever()
        await self._wait_for_idle(_QUIET_SECONDS if self._is_sure else _LONG_QUIET_SECONDS, anyio.Event())

    async def _wait_for_idle(self, seconds: float, unless: anyio.Event) -> None:
        """Wait until the agent has been idle for `seconds`, or until `unless` is set."""
        since, used = anyio.current_time(), 0.0
        while not unless.is_set() and anyio.current_time() < since + seconds:
            with anyio.move_on_after(_POLL_SECONDS):
                await unless.wait()
            before, used = used, self._cpu_seconds()
            if abs(used - before) > _BUSY_CPU_SECONDS or self._is_served() or self._has_unread():
                since = anyio.current_time()

    def _has_unread(self) -> bool:
        if not self._open_fds:
            return False
        return int.from_bytes(fcntl.ioctl(self.stdin, termios.FIONREAD, bytes(4)), sys.byteorder) > 0

    async def _write(self, data: bytes) -> None:
        while data:
            try:
                data = data[os.write(self._write_end, data) :]
            except BlockingIOError:
                await anyio.wait_writable(self._write_end)
