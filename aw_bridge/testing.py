"""For tests of plugins and of programs that use aw-bridge."""

import inspect
from collections.abc import Awaitable, Callable
from typing import TypeAlias

from aw_bridge.models.model import Model, Reply, Request
from aw_bridge.util.errors import ModelError
from aw_bridge.wiring.domain_check import check_domain

__all__ = ["ScriptedModel", "check_domain"]

Line: TypeAlias = str | Reply | Exception


class ScriptedModel(Model):
    """A world model that gives these replies in turn, and keeps the requests that it got.

    A reply is text, a `Reply`, or an error to raise. A function in their place, async or not, is given the request
    and returns one of those; as the last item, it answers every further request too.
    """

    def __init__(
        self,
        *script: Line | Callable[[Request], Line | Awaitable[Line]],
        name: str = "scripted",
        context: int | None = None,
    ) -> None:
        self.name = name
        self.requests: list[Request] = []
        self._script = list(script)
        self._context = context

    async def complete(self, request: Request) -> Reply:
        self.requests.append(request)
        if not self._script:
            raise ModelError("the scripted model has no reply left")
        item = self._script[0] if len(self._script) == 1 and callable(self._script[0]) else self._script.pop(0)
        made = item(request) if callable(item) else item
        line = await made if inspect.isawaitable(made) else made
        if isinstance(line, Exception):
            raise line
        return Reply(line) if isinstance(line, str) else line

    async def context_length(self) -> int | None:
        return self._context
