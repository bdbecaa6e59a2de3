"""Several servers of one model, used as a single model."""

import logging
import math
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from time import monotonic

import anyio

from aw_bridge.models.chat import WrongServerError
from aw_bridge.models.deadline import deadline_paused
from aw_bridge.models.model import Model, Reply, Request
from aw_bridge.models.retry import TransientError
from aw_bridge.models.settings import ModelSettings
from aw_bridge.util.errors import ModelError

logger = logging.getLogger(__name__)
FIRST_REST = 2.0
_LONGEST_REST = 60.0


@dataclass(eq=False)
class Member:
    """One server in a pool, with its load and its health."""

    address: str
    model: Model
    slots: anyio.Semaphore
    in_flight: int = 0
    waiting: int = 0
    rest: float = 0
    """The seconds for which the server was last avoided after a failure. It is 0 while the server answers."""
    retry_at: float = 0
    """The monotonic time at which the server may be tried again."""

    @property
    def load(self) -> int:
        return self.in_flight + self.waiting

    @property
    def is_usable(self) -> bool:
        """Whether the server may get a request.

        After its rest, a server that failed gets one request, and gets more only once it has answered that.
        """
        return not self.rest or (not self.load and monotonic() >= self.retry_at)

    def note_failure(self, retry_after: float | None) -> None:
        """Start a rest, which doubles with each failure in a row."""
        if (now := monotonic()) >= self.retry_at:  # requests that fail together count once
            self.rest = min(max(self.rest * 2, FIRST_REST), _LONGEST_REST)
            self.retry_at = now + max(self.rest, retry_after or 0)


class Pool(Model):
    """Spreads requests over a model's servers.

    It keeps each episode on one server, fails over, and bounds the queue.
    """

    def __init__(self, models: dict[str, Model], settings: ModelSettings) -> None:
        """`models` maps each server's address to its client."""
        self.name = next(iter(models.values())).name
        self.address = ",".join(sorted(address for address in models if "://" in address))
        self.members = [
            Member(address, model, anyio.Semaphore(settings.max_requests, fast_acquire=True))
            for address, model in models.items()
        ]
        self.label = settings.name or self.members[0].address
        """The model's name as the user gave it.

        That differs from `name` for a folder, which is named by its weights.
        """
        self.room = settings.max_requests + settings.max_queue
        """How many requests the pool is sure to accept at once, even if they all go to one server."""
        self._settings = settings
        self._context_length: int | None = None

    @property
    def waiting(self) -> int:
        return sum(member.waiting for member in self.members)

    @property
    def is_full(self) -> bool:
        """Whether the next request may be refused."""
        return self.waiting >= self._settings.max_queue and not all(member.slots.value for member in self.members)

    @property
    def is_crowded(self) -> bool:
        """Whether the rest of the queue should be kept for episodes that have begun."""
        return self.is_full or self.waiting > self._settings.max_queue // 2

    async def complete(self, request: Request) -> Reply:
        """Ask the usable servers in turn, giving each the whole timeout. If all fail, raise the last one's error."""
        untried = list(self.members)
        while True:
            member = self._choose(untried, request.episode)
            untried.remove(member)
            has_fallback = any(other.is_usable for other in untried)
            try:
                with deadline_paused() if has_fallback else nullcontext():
                    return await self._ask(member, request, self._settings.timeout if has_fallback else math.inf)
            except (TransientError, WrongServerError) as error:
                was_healthy = not member.rest
                member.note_failure(error.retry_after if isinstance(error, TransientError) else None)
                if not any(other.is_usable for other in untried):
                    raise
                if was_healthy:
                    logger.warning("Its requests go to the other servers for now: %s.", error)

    def _choose(self, untried: Sequence[Member], episode: int | None) -> Member:
        """Choose a server by the episode's number, so that every process of an episode makes the same choice."""
        usable = [member for member in untried if member.is_usable] or untried
        if episode is None:
            return min(usable, key=lambda member: member.load)
        rounds, at = divmod(episode, len(self.members))
        return self.members[at] if self.members[at] in usable else usable[rounds % len(usable)]

    async def _ask(self, member: Member, request: Request, timeout: float) -> Reply:
        was_healthy = not member.rest
        await self._queue_for(member)
        member.in_flight += 1
        try:
            if was_healthy and member.rest and timeout < math.inf:
                raise TransientError(f"{member.address} failed while this request waited for it")
            with anyio.move_on_after(timeout):
                reply = await member.model.complete(request)
                member.rest = 0
                return reply
        finally:
            member.in_flight -= 1
            member.slots.release()
        raise TransientError(f"{member.address} gave no answer in {timeout:g} s")

    async def _queue_for(self, member: Member) -> None:
        if not member.slots.value and self.waiting >= self._settings.max_queue:
            raise ModelError(
                f"the queue for {self.label} is full, with {self.waiting:,} requests. Run fewer episodes at once, add "
                "a server, or raise `model.max_queue`"
            )
        member.waiting += 1
        try:
            with nullcontext() if member.slots.value else deadline_paused():
                await member.slots.acquire()
        finally:
            member.waiting -= 1

    async def context_length(self) -> int | None:
        """Return the context length of the first server that reports one. An overflow reveals any shorter one."""
        for member in [member for member in self.members if not member.rest] or self.members[:1]:
            self._context_length = self._context_length or await member.model.context_length()
        return self._context_length

    async def aclose(self) -> None:
        for member in self.members:
            await member.model.aclose()
