"""Reporting the outcome of each request to listeners, such as budgets and metrics."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from aw_bridge.models.model import Model, Reply, Request
from aw_bridge.util.errors import ModelError

Listener: TypeAlias = Callable[[str, Request, Reply | None], object]
"""Is called with the model's label, the request, and the reply. The reply is None if the request failed."""


class Metered(Model):
    """Wraps a model, and reports each of its requests to the listeners, whether or not the reply proves usable."""

    def __init__(self, model: Model, label: str, listeners: Sequence[Listener]) -> None:
        self.name, self.address = model.name, model.address
        self._model = model
        self._label = label
        self._listeners = listeners

    async def complete(self, request: Request) -> Reply:
        try:
            reply = await self._model.complete(request)
        except ModelError:
            self._notify(request, None)
            raise
        self._notify(request, reply)
        return reply

    def _notify(self, request: Request, reply: Reply | None) -> None:
        for listener in self._listeners:
            listener(self._label, request, reply)

    async def context_length(self) -> int | None:
        return await self._model.context_length()

    async def aclose(self) -> None:
        await self._model.aclose()
