"""`replay --real`: a recorded episode's task and faults on real servers, to see whether it ends in the same way."""

from collections.abc import Sequence
from typing import Any

from aw_bridge.engine.extension.plugins import installed_plugins
from aw_bridge.engine.log.model_calls import ModelCall
from aw_bridge.engine.log.steps import Step
from aw_bridge.engine.results.comparing import compare, shown
from aw_bridge.evaluation.replay.model_replies import RecordedReplies
from aw_bridge.evaluation.replay.recorded_episode import RecordedEpisode
from aw_bridge.evaluation.replay.report import Divergence, ReplayComparison
from aw_bridge.evaluation.replay.request_matching import RequestMatcher, diff
from aw_bridge.runner.backends.real import RealBackend
from aw_bridge.runner.config import RunConfig
from aw_bridge.runner.session.agent_session import AgentSession
from aw_bridge.util.errors import InputError
from aw_bridge.util.values import JSON, members, parse_container
from aw_bridge_servers.gateway.routes import Routes


class RealReplayBackend(RealBackend):
    """Real servers answer the tools. The recording answers the agent's model, while the requests are the same."""

    def __init__(self, recording: RecordedEpisode, live: bool, policy_model: str | None) -> None:
        super().__init__()
        for fault in recording.faults:
            if not self.can_inject(installed_plugins().fault(fault)):
                raise InputError(f"The file's fault {fault.kind} needs the simulator, so --real can't replay it.")
        self._recording, self._live, self._policy_model = recording, live, policy_model
        self._divergence: Divergence | None = None
        self._replies = RecordedReplies(recording, RequestMatcher(recording))
        self._layouts = [(value, step.text) for step in recording.steps if (value := parse_container(step.text))]

    def routes(self, config: RunConfig) -> Routes:
        return self._recording.routes(config, live=self._live)

    def compared(self, steps: Sequence[Step], *, needed_a_model: bool) -> ReplayComparison:
        then = self._recording.steps
        unused = max(len(then) - len(steps), 0)
        return ReplayComparison(self._divergence, _calls(steps) == _calls(then), unused, _first_difference(then, steps))

    def recorded_reply(self, session: AgentSession, api: str, request: JSON) -> ModelCall | None:
        asked = api, self._as_recorded(session.masker.known(request)), self._policy_model
        if session.status is not None:
            return None
        if exchange := self._replies.take(*asked):
            return exchange.as_call()
        what, then, now = self._replies.difference(*asked)
        session.contacted = True
        self._divergence = self._divergence or Divergence(what=what, diff=diff(then, now))
        if not self._live:
            session.end("truncated", "it left the recording")
        return None

    def _as_recorded(self, value: Any) -> Any:
        """With the recorded text of each result that differs from it only in the layout of its JSON."""
        if isinstance(value, str) and (parsed := parse_container(value)):
            return next((text for recorded, text in self._layouts if recorded == parsed), value)
        if isinstance(value, dict):
            return {key: item if key == "arguments" else self._as_recorded(item) for key, item in members(value)}
        return [self._as_recorded(item) for item in value] if isinstance(value, list) else value


def _calls(steps: Sequence[Step]) -> list[tuple[str, str, bool, str]]:
    """In no order, which parallel calls don't keep, and without arguments, which may hold the servers' own ids."""
    return sorted((step.server, step.tool, step.succeeded, step.fault or "") for step in steps)


def _first_difference(recorded: Sequence[Step], real: Sequence[Step]) -> Divergence | None:
    """The first call that the real servers answered otherwise, apart from ids and times.

    One that used an invented row is bound to differ, and is passed over unless one side failed.
    """
    unused = list(recorded)
    for step in real:
        call = step.server, step.tool, step.arguments
        if (then := next((s for s in unused if (s.server, s.tool, s.arguments) == call), None)) is None:
            continue
        unused.remove(then)
        results = [each.true_result or each.result for each in (then, step)]
        comparison = compare(results[1], results[0], step.arguments)
        if not (comparison.outcome if then.exactness == "consistent" else comparison.masked):
            what = f"The real server's result at step {step.number} differs from the recorded one."
            return Divergence(what=what, diff=diff(*(parse_container(shown(r)) or shown(r) for r in results)))
    return None
