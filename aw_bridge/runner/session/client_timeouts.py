"""The timeouts of an agent's MCP client.

The hook turns them off, so that the agent can wait for a slow world model. They still apply to a fault's delay.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from aw_bridge.engine.log.steps import Step, error_result
from aw_bridge.util.values import JSON
from aw_bridge_servers.agent.function_calls import real_function


class _Timeout(NamedTuple):
    seconds: float
    code: int
    message: str


class ClientTimeouts:
    """Tracks the timeouts that the agent's client has set, and applies them to delayed replies."""

    def __init__(self) -> None:
        self._by_layer: dict[str, _Timeout] = {}
        self.delays: list[float] = []
        """The delays of the replies that faults are holding back now. The Node hook asks for them on a timeout."""

    def note(self, report: JSON) -> None:
        """Note the timeout that the hook reports for the next requests, in the MCP client or in HTTP."""
        self._by_layer.pop(report["layer"], None)
        if report["seconds"]:
            message = report["message"] or "Request timed out"
            self._by_layer[report["layer"]] = _Timeout(report["seconds"], report["code"], message)

    def applied_to(self, step: Step) -> Step:
        """Return the step as the agent gets it. If its delay outlasts a timeout, it has the client's timeout error."""
        timeout = min(self._by_layer.values(), default=None)
        if timeout is None or step.delay < timeout.seconds or real_function.get():  # a function has no MCP client
            return step
        seen = {"result": error_result(timeout.message), "error_code": timeout.code, "delay": timeout.seconds}
        return step.model_copy(update=seen)

    @contextmanager
    def holding(self, step: Step) -> Iterator[None]:
        """List the step's delay in `delays` while the context lasts."""
        self.delays.append(step.delay)
        try:
            yield
        finally:
            self.delays.remove(step.delay)
