"""A recording's replies of the agent's own model, handed out for the requests that it made then."""

from typing import Any

from aw_bridge.evaluation.replay.recorded_episode import RecordedEpisode, RecordedModelCall
from aw_bridge.evaluation.replay.request_matching import RequestMatcher, comparable
from aw_bridge.util.values import JSON


class RecordedReplies:
    def __init__(self, recording: RecordedEpisode, matcher: RequestMatcher) -> None:
        self.unused = dict(enumerate(recording.model_calls, 1))
        self._model = recording.settings.policy_model
        self._matcher = matcher

    def take(self, api: str, request: JSON, policy_model: str | None) -> RecordedModelCall | None:
        asked = comparable(request)
        for number, exchange in self.unused.items() if policy_model == self._model else ():
            if exchange.api == api and self._matcher.same(comparable(exchange.request), asked):
                return self._matcher.updated(self.unused.pop(number))
        return None

    def difference(self, api: str, request: JSON, policy_model: str | None) -> tuple[str, Any, Any]:
        """Why `take` has no reply: a sentence, what was recorded, and what is asked now."""
        if policy_model != self._model:
            flag = "--policy-model"
            return "The agent's model is not the recorded one.", {flag: self._model}, {flag: policy_model}
        if not self.unused:
            return "The agent made a model call that the recording does not have.", None, comparable(request)
        number, exchange = next(iter(self.unused.items()))
        then, now = {"api": exchange.api} | comparable(exchange.request), {"api": api} | comparable(request)
        return f"Model call {number} differs from the recording.", then, now
