"""Getting a usable reply from the judge or the user model, and never asking either the same thing twice."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

from aw_bridge.engine.domain import agentworld
from aw_bridge.engine.log.steps import Usage
from aw_bridge.engine.results.reading import UnusableReplyError
from aw_bridge.engine.store.store import Store
from aw_bridge.models.model import Model, Reply, Request, SchemaRefusedError
from aw_bridge.models.settings import ModelSettings
from aw_bridge.util.errors import ModelError
from aw_bridge.util.values import clean_text, digest


class AcceptedReply(NamedTuple):
    """A model's reply, with its cost and the key under which it is cached."""

    text: str
    usage: Usage
    request: str


@dataclass(frozen=True)
class Asker:
    """Asks a model, retries unusable replies, and caches the accepted ones if it has a store."""

    role: str
    """What the model is called in messages, such as `judge`."""
    model: Model
    settings: ModelSettings
    store: Store | None

    async def ask(self, request: Request, read: Callable[[str], object]) -> AcceptedReply:
        """Return the first reply for which `read` does not raise UnusableReplyError."""
        key = digest(self.role, self.model.identity, vars(request))
        replies: list[Reply] = []
        if self.store is None:
            reply = await self._ask_until_usable(request, read, replies)
            return AcceptedReply(reply, Usage.of(self.model.name, replies), key)
        async with self.store.locks.hold(f"request {key}"):
            if (text := self.store.reply(key)) is None:
                text = await self._ask_until_usable(request, read, replies)
                self.store.keep_reply(key, text)
        return AcceptedReply(text, Usage.of(self.model.name, replies), key)

    def too_slow(self) -> ModelError:
        return ModelError(f"the {self.role} {self.model.name} gave no answer in {self.settings.timeout:g} s")

    async def _ask_until_usable(self, request: Request, read: Callable[[str], object], replies: list[Reply]) -> str:
        problem = ""
        for attempt in range(self.settings.attempts):
            replies.append(await self._complete(request))
            # Drop the reasoning, which may quote the agent or try out an answer.
            text = agentworld.split_reasoning(clean_text(replies[-1].text or ""))[1]
            try:
                if replies[-1].finish_reason == "length":
                    raise UnusableReplyError("the reply was cut off")
                read(text)
            except UnusableReplyError as error:
                problem = str(error)
                request = replace(request, temperature=request.temperature or 0.6, seed=request.seed ^ (attempt + 1))
                continue
            return text
        raise ModelError(
            f"the {self.role} {self.model.name} gave no usable reply in {len(replies)} attempts: {problem}"
        )

    async def _complete(self, request: Request) -> Reply:
        with suppress(SchemaRefusedError):
            return await self.model.complete(request)
        return await self.model.complete(replace(request, schema=None))
