"""Whether an agent's own model failed it."""

from aw_bridge.engine.model_calls import ModelCall

_WRONG_SETUP = (401, 402, 403, 404)


class Outages:
    """Of one episode. An outage is over once the same model at the same address answers."""

    def __init__(self) -> None:
        self._open: dict[tuple[str, str], ModelCall] = {}
        self._is_latest = False
        self.has_answered = False

    def note(self, call: ModelCall, *, is_outage: bool) -> None:
        key = call.url, str(call.request.get("model"))
        is_outage |= call.status in _WRONG_SETUP
        if is_outage or call.status is not None:
            self._open.pop(key, None)
            self._is_latest = is_outage
        if is_outage:
            self._open[key] = call
        self.has_answered |= call.error is None

    def cause(self, *, completed: bool) -> str | None:
        """None also for an agent that got by with another model."""
        if not self._open or (completed and not self._is_latest):
            return None
        call = next(reversed(self._open.values()))
        return f"The agent's own model, at {call.url}, failed: {str(call.error).rstrip('.')}."

    @property
    def will_last(self) -> bool:
        """Whether the next episode would fare no better."""
        last = next(reversed(self._open.values()), None)
        return last is not None and (last.status is None or (last.status in _WRONG_SETUP and not self.has_answered))
