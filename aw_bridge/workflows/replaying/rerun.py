"""One episode in which a recording answers, for as long as the agent does what it did then."""

import logging
from collections.abc import Mapping
from typing import Any

import anyio

from aw_bridge.engine.admission import recordable
from aw_bridge.engine.episode import EpisodeFinishedError
from aw_bridge.engine.errors import InputError
from aw_bridge.engine.evidence import Recall
from aw_bridge.engine.model_calls import ModelCall
from aw_bridge.engine.steps import Finding, Record, Step, Summary
from aw_bridge.engine.values import JSON
from aw_bridge.workflows.replaying.likeness import Likeness, diff
from aw_bridge.workflows.replaying.recording import Recording
from aw_bridge.workflows.replaying.replies import Replies
from aw_bridge.workflows.replaying.tape import Tape
from aw_bridge.workflows.running.attempt import Attempt
from aw_bridge.workflows.running.logbook import StoreLogbook
from aw_bridge.workflows.running.stage import Stage

_BYPASS = (
    "The agent bypassed the gateway: the recording has a call to its model here, and none came. It has to use an API "
    "that the gateway records, through a library that the hook knows or at OPENAI_BASE_URL or ANTHROPIC_BASE_URL. "
    "If it no longer asks its model here, use --live."
)
_FAILED_FIRST = "The agent failed before a recorded model call, either by itself or because it bypassed the gateway."
logger = logging.getLogger(__name__)


class Divergence(Record):
    what: str
    """A sentence that says where the agent left the recording."""
    diff: str


class Rerun(Attempt):
    def __init__(self, stage: Stage, log: StoreLogbook, recording: Recording, *, live: bool) -> None:
        super().__init__(stage, log)
        self._episode = log.episode
        self.divergence: Divergence | None = None
        """The first."""
        self.unanswered: Divergence | None = None
        """Why a check may have had to ask a model."""
        self._recording = recording
        self._live = live
        self._likeness = Likeness(recording)
        self.tape = Tape(recording, self._likeness.same)
        self._replies = Replies(recording, self._likeness)
        self._has_asked_model = False
        self._logging = anyio.Lock(fast_acquire=True)

    async def _step(self, server: str, tool: str, arguments: Mapping[str, Any] | None) -> Step:
        given = self._masker.known(recordable({} if arguments is None else dict(arguments)))
        # A first model call that came after some steps may be parallel to them, so only a miss or the end shows it.
        if self._has_skipped_its_model(by_step=0):
            self.refuse(InputError(_BYPASS))
        elif step := await self.tape.take(server, tool, given):
            await self._log(is_over=False)
            return self._likeness.updated(step)
        elif self._has_skipped_its_model(by_step=self._step_count):
            self.refuse(InputError(_BYPASS))
        else:
            self._leave_the_tape({"server": server, "tool": tool, "arguments": given})
        if self.status is not None:
            raise EpisodeFinishedError("The replay has ended.")
        await self._log(is_over=True)
        return await super()._step(server, tool, arguments)

    async def _log(self, *, is_over: bool) -> None:
        async with self._logging:
            for step in self.tape.to_log(is_over=is_over):
                # What is live has to go on from what the agent sends now. Otherwise the log is the recorded one.
                logged = await self._episode._repeat(self._likeness.updated(step) if self._live else step)
                self._step_count = logged.number

    def _leave_the_tape(self, call: JSON) -> None:
        if expected := next(iter(self.tape.unused), None):
            recorded = expected.model_dump(include=set(call))
            self._diverge(f"Step {expected.number} differs from the recording.", recorded, call)
        elif not self._ends_as_it_was_cut_off():
            self._diverge("The agent made a call after the last one that was recorded.", None, call)

    def _ends_as_it_was_cut_off(self) -> bool:
        outcome = self._recording.outcome
        if is_cut_off := outcome.status == "truncated" and not (self._live or self.tape.unused):
            self.end("truncated", next(iter(outcome.problems), None))
        return is_cut_off

    def _diverge(self, what: str, recorded: Any, now: Any) -> None:
        if self.status is None:
            self.contacted = True
            self.divergence = self.divergence or Divergence(what=what, diff=diff(recorded, now))
            if not self._live:
                self.end("truncated", "it left the recording")

    def recorded(self, api: str, request: JSON) -> ModelCall | None:
        self._has_asked_model = True
        asked = api, self._masker.known(request), self._plan.policy_model
        if self.status is None and (exchange := self._replies.take(*asked)):
            if exchange.status is None and not self._replies.unused and self._ends_as_it_was_cut_off():
                return None  # the time ran out during this call
            return exchange.as_call()
        is_same_model = self._plan.policy_model == self._recording.settings.policy_model
        if self._replies.unused or not (is_same_model and self._ends_as_it_was_cut_off()):
            self._diverge(*self._replies.difference(*asked))
        return None

    async def _finish(self, recall: Recall | None = None) -> Summary:
        await self._log(is_over=True)
        if self._live and self._replies.unused and not self._has_asked_model:
            logger.warning("The recording has calls to the agent's model, and none came through the gateway now.")
        if not (self.divergence or self.refusal) and self._has_skipped_its_model(by_step=self._step_count):
            self.refusal = InputError(_BYPASS if self.status == "completed" else _FAILED_FIRST + self.last_words)
        return await super()._finish(self._recall)

    def _has_skipped_its_model(self, by_step: int) -> bool:
        """One that has used the gateway may stop short of a call, but not go past it."""
        last = by_step - self._has_asked_model
        return not self._live and any(exchange.after_step <= last for exchange in self._replies.unused.values())

    def _recall(self, question: str, reads_answer: bool) -> Finding | None:
        if self._live and self._likeness.renamed:
            return None
        recorded, answer = self._recording.outcome.answer, self._episode.stored_answer(self._answer())
        if self.tape.is_left or not self.tape.has_every_write or (reads_answer and self.tape.unused):
            missing = [step.model_dump(include={"server", "tool", "arguments"}) for step in self.tape.unused]
            what, changes = "the agent made fewer calls", diff(missing, [])
        elif reads_answer and answer != recorded:
            what, changes = "the agent's answer differs", diff(recorded, answer)
        elif finding := next((found for found in self._recording.findings if found.question == question), None):
            return finding
        else:
            what, changes = "the check has changed", ""
        self.unanswered = Divergence(
            what=f"A check needs {'the judge' if reads_answer else 'a new probe'}, since {what}.", diff=changes
        )
        return None
