"""Telling the run when a chat loop waits for its next line."""

from __future__ import annotations

import io
import os
import select
import sys
from typing import Any

from .link import Link


class _Announcing(io.FileIO):
    link: Link

    def readinto(self, buffer: Any) -> int:
        if not select.select([self], [], [], 0)[0]:
            self.link.ask("waiting")
        return super().readinto(buffer)

    def readall(self) -> bytes:
        self.link.ask("waiting", for_the_end=True)
        return super().readall()


def watch_stdin(link: Link) -> None:
    stdin = sys.stdin
    if link.stdin is None or not isinstance(stdin, io.TextIOWrapper) or os.fstat(0).st_ino != link.stdin:
        return
    raw = _Announcing(0, closefd=False)
    raw.link, raw.name = link, "<stdin>"
    sys.stdin = io.TextIOWrapper(io.BufferedReader(raw), stdin.encoding, stdin.errors)
