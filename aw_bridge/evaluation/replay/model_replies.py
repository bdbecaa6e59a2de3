"""The recorded replies of the agent's own model."""

from typing import Any

from aw_bridge.evaluation.replay.recorded_episode import RecordedEpisode, RecordedModelCall
from aw_bridge.evaluation.replay.request_matching import RequestMatcher, comparable
from aw_bridge.util.values import JSON


class RecordedReplies:
    """Hands out each recorded model reply once, for a request that matches the recorded one."""

    def __init__(self, recording: RecordedEpisode, matcher: RequestMatcher) -> None:
        self.unused = dict(enumerate(recording.model_calls, 1))
        self._model = recording.settings.policy_model
        self._matcher = matcher

    def take(self, api: str, request: JSON, policy_model: str | None) -> RecordedModelCall | None:
        """Return the unused recorded call that matches this request, and mark it as used. Returns None if none does."""
        asked = comparable(request)
        for number, call in self.unused.items() if policy_model == self._model else ():
            if call.api == api and self._matcher.same(comparable(call.request), asked):
                return self._matcher.updated(self.unused.pop(number))
        return None

    def difference(self, api: str, request: JSON, policy_model: str | None) -> tuple[str, Any, Any]:
        """Explain why `take` has no reply. Returns a sentence, what was recorded, and what is asked now."""
        if policy_model != self._model:
            flag = "--policy-model"
            return "The agent's model is not the recorded one.", {flag: self._model}, {flag: policy_model}
        if not self.unused:
            return "The agent made a model call that the recording does not have.", None, comparable(request)
        number, call = next(iter(self.unused.items()))
        recorded, now = {"api": call.api} | comparable(call.request), {"api": api} | comparable(request)
        return f"Model call {number} differs from the recording.", recorded, now
