"""Sending one request so that it fits the model's context."""

from dataclasses import dataclass, field, replace

from aw_bridge.engine.domain import agentworld
from aw_bridge.engine.world_model.prompt import Prompt
from aw_bridge.models.messages import chars_in
from aw_bridge.models.model import ContextOverflowError, Message, Model, Reply, Request
from aw_bridge.util.errors import ModelError
from aw_bridge.util.values import JSON

DEFAULT_CHARS_PER_TOKEN = 3.0
_MIN_FREE_TOKENS = 512
_MODEST_REPLY_TOKENS, _MIN_REPLY_TOKENS = 2048, 512
_REASONING_TOKENS = 4096
_ORDINARY_CALL_CHARS = 1000
_MIN_CUT_TOKENS, _MIN_COUNT = 1024, 32
_EXTRA_TURN = (Message(role="user", content="Are you ready?"), Message(role="assistant", content="Ready."))
_ONLY_COUNT: JSON = {"max_tokens": 1, "schema": None}


@dataclass
class Limits:
    """What a model server's replies have shown about its limits. All episodes share one instance."""

    context_length: int | None = None
    longest_prompt_tokens: int = 0
    """The size of the longest prompt that the server has counted."""
    chars_per_token: float | None = None
    """The ratio for a prompt that the server was seen to read in full."""
    thinks: bool = False
    """Whether the model reasons first even when it is asked not to."""


@dataclass
class Window:
    """Sends the prompt of one step, shrinks it when it does not fit the context, and collects the replies."""

    model: Model
    prompt: Prompt
    context_length: int | None
    is_reported: bool
    """Whether `context_length` comes from the server itself."""
    limits: Limits
    chars_per_token: float | None
    """The ratio from the server's last count. We have no tokenizer, so sizes are estimates until the server counts."""
    replies: list[Reply] = field(default_factory=list)
    reminder: str = ""
    """The reminder that ended the latest request."""

    async def ask(self, request: Request, reminder: str) -> Reply:
        """Send `request` with this prompt's messages, shrinking the prompt or the reply's room until both fit."""
        self.reminder, reply_cap = reminder, None
        while True:
            if self._context and self.chars_per_token is None and self._free_tokens < self._context // 2:
                await self._measure_opening(request)  # too close to the limit to go by a guess
            max_tokens = self._reply_room(request, reply_cap)
            self._make_room(max_tokens, len(reminder))
            try:
                reply = await self._send(
                    replace(request, messages=self.prompt.messages(reminder), max_tokens=max_tokens)
                )
            except ContextOverflowError as overflow:
                old_context, self.limits.context_length = self._context, overflow.limit or self.limits.context_length
                if self._context != old_context:
                    continue
                least = _MODEST_REPLY_TOKENS if self.prompt.history_chars else _MIN_REPLY_TOKENS
                if self._context is None and max_tokens > least:
                    reply_cap = max(max_tokens // 4, least)
                    continue  # it may only have been the room for the reply that did not fit
            else:
                if reply.finish_reason != "length":
                    return reply
                if not (request.may_think or self.limits.thinks) and _has_reasoning(reply):
                    self.limits.thinks = True
                    continue
                if not (self._context and reply.prompt_tokens + max_tokens > self._context):
                    return reply
            reply_cap = None
            await self._shrink(request)

    async def _send(self, request: Request) -> Reply:
        """Send a request, and learn from the server's token count.

        Also raises ContextOverflowError if the server silently cut the prompt, as Ollama does.
        """
        self.replies.append(reply := await self.model.complete(request))
        counted, size = reply.prompt_tokens, chars_in(request.messages)
        if not counted:
            return reply
        known_ratio = self.chars_per_token or self.limits.chars_per_token
        expected = size / (known_ratio or DEFAULT_CHARS_PER_TOKEN)
        ratio = round(min(max(size / counted, 1), 6), 2)
        # Every server reads the last turn. One that counts far less than that is not really counting.
        is_counting = counted > len(request.messages[-1]["content"]) / 20 + _MIN_COUNT
        if not self.is_reported and is_counting and self._may_be_cut(expected, counted):
            if await self._drops_old_turns(request, counted):
                raise ContextOverflowError(
                    f"the model server silently cuts prompts, and read only {counted:,} tokens of this one",
                    self._likely_limit(expected, counted),
                )
            self.limits.chars_per_token = ratio
        self.chars_per_token, self.limits.longest_prompt_tokens = ratio, max(self.limits.longest_prompt_tokens, counted)
        return reply

    def _may_be_cut(self, expected: float, counted: int) -> bool:
        """Return whether a count suggests that the server cut a prompt which should be the longest yet.

        It does if the count is much lower than expected, or if the expected size is near or above a common limit.
        """
        longest = self.limits.longest_prompt_tokens
        if expected <= max(longest, _MIN_CUT_TOKENS):
            return False
        usual = max(1 << (counted - 1).bit_length(), 2048)
        return counted - longest < (expected - longest) * 0.6 or expected > usual * 0.98

    def _likely_limit(self, expected: float, counted: int) -> int:
        """Guess the context length as the largest power of two that the prompt was too long for.

        If a prompt of that length is cut too, the next guess is lower.
        """
        too_long = min(int(expected * 1.05), (self._context or 2**31) - 1)
        return max(1 << (too_long.bit_length() - 1), counted, self.limits.longest_prompt_tokens)

    async def _drops_old_turns(self, request: Request, counted: int) -> bool:
        """Test whether the server cuts the prompt, by sending it again with one more turn at its start.

        A server that reads the whole prompt counts more tokens the second time.
        """
        at = int(request.messages[0]["role"] == "system")
        messages = [*request.messages[:at], *_EXTRA_TURN, *request.messages[at:]]
        self.replies.append(reply := await self.model.complete(replace(request, messages=messages, **_ONLY_COUNT)))
        return 0 < reply.prompt_tokens <= counted

    @property
    def _context(self) -> int | None:
        return min(filter(None, (self.context_length, self.limits.context_length)), default=None)

    @property
    def _ratio(self) -> float:
        return self.chars_per_token or DEFAULT_CHARS_PER_TOKEN

    @property
    def _free_tokens(self) -> int:
        """The tokens that the opening messages leave for the history, the call and the reply."""
        return max((self._context or 0) - int(self.prompt.opening_chars / self._ratio), _MIN_FREE_TOKENS)

    def _reply_room(self, request: Request, reply_cap: int | None) -> int:
        wanted = request.max_tokens + (_REASONING_TOKENS if self.limits.thinks and not request.may_think else 0)
        if self._context is None:
            return min(wanted, reply_cap or wanted)
        return min(wanted, self._context // 4, self._free_tokens // 2)

    def _make_room(self, max_tokens: int, reminder_chars: int) -> None:
        if self._context is None:
            return
        room = int((self._free_tokens - max_tokens) * self._ratio) - reminder_chars
        if len(self.prompt.action) > max(room, _ORDINARY_CALL_CHARS):
            raise self._too_large()
        room = max(room - len(self.prompt.action), 0)
        if self.prompt.max_state_chars > room // 2:
            self.prompt = replace(self.prompt, state_limit=room // 2)
        if self.prompt.history_chars > room - self.prompt.shown_state.chars:
            # Cut to half the room, so that the server can reuse the new prefix for many steps before the next cut.
            self.prompt = self.prompt.compacted(max(room - self.prompt.max_state_chars, 0) // 2, self._context)

    async def _shrink(self, request: Request) -> None:
        if self.prompt.history_chars:
            self.prompt = self.prompt.compacted(self.prompt.history_chars // 2, self._context)
        elif self.prompt.shown_state.chars > _ORDINARY_CALL_CHARS:
            self.prompt = replace(self.prompt, state_limit=self.prompt.shown_state.chars // 2)
        else:
            await self._measure_opening(request)
            raise self._too_large()  # the opening leaves room, so it is the call that does not fit

    async def _measure_opening(self, request: Request) -> None:
        """Have the server count the opening messages alone. Raises ModelError if they leave no room for an episode."""
        probe = replace(request, messages=Prompt(self.prompt.opening, [], ".").messages(""), **_ONLY_COUNT)
        try:
            tokens = (await self._send(probe)).prompt_tokens
        except ContextOverflowError as overflow:
            cause = str(overflow)
        else:
            self.chars_per_token = self._ratio
            if self._context is None or tokens + _MIN_FREE_TOKENS <= self._context:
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


def _has_reasoning(reply: Reply) -> bool:
    return bool(reply.reasoning) or agentworld.split_reasoning(reply.text or "")[0] is not None
