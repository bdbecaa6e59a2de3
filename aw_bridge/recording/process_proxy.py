"""Standing between a client and the real stdio server that it meant to start. Bytes pass as they are."""

import ctypes
import math
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import IO

from aw_bridge.recording.tap import Tap
from aw_bridge.util.errors import InputError

_PR_SET_PDEATHSIG = 1
_CHUNK = 1 << 16
_LAST_WORDS_SECONDS = 2.0
_CLOSING_SECONDS = 0.5
_PASSED_ON = ("SIGTERM", "SIGINT", "SIGHUP")


def lines(descriptor: int) -> Iterator[bytes]:
    """Each with its line end. Unlike a buffered file, this holds no lock that would block the program's exit."""
    parts: list[bytes] = []
    while chunk := os.read(descriptor, _CHUNK):
        *ended, rest = chunk.split(b"\n")
        for part in ended:
            yield b"".join([*parts, part, b"\n"])
            parts = []
        parts.append(rest)
    if any(parts):
        yield b"".join(parts)


def send(descriptor: int, data: bytes) -> None:
    view = memoryview(data)
    while view:
        view = view[os.write(descriptor, view) :]


def start(command: Sequence[str], environment: Mapping[str, str]) -> "subprocess.Popen[bytes]":
    try:
        server = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
            bufsize=0,
            preexec_fn=_dying_with_us(),
        )
    except OSError as error:
        raise InputError(f"The real server, {command[0]}, can't be started: {error.strerror}.") from None
    _on_signals(lambda number, _: server.send_signal(number))
    return server


def _dying_with_us() -> Callable[[], object] | None:
    """A client that kills the proxy means the server. Only Linux can pass that on."""
    return partial(ctypes.CDLL(None).prctl, _PR_SET_PDEATHSIG, signal.SIGKILL) if sys.platform == "linux" else None


def _on_signals(handler: Callable[[int, object], None] | signal.Handlers) -> None:
    for name in filter(lambda name: hasattr(signal, name), _PASSED_ON):
        signal.signal(getattr(signal, name), handler)


def relay(server: "subprocess.Popen[bytes]", tap: Tap, wire: int) -> int:
    """Until the server has ended and the client has all that it wrote. Returns its exit code."""
    assert server.stdin is not None
    assert server.stdout is not None
    replies = _Replies(server.stdout, tap, wire)
    replies.start()
    threading.Thread(target=_pass_requests, args=(server.stdin, tap), daemon=True).start()
    code = server.wait()
    _on_signals(signal.SIG_DFL)
    replies.join(_LAST_WORDS_SECONDS)
    while replies.is_alive() and not replies.is_idle():  # a child of the server may keep the pipe open for ever
        replies.join(_LAST_WORDS_SECONDS)
    tap.close(f"was ended by signal {-code}" if code < 0 else f"exited with code {code}")
    return code if code >= 0 else 128 - code


def _pass_requests(pipe: IO[bytes], tap: Tap) -> None:
    with suppress(OSError), pipe:
        for line in lines(sys.stdin.fileno()):
            tap.from_client(line)
            send(pipe.fileno(), line)


class _Replies(threading.Thread):
    def __init__(self, pipe: IO[bytes], tap: Tap, wire: int) -> None:
        super().__init__(daemon=True)
        self._pipe = pipe
        self._tap = tap
        self._wire = wire
        self._idle_since = 0.0
        # A server that closes its output is usually about to exit, which the episode should note first.
        self._closing = threading.Timer(_CLOSING_SECONDS, os.close, [wire])
        self._closing.daemon = True

    def is_idle(self) -> bool:
        return time.monotonic() - self._idle_since > _LAST_WORDS_SECONDS

    def run(self) -> None:
        with suppress(OSError), self._pipe:
            for line in lines(self._pipe.fileno()):
                self._idle_since = math.inf
                self._tap.from_server(line)
                send(self._wire, line)
                self._idle_since = time.monotonic()
        self._closing.start()
