"""Sending one request so that it fits the model's context."""

from dataclasses import dataclass, field, replace

from aw_bridge.engine.errors import ModelError
from aw_bridge.engine.world_model.backend import ContextOverflowError, Model, Reply, Request
from aw_bridge.engine.world_model.prompt import Prompt

DEFAULT_CHARS_PER_TOKEN = 3.0
_LEAST_FREE_TOKENS = 512
_MODEST_REPLY_TOKENS = 2048
_ORDINARY_CALL_CHARS = 1000


@dataclass
class Limits:
    """What overflows have shown about a server that does not report its context length."""

    context_length: int | None = None
    max_tokens: int | None = None


@dataclass
class Window:
    """The prompt of one step, which shrinks when it has to, and the replies that it got."""

    model: Model
    prompt: Prompt
    context_length: int | None
    learnt: Limits
    chars_per_token: float | None
    """As the server counted it last time. We have no tokenizer, so sizes are estimates and the server has the say."""
    replies: list[Reply] = field(default_factory=list)
    reminder: str = ""
    """Of the latest request."""

    async def ask(self, request: Request, reminder: str) -> Reply:
        """Send `request` with this prompt's messages."""
        self.reminder = reminder
        while True:
            if self._context and self.chars_per_token is None and self._free_tokens < self._context // 2:
                await self._measure_opening(request)  # too close to the limit to go by a guess
            max_tokens = self._reply_room(request)
            self._make_room(max_tokens, len(reminder))
            try:
                reply = await self._send(
                    replace(request, messages=self.prompt.messages(reminder), max_tokens=max_tokens)
                )
                squeezed = self._context and reply.prompt_tokens + max_tokens > self._context
                if reply.finish_reason != "length" or not squeezed:
                    return reply
            except ContextOverflowError as overflow:
                self._learn(overflow)
                if self._reply_room(request) < max_tokens:
                    continue  # it may only have been the room for the reply that did not fit
            await self._shrink(request)

    async def _send(self, request: Request) -> Reply:
        reply = await self.model.complete(request)
        self.replies.append(reply)
        if reply.prompt_tokens:
            chars = sum(len(message["content"]) for message in request.messages)
            self.chars_per_token = round(min(max(chars / reply.prompt_tokens, 1), 6), 2)
        return reply

    def _learn(self, overflow: ContextOverflowError) -> None:
        if overflow.limit:
            self.learnt.context_length = overflow.limit
        elif self._context is None:
            self.learnt.max_tokens = _MODEST_REPLY_TOKENS

    @property
    def _context(self) -> int | None:
        return min(filter(None, (self.context_length, self.learnt.context_length)), default=None)

    @property
    def _ratio(self) -> float:
        return self.chars_per_token or DEFAULT_CHARS_PER_TOKEN

    @property
    def _free_tokens(self) -> int:
        """What the opening leaves for history, the call and the reply."""
        return max((self._context or 0) - int(self.prompt.opening_chars / self._ratio), _LEAST_FREE_TOKENS)

    def _reply_room(self, request: Request) -> int:
        if self._context is None:
            return min(request.max_tokens, self.learnt.max_tokens or request.max_tokens)
        return min(request.max_tokens, self._context // 4, self._free_tokens // 2)

    def _make_room(self, max_tokens: int, reminder_chars: int) -> None:
        if self._context is None:
            return
        room = int((self._free_tokens - max_tokens) * self._ratio) - reminder_chars
        if len(self.prompt.action) > max(room, _ORDINARY_CALL_CHARS):
            raise self._too_large()
        room = max(room - len(self.prompt.action), 0)
        if self.prompt.most_state_chars > room // 2:
            self.prompt = replace(self.prompt, state_limit=room // 2)
        if self.prompt.history_chars > room - len(self.prompt.told.text):
            # Down to half, so that the prefix stays reusable for many steps before it breaks again.
            self.prompt = self.prompt.compacted(max(room - self.prompt.most_state_chars, 0) // 2, self._context)

    async def _shrink(self, request: Request) -> None:
        if self.prompt.history_chars:
            self.prompt = self.prompt.compacted(self.prompt.history_chars // 2, self._context)
        elif len(self.prompt.told.text) > _ORDINARY_CALL_CHARS:
            self.prompt = replace(self.prompt, state_limit=len(self.prompt.told.text) // 2)
        else:
            await self._measure_opening(request)
            raise self._too_large()  # the opening leaves room, so it is the call that does not fit

    async def _measure_opening(self, request: Request) -> None:
        """Have the server count the opening alone. Raises if that leaves no room for an episode."""
        probe = replace(request, messages=Prompt(self.prompt.opening, [], ".").messages(""), max_tokens=1, schema=None)
        try:
            tokens = (await self._send(probe)).prompt_tokens
        except ContextOverflowError as overflow:
            cause = str(overflow)
        else:
            self.chars_per_token = self._ratio
            if self._context is None or tokens + _LEAST_FREE_TOKENS <= self._context:
                return
            cause = f"they take {tokens} of its {self._context} tokens"
        raise ModelError(
            f"the tools and the initial state don't fit the model's context ({cause}). "
            "Serve the model with a longer context, shorten the state, or set `model.prompt: compact`"
        )

    def _too_large(self) -> ModelError:
        context = f" of {self._context:,} tokens" if self._context else ""
        return ModelError(
            f"a call of {len(self.prompt.action):,} characters does not fit the model's context{context}. "
            "Serve the model with a longer context, or write a program for that tool"
        )
