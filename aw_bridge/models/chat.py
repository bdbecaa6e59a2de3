"""The Chat Completions wire format, as vLLM and its relatives speak it."""

import json
import logging
import re
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from email.utils import parsedate_to_datetime
from typing import Any, Self

from aw_bridge.models.model import ContextOverflowError, Message, Reply, Request, SchemaRefusedError
from aw_bridge.models.retry import TransientError
from aw_bridge.util.errors import ModelError
from aw_bridge.util.values import JSON, as_mapping, parse_seconds, shorten

logger = logging.getLogger(__name__)
_OPTIONAL = ("cache_control", "chat_template_kwargs", "top_k", "top_p", "seed", "temperature", "max_tokens")
"""The fields that a request can do without. If a refusal names several, they are dropped one at a time, in order."""
_NEWER_NAME = "max_completion_tokens"
_OVERFLOW = re.compile(
    r"context (?:length|window|size|limit)|context_length_exceeded|maximum model length|(?:prompt|input) is too long"
    r"|input tokens? (?:count.{0,20} )?exceed|`max_new_tokens` must be <=",
    re.IGNORECASE,
)
_LIMITS = [
    re.compile(pattern.replace("N", r"(\d{1,3}(?:,\d{3})+|\d{3,})"))
    for pattern in (
        r"(?:context (?:length|size|window)|model length|n_ctx)(?: is| of|\\?\"?:)?(?: only)? ?\(?N",  # vLLM, LM Studio
        r"configured limit of N",  # OpenAI
        r"tokens (?:>|\\u003e) N maximum",  # Anthropic
        r"context limit: \d+ \+ \d+ (?:>|\\u003e) N",  # Anthropic, with the room for the reply
        r"number of tokens allowed \(?N",  # Gemini
        r"N maximum context length",  # Mistral
        r"`max_new_tokens` must be <= N",  # Text Generation Inference
    )
]
_NO_CREDIT = re.compile(r"insufficient_quota|credit balance is too low")


class WrongServerError(ModelError):
    """This server will answer no request, though another might."""


class NotFoundError(WrongServerError):
    """The server has no such path or model."""


class RefusedError(ModelError):
    """The server rejects something in the request."""


@dataclass(frozen=True)
class _Quirks:
    """How requests have to be changed for one server."""

    refused: frozenset[str] = frozenset()
    wants_newer_name: bool = False
    max_output: int | None = None

    def adjusted_for(self, refusal: str, body: JSON) -> Self | None:
        """Return the quirks with the smallest change that may fix a refusal of this body, or None if none would."""
        name = _NEWER_NAME if self.wants_newer_name else "max_tokens"
        # Each provider words this differently, but all of them state the maximum that they allow.
        numbers = map(int, re.findall(r"\b\d{4,7}\b", refusal.partition(" answered ")[2]))
        if name in refusal and (allowed := max((n for n in numbers if n < body.get(name, 0)), default=None)):
            return replace(self, max_output=allowed)
        suggests_newer_name = _NEWER_NAME in refusal and re.search(r"(?i)unsupported|not supported|instead", refusal)
        if "max_tokens" in body and suggests_newer_name:
            return replace(self, wants_newer_name=True)
        sent = {*body, *(["cache_control"] if any(isinstance(m["content"], list) for m in body["messages"]) else [])}
        named = (field for field in (*_OPTIONAL, _NEWER_NAME) if field in sent and re.search(rf"\b{field}\b", refusal))
        return replace(self, refused=self.refused | {field}) if (field := next(named, None)) else None


class ChatSender:
    """Sends requests to one server, and changes or leaves out the optional fields that it turns out to refuse."""

    def __init__(self, model: str, send: Callable[[JSON], Awaitable[Reply]]) -> None:
        self._model = model
        self._send = send
        self._quirks = _Quirks()

    async def complete(self, request: Request) -> Reply:
        quirks = known = self._quirks
        while True:
            try:
                reply = await self._send(body := _body(self._model, request, quirks))
            except RefusedError as error:
                if (changed := quirks.adjusted_for(str(error), body)) is None:
                    raise (error if request.schema is None else SchemaRefusedError(str(error))) from None
                quirks = changed
                continue
            # Only now is it known that the field was the trouble, and not, say, a schema's property of that name.
            if quirks is not known:
                for field in sorted(quirks.refused - self._quirks.refused):
                    logger.warning("The model server refuses `%s`, so requests go without it.", field)
                self._quirks = quirks
            return reply


def _body(model: str, request: Request, quirks: _Quirks) -> JSON:
    is_marked = "claude" in model.lower() and "cache_control" not in quirks.refused
    body: JSON = {
        "model": model,
        "messages": _with_cache_marks(request.messages) if is_marked else request.messages,
        "temperature": request.temperature,
        "top_p": request.top_p,
        "top_k": request.top_k,
        _NEWER_NAME if quirks.wants_newer_name else "max_tokens": min(request.max_tokens, quirks.max_output or 2**31),
        "seed": request.seed,
    }
    if not request.may_think:
        body["chat_template_kwargs"] = {"enable_thinking": False}
    if request.schema is not None:
        schema = {"name": "observation", "schema": request.schema}
        body["response_format"] = {"type": "json_schema", "json_schema": schema}
    return {field: value for field, value in body.items() if field not in quirks.refused and value is not None}


def _with_cache_marks(messages: Sequence[Message]) -> list[Any]:
    """Add the cache marks that Claude needs, since it caches a prompt only up to a mark.

    One goes on the system message, which episodes share. The other goes just before the last turn, since the next step
    shares everything up to there.
    """
    marked: list[Any] = list(messages)
    lasting = [at for at, message in enumerate(messages[:-1]) if message["content"].strip()]
    for at in {*lasting[:1], *lasting[-1:]}:
        part = {"type": "text", "text": messages[at]["content"], "cache_control": {"type": "ephemeral"}}
        marked[at] = {"role": messages[at]["role"], "content": [part]}
    return marked


def read_reply(data: Any, where: str) -> Reply:
    """Parse a chat completion. Raises TransientError, naming the server as `where`, if `data` is not one."""
    try:
        choice = data["choices"][0]
        message, usage = choice["message"], data.get("usage") or {}
        text = message.get("content")
        if isinstance(text, list):
            text = "".join(part.get("text", "") for part in text)
        reasoning = message.get("reasoning") or message.get("reasoning_content")
        if not isinstance(text, str | None) or not isinstance(reasoning, str | None):
            raise TypeError
        cached, written = cache_counts(usage)
        return Reply(
            text=text,
            reasoning=reasoning,
            finish_reason=str(choice.get("finish_reason") or "stop"),
            prompt_tokens=_count(usage.get("prompt_tokens")),
            cached_tokens=cached,
            cache_write_tokens=written,
            completion_tokens=_count(usage.get("completion_tokens")),
        )
    except (KeyError, IndexError, TypeError, AttributeError, ValueError, OverflowError):
        raise TransientError(f"{where} did not answer with a chat completion: {shorten(str(data), 200)}") from None


def cache_counts(usage: JSON) -> tuple[int, int]:
    """Return the prompt tokens that were read from the provider's cache and written to it, from any API's `usage`."""
    details = as_mapping(usage.get("prompt_tokens_details") or usage.get("input_tokens_details"))
    read = details.get("cached_tokens") or usage.get("cache_read_input_tokens") or usage.get("prompt_cache_hit_tokens")
    read = read or usage.get("cachedContentTokenCount")
    written = usage.get("cache_creation_input_tokens") or details.get("cache_write_tokens")
    return (_count(read) if type(read) is int else 0), (_count(written) if type(written) is int else 0)


def _count(tokens: Any) -> int:
    """Return a token count, or 0 if it is not valid. Some servers say -1 for a count that they lack."""
    return count if 0 <= (count := int(tokens or 0)) < 2**31 else 0


def error_message(body: str) -> str:
    """Return the message in an error body, wherever this server puts it."""
    try:
        value = json.loads(body)
    except (ValueError, RecursionError):
        value = body
    for key in ("error", "message", "detail"):
        if isinstance(value, dict) and value.get(key):
            value = value[key]
    return shorten(" ".join(str(value).split()), 500)


def failure(status: int, body: str, retry_after: str | None, where: str) -> ModelError:
    """Return the error for an HTTP status. Its class says what is worth trying next."""
    message = f"{where} answered {status}: {error_message(body)}".rstrip(".: ")
    if status == 413 or (status in (400, 422, 500) and _OVERFLOW.search(body)):
        limit = next(filter(None, (pattern.search(body) for pattern in _LIMITS)), None)
        return ContextOverflowError(message, int(limit[1].replace(",", "")) if limit else None)
    if _NO_CREDIT.search(body):  # OpenAI sends it as a 429, but no pause helps
        return WrongServerError(f"{message}. The account is out of credit")
    if status in (408, 409, 425, 429) or (status >= 500 and status != 501):
        return TransientError(message, _retry_after_seconds(retry_after))
    if status in (401, 403):
        return WrongServerError(f"{message}. Give the key in AW_BRIDGE_API_KEY, or in a file named by --api-key-file")
    if status == 404:
        return NotFoundError(f"{message}. Run `aw-bridge model check` to test the model's name and base URL")
    if status in (400, 422):
        return RefusedError(message)
    return WrongServerError(message)


def _retry_after_seconds(retry_after: str | None) -> float | None:
    """Parse a Retry-After header, which is a number of seconds or a date."""
    if not retry_after:
        return None
    if (seconds := parse_seconds(retry_after.strip())) is not None:
        return seconds
    try:
        return max(parsedate_to_datetime(retry_after).timestamp() - time.time(), 0)
    except ValueError:
        return None
