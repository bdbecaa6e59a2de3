"""Relaying between a client and the real stdio server that it meant to start. Bytes pass through unchanged."""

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
_DRAIN_SECONDS = 2.0
_CLOSING_SECONDS = 0.5
_FORWARDED_SIGNALS = ("SIGTERM", "SIGINT", "SIGHUP")


def lines(descriptor: int) -> Iterator[bytes]:
    """Yield the lines read from a file descriptor, each with its line ending.

    Unlike a buffered file, this holds no lock that would block the program's exit.
    """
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
    """Write all of `data` to a file descriptor."""
    view = memoryview(data)
    while view:
        view = view[os.write(descriptor, view) :]


def start(command: Sequence[str], environment: Mapping[str, str]) -> "subprocess.Popen[bytes]":
    """Start the real server, and forward this process's termination signals to it."""
    try:
        server = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
            bufsize=0,
            preexec_fn=_kill_with_parent(),
        )
    except OSError as error:
        raise InputError(f"The real server, {command[0]}, can't be started: {error.strerror}.") from None
    _on_signals(lambda number, _: server.send_signal(number))
    return server


def _kill_with_parent() -> Callable[[], object] | None:
    """Return a `preexec_fn` that has the server killed when the proxy dies, which only Linux supports.

    A client that kills the proxy means to kill the server.
    """
    return partial(ctypes.CDLL(None).prctl, _PR_SET_PDEATHSIG, signal.SIGKILL) if sys.platform == "linux" else None


def _on_signals(handler: Callable[[int, object], None] | signal.Handlers) -> None:
    for name in filter(lambda name: hasattr(signal, name), _FORWARDED_SIGNALS):
        signal.signal(getattr(signal, name), handler)


def relay(server: "subprocess.Popen[bytes]", tap: Tap, client_fd: int) -> int:
    """Relay messages until the server has ended and the client has all its output, and return its exit code."""
    assert server.stdin is not None
    assert server.stdout is not None
    replies = _ReplyRelay(server.stdout, tap, client_fd)
    replies.start()
    threading.Thread(target=_pass_requests, args=(server.stdin, tap), daemon=True).start()
    code = server.wait()
    _on_signals(signal.SIG_DFL)
    replies.join(_DRAIN_SECONDS)
    while replies.is_alive() and not replies.is_idle():  # a child of the server may keep the pipe open for ever
        replies.join(_DRAIN_SECONDS)
    tap.close(f"was ended by signal {-code}" if code < 0 else f"exited with code {code}")
    return code if code >= 0 else 128 - code


def _pass_requests(pipe: IO[bytes], tap: Tap) -> None:
    with suppress(OSError), pipe:
        for line in lines(sys.stdin.fileno()):
            tap.from_client(line)
            send(pipe.fileno(), line)


class _ReplyRelay(threading.Thread):
    """The thread that passes the server's output to the client."""

    def __init__(self, pipe: IO[bytes], tap: Tap, client_fd: int) -> None:
        super().__init__(daemon=True)
        self._pipe = pipe
        self._tap = tap
        self._client_fd = client_fd
        self._idle_since = 0.0
        # A server that closes its output is usually about to exit, which the episode should note first.
        self._closing = threading.Timer(_CLOSING_SECONDS, os.close, [client_fd])
        self._closing.daemon = True

    def is_idle(self) -> bool:
        return time.monotonic() - self._idle_since > _DRAIN_SECONDS

    def run(self) -> None:
        with suppress(OSError), self._pipe:
            for line in lines(self._pipe.fileno()):
                self._idle_since = math.inf
                self._tap.from_server(line)
                send(self._client_fd, line)
                self._idle_since = time.monotonic()
        self._closing.start()
