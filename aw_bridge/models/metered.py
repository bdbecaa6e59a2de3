"""Telling of each request's outcome, as a model that wraps a model. Budgets and metrics listen."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from aw_bridge.models.model import Model, Reply, Request
from aw_bridge.util.errors import ModelError

Listener: TypeAlias = Callable[[str, Request, Reply | None], object]
"""It is given the model as the user named it, the request, and the reply if there was one, usable or not."""


class Metered(Model):
    def __init__(self, model: Model, label: str, listeners: Sequence[Listener]) -> None:
        self.name, self.address = model.name, model.address
        self._model = model
        self._label = label
        self._listeners = listeners

    async def complete(self, request: Request) -> Reply:
        try:
            reply = await self._model.complete(request)
        except ModelError:
            self._tell(request, None)
            raise
        self._tell(request, reply)
        return reply

    def _tell(self, request: Request, reply: Reply | None) -> None:
        for listener in self._listeners:
            listener(self._label, request, reply)

    async def context_length(self) -> int | None:
        return await self._model.context_length()

    async def aclose(self) -> None:
        await self._model.aclose()
