"""Typing lines into a chat loop, as a person would: each when the agent is ready for it."""

import fcntl
import os
import sys
import termios
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

import anyio

_LOOK_SECONDS = 0.2
_BUSY_CPU_SECONDS = 0.015
_QUIET_SECONDS, _LONG_QUIET_SECONDS = 2.0, 30.0


class StdinDriver(AbstractContextManager["StdinDriver"]):
    """Stdin stays open, since at its end some loops spin for ever and others drop the query that they are on."""

    def __init__(self, lines: Sequence[str], cpu_seconds: Callable[[], float], is_served: Callable[[], bool]) -> None:
        self.stdin, self._keys = os.pipe()
        os.set_blocking(self._keys, False)
        self.inode = os.fstat(self.stdin).st_ino
        self._lines = lines
        self._cpu_seconds = cpu_seconds
        self._is_served = is_served
        self._waits = anyio.Event()
        self._wants_the_end = False
        self._is_sure: bool | None = None
        self._open = [self.stdin, self._keys]

    def __exit__(self, *failure: object) -> None:
        while self._open:
            os.close(self._open.pop())

    def note_waiting(self, *, for_the_end: bool, is_sure: bool) -> None:
        """The hook saw the agent ask for a line, or read all of its input."""
        self._wants_the_end |= for_the_end
        if for_the_end or not self._has_unread():
            self._is_sure = is_sure
            self._waits.set()

    async def type(self) -> None:
        """Returns when every line is dealt with and the agent only waits for another."""
        for line in self._lines:
            if not self._wants_the_end:
                # Without the hook, standing still is the only sign. An agent that has asked before will ask again.
                await self._quiet(_QUIET_SECONDS if self._is_sure is None else _LONG_QUIET_SECONDS, self._waits)
                self._waits = anyio.Event()
            await self._write(f"{line}\n".encode(errors="replace"))
        if not self._wants_the_end:
            await self._waits.wait()
        if self._wants_the_end:
            os.close(self._open.pop())
            await anyio.sleep_forever()
        await self._quiet(_QUIET_SECONDS if self._is_sure else _LONG_QUIET_SECONDS, anyio.Event())

    async def _quiet(self, seconds: float, unless: anyio.Event) -> None:
        since, used = anyio.current_time(), 0.0
        while not unless.is_set() and anyio.current_time() < since + seconds:
            with anyio.move_on_after(_LOOK_SECONDS):
                await unless.wait()
            before, used = used, self._cpu_seconds()
            if abs(used - before) > _BUSY_CPU_SECONDS or self._is_served() or self._has_unread():
                since = anyio.current_time()

    def _has_unread(self) -> bool:
        return (
            bool(self._open) and int.from_bytes(fcntl.ioctl(self.stdin, termios.FIONREAD, bytes(4)), sys.byteorder) > 0
        )

    async def _write(self, data: bytes) -> None:
        while data:
            try:
                data = data[os.write(self._keys, data) :]
            except BlockingIOError:
                await anyio.wait_writable(self._keys)
