"""Stands in for a stdio server: it copies bytes between the agent and the run.

relay.py QUESTION       be the server that the question names
relay.py --ask          pass one question from stdin to the run, and print the answer
"""

import json
import os
import socket
import sys
import threading
from contextlib import suppress
from typing import Any

_CHUNK = 1 << 16


def _ask(question: dict[str, Any]) -> tuple[socket.socket, dict[str, Any]]:
    connection = socket.create_connection(("127.0.0.1", question["port"]))
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    connection.sendall(json.dumps(question).encode() + b"\n")
    with connection.makefile("rb") as lines:  # nothing follows the answer until the agent has spoken
        return connection, json.loads(lines.readline())


def _send(connection: socket.socket) -> None:
    with suppress(OSError):
        while data := os.read(0, _CHUNK):
            connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)


def _exec_real_server(launch: dict[str, Any], restored: dict[str, str | None]) -> None:
    """Replace this process with the real server, without what was added to the environment for the agent."""
    environment = {name: restored.get(name, value) for name, value in launch["env"].items()}
    os.chdir(launch["cwd"])
    os.execvpe(launch["command"][0], launch["command"], {k: v for k, v in environment.items() if v is not None})


def serve(question: dict[str, Any]) -> None:
    """Connect stdin and stdout to the server that the question names, or start the real one if it is kept."""
    if launch := question.get("launch"):
        launch["env"] = dict(os.environ)
    try:
        connection, answer = _ask(question)
        if "error" in answer:
            sys.exit(f"aw-bridge: {answer['error']}")
        if launch and answer.get("keep"):
            _exec_real_server(launch, answer["restore"])
    except (OSError, ValueError) as error:
        sys.exit(f"aw-bridge: the server can't be reached: {error}")
    threading.Thread(target=_send, args=(connection,), daemon=True).start()
    with suppress(OSError, KeyboardInterrupt):
        while data := connection.recv(_CHUNK):
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()
    os._exit(0)


if __name__ == "__main__":
    if sys.argv[1] == "--ask":
        print(json.dumps(_ask(json.load(sys.stdin.buffer))[1]))
    else:
        # A real command line may hold secrets, so it comes in a variable and not in the relay's arguments.
        serve(json.loads(sys.argv[1]) | json.loads(os.environ.pop("AW_BRIDGE_LAUNCH", "{}")))
