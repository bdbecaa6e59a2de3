"""The servers of one model, as one model: it keeps an episode on one, fails over, and bounds what waits."""

import logging
import math
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from time import monotonic

import anyio

from aw_bridge.models.chat import WrongServerError
from aw_bridge.models.deadline import off_the_clock
from aw_bridge.models.model import Model, Reply, Request
from aw_bridge.models.retry import TransientError
from aw_bridge.models.settings import ModelSettings
from aw_bridge.util.errors import ModelError

logger = logging.getLogger(__name__)
FIRST_REST = 2.0
_LONGEST_REST = 60.0


@dataclass(eq=False)
class Member:
    address: str
    model: Model
    places: anyio.Semaphore
    in_flight: int = 0
    waiting: int = 0
    rest: float = 0
    """How long it was last left alone for. It is 0 while the server answers."""
    rested: float = 0

    @property
    def load(self) -> int:
        return self.in_flight + self.waiting

    @property
    def is_usable(self) -> bool:
        """After its rest, a server that failed gets one request, and the others only once it has answered that."""
        return not self.rest or (not self.load and monotonic() >= self.rested)

    def note_failure(self, retry_after: float | None) -> None:
        if (now := monotonic()) >= self.rested:  # requests that fail together count once
            self.rest = min(max(self.rest * 2, FIRST_REST), _LONGEST_REST)
            self.rested = now + max(self.rest, retry_after or 0)


class Pool(Model):
    def __init__(self, models: dict[str, Model], settings: ModelSettings) -> None:
        """`models` are by their address."""
        self.name = next(iter(models.values())).name
        self.address = ",".join(sorted(address for address in models if "://" in address))
        self.members = [
            Member(address, model, anyio.Semaphore(settings.max_requests, fast_acquire=True))
            for address, model in models.items()
        ]
        self.label = settings.name or self.members[0].address
        """As the user named it. The name of a model in a folder goes by its weights."""
        self.room = settings.max_requests + settings.max_queue
        """How many requests it is sure to take at once, as it does if they all go to one server."""
        self._settings = settings
        self._context_length: int | None = None

    @property
    def waiting(self) -> int:
        return sum(member.waiting for member in self.members)

    @property
    def is_full(self) -> bool:
        """Whether the next request may be refused."""
        return self.waiting >= self._settings.max_queue and not all(member.places.value for member in self.members)

    @property
    def is_crowded(self) -> bool:
        """Whether the rest of the queue should be kept for episodes that have begun."""
        return self.is_full or self.waiting > self._settings.max_queue // 2

    async def complete(self, request: Request) -> Reply:
        """Each server that is worth asking has the whole timeout. If all fail, it raises the last one's error."""
        left = list(self.members)
        while True:
            member = self._choose(left, request.episode)
            left.remove(member)
            has_fallback = any(other.is_usable for other in left)
            try:
                with off_the_clock() if has_fallback else nullcontext():
                    return await self._ask(member, request, self._settings.timeout if has_fallback else math.inf)
            except (TransientError, WrongServerError) as error:
                was_well = not member.rest
                member.note_failure(error.retry_after if isinstance(error, TransientError) else None)
                if not any(other.is_usable for other in left):
                    raise
                if was_well:
                    logger.warning("Its requests go to the other servers for now: %s.", error)

    def _choose(self, left: Sequence[Member], episode: int | None) -> Member:
        """It goes by the episode's number alone, so that every process of an episode makes the same choice."""
        usable = [member for member in left if member.is_usable] or left
        if episode is None:
            return min(usable, key=lambda member: member.load)
        rounds, at = divmod(episode, len(self.members))
        return self.members[at] if self.members[at] in usable else usable[rounds % len(usable)]

    async def _ask(self, member: Member, request: Request, patience: float) -> Reply:
        was_well = not member.rest
        await self._queue_for(member)
        member.in_flight += 1
        try:
            if was_well and member.rest and patience < math.inf:
                raise TransientError(f"{member.address} failed while this request waited for it")
            with anyio.move_on_after(patience):
                reply = await member.model.complete(request)
                member.rest = 0
                return reply
        finally:
            member.in_flight -= 1
            member.places.release()
        raise TransientError(f"{member.address} gave no answer in {patience:g} s")

    async def _queue_for(self, member: Member) -> None:
        if not member.places.value and self.waiting >= self._settings.max_queue:
            raise ModelError(
                f"the queue for {self.label} is full, with {self.waiting:,} requests. Play fewer episodes at once, add "
                "a server, or raise `model.max_queue`"
            )
        member.waiting += 1
        try:
            with nullcontext() if member.places.value else off_the_clock():
                await member.places.acquire()
        finally:
            member.waiting -= 1

    async def context_length(self) -> int | None:
        """That of the first server which tells. A shorter one shows itself by an overflow."""
        for member in [member for member in self.members if not member.rest] or self.members[:1]:
            self._context_length = self._context_length or await member.model.context_length()
        return self._context_length

    async def aclose(self) -> None:
        for member in self.members:
            await member.model.aclose()
