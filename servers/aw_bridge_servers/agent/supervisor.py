"""The agent's parent process, which ends everything that the agent started.

It does so when the agent exits, or when the run closes its socket or dies. That socket's descriptor is the only
argument. The supervisor reads the command from the socket, and writes back how the agent ended.
"""

import ctypes
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress

import psutil

_GRACE_SECONDS = 2.0
_POLL_SECONDS = 0.5
_PR_SET_CHILD_SUBREAPER = 36


class _ProcessTree:
    """The processes that the agent has started."""

    def __init__(self, group: int) -> None:
        self._group = group
        self._seen: set[psutil.Process] = set()
        self._lock = threading.RLock()

    def living(self) -> list[psutil.Process]:
        with self._lock:
            self._seen = set(filter(_is_alive, self._seen.union(psutil.Process().children(recursive=True))))
            return list(self._seen)

    def end(self) -> None:
        with self._lock:
            deadline = time.monotonic() + _GRACE_SECONDS
            self._signal(signal.SIGTERM)
            # A process that is another user's, or stuck in the kernel, can't be ended: the wait has a limit.
            while self.living() and time.monotonic() < deadline + _GRACE_SECONDS:
                if time.monotonic() > deadline:
                    self._signal(signal.SIGKILL)
                time.sleep(0.01)

    def _signal(self, number: int) -> None:
        for process in self.living():
            with suppress(psutil.Error):
                process.send_signal(number)
        if sys.platform != "linux":
            with suppress(OSError):
                os.killpg(self._group, number)


def _is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def _watch(channel: socket.socket, tree: _ProcessTree) -> None:
    """End the process tree as soon as the run closes the socket."""
    # Only Linux reparents orphans to us. Elsewhere they have to be found while they still have a parent.
    channel.settimeout(None if sys.platform == "linux" else _POLL_SECONDS)
    with suppress(ConnectionError):
        while True:
            try:
                channel.recv(1)
                break
            except TimeoutError:
                tree.living()
    tree.end()


def _supervise(channel: socket.socket) -> dict[str, int | str]:
    with channel.makefile("rb") as lines:
        request = json.loads(lines.readline())
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        agent = subprocess.Popen(request["command"], env=request["environment"], start_new_session=True)
    except (OSError, ValueError) as error:
        return {"error": getattr(error, "strerror", None) or str(error)}
    tree = _ProcessTree(agent.pid)
    threading.Thread(target=_watch, args=(channel, tree), daemon=True).start()
    while (exited := os.wait())[0] != agent.pid:
        pass
    agent.returncode = os.waitstatus_to_exitcode(exited[1])
    tree.end()
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    return {"code": agent.returncode}


if __name__ == "__main__":
    with suppress(OSError, ValueError):  # the run has gone
        lifeline = socket.socket(fileno=int(sys.argv[1]))
        lifeline.sendall(json.dumps(_supervise(lifeline)).encode())
    os._exit(0)
