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

    def __init__(self, cpu_seconds: Callable[[], float], is_served: Callable[[], bool]) -> None:
        self.stdin, self._write_end = os.pipe()
        os.set_blocking(self._write_end, False)
        self.inode = os.fstat(self.stdin).st_ino
        self._cpu_seconds = cpu_seconds
        self._is_served = is_served
        self._waiting = anyio.Event()
        self.reads_to_eof = False
        """Whether the agent waits for the end of its input, and so can't reply to a single line."""
        self._is_sure: bool | None = None
        self._open_fds = [self.stdin, self._write_end]

    def __exit__(self, *failure: object) -> None:
        while self._open_fds:
            os.close(self._open_fds.pop())

    def note_waiting(self, *, for_the_end: bool, is_sure: bool) -> None:
        """Note that the hook saw the agent ask for a line or, with `for_the_end`, read all of its input."""
        self.reads_to_eof |= for_the_end
        if for_the_end or not self.has_unread():
            self._is_sure = is_sure
            self._waiting.set()

    async def type(self, lines: Sequence[str]) -> None:
        """Type the lines. Return when the agent has dealt with all of them and only waits for another."""
        for line in lines:
            await self.wait_until_ready()
            await self.type_line(line)
        if not self.reads_to_eof:
            await self._waiting.wait()
        if self.reads_to_eof:
            os.close(self._open_fds.pop())
            await anyio.sleep_forever()
        await self._wait_for_idle(_QUIET_SECONDS if self._is_sure else _LONG_QUIET_SECONDS, anyio.Event())

    async def wait_until_ready(self) -> None:
        """Wait until the agent asks for a line."""
        if not self.reads_to_eof:
            # Without the hook, idleness is the only sign. An agent that has asked before will ask again.
            await self._wait_for_idle(_QUIET_SECONDS if self._is_sure is None else _LONG_QUIET_SECONDS, self._waiting)

    async def type_line(self, line: str) -> None:
        self._waiting = anyio.Event()
        await self._write(f"{line}\n".encode(errors="replace"))

    async def wait_for_reply(self, has_replied: Callable[[], bool]) -> None:
        """Wait until the agent has dealt with the last line. `has_replied` is whether it has said anything since."""
        while not self.reads_to_eof:
            if self._waiting.is_set() and self._is_sure:
                # Node may ask twice for one line, and the second request says nothing about the next.
                if not has_replied():
                    self._waiting = anyio.Event()
                    await self._wait_for_idle(_QUIET_SECONDS, self._waiting)
                    self._waiting.set()
                return
            asked = anyio.Event() if self._waiting.is_set() else self._waiting
            await self._wait_for_idle(_LONG_QUIET_SECONDS if self._is_sure else _QUIET_SECONDS, asked)
            if has_replied() and not asked.is_set():
                self._waiting.set()
                return

    async def _wait_for_idle(self, seconds: float, unless: anyio.Event) -> None:
        """Wait until the agent has been idle for `seconds`, or until `unless` is set."""
        since, used = anyio.current_time(), 0.0
        while not unless.is_set() and anyio.current_time() < since + seconds:
            with anyio.move_on_after(_POLL_SECONDS):
                await unless.wait()
            before, used = used, self._cpu_seconds()
            if abs(used - before) > _BUSY_CPU_SECONDS or self._is_served() or self.has_unread():
                since = anyio.current_time()

    def has_unread(self) -> bool:
        """Whether the agent has yet to read something that was typed."""
        if not self._open_fds:
            return False
        return int.from_bytes(fcntl.ioctl(self.stdin, termios.FIONREAD, bytes(4)), sys.byteorder) > 0

    async def _write(self, data: bytes) -> None:
        while data:
            try:
                data = data[os.write(self._write_end, data) :]
            except BlockingIOError:
                await anyio.wait_writable(self._write_end)
