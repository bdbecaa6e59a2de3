"""Telling the run when a chat loop waits for its next line."""

from __future__ import annotations

import io
import os
import select
import sys
import threading
from typing import Any

from .link import Link

_WAITED_FOR = ("MainThread", "asyncio_", "ThreadPoolExecutor", "AnyIO worker")
_wrappers: list[io.TextIOWrapper] = []  # if the agent wraps the buffer anew, ours must not be collected and close it


class _ReportingStdin(io.FileIO):
    """A raw stdin that tells the run before each read that would block."""

    link: Link

    def readinto(self, buffer: Any) -> int:
        if not select.select([self], [], [], 0)[0]:
            # A thread that does nothing but read asks for more while the agent is still at work.
            self.link.ask("waiting", is_sure=threading.current_thread().name.startswith(_WAITED_FOR))
        return super().readinto(buffer)

    def readall(self) -> bytes:
        self.link.ask("waiting", for_the_end=True)
        return super().readall()


def watch_stdin(link: Link) -> None:
    """Replace `sys.stdin` with one that reports its waits, if it is the pipe that the run types into."""
    stdin = sys.stdin
    if link.stdin is None or not isinstance(stdin, io.TextIOWrapper) or os.fstat(0).st_ino != link.stdin:
        return
    raw = _ReportingStdin(0, closefd=False)
    raw.link, raw.name = link, "<stdin>"
    sys.stdin = io.TextIOWrapper(io.BufferedReader(raw), stdin.encoding, stdin.errors)
    _wrappers.append(sys.stdin)
