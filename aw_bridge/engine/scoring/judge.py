"""Putting a question to the judge model, cut to fit its context."""

from collections.abc import Callable
from dataclasses import replace

from aw_bridge.engine.domain import agentworld
from aw_bridge.engine.log.masking import MaskedModel
from aw_bridge.engine.scoring.asking import AcceptedReply, Asker
from aw_bridge.engine.store.store import Store
from aw_bridge.models.deadline import model_deadline
from aw_bridge.models.model import ContextOverflowError, Message, Model, Reply, Request
from aw_bridge.models.settings import ModelSettings
from aw_bridge.util.errors import InputError, ModelError
from aw_bridge.util.secrets.masker import Masker
from aw_bridge.util.values import JSON, derive_seed

_ASSUMED_CONTEXT = 32_768
"""The context length to assume after an overflow error that gives no limit."""
_CHARS_PER_TOKEN = 2
_MIN_CHARS, _MAX_CHARS = 1000, 2_000_000
_MIN_REPLY_TOKENS = 1024
_NO_JUDGE = "no judge is named. Name a strong model with --judge, AW_BRIDGE_JUDGE or `judge:` in the world"


class NoJudge(Model):
    """The placeholder for when no judge is named.

    The world model is never used instead, since it is easily talked into a top score.
    """

    name = "no judge"

    async def complete(self, request: Request) -> Reply:
        raise ModelError(_NO_JUDGE)


class Judge:
    """Asks the judge model, retries unusable replies, and caches the accepted ones if it has a store."""

    def __init__(self, model: Model, settings: ModelSettings, store: Store | None) -> None:
        self.model = model
        self.timeout = settings.timeout
        self._settings = settings
        self._store = store
        self._asker = Asker("judge", model, settings, store)

    def require(self, asker: str) -> None:
        """Raise InputError if no judge is named. `asker` is what needs one."""
        if isinstance(self.model, NoJudge):
            raise InputError(f"{asker} needs a judge, and {_NO_JUDGE}.")

    def masked_by(self, masker: Masker) -> "Judge":
        """Return a judge for one episode, which is never sent that episode's secrets."""
        return Judge(MaskedModel(self.model, masker), self._settings, self._store)

    async def ask(
        self, write: Callable[[int], str], schema: JSON | None, read: Callable[[str], object], seed: int, role: str = ""
    ) -> AcceptedReply:
        """Ask a question that is cut to fit the model's context.

        `write` is given the room for the question, in characters. An unknown context is assumed to be large enough.
        `read` raises UnusableReplyError to have the model asked again.
        """
        with model_deadline(self._settings.timeout):
            context = self._settings.context_length or await self.model.context_length()
            chars = _question_chars(context, role) if context else _MAX_CHARS
            while True:
                request = self._request(role, write(chars), schema, seed)
                try:
                    room = min(request.max_tokens, context // 4) if context else request.max_tokens
                    return await self._asker.ask(replace(request, max_tokens=room), read)
                except ContextOverflowError as overflow:
                    if context is None:
                        context = overflow.limit or _ASSUMED_CONTEXT
                        chars = _question_chars(context, role)
                    # Text can take far more tokens than usual, and an agent must not get out of its grade that way.
                    elif (chars := chars // 2) < _MIN_CHARS:
                        raise
        raise self._asker.too_slow()

    async def ask_whole(self, question: str, read: Callable[[str], object], role: str) -> AcceptedReply:
        """Ask a question with nothing cut or added. If the context is short, only the room for the reply shrinks."""
        request = replace(self._request(role, question, None, 0), top_p=None, top_k=None)
        with model_deadline(self._settings.timeout):
            while True:
                try:
                    return await self._asker.ask(request, read)
                except ContextOverflowError:
                    if (room := request.max_tokens // 2) < _MIN_REPLY_TOKENS:
                        raise
                    request = replace(request, max_tokens=room)
        raise self._asker.too_slow()

    def _request(self, role: str, question: str, schema: JSON | None, seed: int) -> Request:
        settings = self._settings
        system = [Message(role="system", content=role)] if role else []
        return Request(
            messages=[*system, Message(role="user", content=agentworld.without_control_tokens(question))],
            temperature=settings.temperature or 0,
            top_p=settings.top_p or 1,
            top_k=settings.top_k or 20,
            max_tokens=settings.max_tokens or 8192,
            seed=derive_seed(seed),
            schema=schema,
        )


def _question_chars(context: int, role: str) -> int:
    return max(context * 3 // 4 * _CHARS_PER_TOKEN - len(role), _MIN_CHARS)
