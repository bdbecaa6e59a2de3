"""What an episode's calls to the agent's own model add up to: its last text, and whether it failed the agent."""

from aw_bridge.engine.log.model_calls import ModelCall
from aw_bridge.util.values import leaves

_WRONG_SETUP = (401, 402, 403, 404)
_WRONG_GEMINI_SETUP = ("API_KEY_INVALID", "FAILED_PRECONDITION")
"""Gemini answers 400 to a wrong key, and to a region or a billing plan that it doesn't serve."""


class PolicyCalls:
    """A running summary of an agent's model calls, which have to be noted in the order in which they ended.

    An outage is over once the same model at the same address answers.
    """

    def __init__(self) -> None:
        self.last_text: str | None = None
        self.seconds = 0.0
        self._outages: dict[tuple[str, str], ModelCall] = {}
        self._is_latest_an_outage = False
        self._has_answered = False

    def note(self, call: ModelCall, *, is_outage: bool) -> None:
        self.last_text = call.text.strip() or self.last_text
        self.seconds += call.seconds
        key = call.url.replace(":streamGenerateContent", ":generateContent"), str(call.request.get("model"))
        is_outage |= _is_wrong_setup(call)
        if is_outage or call.status is not None:
            self._outages.pop(key, None)
            self._is_latest_an_outage = is_outage
        if is_outage:
            self._outages[key] = call
        self._has_answered |= call.error is None

    def outage(self, *, completed: bool) -> str | None:
        """Describe the outage that spoiled the episode. Returns None if there was none, or another model took over."""
        if not self._outages or (completed and not self._is_latest_an_outage):
            return None
        call = next(reversed(self._outages.values()))
        return f"The agent's own model, at {call.url}, failed: {str(call.error).rstrip('.')}."

    @property
    def outage_will_last(self) -> bool:
        """Whether the next episode would meet the same outage."""
        last = next(reversed(self._outages.values()), None)
        return last is not None and (last.status is None or (_is_wrong_setup(last) and not self._has_answered))


def _is_wrong_setup(call: ModelCall) -> bool:
    if call.api == "gemini" and call.status == 400:
        return any(value in _WRONG_GEMINI_SETUP for value in leaves(call.response))
    return call.status in _WRONG_SETUP
