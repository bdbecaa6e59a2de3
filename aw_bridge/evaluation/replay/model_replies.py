"""The recorded replies of the agent's own model, and of its provider's other services."""

from typing import Any

from aw_bridge.engine.log.agent_start import SideCall
from aw_bridge.evaluation.replay.model_requests import comparable, without_prompt
from aw_bridge.evaluation.replay.recorded_episode import RecordedEpisode, RecordedModelCall
from aw_bridge.evaluation.replay.report import Divergence
from aw_bridge.evaluation.replay.request_matching import RequestMatcher
from aw_bridge.util.values import JSON, sorted_json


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

    def divergence(self, api: str, request: JSON, policy_model: str | None) -> Divergence:
        """Explain why `take` has no reply."""
        describe = self._matcher.divergence
        if policy_model != self._model:
            flag = "--policy-model"
            return describe("The agent's model is not the recorded one.", {flag: self._model}, {flag: policy_model})
        if not self.unused:
            return describe("The agent made a model call that the recording does not have.", None, comparable(request))
        number, call = next(iter(self.unused.items()))
        recorded, now = {"api": call.api} | comparable(call.request), {"api": api} | comparable(request)
        is_prompt_only = self._matcher.same(without_prompt(recorded), without_prompt(now))
        what = f"Model call {number} differs from the recording{' in its prompt' if is_prompt_only else ''}."
        return describe(what, recorded, now, is_prompt_only=is_prompt_only)


class RecordedSideCalls:
    """Answers requests for embeddings and the like. They change nothing, so they may come in any order, and again."""

    def __init__(self, recording: RecordedEpisode, matcher: RequestMatcher) -> None:
        self._matcher = matcher
        self._calls: dict[tuple[str, str], dict[str, list[SideCall]]] = {}
        """The responses by a request's fixed parts, and then by the request. An error may be followed by another."""
        for call in recording.side_calls:
            self._alike(call.service, call.request).setdefault(sorted_json(call.request), []).append(call)
        self._unasked = {id(calls): calls[0] for alike in self._calls.values() for calls in alike.values()}

    def _alike(self, service: str, request: Any) -> dict[str, list[SideCall]]:
        return self._calls.setdefault((service, self._matcher.fixed_parts(request)), {})

    def take(self, service: str, request: Any) -> SideCall | None:
        """Return the recorded call that matches this request, or None."""
        alike = self._alike(service, request)
        matching = (calls for calls in alike.values() if self._matcher.same(calls[0].request, request))
        if (calls := alike.get(sorted_json(request)) or next(matching, None)) is None:
            return None
        self._unasked.pop(id(calls), None)
        return calls.pop(0) if len(calls) > 1 else calls[0]

    def divergence(self, service: str, request: Any) -> Divergence:
        """Explain why `take` has no response."""
        expected = next((call.request for call in self._unasked.values() if call.service == service), None)
        what = f"The agent sent its provider a request that the recording does not have: {service}."
        return self._matcher.divergence(what, expected, request)
