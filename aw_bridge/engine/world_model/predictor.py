"""Getting a usable observation from the world model, and never asking it the same thing twice."""

import json
from contextlib import suppress
from dataclasses import dataclass, replace

import anyio

from aw_bridge.engine.domain import Domain, UnusableReplyError
from aw_bridge.engine.errors import ModelError
from aw_bridge.engine.steps import Call, Compaction, Record, Usage
from aw_bridge.engine.store.store import Store
from aw_bridge.engine.values import JSON, clean, clean_text, derive_seed, digest, shorten
from aw_bridge.engine.world import ModelSettings, State
from aw_bridge.engine.world_model.backend import Model, Reply, Request, SchemaRefusedError
from aw_bridge.engine.world_model.prompt import Prompt
from aw_bridge.engine.world_model.styles import Style, style_for
from aw_bridge.engine.world_model.window import Limits, Window

# Clients reject an SSE event of over 1 MiB, and some transports escape all that is not ASCII.
MAX_RESULT_BYTES = 1_000_000


class _Accepted(Record):
    """A reply that passed its checks, as the store shares it."""

    observation: str
    reasoning: str | None
    compaction: Compaction | None
    chars_per_token: float | None


@dataclass(frozen=True)
class Prediction:
    result: JSON
    observation: str
    compaction: Compaction | None
    usage: Usage
    request: str


@dataclass(frozen=True)
class Question:
    """A call that the model has to answer."""

    domain: Domain
    call: Call
    state: State
    prompt: Prompt
    seed: int
    chars_per_token: float | None


class Predictor:
    def __init__(self, model: Model, settings: ModelSettings, store: Store) -> None:
        self.model = model
        self.style = style_for(model.name, settings)
        self._sampling = self.style.sampling(settings)
        self._settings = settings
        self._store = store
        self._learnt = Limits()

    async def predict(self, question: Question) -> Prediction:
        # The reply is shared under the first attempt's request, so that failed attempts are not repeated either.
        prompt = question.prompt
        fingerprint = digest(prompt.messages(self._reminder(question)))
        request = digest(self.model.name, fingerprint, self._sampling, question.seed)
        with anyio.move_on_after(self._settings.timeout):
            async with self._store.locks.hold(f"request {request}"):
                if shared := self._shared(request, question):
                    return shared
                context = self._settings.context_length or await self.model.context_length()
                context = context or (prompt.compaction.context_length if prompt.compaction else None)
                window = Window(self.model, prompt, context, self._learnt, question.chars_per_token)
                accepted, result = await self._ask(window, question, fingerprint)
                self._store.keep_reply(request, accepted.model_dump_json())
                return self._prediction(request, accepted, result, window.replies)
        raise ModelError(f"{self.model.name} gave no answer in {self._settings.timeout:g} s (see --model-timeout)")

    def _shared(self, request: str, question: Question) -> Prediction | None:
        if (body := self._store.reply(request)) is None:
            return None
        accepted = _Accepted.model_validate_json(body)
        try:
            return self._prediction(request, accepted, _checked(question, accepted.observation), [])
        except UnusableReplyError:
            return None  # the checks have become stricter since

    async def _ask(self, window: Window, question: Question, fingerprint: str) -> tuple[_Accepted, JSON]:
        problem = None
        for attempt in range(self._settings.attempts):
            request = Request(messages=[], seed=derive_seed(question.seed, fingerprint, attempt), **self._sampling)
            reply = await self._send(window, request, question, problem)
            try:
                reasoning, observation = _read(reply, self.style)
                result = _checked(question, observation)
            except UnusableReplyError as error:
                problem = shorten(clean_text(str(error)), 600) or "no reason given"
                continue
            accepted = _Accepted(
                observation=observation,
                reasoning=reasoning,
                compaction=window.prompt.compaction,
                chars_per_token=window.chars_per_token,
            )
            return accepted, result
        raise ModelError(f"{self.model.name} gave no usable reply in {self._settings.attempts} attempts: {problem}")

    async def _send(self, window: Window, request: Request, question: Question, problem: str | None) -> Reply:
        # Only retries are constrained: under a schema, a model seldom predicts the failure that it would otherwise.
        if problem and (schema := question.domain.reply_schema(question.call)):
            reminder = self._reminder(question, constrained=True, problem=problem)
            # Servers refuse some valid schemas. The reply is validated either way, so a looser constraint will do.
            for constraint in (schema, {"type": "object"}):
                with suppress(SchemaRefusedError):
                    return await window.ask(replace(request, schema=constraint), reminder)
        return await window.ask(request, self._reminder(question, problem=problem))

    def _reminder(self, question: Question, *, constrained: bool = False, problem: str | None = None) -> str:
        return self.style.reminder(question.call, question.state, question.prompt.turns, constrained, problem)

    def _prediction(self, request: str, accepted: _Accepted, result: JSON, replies: list[Reply]) -> Prediction:
        usage = Usage(
            model=self.model.name,
            compact=self.style.compact,
            requests=len(replies),
            prompt_tokens=sum(reply.prompt_tokens for reply in replies),
            cached_tokens=sum(reply.cached_tokens for reply in replies),
            completion_tokens=sum(reply.completion_tokens for reply in replies),
            chars_per_token=accepted.chars_per_token,
            reasoning=accepted.reasoning,
        )
        return Prediction(result, accepted.observation, accepted.compaction, usage, request)


def _read(reply: Reply, style: Style) -> tuple[str | None, str]:
    if reply.finish_reason in ("length", "content_filter", "abort", "error"):
        raise UnusableReplyError(f"the reply was cut off (finish_reason {reply.finish_reason!r})")
    reasoning = clean_text(reply.reasoning) if reply.reasoning else None
    reasoning, observation = (None, None) if reply.text is None else style.read(clean_text(reply.text), reasoning)
    if observation is None:
        raise UnusableReplyError("the reply held no observation")
    return reasoning, observation


def _checked(question: Question, observation: str) -> JSON:
    """The result for an observation, if every client can take it."""
    try:
        result: JSON = clean(question.domain.read(question.call, observation))
    except ValueError as error:
        raise UnusableReplyError(f"the observation is not plain JSON: {error}") from None
    if (size := len(json.dumps(result))) > MAX_RESULT_BYTES:
        raise UnusableReplyError(f"the result is too large ({size:,} bytes; clients take {MAX_RESULT_BYTES:,})")
    return result
