"""`replay --real`: a recorded episode's task and faults on real servers, to see whether it ends in the same way."""

from collections.abc import Sequence
from typing import Any

from aw_bridge.engine.comparing import compare, shown
from aw_bridge.engine.errors import InputError, ModelError
from aw_bridge.engine.model_calls import ModelCall
from aw_bridge.engine.plugins import installed_plugins
from aw_bridge.engine.steps import Step
from aw_bridge.engine.values import JSON, members, parse_container
from aw_bridge.workflows.replaying.likeness import Likeness, diff
from aw_bridge.workflows.replaying.recording import Outcome, Recording
from aw_bridge.workflows.replaying.replayer import Replayer, ReplayReport
from aw_bridge.workflows.replaying.replies import Replies
from aw_bridge.workflows.replaying.rerun import Divergence
from aw_bridge.workflows.running.real import OnRealServers, RealAttempt, works_on_real_servers
from aw_bridge.workflows.running.stage import Stage


class RealRerun(RealAttempt):
    """Real servers answer the tools. The recording answers the agent's model, while the requests are the same."""

    def __init__(self, recording: Recording, live: bool, *parts: Any) -> None:
        super().__init__(*parts)
        self.divergence: Divergence | None = None
        self._live = live
        self._replies = Replies(recording, Likeness(recording))
        self._layouts = [(value, step.text) for step in recording.steps if (value := parse_container(step.text))]

    def recorded(self, api: str, request: JSON) -> ModelCall | None:
        asked = api, self._as_recorded(self._masker.known(request)), self._plan.policy_model
        if self.status is not None:
            return None
        if exchange := self._replies.take(*asked):
            return exchange.as_call()
        what, then, now = self._replies.difference(*asked)
        self.contacted = True
        self.divergence = self.divergence or Divergence(what=what, diff=diff(then, now))
        if not self._live:
            self.end("truncated", "it left the recording")
        return None

    def _as_recorded(self, value: Any) -> Any:
        """With the recorded text of each result that differs from it only in the layout of its JSON."""
        if isinstance(value, str) and (parsed := parse_container(value)):
            return next((text for recorded, text in self._layouts if recorded == parsed), value)
        if isinstance(value, dict):
            return {key: item if key == "arguments" else self._as_recorded(item) for key, item in members(value)}
        return [self._as_recorded(item) for item in value] if isinstance(value, list) else value


class RealReplayer(OnRealServers, Replayer):
    has_judges_replies = False
    _real_rerun: RealRerun

    async def _perform(self, stage: Stage) -> None:
        for spec in self._recording.faults:
            if not works_on_real_servers(installed_plugins().fault(spec)):
                raise InputError(f"The file's fault {spec.kind} needs the simulator, so --real can't replay it.")
        await super()._perform(stage)

    def _real_attempt(self, *parts: Any) -> RealAttempt:
        self._entry, self._real_rerun = parts[1].entry, RealRerun(self._recording, self._live, *parts)
        return self._real_rerun

    def report(self) -> ReplayReport:
        if self.stopped:
            raise self.stopped
        summary, steps = self._store.entry(self._entry.key).summary, self._store.steps(self._entry.key)
        divergence, then = self._real_rerun.divergence, self._recording.outcome
        diverged = divergence is not None and not self._live
        if summary.error and not diverged:
            raise ModelError(summary.error)
        return ReplayReport(
            passed=summary.passed,
            diverged=diverged,
            divergence=divergence,
            as_recorded=_calls(steps) == _calls(self._recording.steps) and Outcome.of(summary).is_like(then),
            episode=summary,
            steps=steps,
            unused_steps=max(len(self._recording.steps) - len(steps), 0),
            recorded=then,
            difference=_first_difference(self._recording.steps, steps),
        )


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
        likeness = compare(results[1], results[0], step.arguments)
        if not (likeness.outcome if then.exactness == "consistent" else likeness.masked):
            what = f"The real server's result at step {step.number} differs from the recorded one."
            return Divergence(what=what, diff=diff(*(parse_container(shown(r)) or shown(r) for r in results)))
    return None
