"""The model that writes generated content. What it writes is checked, and asked for again if it is of no use."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

from aw_bridge.engine.domain import agentworld
from aw_bridge.engine.results.reading import UnusableReplyError
from aw_bridge.models.deadline import model_deadline
from aw_bridge.models.model import Message, Model, Reply, Request, SchemaRefusedError
from aw_bridge.models.settings import ModelSettings
from aw_bridge.util.errors import ModelError
from aw_bridge.util.values import JSON, clean_text, derive_seed, parse_container, to_json

_ASSUMED_CONTEXT = 32_768
_MOST_TOKENS = 8192
_Read = TypeVar("_Read")


class Brief(NamedTuple):
    role: str
    examples: Sequence[tuple[str, JSON]]
    """Each a question and its reply."""
    question: str
    schema: JSON

    @property
    def messages(self) -> list[Message]:
        messages = [Message(role="system", content=self.role)]
        for question, reply in self.examples:
            messages += [Message(role="user", content=question), Message(role="assistant", content=to_json(reply))]
        return [*messages, Message(role="user", content=agentworld.without_control_tokens(self.question))]


class Author:
    def __init__(self, model: Model, settings: ModelSettings) -> None:
        self.model = model
        self.timeout = settings.timeout
        self.replies = 0
        self.unusable = 0
        self._settings = settings

    async def ask(self, brief: Brief, read: Callable[[JSON], _Read], *seed: Any) -> _Read:
        """`read` raises ValueError or UnusableReplyError. The latter is raised when no attempt is left."""
        problem = ""
        for attempt in range(self._settings.attempts):
            reply = await self._complete(brief, derive_seed(*seed, attempt))
            self.replies += 1
            try:
                return read(_object_in(reply))
            except (UnusableReplyError, ValueError) as error:
                self.unusable += 1
                problem = str(error)
        raise UnusableReplyError(problem)

    async def _complete(self, brief: Brief, seed: int) -> Reply:
        settings = self._settings
        with model_deadline(self.timeout):
            context = settings.context_length or await self.model.context_length() or _ASSUMED_CONTEXT
            room = min(settings.max_tokens or _MOST_TOKENS, context // 4)
            # The world's own temperature is for answering calls. Proposals have to differ from each other.
            request = Request(brief.messages, 0.7, 0.95, 40, room, seed, brief.schema)
            with suppress(SchemaRefusedError):
                return await self.model.complete(request)
            return await self.model.complete(replace(request, schema=None))
        raise ModelError(f"{self.model.name} gave no answer in {self.timeout:g} s")


def _object_in(reply: Reply) -> JSON:
    if reply.finish_reason == "length":
        raise UnusableReplyError("the reply was cut off")
    text = agentworld.split_reasoning(clean_text(reply.text or ""))[1]
    if not isinstance(value := parse_container(text[text.find("{") : text.rfind("}") + 1]), dict):
        raise UnusableReplyError("the reply is no JSON object")
    return value


def text(longest: int, shortest: int = 1) -> JSON:
    return {"type": "string", "minLength": shortest, "maxLength": longest}


def several(item: JSON, fewest: int, most: int) -> JSON:
    return {"type": "array", "items": item, "minItems": fewest, "maxItems": most}
