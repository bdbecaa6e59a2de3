"""Retrying a model's requests, with backoff."""

import random

from anyio import current_effective_deadline, current_time, sleep

from aw_bridge.models.model import Model, Reply, Request
from aw_bridge.util.errors import ModelError

FIRST_PAUSE = 0.5
_LONGEST_PAUSE = 30.0
_jitter = random.Random()  # its own generator, so that a program's seeded one is left alone


class TransientError(ModelError):
    """The same request may work later."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Retrying(Model):
    """Wraps a model, and retries its transient errors with exponential backoff."""

    def __init__(self, model: Model, retries: int) -> None:
        self.name, self.address = model.name, model.address
        self.model = model
        self._retries = retries

    async def complete(self, request: Request) -> Reply:
        tries = 0
        while True:
            try:
                return await self.model.complete(request)
            except TransientError as error:
                backoff = min(FIRST_PAUSE * 2**tries, _LONGEST_PAUSE) * _jitter.uniform(0.5, 1)
                pause = max(backoff, error.retry_after or 0)
                tries += 1
                if tries > self._retries:
                    raise ModelError(f"{error} (tried {tries} times)" if self._retries else str(error)) from None
                if current_time() + pause >= current_effective_deadline():
                    raise ModelError(f"{error} (waiting {pause:.0f} s to try again would pass the deadline)") from None
            await sleep(pause)

    async def context_length(self) -> int | None:
        return await self.model.context_length()

    async def aclose(self) -> None:
        await self.model.aclose()
