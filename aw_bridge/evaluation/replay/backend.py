"""A replay file as a run's backend. It answers for as long as the agent does what it did then."""

import logging
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import anyio

from aw_bridge.engine.domain.validation import recordable
from aw_bridge.engine.episodes.log import EpisodeFinishedError
from aw_bridge.engine.episodes.user_model import UserTurn
from aw_bridge.engine.log.agent_start import SideCall
from aw_bridge.engine.log.model_calls import ModelCall
from aw_bridge.engine.log.steps import Finding, Step
from aw_bridge.engine.log.utterances import Utterance
from aw_bridge.engine.scoring.evidence import RecordedFindings
from aw_bridge.evaluation.replay.diffs import diff
from aw_bridge.evaluation.replay.model_replies import RecordedReplies, RecordedSideCalls
from aw_bridge.evaluation.replay.recorded_episode import RecordedEpisode
from aw_bridge.evaluation.replay.recorded_steps import RecordedSteps
from aw_bridge.evaluation.replay.report import Divergence, ReplayComparison
from aw_bridge.evaluation.replay.request_matching import RequestMatcher
from aw_bridge.evaluation.replay.user_turns import LEAVING, RecordedUser
from aw_bridge.runner.agents.launcher import AgentLauncher
from aw_bridge.runner.backends.backend import CallBackend, EpisodeCalls
from aw_bridge.runner.backends.simulated import SimulatedCalls
from aw_bridge.runner.config import RunConfig
from aw_bridge.runner.context import RunContext
from aw_bridge.runner.session.agent_session import AgentSession
from aw_bridge.runner.session.writer import EpisodeWriter, StoreWriter
from aw_bridge.util.errors import InputError
from aw_bridge.util.values import JSON
from aw_bridge_servers.gateway.routes import Routes

_BYPASS = (
    "The agent bypassed the gateway: the recording has a call to its model here, and none came. It has to use an API "
    "that the gateway records, through a library that the hook knows or at OPENAI_BASE_URL or ANTHROPIC_BASE_URL. "
    "If it no longer asks its model here, use --live."
)
_FAILED_FIRST = "The agent failed before a recorded model call, either by itself or because it bypassed the gateway."
_ONE_EXCHANGE = 2
logger = logging.getLogger(__name__)


class ReplayBackend(CallBackend):
    """Answers the agent's tool calls and model calls from a recording.

    With `live`, the simulator and the agent's own model take over where the agent leaves the recording.
    """

    needs_judge = needs_user_model = False

    def __init__(self, recording: RecordedEpisode, live: bool) -> None:
        self._recording, self._live = recording, live

    def routes(self, config: RunConfig) -> Routes:
        return self._recording.routes(config, live=self._live)

    def episode_calls(self, context: RunContext, writer: EpisodeWriter, launcher: AgentLauncher) -> EpisodeCalls:
        assert isinstance(writer, StoreWriter)  # a replay never runs on Ray
        self.calls = _ReplayedCalls(writer, launcher, self._recording, context.config, self._live)
        return self.calls

    def recorded_reply(self, session: AgentSession, api: str, request: JSON) -> ModelCall | None:
        return self.calls.recorded_reply(api, request)

    def recorded_side_call(self, session: AgentSession, service: str, request: Any) -> SideCall | None:
        return self.calls.recorded_side_call(service, request)

    def recorded_turn(self, session: AgentSession, said: Sequence[Utterance]) -> UserTurn | None:
        return self.calls.recorded_turn(said)

    def compare_with_recording(self, steps: Sequence[Step], *, needed_a_model: bool) -> ReplayComparison:
        """Compare the replay with the recording. `needed_a_model` is whether a disabled model was asked."""
        divergence = self.calls.divergence or (self.calls.unanswered if needed_a_model else None)
        unused, recording = self.calls.steps.unused, self._recording
        has_checks = any(task.checks for task in recording.world.tasks)
        if unused and recording.outcome.passed and not (divergence or has_checks):
            missing = [step.model_dump(include={"server", "tool", "arguments"}) for step in unused]
            what = "The agent left out recorded calls, and the task has no checks to say that it may."
            divergence = Divergence(what=what, diff=diff(missing, None))
        return ReplayComparison(divergence, not (divergence or unused or self.calls.replies.unused), len(unused))


class _ReplayedCalls(SimulatedCalls):
    def __init__(
        self,
        writer: StoreWriter,
        launcher: AgentLauncher,
        recording: RecordedEpisode,
        config: RunConfig,
        live: bool,
    ) -> None:
        super().__init__(writer, launcher)
        self.divergence: Divergence | None = None
        """The first place at which the agent left the recording."""
        self.unanswered: Divergence | None = None
        """Why a check may have had to ask a model."""
        self._pipeline, self._recording, self._live = writer.pipeline, recording, live
        self._matcher, self._policy_model = RequestMatcher(recording, config.agent), config.policy_model
        self.steps = RecordedSteps(recording, self._matcher.same)
        self.replies = RecordedReplies(recording, self._matcher)
        self._side_calls = RecordedSideCalls(recording, self._matcher)
        self._user = RecordedUser(recording, self._matcher)
        self._has_asked_model = False
        self._log_lock = anyio.Lock(fast_acquire=True)

    async def step(self, server: str, tool: str, arguments: Mapping[str, Any] | None) -> Step:
        masked = self._session.masker.mask_known(recordable({} if arguments is None else dict(arguments)))
        # A first model call that came after some steps may be parallel to them, so only a miss or the end shows it.
        if self._has_skipped_its_model(by_step=0):
            self._session.refuse(InputError(_BYPASS))
        elif step := await self.steps.take(server, tool, masked):
            await self._log_due_steps(is_over=False)
            return self._matcher.updated(step)
        elif self._has_skipped_its_model(by_step=self._session.step_count):
            self._session.refuse(InputError(_BYPASS))
        else:
            self._note_unexpected_call({"server": server, "tool": tool, "arguments": masked})
        if self._session.status is not None:
            raise EpisodeFinishedError("The replay has ended.")
        await self._log_due_steps(is_over=True)
        return await super().step(server, tool, arguments)

    async def _log_due_steps(self, *, is_over: bool) -> None:
        """Add the recorded steps that are now due to the episode's log."""
        async with self._log_lock:
            for step in self.steps.to_log(is_over=is_over):
                # A live replay goes on from the ids that the agent sends now. Any other logs the recorded ones.
                logged = await self._pipeline.repeat(self._matcher.updated(step) if self._live else step)
                self._session.step_count = logged.number

    def _note_unexpected_call(self, call: JSON) -> None:
        if expected := next(iter(self.steps.unused), None):
            recorded = expected.model_dump(include=set(call))
            what = f"Step {expected.number} differs from the recording."
            self._diverge(self._matcher.divergence(what, recorded, call))
        elif not self._end_if_truncated_here():
            what = "The agent made a call after the last one that was recorded."
            self._diverge(self._matcher.divergence(what, None, call))

    def _end_if_truncated_here(self) -> bool:
        """If the recording was truncated at this point, end the session in the same way and return True."""
        outcome = self._recording.outcome
        if is_cut_off := outcome.status == "truncated" and not (self._live or self.steps.unused):
            self._session.end("truncated", next(iter(outcome.problems), None))
        return is_cut_off

    def _diverge(self, divergence: Divergence) -> None:
        if self._session.status is None:
            self._session.contacted = True
            self.divergence = self.divergence or divergence
            if not self._live:
                self._session.end("truncated", "it left the recording")

    def recorded_reply(self, api: str, request: JSON) -> ModelCall | None:
        self._has_asked_model = True
        asked = api, self._session.masker.mask_known(request), self._policy_model
        if self._session.status is None and (recorded := self.replies.take(*asked)):
            if recorded.status is None and not self.replies.unused and self._end_if_truncated_here():
                return None  # the time ran out during this call
            return recorded.as_call()
        is_same_model = self._policy_model == self._recording.settings.policy_model
        if self.replies.unused or not (is_same_model and self._end_if_truncated_here()):
            self._diverge(self.replies.divergence(*asked))
        return None

    def recorded_side_call(self, service: str, request: Any) -> SideCall | None:
        masked = self._session.masker.mask_known(request)
        if (recorded := self._side_calls.take(service, masked)) is None and not self.divergence:
            self._diverge(self._side_calls.divergence(service, masked))
        return recorded

    def recorded_turn(self, said: Sequence[Utterance]) -> UserTurn | None:
        return self._user.turn_after(said, self._session.masker, self._diverge) or (None if self._live else LEAVING)

    async def before_scoring(self) -> None:
        session = self._session
        await self._log_due_steps(is_over=True)
        if self._live and self.replies.unused and not self._has_asked_model:
            logger.warning("The recording has calls to the agent's model, and none came through the gateway now.")
        if not (self.divergence or session.refusal) and self._has_skipped_its_model(by_step=session.step_count):
            problem = _BYPASS if session.status == "completed" else _FAILED_FIRST + self._launcher.describe_ending()
            session.refusal = InputError(problem)

    def recorded_findings(self, answer: str | None) -> RecordedFindings:
        return partial(self._recorded_finding, self._pipeline.log.stored_answer(answer))

    def _has_skipped_its_model(self, by_step: int) -> bool:
        """Whether the agent has skipped a model call that the recording has by this step.

        An agent that has used the gateway may stop short of a recorded call, but not go past it.
        """
        last = by_step - 1 if self._has_asked_model else by_step
        return not self._live and any(call.after_step <= last for call in self.replies.unused.values())

    def _recorded_finding(self, answer: str | None, question: str, reads_answer: bool) -> Finding | None:
        """Return the recorded finding for a check's question if it still applies, or else None."""
        if self._live and self._matcher.renamed:
            return None
        recorded, said = (
            self._recording.outcome.answer,
            self._pipeline.log.store.dialogue.utterances(self._pipeline.log.key),
        )
        then, now = (
            [each.model_dump(exclude={"started"}) for each in side] for side in (self._recording.utterances, said)
        )
        if self.steps.has_diverged or not self.steps.has_every_write or (reads_answer and self.steps.unused):
            missing = [step.model_dump(include={"server", "tool", "arguments"}) for step in self.steps.unused]
            what, changes = "the agent made fewer calls", diff(missing, [])
        elif reads_answer and not self._matcher.same(recorded, answer):
            what, changes = "the agent's answer differs", diff(recorded, answer)
        elif reads_answer and max(len(then), len(now)) > _ONE_EXCHANGE and not self._matcher.same(then, now):
            what, changes = "the conversation differs", diff(then, now)
        elif finding := next((found for found in self._recording.findings if found.question == question), None):
            return finding
        else:
            what, changes = "the check has changed", ""
        self.unanswered = Divergence(
            what=f"A check needs {'the judge' if reads_answer else 'a new probe'}, since {what}.", diff=changes
        )
        return None
