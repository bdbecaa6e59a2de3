"""Sending one request so that it fits the model's context."""

from dataclasses import dataclass, field, replace

from aw_bridge.engine.admission import InvalidCallError
from aw_bridge.engine.errors import ModelError
from aw_bridge.engine.world_model.backend import ContextOverflowError, Model, Reply, Request
from aw_bridge.engine.world_model.prompt import Prompt

DEFAULT_CHARS_PER_TOKEN = 3.0


@dataclass
class Window:
    """The prompt of one step, which shrinks when it has to, and the cost of the replies that it got."""

    model: Model
    prompt: Prompt
    context_length: int | None
    chars_per_token: float | None
    """As the server counted it last time. We have no tokenizer, so sizes are estimates and the server has the say."""
    replies: list[Reply] = field(default_factory=list)

    async def ask(self, request: Request, reminder: str) -> Reply:
        """Send `request` with this prompt's messages."""
        while True:
            max_tokens = self._reply_room(request)
            self._make_room(max_tokens, len(reminder))
            messages = self.prompt.messages(reminder)
            try:
                reply = await self.model.complete(replace(request, messages=messages, max_tokens=max_tokens))
            except ContextOverflowError as overflow:
                if overflow.limit and overflow.limit < (self.context_length or overflow.limit + 1):
                    self.context_length = overflow.limit
                    if self._reply_room(request) < max_tokens:
                        continue  # it may only have been the room for the reply that did not fit
                self._shrink(overflow)
                continue
            self.replies.append(reply)
            if reply.prompt_tokens:
                chars = sum(len(message["content"]) for message in messages)
                self.chars_per_token = round(min(max(chars / reply.prompt_tokens, 1), 6), 2)
            squeezed = self.context_length and reply.prompt_tokens + max_tokens > self.context_length
            if reply.finish_reason != "length" or not squeezed:
                return reply
            self._shrink(ContextOverflowError("the prompt left too little room for the reply"))

    def _reply_room(self, request: Request) -> int:
        return min(request.max_tokens, self.context_length // 4) if self.context_length else request.max_tokens

    def _chars(self, tokens: int) -> int:
        return int(tokens * (self.chars_per_token or DEFAULT_CHARS_PER_TOKEN))

    def _make_room(self, max_tokens: int, reminder_chars: int) -> None:
        if self.context_length is None:
            return
        room = self._chars(self.context_length - max_tokens) - self.prompt.opening_chars - reminder_chars
        if 0 < room < len(self.prompt.user) and self._call_is_to_blame():
            raise self._too_large()
        room = max(room - len(self.prompt.user), 0)
        if self.prompt.history_chars > room:
            # Down to half, so that the prefix stays reusable for many steps before it breaks again.
            self.prompt = self.prompt.compacted(room // 2, self.context_length)

    def _shrink(self, overflow: ContextOverflowError) -> None:
        if self.prompt.history_chars:
            self.prompt = self.prompt.compacted(self.prompt.history_chars // 2, self.context_length)
        elif self._call_is_to_blame():
            raise self._too_large()
        else:
            raise ModelError(
                f"the tools and the initial state don't fit the model's context, even with no history ({overflow}). "
                "Serve the model with a longer context, shorten the state, or set `model.prompt: compact`"
            )

    def _call_is_to_blame(self) -> bool:
        size = len(self.prompt.user)
        return size > self.prompt.opening_chars or size > self._chars(self.context_length or size * 8) // 8

    def _too_large(self) -> InvalidCallError:
        return InvalidCallError(f"Input validation error: the call is too large ({len(self.prompt.user):,} characters)")
