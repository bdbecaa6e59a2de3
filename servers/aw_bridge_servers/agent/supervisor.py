"""The agent's parent. When the agent exits, or the run says so or dies, it ends all that the agent started.

It reads the command from the socket whose descriptor is its argument, and answers there how the agent ended.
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
_LOOK_SECONDS = 0.5
_PR_SET_CHILD_SUBREAPER = 36


class _Tree:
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


def _watch(line: socket.socket, tree: _Tree) -> None:
    # Only Linux hands orphans to us. Elsewhere they have to be noticed while they have a parent.
    line.settimeout(None if sys.platform == "linux" else _LOOK_SECONDS)
    with suppress(ConnectionError):
        while True:
            try:
                line.recv(1)
                break
            except TimeoutError:
                tree.living()
    tree.end()


def _supervise(line: socket.socket) -> dict[str, int | str]:
    with line.makefile("rb") as lines:
        order = json.loads(lines.readline())
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        agent = subprocess.Popen(order["command"], env=order["environment"], start_new_session=True)
    except (OSError, ValueError) as error:
        return {"error": getattr(error, "strerror", None) or str(error)}
    tree = _Tree(agent.pid)
    threading.Thread(target=_watch, args=(line, tree), daemon=True).start()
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
