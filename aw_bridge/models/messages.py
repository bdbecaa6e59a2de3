"""Prompts that continue one another.

Each request repeats its episode's whole history. What it shares with the last one is measured, hashed and written as
JSON only once, so that a step costs about the same however long its episode is.
"""

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import replace

from aw_bridge.models.model import Message, Model, Reply, Request
from aw_bridge.util.values import digest


class MessagePrefix:
    """The messages that all later requests begin with. It only grows."""

    def __init__(self, messages: Iterable[Message]) -> None:
        self.messages: list[Message] = []
        self.chars = 0
        self.json = bytearray(b"[")
        self.hash = hashlib.sha256(b"[[")  # as `digest` would begin
        self.extend(messages)

    def extend(self, messages: Iterable[Message]) -> None:
        for message in messages:
            self.messages.append(message)
            self.chars += len(message["content"])
            self.json += (encoded := f"{json.dumps(message)}, ".encode())
            self.hash.update(encoded)


class Continuation(list[Message]):
    """A prefix and one more message. It must not be changed, and nor must its messages."""

    def __init__(self, prefix: MessagePrefix, last: Message) -> None:
        super().__init__(prefix.messages)
        self.append(last)
        self._start, self._end, self._last = prefix.json, len(prefix.json), f"{json.dumps(last)}]".encode()
        self.chars, self._hash = prefix.chars + len(last["content"]), prefix.hash.copy()

    def fingerprint(self) -> str:
        (whole := self._hash.copy()).update(self._last + b"]")
        return whole.hexdigest()

    def as_json(self, before: bytes, after: bytes) -> bytes:
        """Return the list as JSON, between two other pieces."""
        with memoryview(self._start) as start:
            return b"".join((before, start[: self._end], self._last, after))


class GivenCopies(Model):
    """Wraps a caller's own model, so that it may change the messages that it is given."""

    def __init__(self, model: Model) -> None:
        self.name, self.address, self._model = model.name, model.address, model

    async def complete(self, request: Request) -> Reply:
        return await self._model.complete(replace(request, messages=[each.copy() for each in request.messages]))

    async def context_length(self) -> int | None:
        return await self._model.context_length()


def fingerprint_of(messages: Sequence[Message]) -> str:
    return messages.fingerprint() if isinstance(messages, Continuation) else digest(messages)


def chars_in(messages: Sequence[Message]) -> int:
    return messages.chars if isinstance(messages, Continuation) else sum(len(each["content"]) for each in messages)


def searchable(messages: Sequence[Message]) -> Iterable[str]:
    """Yield texts that have every run of ASCII letters and digits that the messages have."""
    if isinstance(messages, Continuation):
        yield messages.as_json(b"", b"").decode("ascii")
    else:
        yield from (message["content"] for message in messages)
