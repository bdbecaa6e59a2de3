"""Getting a usable observation from the world model, and never asking it the same thing twice."""

import copy
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

import anyio

from aw_bridge.engine.domain.domain import Domain
from aw_bridge.engine.domain.outcome import Outcome, from_observation
from aw_bridge.engine.log.masking import MaskedModel, masked_record
from aw_bridge.engine.log.steps import Compaction, Record, Usage
from aw_bridge.engine.results.reading import UnclearOutcomeError, UnusableReplyError
from aw_bridge.engine.state.known import Known
from aw_bridge.engine.store.store import Store
from aw_bridge.engine.world.call import Call
from aw_bridge.engine.world_model import outcome_question
from aw_bridge.engine.world_model.prompt import Prompt
from aw_bridge.engine.world_model.state_context import ShownState
from aw_bridge.engine.world_model.style import PromptStyle
from aw_bridge.engine.world_model.window import Limits, Window
from aw_bridge.models.deadline import model_deadline
from aw_bridge.models.messages import fingerprint_of, searchable
from aw_bridge.models.model import Message, Model, Reply, Request, SchemaRefusedError
from aw_bridge.models.settings import ModelSettings
from aw_bridge.util.errors import ModelError
from aw_bridge.util.secrets.masker import Masker
from aw_bridge.util.values import JSON, clean_text, derive_seed, digest, shorten


class _Accepted(Record):
    """A reply that passed validation, in the form in which the store caches it."""

    observation: str
    reasoning: str | None
    told: ShownState
    compaction: Compaction | None
    """Set only if this request made a new compaction, since a summary is long."""
    chars_per_token: float | None
    reminder: str = ""
    failed: bool | None = None
    """Whether the model said that the call failed, if it had to be asked."""


@dataclass(frozen=True)
class Prediction:
    """The world model's answer to a call, with what it was shown and what it cost."""

    outcome: Outcome
    shown_state: ShownState
    reminder: str
    compaction: Compaction | None
    usage: Usage
    request: str
    """The digest under which the reply is cached."""


@dataclass(frozen=True)
class PredictionRequest:
    """A call that the model has to answer."""

    domain: Domain
    call: Call
    known: Callable[[], Known]
    """Returns a fresh draft of the known state, so that a reply which proves unusable leaves no trace."""
    prompt: Prompt
    seed: int
    chars_per_token: float | None
    episode: int | None
    unmasked: Callable[[str], str] = str
    """Restores any secret that the model has echoed in its masked form."""

    def outcome(self, observation: str, failed: bool | None = None) -> Outcome:
        """Read an observation as the call's outcome.

        Raises UnclearOutcomeError if `failed` is None and the observation does not show whether the call failed.
        """
        known = self.known()
        known.failed = failed
        return from_observation(self.domain, self.call, self.unmasked(observation), known)


class Predictor:
    """Asks the world model, retries unusable replies, and caches the accepted ones in the store."""

    def __init__(
        self, model: Model, style: PromptStyle, settings: ModelSettings, store: Store, *, is_stand_in: bool = False
    ) -> None:
        self.model = model
        self.is_stand_in = is_stand_in
        """Whether the model answers only because the user named none. If so, an episode with a guess gets no score."""
        self.style = style
        self._settings = settings
        self._store = store
        self._limits = Limits()
        self._masker = Masker()

    def masked_by(self, masker: Masker) -> "Predictor":
        """Return a predictor for one episode, which neither sends nor stores that episode's secrets."""
        masked = copy.copy(self)
        masked.model, masked._masker = MaskedModel(self.model, masker), masker
        return masked

    async def predict(self, question: PredictionRequest) -> Prediction:
        """Return the cached prediction for a request, or else ask the model. Raises ModelError if that fails."""
        # The reply is cached under the first attempt's request, so that failed attempts are not repeated either.
        prompt = question.prompt
        fingerprint = fingerprint_of(messages := self.messages(question))
        if self._masker.may_be_in(searchable(messages)):
            question = replace(question, unmasked=self._masker.restorer(message["content"] for message in messages))
        key = digest(self.model.identity, fingerprint, self.sampling(question), question.seed)
        began = anyio.current_time()
        async with self._store.locks.hold(f"request {key}"):
            if cached := self._cached(key, question):
                return cached
            # Waiting for an identical request has no deadline, since that one may be in a long queue.
            # If it failed, the time spent waiting counts against this request.
            with model_deadline(began + self._settings.timeout - anyio.current_time()):
                reported = None if self._settings.context_length else await self.model.context_length()
                context = self._settings.context_length or reported
                context = context or (prompt.compaction.context_length if prompt.compaction else None)
                window = Window(self.model, prompt, context, bool(reported), self._limits, question.chars_per_token)
                accepted, outcome = await self._ask(window, question, fingerprint)
                self._store.keep_reply(key, masked_record(accepted, self._masker).model_dump_json())
                return self._prediction(key, accepted, outcome, window.replies)
        raise ModelError(f"{self.model.name} gave no answer in {self._settings.timeout:g} s (see --model-timeout)")

    def messages(self, question: PredictionRequest) -> list[Message]:
        """Return the messages of the first attempt, as they are sent if they fit the context."""
        return question.prompt.messages(self._reminder(question))

    def sampling(self, question: PredictionRequest) -> JSON:
        """Return the sampling fields for a request."""
        return self.style.sampling(self._settings, question.prompt.primer)

    def _cached(self, key: str, question: PredictionRequest) -> Prediction | None:
        if (body := self._store.reply(key)) is None:
            return None
        accepted = _Accepted.model_validate_json(body)
        try:
            return self._prediction(key, accepted, question.outcome(accepted.observation, accepted.failed), [])
        except UnusableReplyError:
            return None  # validation has become stricter since the reply was cached

    async def _ask(self, window: Window, question: PredictionRequest, fingerprint: str) -> tuple[_Accepted, Outcome]:
        problem = None
        for attempt in range(self._settings.attempts):
            seed = derive_seed(question.seed, fingerprint, attempt)
            request = Request(messages=[], seed=seed, episode=question.episode, **self.sampling(question))
            reply = await self._send(window, request, question, problem)
            try:
                reasoning, observation = read_reply(reply, self.style)
                try:
                    outcome, failed = question.outcome(observation), None
                except UnclearOutcomeError as unclear:
                    failed = await self._ask_if_it_failed(window, request, question.call, unclear, is_retry=attempt > 0)
                    outcome = question.outcome(observation, failed)
            except UnusableReplyError as error:
                problem = shorten(clean_text(str(error)), 600) or "no reason given"
                continue
            accepted = _Accepted(
                observation=observation,
                reasoning=reasoning,
                told=window.prompt.shown_state,
                compaction=None if window.prompt.compaction == question.prompt.compaction else window.prompt.compaction,
                chars_per_token=window.chars_per_token,
                reminder=window.reminder,
                failed=failed,
            )
            return accepted, outcome
        raise ModelError(f"{self.model.name} gave no usable reply in {self._settings.attempts} attempts: {problem}")

    async def _ask_if_it_failed(
        self, window: Window, request: Request, call: Call, unclear: UnclearOutcomeError, *, is_retry: bool
    ) -> bool:
        """Ask the model whether a call failed, and raise `unclear` if it does not say.

        The reply is added to the window's replies, so that its cost is counted.
        """
        side_window = replace(window, prompt=outcome_question.outcome_prompt(call, unclear))
        request = replace(request, episode=None, temperature=0 if self.style.compact else request.temperature)
        reply = None
        if is_retry:
            with suppress(SchemaRefusedError):
                reply = await side_window.ask(replace(request, schema=outcome_question.SCHEMA), "")
        said = read_reply(reply or await side_window.ask(request, ""), self.style)[1]
        if (failed := outcome_question.says_it_failed(said)) is None:
            raise unclear
        return failed

    async def _send(self, window: Window, request: Request, question: PredictionRequest, problem: str | None) -> Reply:
        # Only retries are constrained: under a schema, a model seldom predicts the failure that it would otherwise.
        if problem and (schema := question.domain.reply_schema(question.call, question.known())):
            reminder = self._reminder(question, constrained=True, problem=problem)
            # Servers refuse some valid schemas. The reply is validated either way, so a looser constraint will do.
            for constraint in (schema, {"type": "object"}):
                with suppress(SchemaRefusedError):
                    return await window.ask(replace(request, schema=constraint), reminder)
        return await window.ask(request, self._reminder(question, problem=problem))

    def _reminder(self, question: PredictionRequest, *, constrained: bool = False, problem: str | None = None) -> str:
        return self.style.reminder(question.prompt.hints, constrained, problem)

    def _prediction(self, key: str, accepted: _Accepted, outcome: Outcome, replies: list[Reply]) -> Prediction:
        usage = Usage.of(
            self.model.name,
            replies,
            compact=self.style.compact,
            chars_per_token=accepted.chars_per_token,
            reasoning=accepted.reasoning,
        )
        return Prediction(outcome, accepted.told, accepted.reminder, accepted.compaction, usage, key)


def read_reply(reply: Reply, style: PromptStyle) -> tuple[str | None, str]:
    """Split a reply into its reasoning and its observation. Raises UnusableReplyError."""
    if reply.finish_reason in ("length", "content_filter", "abort", "error"):
        raise UnusableReplyError(f"the reply was cut off (finish_reason {reply.finish_reason!r})")
    reasoning = clean_text(reply.reasoning) if reply.reasoning else None
    reasoning, observation = (None, None) if reply.text is None else style.read(clean_text(reply.text), reasoning)
    if observation is None:
        raise UnusableReplyError("the reply held no observation")
    return reasoning, observation
