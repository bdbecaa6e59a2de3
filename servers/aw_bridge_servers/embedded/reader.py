"""A model's logits for the next token, with as few passes through it as can be.

Three things save passes, and none changes what is sampled. The keys and values of earlier sequences are reused.
Recent logits are remembered, so that the rollouts of a group pay only from where they differ. And a pass also reads
a guess at the next tokens, whose logits are then at hand if sampling happens to choose them.
"""

import copy
import os
import threading
from collections import OrderedDict, deque
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import torch

_CACHED_TOKENS = 32_768
_CACHED_SEQUENCES = 64
_CACHED_LOGITS_BYTES = 256 << 20
_PROMPT_CHUNK = 512  # bounds memory, and how long a cancelled request keeps the model busy
_REPLIES = 64
_MATCHES = (12, 8, 6, 4, 3, 2)
"""How many last tokens a guess goes by. On a CPU a wrong guess doubles a pass's cost, so one token is too few."""
_LONGEST_GUESS = 24


@dataclass(eq=False)
class _Sequence:
    """Tokens that the model has read, and their keys and values."""

    tokens: list[int]
    cache: Any


class Reader:
    def __init__(self, model: Any, ends: Collection[int]) -> None:
        self._model = model
        self._ends = ends
        self._sequences: list[_Sequence] = []
        self._logits: OrderedDict[int, torch.Tensor] = OrderedDict()
        self._replies: deque[str] = deque(maxlen=_REPLIES)
        self._can_rewind = False

    def forget(self) -> None:
        """The weights have changed."""
        self._sequences.clear()
        self._logits.clear()

    def note_reply(self, prompt: list[int], reply: list[int]) -> None:
        self._replies.appendleft(_as_text(prompt[-_MATCHES[0] :] + reply))

    def logits_after(self, tokens: list[int], room: int, cancelled: threading.Event) -> torch.Tensor | None:
        """None if it was cancelled. `room` is how many more tokens may follow."""
        if (key := _key(tokens)) not in self._logits:
            sequence = self._take_longest_prefix(tokens)
            while len(tokens) - (read := len(sequence.tokens)) > _PROMPT_CHUNK and not cancelled.is_set():
                self._read(sequence, tokens[read : read + _PROMPT_CHUNK], [])
            if not (is_cancelled := cancelled.is_set()):
                self._read(sequence, tokens[read:], self._guess(tokens)[: room - 1] if self._can_rewind else [])
            self._keep(sequence)
            if is_cancelled:
                return None
        self._logits.move_to_end(key)
        return self._logits[key]

    def known_length(self, tokens: list[int]) -> int:
        """How much of a prompt need not be read again."""
        return max(self._shared(tokens), default=0)

    def _read(self, sequence: _Sequence, tokens: list[int], guess: list[int]) -> None:
        batch = torch.tensor([tokens + guess], device=self._model.device)
        result = self._model(input_ids=batch, cache=sequence.cache, use_cache=True, logits_to_keep=len(guess) + 1)
        sequence.cache = result.cache
        sequence.tokens += tokens + guess
        self._can_rewind = not any(result.cache.is_sliding) and not any(result.cache.is_linear)
        rows = result.logits[0].float().cpu()
        for length, row in enumerate(rows, len(sequence.tokens) - len(guess)):
            self._logits[_key(sequence.tokens[:length])] = row.clone()
        while len(self._logits) > max(_CACHED_LOGITS_BYTES // rows[0].nbytes, len(rows)):
            self._logits.popitem(last=False)

    def _guess(self, tokens: list[int]) -> list[int]:
        """What came after these last tokens before, in this sequence or in a recent reply."""
        own = _as_text(tokens)
        for length in _MATCHES:
            for text in (own, *self._replies):
                if (start := text.rfind(own[-length:], 0, -1)) >= 0:
                    guess = [ord(char) for char in text[start + length :][: min(4 * length, _LONGEST_GUESS)]]
                    return guess[: next((at for at, token in enumerate(guess) if token in self._ends), None)]
        return []

    def _shared(self, tokens: list[int]) -> list[int]:
        # The last token is always read again, for its logits.
        return [len(os.path.commonprefix([sequence.tokens, tokens[:-1]])) for sequence in self._sequences]  # noqa: RUF071

    def _take_longest_prefix(self, tokens: list[int]) -> _Sequence:
        if self._sequences and self._sequences[-1].tokens == tokens[:-1]:
            return self._sequences.pop()
        if not any(shared := self._shared(tokens)):
            return _Sequence([], None)
        length = max(shared)
        best = next(s for s, n in zip(self._sequences[::-1], shared[::-1], strict=True) if n == length)
        surplus = len(best.tokens) - length
        if surplus > max(min(_PROMPT_CHUNK // 2, length // 8), _LONGEST_GUESS):
            best = copy.deepcopy(best)  # another episode's history, which that episode will want again
        else:
            self._sequences.remove(best)
        try:
            if surplus:
                best.cache.crop(-surplus)
        except (RuntimeError, NotImplementedError, AttributeError):
            return _Sequence([], None)  # sliding-window and recurrent layers can't be rewound
        return _Sequence(tokens[:length], best.cache)

    def _keep(self, sequence: _Sequence) -> None:
        self._sequences = [*self._sequences, sequence][-_CACHED_SEQUENCES:]
        while len(self._sequences) > 1 and sum(len(kept.tokens) for kept in self._sequences) > _CACHED_TOKENS:
            del self._sequences[0]


def _key(tokens: list[int]) -> int:
    return hash(tuple(tokens))


def _as_text(tokens: list[int]) -> str:
    """One character for each token, for quick searching."""
    return "".join(map(chr, tokens))
