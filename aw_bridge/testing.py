"""Tools for testing plugins, and programs that use aw-bridge."""

import inspect
from collections.abc import Awaitable, Callable
from typing import TypeAlias

from aw_bridge.models.model import Model, Reply, Request
from aw_bridge.util.errors import ModelError
from aw_bridge.wiring.domain_check import check_domain

__all__ = ["ScriptedModel", "check_domain"]

ScriptedReply: TypeAlias = str | Reply | Exception


class ScriptedModel(Model):
    """A model for tests, which gives scripted replies in order and records the requests that it gets.

    Args:
        *script: The replies. Each is text, a `Reply`, an exception to raise, or a function that is given the request
            and returns one of those. A function may be async. If the last item is a function, it also answers every
            further request.
        name: The model's name.
        context: The context length to report, in tokens.

    Attributes:
        requests: The requests that the model has received, in order.

    Examples:
        >>> model = ScriptedModel("Order B7 was delivered.", ModelError("the server is down"))
        >>> world = aw_bridge.open_world("world.yaml", model=model)
    """

    def __init__(
        self,
        *script: ScriptedReply | Callable[[Request], ScriptedReply | Awaitable[ScriptedReply]],
        name: str = "scripted",
        context: int | None = None,
    ) -> None:
        self.name = name
        self.requests: list[Request] = []
        self._script = list(script)
        self._context = context

    async def complete(self, request: Request) -> Reply:
        """Record the request and return the next scripted reply. Raises ModelError if none is left."""
        self.requests.append(request)
        if not self._script:
            raise ModelError("the scripted model has no reply left")
        item = self._script[0] if len(self._script) == 1 and callable(self._script[0]) else self._script.pop(0)
        produced = item(request) if callable(item) else item
        reply = await produced if inspect.isawaitable(produced) else produced
        if isinstance(reply, Exception):
            raise reply
        return Reply(reply) if isinstance(reply, str) else reply

    async def context_length(self) -> int | None:
        """Return the `context` that the model was given."""
        return self._context
