"""`replay --real`: a recorded episode's task and faults on real servers, to see whether it ends in the same way."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from aw_bridge.engine.episodes.user_model import UserTurn
from aw_bridge.engine.extension.plugins import installed_plugins
from aw_bridge.engine.log.agent_start import SideCall
from aw_bridge.engine.log.model_calls import ModelCall
from aw_bridge.engine.log.steps import Step
from aw_bridge.engine.log.utterances import Utterance
from aw_bridge.engine.results.comparing import compare, shown
from aw_bridge.evaluation.replay.diffs import diff
from aw_bridge.evaluation.replay.model_replies import RecordedReplies, RecordedSideCalls
from aw_bridge.evaluation.replay.recorded_episode import RecordedEpisode
from aw_bridge.evaluation.replay.report import Divergence, ReplayComparison
from aw_bridge.evaluation.replay.request_matching import RequestMatcher
from aw_bridge.evaluation.replay.user_turns import LEAVING, RecordedUser
from aw_bridge.runner.backends.real import RealBackend
from aw_bridge.runner.config import RunConfig
from aw_bridge.runner.session.agent_session import AgentSession
from aw_bridge.util.errors import InputError
from aw_bridge.util.values import JSON, leaves, members, parse_container
from aw_bridge_servers.gateway.routes import Routes


class RealReplayBackend(RealBackend):
    """Sends tool calls to the real servers, and answers model calls from the recording while the requests match."""

    needs_user_model = False

    def __init__(self, recording: RecordedEpisode, live: bool, config: RunConfig) -> None:
        super().__init__()
        for fault in recording.faults:
            if not self.can_inject(installed_plugins().fault(fault)):
                raise InputError(f"The file's fault {fault.kind} needs the simulator, so --real can't replay it.")
        self._recording, self._live, self._policy_model = recording, live, config.policy_model
        self._divergence: Divergence | None = None
        self._replies = RecordedReplies(recording, matcher := RequestMatcher(recording, config.agent))
        self._side_calls = RecordedSideCalls(recording, matcher)
        self._user = RecordedUser(recording, matcher)
        # A framework may write a function's result anew, so the layout that the model saw comes first.
        sent = [leaf for call in recording.model_calls for leaf in leaves(call.request) if isinstance(leaf, str)]
        texts = dict.fromkeys([*reversed(sent), *(step.text for step in recording.steps)])
        self._layouts = [(value, text) for text in texts if (value := parse_container(text))]

    def routes(self, config: RunConfig) -> Routes:
        return self._recording.routes(config, live=self._live)

    def compare_with_recording(self, steps: Sequence[Step], *, needed_a_model: bool) -> ReplayComparison:
        """Compare the calls and the results of the real episode with the recorded ones."""
        recorded = self._recording.steps
        unused = max(len(recorded) - len(steps), 0)
        has_same_calls = _comparable_calls(steps) == _comparable_calls(recorded)
        return ReplayComparison(self._divergence, has_same_calls, unused, _first_difference(recorded, steps))

    def recorded_reply(self, session: AgentSession, api: str, request: JSON) -> ModelCall | None:
        asked = api, self._as_recorded(session.masker.mask_known(request)), self._policy_model
        if session.status is not None:
            return None
        if call := self._replies.take(*asked):
            return call.as_call()
        self._diverge(session, self._replies.divergence(*asked))
        return None

    def recorded_side_call(self, session: AgentSession, service: str, request: Any) -> SideCall | None:
        masked = session.masker.mask_known(request)
        if (recorded := self._side_calls.take(service, masked)) is None and not self._divergence:
            self._diverge(session, self._side_calls.divergence(service, masked))
        return recorded

    def recorded_turn(self, session: AgentSession, said: Sequence[Utterance]) -> UserTurn | None:
        turn = self._user.turn_after(said, session.masker, partial(self._diverge, session))
        return turn or (None if self._live else LEAVING)

    def _diverge(self, session: AgentSession, divergence: Divergence) -> None:
        session.contacted = True
        self._divergence = self._divergence or divergence
        if not self._live:
            session.end("truncated", "it left the recording")

    def _as_recorded(self, value: Any) -> Any:
        """Return the value with the recorded text for each result that differs from it only in its JSON layout."""
        if isinstance(value, str) and (parsed := parse_container(value)):
            return next((text for recorded, text in self._layouts if recorded == parsed), value)
        if isinstance(value, dict):
            return {key: item if key == "arguments" else self._as_recorded(item) for key, item in members(value)}
        return [self._as_recorded(item) for item in value] if isinstance(value, list) else value


def _comparable_calls(steps: Sequence[Step]) -> list[tuple[str, str, bool, str]]:
    """Return the calls in a form that can be compared.

    They are sorted, since parallel calls keep no order. Arguments are left out, since they may hold the servers' own
    ids.
    """
    return sorted((step.server, step.tool, step.succeeded, step.fault or "") for step in steps)


def _first_difference(recorded: Sequence[Step], real: Sequence[Step]) -> Divergence | None:
    """Return the first call that the real servers answered differently, apart from ids and times.

    A call that used an invented row is bound to differ, so it counts only if one side failed and the other didn't.
    """
    unused = list(recorded)
    for step in real:
        call = step.server, step.tool, step.arguments
        if (earlier := next((s for s in unused if (s.server, s.tool, s.arguments) == call), None)) is None:
            continue
        unused.remove(earlier)
        results = [each.true_result or each.result for each in (earlier, step)]
        comparison = compare(results[1], results[0], step.arguments)
        if not (comparison.outcome if earlier.exactness == "consistent" else comparison.masked):
            what = f"The real server's result at step {step.number} differs from the recorded one."
            then, now = (parse_container(shown(result)) or shown(result) for result in results)
            return Divergence(what=what, diff=diff(then, now))
    return None
