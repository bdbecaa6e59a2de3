"""The hook's connection to the run."""

from __future__ import annotations

import json
import threading
from contextvars import ContextVar
from typing import Any, Callable, Mapping

VARIABLE = "AW_BRIDGE_HOOK"
LAUNCH = "AW_BRIDGE_LAUNCH"
"""The variable that tells the relay which server it stands in for."""


def with_hook(environment: Mapping[str, str], settings: Mapping[str, Any]) -> dict[str, str]:
    """Return the variables that `environment` lacks for Python or Node to load the hook. Their old values are kept."""
    added = {} if environment.get(VARIABLE) else {VARIABLE: json.dumps(settings)}
    for name, (ours, separator) in settings["variables"].items():
        if ours not in (theirs := str(environment.get(name) or "")):
            added[name] = ours + separator + theirs if theirs else ours
    return added


class Link:
    """The connection to one episode. For an agent in the run's own process, `answer` takes the place of the socket."""

    def __init__(
        self, settings: dict[str, Any], answer: Callable[[dict[str, Any]], dict[str, Any]] | None = None
    ) -> None:
        self.settings = settings
        self.thread = None if answer is None else threading.current_thread()
        """The thread that the run needs in order to answer, if the agent is in the run's own process."""
        self.origin: str = settings["origin"]
        self.episode_path: str = settings["episode_path"]
        self.gateway: str = settings["gateway"]
        self.stdin: int | None = settings.get("stdin")
        """The inode of the pipe that lines are typed into."""
        self.clock: dict[str, Any] | None = settings.get("clock")
        """In a replay, how the agent's clock and time zone differ from the machine's."""
        self.address = {"port": settings["port"], "token": settings["token"]}
        self.relay: list[str] = [*settings["relay"], json.dumps({**self.address, "ask": "connect"})]
        self.routes: dict[str, str | None] = {}
        """The URL that each MCP URL is redirected to, or None for a server that stays real."""
        self.real_streams: set[str] = set()
        """The origins of SSE servers that stay real. Messages go to them under URLs other than the stream's."""
        self.known_tools: set[tuple[str, str | None]] = set()
        """The names and descriptions of the agent's tools that the run has been told of."""
        self._timeouts: dict[str, float | None] = {}
        self._answer = answer or self._over_socket
        for problem in unknown_frameworks.values():
            self._answer({"ask": "framework", "problem": problem})

    def ask(self, what: str, **details: Any) -> dict[str, Any]:
        """Ask the run a question and return its answer. Raises ConnectionRefusedError if the answer is an error."""
        return _checked(self._answer({"ask": what, **details}))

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
                return answer_in(lines.readline())


def answer_in(line: bytes) -> dict[str, Any]:
    """Parse a line from the run. Raises ConnectionRefusedError if it is an error, or if the connection was closed."""
    return _checked(json.loads(line) if line else {"error": "the run has ended"})


def _checked(answer: dict[str, Any]) -> dict[str, Any]:
    if "error" in answer:
        raise ConnectionRefusedError(f"aw-bridge: {answer['error']}")
    return answer


of_process: list[Link] = []
"""The link of a process that is one agent. The list has at most one item."""
of_task: ContextVar[Link | None] = ContextVar("aw_bridge_link", default=None)
"""The link of an agent that runs as a task in the run's own process."""
recorded_function: ContextVar[str | None] = ContextVar("aw_bridge_function", default=None)
"""The name of the function tool that is really running under `--real`."""
unknown_frameworks: dict[str, str] = {}
"""For each imported framework whose functions can't be simulated, its version and the reason."""


def current() -> Link | None:
    """Return the running agent's link. Outside an agent it is None, and every patch then does nothing."""
    return of_task.get() or (of_process[0] if of_process else None)
