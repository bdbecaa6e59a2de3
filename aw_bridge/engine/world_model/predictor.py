"""Getting a usable observation from the world model, and never asking it the same thing twice."""

import re
from dataclasses import dataclass, replace
from typing import Any

import anyio

from aw_bridge.engine.domain import Domain, UnusableReplyError
from aw_bridge.engine.errors import ModelError
from aw_bridge.engine.steps import Call, Compaction, Record, Usage
from aw_bridge.engine.store.store import Store
from aw_bridge.engine.values import JSON, clean, clean_text, derive_seed, digest, shorten, to_json
from aw_bridge.engine.world import ModelSettings
from aw_bridge.engine.world_model import agentworld
from aw_bridge.engine.world_model.backend import Model, Reply, Request, SchemaRefusedError
from aw_bridge.engine.world_model.prompt import Prompt
from aw_bridge.engine.world_model.window import Window

MAX_RESULT_BYTES = 1_000_000  # clients reject an SSE event of over 1 MiB
_COMPACT_SAMPLING = {"temperature": 0.3, "top_p": 0.95, "top_k": 20, "max_tokens": 512}
_SIZE = re.compile(r"(?<![a-z0-9.])(\d+(?:\.\d+)?)([mb])(?![a-z0-9])")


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


def is_compact(name: str, settings: ModelSettings) -> bool:
    """By default: if the name gives a size under 4 billion parameters, or gives none and the model is embedded."""
    if settings.prompt != "auto":
        return settings.prompt == "compact"
    sizes = [float(size) / (1000 if unit == "m" else 1) for size, unit in _SIZE.findall(name.lower().split("/")[-1])]
    billions = max(sizes, default=0)
    return billions < 4 if billions > 0.01 else name.startswith("local:")  # a lone "1M" is a context length


def sampling(name: str, settings: ModelSettings) -> dict[str, Any]:
    defaults = _COMPACT_SAMPLING if is_compact(name, settings) else agentworld.SAMPLING
    return defaults | settings.model_dump(include=set(defaults), exclude_none=True)


class Predictor:
    def __init__(self, model: Model, settings: ModelSettings, store: Store) -> None:
        self.model = model
        self.compact = is_compact(model.name, settings)
        self._sampling = sampling(model.name, settings)
        self._settings = settings
        self._store = store

    async def predict(
        self, domain: Domain, call: Call, prompt: Prompt, seed: int, chars_per_token: float | None
    ) -> Prediction:
        # The reply is shared under the first attempt's request, so that failed attempts are not repeated either.
        schema = self._schema(domain, call, attempt=0)
        messages = prompt.messages(self._reminder(domain, call, schema, problem=None))
        fingerprint = digest(messages, schema)
        request = digest(self.model.name, fingerprint, self._sampling, seed)
        with anyio.move_on_after(self._settings.timeout):
            async with self._store.locks.hold(f"request {request}"):
                if shared := self._shared(request, domain, call):
                    return shared
                context = self._settings.context_length or await self.model.context_length()
                learnt = prompt.compaction.context_length if prompt.compaction else None
                window = Window(self.model, prompt, context or learnt, chars_per_token)
                accepted, result = await self._ask(window, domain, call, (seed, fingerprint))
                self._store.keep_reply(request, accepted.model_dump_json())
                return self._prediction(request, accepted, result, window.replies)
        raise ModelError(f"{self.model.name} gave no answer in {self._settings.timeout:g} s (see --model-timeout)")

    def _shared(self, request: str, domain: Domain, call: Call) -> Prediction | None:
        if (body := self._store.reply(request)) is None:
            return None
        accepted = _Accepted.model_validate_json(body)
        try:
            return self._prediction(request, accepted, _checked(domain, call, accepted.observation), [])
        except UnusableReplyError:
            return None  # the checks have become stricter since

    async def _ask(self, window: Window, domain: Domain, call: Call, seeds: tuple[int, str]) -> tuple[_Accepted, JSON]:
        problem = None
        for attempt in range(self._settings.attempts):
            request = Request(messages=[], seed=derive_seed(*seeds, attempt), **self._sampling)
            reply = await self._send(window, request, domain, call, attempt, problem)
            try:
                reasoning, observation = _read(reply)
                result = _checked(domain, call, observation)
            except UnusableReplyError as error:
                problem = shorten(str(error), 400)
                continue
            accepted = _Accepted(
                observation=observation,
                reasoning=reasoning,
                compaction=window.prompt.compaction,
                chars_per_token=window.chars_per_token,
            )
            return accepted, result
        raise ModelError(f"{self.model.name} gave no usable reply in {self._settings.attempts} attempts: {problem}")

    async def _send(
        self, window: Window, request: Request, domain: Domain, call: Call, attempt: int, problem: str | None
    ) -> Reply:
        if schema := self._schema(domain, call, attempt):
            reminder = self._reminder(domain, call, schema, problem)
            # Servers refuse some valid schemas. The reply is validated either way, so a looser constraint will do.
            for constraint in (schema, {"type": "object"}):
                try:
                    return await window.ask(replace(request, schema=constraint), reminder)
                except SchemaRefusedError:
                    continue
        prefill = agentworld.assistant_turn("") if self.compact else ""
        return await window.ask(replace(request, prefill=prefill), self._reminder(domain, call, None, problem))

    def _schema(self, domain: Domain, call: Call, attempt: int) -> JSON | None:
        # A small model hardly ever meets a schema unaided, so its first attempt is constrained too.
        return domain.reply_schema(call, self.compact) if attempt or self.compact else None

    def _reminder(self, domain: Domain, call: Call, schema: JSON | None, problem: str | None) -> str:
        if self.compact:
            return domain.hint(call)  # a small model would echo a complaint, not act on it
        reminder = agentworld.JSON_REMINDER if schema else agentworld.REMINDER
        return f"An earlier prediction for this turn was unusable: {problem}.\n{reminder}" if problem else reminder

    def _prediction(self, request: str, accepted: _Accepted, result: JSON, replies: list[Reply]) -> Prediction:
        usage = Usage(
            model=self.model.name,
            compact=self.compact,
            requests=len(replies),
            prompt_tokens=sum(reply.prompt_tokens for reply in replies),
            cached_tokens=sum(reply.cached_tokens for reply in replies),
            completion_tokens=sum(reply.completion_tokens for reply in replies),
            chars_per_token=accepted.chars_per_token,
            reasoning=accepted.reasoning,
        )
        return Prediction(result, accepted.observation, accepted.compaction, usage, request)


def _read(reply: Reply) -> tuple[str | None, str]:
    if reply.finish_reason in ("length", "content_filter", "abort", "error"):
        raise UnusableReplyError(f"the reply was cut off (finish_reason {reply.finish_reason!r})")
    text = clean_text(reply.text or "")
    reasoning, text = (clean_text(reply.reasoning), text) if reply.reasoning else agentworld.split_reasoning(text)
    observation = agentworld.read_observation(text)
    if observation is None:
        raise UnusableReplyError("the reply held no observation")
    return reasoning, observation


def _checked(domain: Domain, call: Call, observation: str) -> JSON:
    """The result for an observation, if every client can take it."""
    try:
        result: JSON = clean(domain.read(call, observation))
    except ValueError as error:
        raise UnusableReplyError(f"the observation is not plain JSON: {error}") from None
    if (size := len(to_json(result).encode())) > MAX_RESULT_BYTES:
        raise UnusableReplyError(f"the result is too large ({size:,} bytes; clients take {MAX_RESULT_BYTES:,})")
    return result
