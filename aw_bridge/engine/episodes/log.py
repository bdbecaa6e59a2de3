"""One episode's log in the store. Everything that it writes is masked first."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio

from aw_bridge.engine.domain.validation import recordable
from aw_bridge.engine.log.agent_start import AgentStart, SideCall
from aw_bridge.engine.log.masking import masked_call, masked_real_step, masked_record, masked_side_call
from aw_bridge.engine.log.model_calls import ModelCall, Output
from aw_bridge.engine.log.step_draft import StepDraft, StepHeader
from aw_bridge.engine.log.steps import Step, Summary
from aw_bridge.engine.log.utterances import Utterance
from aw_bridge.engine.store.store import Entry, Progress, Store
from aw_bridge.engine.world.world import World
from aw_bridge.util.errors import InputError, StoreError
from aw_bridge.util.limits import MAX_STEPS
from aw_bridge.util.values import clean_text, shorten

GAVE_UP = "the client gave up while the world model was working. Raise the client's tool timeout"
_LOST = "a call was lost, because its server was killed or the store could not be written"
_STORED_ANSWER_CHARS = 256_000


class ConflictError(InputError):
    """The request does not fit what has happened to the episode so far."""


class EpisodeFinishedError(ConflictError):
    """The episode has ended and takes no more calls."""


class StepLimitError(ConflictError):
    """The episode has as many steps as its `max_steps` allows."""


def simulator_error_text(reason: object) -> str:
    """Return the message that tells an agent that the simulator failed, and why."""
    cause = shorten(clean_text(str(reason)), 2000).rstrip(".")
    return f"aw-bridge simulator error (not caused by this call): {cause}{'' if cause.endswith('?') else '.'}"


class EpisodeLog:
    """Reads and writes one episode in the store. Several processes may each have a log of the same episode."""

    def __init__(self, entry: Entry, world: World, store: Store) -> None:
        self.id, self.key, self.store = entry.summary.id, entry.key, store
        self.masker = store.masker.copy()
        """Keeps secrets out of the store, and out of the requests to the episode's models."""
        # Values in the world itself, such as a test token, stay unmasked so that steps still match its checks.
        self.step_masker = self.masker.except_in(lambda: world.stored)
        self.pending_call = store.pending_call(entry)
        self.has_real_results = False
        """Whether real servers answer the calls. If so, anything that looks like a secret is masked too."""
        self.on_step: Callable[[Step], None] = lambda step: None
        """Is called with every step in order, whichever process wrote it."""
        self._max_steps = entry.summary.max_steps
        self._step_count = 0
        self._unmasked_utterances: list[Utterance] = []
        self._has_lost_a_call = False
        """Remembers a lost call in memory, in case the store could not even note that the call was pending."""

    def summary(self) -> Summary:
        return self.store.entry(self.key).summary

    def commit(
        self, server: str, tool: str, arguments: Any, started: float, draft: StepDraft, call_id: str | None = None
    ) -> Step:
        """Store the next step. The caller holds the lock."""
        header = StepHeader(self._step_count + 1, server, shorten(clean_text(tool), 500), recordable(arguments))
        step = draft.as_step(header, started)
        stored = masked_real_step(step, self.masker) if self.has_real_results else masked_record(step, self.step_masker)
        self.store.append(self.key, stored, call_id)
        self.pending_call.clear()
        self._add(step.detached())  # the caller may change what it is handed
        return step

    def step_with_id(self, call_id: str, server: str, tool: str, arguments: Any) -> Step | None:
        """Return the step that this call has made before, or None. Raises ConflictError if another call had its id."""
        step = self.store.step_with_id(self.key, call_id)
        call = [server, shorten(clean_text(tool), 500), recordable(arguments)]
        if step and [step.server, step.tool, step.arguments] not in (call, self.step_masker.mask_known(call)):
            raise ConflictError(f"The id {call_id!r} belongs to step {step.number}, which was another call.")
        return step

    def add_model_call(self, call: ModelCall) -> ModelCall:
        """Store one of the agent's calls to its own model, and return it as it was stored."""
        stored = masked_call(call, self.masker.mask_likely if self.has_real_results else self.masker.mask_known)
        self.store.agents.add_call(self.key, stored)
        return stored

    def add_utterance(self, said: Utterance) -> None:
        """Store a turn of the user or a reply of the agent. A turn has to stay usable, since a replay repeats it."""
        text = clean_text(said.text)
        stored = self.masker.mask_known(text) if said.role == "user" else self.stored_answer(text)
        self.store.dialogue.add(self.key, said.model_copy(update={"text": stored}))
        self._unmasked_utterances.append(said.model_copy(update={"text": text}))

    def utterances(self) -> list[Utterance]:
        """Return the conversation, with its secrets unmasked if this log wrote all of it."""
        stored = self.store.dialogue.utterances(self.key)
        return self._unmasked_utterances if len(self._unmasked_utterances) == len(stored) else stored

    def keep_output(self, output: Output) -> None:
        """Store what the agent printed."""
        self.store.agents.keep_output(self.key, Output(**self.masker.mask_likely(output.model_dump())))

    def keep_start(self, start: AgentStart, side_calls: Sequence[SideCall]) -> None:
        """Store how the agent was started, and its requests for embeddings and the like."""
        mask = self.masker.mask_likely if self.has_real_results else self.masker.mask_known
        masked = [masked_side_call(call, mask, self.masker) for call in side_calls]
        self.store.agents.keep_start(self.key, start, masked)

    def mark_invalid(self, reason: str) -> None:
        """Make the episode a simulator error, since it says nothing about the agent."""
        self.store.mark_failed(self.key, self.masker.mask_known(clean_text(reason)))

    def stored_answer(self, answer: str | None) -> str | None:
        """Return the agent's answer as it is stored: with secrets masked, and its middle cut out if it is long."""
        if answer is None:
            return None
        # Cut first, since the search for secrets is slow, and again afterwards, in case that split one.
        return shorten(self.masker.mask_likely(shorten(answer, 2 * _STORED_ANSWER_CHARS)), _STORED_ANSWER_CHARS)

    @asynccontextmanager
    async def locked(self) -> AsyncIterator[Progress]:
        """Hold the episode's lock, having caught up with the steps that other processes added."""
        async with self.store.locks.hold(f"episode {self.key}"):
            if self._has_lost_a_call or self.pending_call.exists():
                self.mark_invalid(simulator_error_text(_LOST))
                self.pending_call.clear()
                self._has_lost_a_call = False
            progress = self.store.progress(self.key)
            if progress.step_count > self._step_count:
                for step in self.store.steps(self.key, after=self._step_count):
                    self._add(step)
            yield progress

    @asynccontextmanager
    async def next_call(self) -> AsyncIterator[Progress]:
        """Hold the lock for one simulated call. If that call is lost or cancelled, the episode becomes invalid."""
        try:
            async with self.locked() as progress:
                yield progress
        except StoreError:
            self._has_lost_a_call = True
            with suppress(StoreError):
                self.store.check()
                self.mark_invalid(simulator_error_text(_LOST))
            raise
        except anyio.get_cancelled_exc_class():
            # This includes a call that was still waiting for the lock. It leaves no step, but our slowness lost it too.
            self.mark_invalid(simulator_error_text(GAVE_UP))
            raise

    def require_room(self, progress: Progress) -> None:
        """Raise InputError unless the episode takes another step."""
        if progress.step_count == self._max_steps:
            raise StepLimitError(f"The limit of {self._max_steps:,} tool calls has been reached.")
        if progress.is_finished:
            raise EpisodeFinishedError(f"Episode {self.id} has finished. Use another episode id, or fork it.")
        if progress.step_count >= MAX_STEPS:
            raise InputError(f"Episode {self.id} has {MAX_STEPS:,} steps, which is the limit. Finish it.")

    def _add(self, step: Step) -> None:
        self.on_step(step)
        self._step_count += 1
