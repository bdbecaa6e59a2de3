"""The model that writes generated content. Its replies are checked, and requested again if they are unusable."""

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
_MAX_TOKENS = 8192
_Read = TypeVar("_Read")


class AuthorPrompt(NamedTuple):
    """A few-shot prompt for the author, with the JSON schema of the reply."""

    role: str
    examples: Sequence[tuple[str, JSON]]
    """Pairs of a question and its reply."""
    question: str
    schema: JSON

    @property
    def messages(self) -> list[Message]:
        messages = [Message(role="system", content=self.role)]
        for question, reply in self.examples:
            messages += [Message(role="user", content=question), Message(role="assistant", content=to_json(reply))]
        return [*messages, Message(role="user", content=agentworld.without_control_tokens(self.question))]


class Author:
    """Asks a model for JSON objects, and counts its replies and the unusable ones among them."""

    def __init__(self, model: Model, settings: ModelSettings) -> None:
        self.model = model
        self.timeout = settings.timeout
        self.replies = 0
        self.unusable = 0
        self._settings = settings

    async def ask(self, prompt: AuthorPrompt, read: Callable[[JSON], _Read], *seed: Any) -> _Read:
        """Ask the model, and return what `read` makes of its reply.

        If `read` raises ValueError or UnusableReplyError, the model is asked again. When no attempt is left, this
        raises UnusableReplyError.
        """
        problem = ""
        for attempt in range(self._settings.attempts):
            reply = await self._complete(prompt, derive_seed(*seed, attempt))
            self.replies += 1
            try:
                return read(_object_in(reply))
            except (UnusableReplyError, ValueError) as error:
                self.unusable += 1
                problem = str(error)
        raise UnusableReplyError(problem)

    async def _complete(self, prompt: AuthorPrompt, seed: int) -> Reply:
        settings = self._settings
        with model_deadline(self.timeout):
            context = settings.context_length or await self.model.context_length() or _ASSUMED_CONTEXT
            max_tokens = min(settings.max_tokens or _MAX_TOKENS, context // 4)
            # The world's own temperature is for answering calls. Proposals have to differ from each other.
            request = Request(prompt.messages, 0.7, 0.95, 40, max_tokens, seed, prompt.schema)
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


def text_schema(longest: int, shortest: int = 1) -> JSON:
    return {"type": "string", "minLength": shortest, "maxLength": longest}


def array_schema(item: JSON, fewest: int, most: int) -> JSON:
    return {"type": "array", "items": item, "minItems": fewest, "maxItems": most}
