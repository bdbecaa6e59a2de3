"""The hook's line to the run."""

from __future__ import annotations

import json
import threading
from contextvars import ContextVar
from typing import Any, Callable, Mapping

VARIABLE = "AW_BRIDGE_HOOK"
LAUNCH = "AW_BRIDGE_LAUNCH"
"""Tells the relay which server it stands in for."""


def with_hook(environment: Mapping[str, str], settings: Mapping[str, Any]) -> dict[str, str]:
    """What `environment` lacks for a Python or a Node to load the hook. Whatever is in those variables stays."""
    added = {} if environment.get(VARIABLE) else {VARIABLE: json.dumps(settings)}
    for name, (ours, separator) in settings["variables"].items():
        if ours not in (theirs := str(environment.get(name) or "")):
            added[name] = ours + separator + theirs if theirs else ours
    return added


class Link:
    """One episode. `answer` takes the place of the socket for an agent that runs in the run's own process."""

    def __init__(
        self, settings: dict[str, Any], answer: Callable[[dict[str, Any]], dict[str, Any]] | None = None
    ) -> None:
        self.settings = settings
        self.thread = None if answer is None else threading.current_thread()
        """The one that the run needs in order to answer."""
        self.origin: str = settings["origin"]
        self.episode_path: str = settings["episode_path"]
        self.gateway: str = settings["gateway"]
        self.stdin: int | None = settings.get("stdin")
        """The inode of the pipe that lines are typed into."""
        self.address = {"port": settings["port"], "token": settings["token"]}
        self.relay: list[str] = [*settings["relay"], json.dumps({**self.address, "ask": "connect"})]
        self.routes: dict[str, str | None] = {}
        """Where each MCP URL leads. None is a server that stays real."""
        self.real_streams: set[str] = set()
        """The origins of SSE servers that stay real, to which messages go under URLs of their own."""
        self.known_tools: set[tuple[str, bool | None]] = set()
        """The agent's tools that the run has been told of."""
        self._timeouts: dict[str, float | None] = {}
        self._answer = answer or self._over_socket

    def ask(self, what: str, **details: Any) -> dict[str, Any]:
        answer = self._answer({"ask": what, **details})
        if "error" in answer:
            raise ConnectionRefusedError(f"aw-bridge: {answer['error']}")
        return answer

    def note_timeout(self, layer: str, seconds: float | None, code: int = -32001, message: str = "") -> None:
        """Tell the run of a timeout that the hook lifts, so that a `latency` fault can still trip it."""
        if self._timeouts.get(layer) != seconds:
            self._timeouts[layer] = seconds
            self.ask("timeout", layer=layer, seconds=seconds, code=code, message=message)

    def _over_socket(self, question: dict[str, Any]) -> dict[str, Any]:
        import socket

        with socket.create_connection(("127.0.0.1", self.address["port"]), None) as connection:
            connection.sendall(json.dumps({**self.address, **question}).encode() + b"\n")
            with connection.makefile("rb") as lines:
                answer: dict[str, Any] = json.loads(lines.readline() or '{"error": "the run has ended"}')
        return answer


of_process: list[Link] = []
of_task: ContextVar[Link | None] = ContextVar("aw_bridge_link", default=None)


def current() -> Link | None:
    """None outside an agent, where every patch does nothing."""
    return of_task.get() or (of_process[0] if of_process else None)
