"""The timeouts of an agent's MCP client. The hook lifts them for the world model's sake, but not for a fault's."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from aw_bridge.engine.log.steps import Step, error_result
from aw_bridge.util.values import JSON


class _Timeout(NamedTuple):
    seconds: float
    code: int
    message: str


class ClientTimeouts:
    def __init__(self) -> None:
        self._by_layer: dict[str, _Timeout] = {}
        self.delays: list[float] = []
        """Of the replies that faults are holding back now. The hook for Node asks for them when a timer runs out."""

    def note(self, told: JSON) -> None:
        """Take what the hook says of the timeout that the next requests have, in the MCP client or in HTTP."""
        self._by_layer.pop(told["layer"], None)
        if told["seconds"]:
            message = told["message"] or "Request timed out"
            self._by_layer[told["layer"]] = _Timeout(told["seconds"], told["code"], message)

    def applied_to(self, step: Step) -> Step:
        """The step as the agent gets it. If its delay outlasts a timeout, that is the error which the client raises."""
        timeout = min(self._by_layer.values(), default=None)
        if timeout is None or step.delay < timeout.seconds:
            return step
        seen = {"result": error_result(timeout.message), "error_code": timeout.code, "delay": timeout.seconds}
        return step.model_copy(update=seen)

    @contextmanager
    def holding(self, step: Step) -> Iterator[None]:
        self.delays.append(step.delay)
        try:
            yield
        finally:
            self.delays.remove(step.delay)
