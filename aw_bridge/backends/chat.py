"""The Chat Completions wire format, as vLLM and its relatives speak it."""

import json
import logging
import re
import time
from collections.abc import Awaitable, Callable
from email.utils import parsedate_to_datetime
from typing import Any

from aw_bridge.backends.retry import TransientError
from aw_bridge.engine.errors import ModelError
from aw_bridge.engine.values import JSON, parse_seconds, shorten
from aw_bridge.engine.world_model.backend import ContextOverflowError, Reply, Request, SchemaRefusedError

logger = logging.getLogger(__name__)
_OPTIONAL = ("top_k", "top_p", "seed", "temperature", "max_tokens")
_OVERFLOW = re.compile(
    r"context (?:length|window|size)|context_length_exceeded|maximum model length|prompt is too long", re.IGNORECASE
)
_LIMIT = re.compile(r"(?:context (?:length|size)|model length|n_ctx)(?: is(?: only)?| of|\":)? ?\(?(\d{3,})")


class WrongServerError(ModelError):
    """This server will answer no request, though another might."""


class NotFoundError(WrongServerError):
    """The server has no such path or model."""


class RefusedError(ModelError):
    """The server does not like something in the request."""


class Dialogue:
    """Sends requests to one server, without the optional fields that it turns out to refuse."""

    def __init__(self, model: str, send: Callable[[JSON], Awaitable[Reply]]) -> None:
        self._model = model
        self._send = send
        self._refused: set[str] = set()

    async def complete(self, request: Request) -> Reply:
        left_out = set(self._refused)
        while True:
            body = {field: value for field, value in _body(self._model, request).items() if field not in left_out}
            try:
                reply = await self._send(body)
            except RefusedError as error:
                named = {field for field in _OPTIONAL if field in body and re.search(rf"\b{field}\b", str(error))}
                if not named:
                    raise (error if request.schema is None else SchemaRefusedError(str(error))) from None
                left_out |= named
                continue
            # Only now is it known that the field was the trouble, and not, say, a schema's property of that name.
            for field in sorted(left_out - self._refused):
                logger.warning("The model server refuses `%s`, so requests go without it.", field)
            self._refused |= left_out
            return reply


def _body(model: str, request: Request) -> JSON:
    body: JSON = {
        "model": model,
        "messages": request.messages,
        "temperature": request.temperature,
        "top_p": request.top_p,
        "top_k": request.top_k,
        "max_tokens": request.max_tokens,
        "seed": request.seed,
    }
    if request.schema is not None:
        schema = {"name": "observation", "schema": request.schema}
        body["response_format"] = {"type": "json_schema", "json_schema": schema}
    return body


def read_reply(data: Any, where: str) -> Reply:
    try:
        choice = data["choices"][0]
        message, usage = choice["message"], data.get("usage") or {}
        text = message.get("content")
        if isinstance(text, list):
            text = "".join(part.get("text", "") for part in text)
        reasoning = message.get("reasoning") or message.get("reasoning_content")
        if not isinstance(text, str | None) or not isinstance(reasoning, str | None):
            raise TypeError
        return Reply(
            text=text,
            reasoning=reasoning,
            finish_reason=str(choice.get("finish_reason") or "stop"),
            prompt_tokens=_count(usage.get("prompt_tokens")),
            cached_tokens=_count((usage.get("prompt_tokens_details") or {}).get("cached_tokens")),
            completion_tokens=_count(usage.get("completion_tokens")),
        )
    except (KeyError, IndexError, TypeError, AttributeError, ValueError, OverflowError):
        raise TransientError(f"{where} did not answer with a chat completion: {shorten(str(data), 200)}") from None


def _count(tokens: Any) -> int:
    """Some servers say -1 for a count that they lack."""
    return count if 0 <= (count := int(tokens or 0)) < 2**31 else 0


def error_message(body: str) -> str:
    """The message in an error body, wherever this server puts it."""
    try:
        value = json.loads(body)
    except (ValueError, RecursionError):
        value = body
    for key in ("error", "message", "detail"):
        if isinstance(value, dict) and value.get(key):
            value = value[key]
    return shorten(" ".join(str(value).split()), 500)


def failure(status: int, body: str, retry_after: str | None, where: str) -> ModelError:
    """The error for an HTTP status. Its class says what is worth trying next."""
    message = f"{where} answered {status}: {error_message(body)}".rstrip(".: ")
    if status == 413 or (status in (400, 422, 500) and _OVERFLOW.search(body)):
        limit = _LIMIT.search(body)
        return ContextOverflowError(message, int(limit[1]) if limit else None)
    if status in (408, 409, 425, 429) or (status >= 500 and status != 501):
        return TransientError(message, _seconds(retry_after))
    if status in (401, 403):
        return WrongServerError(f"{message}. Give the key in AW_BRIDGE_API_KEY, or in a file named by --api-key-file")
    if status == 404:
        return NotFoundError(f"{message}. Run `aw-bridge model check` to test the model's name and base URL")
    if status in (400, 422):
        return RefusedError(message)
    return WrongServerError(message)


def _seconds(retry_after: str | None) -> float | None:
    """Retry-After is a number of seconds or a date."""
    if not retry_after:
        return None
    if (seconds := parse_seconds(retry_after.strip())) is not None:
        return seconds
    try:
        return max(parsedate_to_datetime(retry_after).timestamp() - time.time(), 0)
    except ValueError:
        return None
