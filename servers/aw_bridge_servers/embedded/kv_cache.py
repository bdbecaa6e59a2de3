"""A cache that supplies a model's next-token logits with as few forward passes as possible.

Four things save passes. Running requests share each pass. The keys and values of earlier sequences are reused. Recent
logits are cached, so that the rollouts of a group pay only from where they differ. And a pass also reads a guess at the
next tokens, whose logits are then ready if sampling happens to choose them. Apart from rounding, none of this changes
what is sampled.
"""

import os
from collections import OrderedDict, deque
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch

from aw_bridge_servers.embedded.forward_pass import ForwardPass, Part

CACHED_TOKENS = 32_768
_CACHED_SEQUENCES = 64
_CACHED_LOGITS_BYTES = 256 << 20
_PROMPT_CHUNK = 512  # bounds memory, and how long a cancelled request keeps the model busy
_REPLIES = 64
_MATCHES = (12, 8, 6, 4, 3, 2)
"""The lengths of suffix that a guess looks up. On a CPU a wrong guess doubles a pass's cost, so 1 is too short."""
_LONGEST_GUESS = 24


class Need(NamedTuple):
    """A request for the logits that follow some tokens."""

    tokens: list[int]
    room: int
    """How many more tokens may follow."""


@dataclass(eq=False)
class _Sequence:
    """Tokens that the model has read, and their keys and values."""

    tokens: list[int]
    memory: Any
    owner: object = None
    """The request that the sequence was last read for."""


class KVCache:
    """Runs forward passes for the running requests, and caches their keys, values and logits."""

    def __init__(self, model: Any, ends: Collection[int]) -> None:
        self._passes = ForwardPass.of(model)
        self.takes_several = self._passes.is_flexible
        self._ends = ends
        self._sequences: list[_Sequence] = []
        self._logits: OrderedDict[int, torch.Tensor] = OrderedDict()
        self._replies: deque[str] = deque(maxlen=_REPLIES)

    def forget(self) -> None:
        """Empty the cache, as is needed when the weights have changed."""
        self._sequences.clear()
        self._logits.clear()

    def note_reply(self, prompt: list[int], reply: list[int]) -> None:
        """Remember a finished reply, as a source of guesses for later requests."""
        self._replies.appendleft(_as_text(prompt[-_MATCHES[0] :] + reply))

    def logits_after(self, tokens: list[int]) -> torch.Tensor | None:
        """Return the cached logits that follow these tokens, or None if `read` has not got to them yet."""
        if (key := _key(tokens)) in self._logits:
            self._logits.move_to_end(key)
        return self._logits.get(key)

    def known_length(self, tokens: list[int]) -> int:
        """Return how many of a prompt's tokens need not be read again."""
        return max(self._shared_lengths(tokens), default=0)

    def read(self, needs: Mapping[Any, Need]) -> None:
        """Run one pass for all running requests, which are the keys of `needs`. A long prompt takes several calls."""
        distinct = {_key(need.tokens): (owner, need) for owner, need in reversed([*needs.items()])}.values()
        longest_guess = _LONGEST_GUESS // len(distinct) if self._passes.is_flexible else 0
        planned = []
        for owner, (tokens, room) in distinct:
            sequence = self._sequence_for(tokens, owner, needs)
            unread = tokens[len(sequence.tokens) :]
            guess = self._guess(tokens)[: min(room - 1, longest_guess)] if len(unread) <= _PROMPT_CHUNK else []
            part = Part(sequence.memory, len(sequence.tokens), unread[:_PROMPT_CHUNK] + guess, len(guess) + 1)
            planned.append((sequence, part))
        rows = self._passes.logits([part for _, part in planned]).float().cpu()
        for (sequence, part), own in zip(planned, torch.split(rows, [part.wanted for _, part in planned]), strict=True):
            sequence.tokens += part.tokens
            for length, row in enumerate(own, len(sequence.tokens) - part.wanted + 1):
                self._logits[key := _key(sequence.tokens[:length])] = row.clone()
                self._logits.move_to_end(key)
        while len(self._logits) > max(_CACHED_LOGITS_BYTES // rows[0].nbytes, len(rows)):
            self._logits.popitem(last=False)
        self._trim(needs)

    def _guess(self, tokens: list[int]) -> list[int]:
        """Guess the next tokens from what followed the same suffix before, in this sequence or in a recent reply."""
        own = _as_text(tokens)
        for length in _MATCHES:
            for text in (own, *self._replies):
                if (start := text.rfind(own[-length:], 0, -1)) >= 0:
                    guess = [ord(char) for char in text[start + length :][: min(4 * length, _LONGEST_GUESS)]]
                    return guess[: next((i for i, token in enumerate(guess) if token in self._ends), None)]
        return []

    def _shared_lengths(self, tokens: list[int]) -> list[int]:
        # The last token is always read again, for its logits.
        return [len(os.path.commonprefix([sequence.tokens, tokens[:-1]])) for sequence in self._sequences]  # noqa: RUF071

    def _sequence_for(self, tokens: list[int], owner: object, running: Collection[object]) -> _Sequence:
        """Return a sequence that holds as much of `tokens` as has been read before, and nothing after that."""
        length = len(tokens) - 1
        best = next((s for s in self._sequences if s.owner is owner and s.tokens[:length] == tokens[:-1]), None)
        if best is None and (length := max(shared := self._shared_lengths(tokens), default=0)):
            equals = [sequence for sequence, count in zip(self._sequences, shared, strict=True) if count == length]
            best = max(reversed(equals), key=lambda sequence: sequence.owner is owner)
        for sequence in self._sequences:
            sequence.owner = None if sequence.owner is owner else sequence.owner
        surplus = len(best.tokens) - length if best else 0
        if best is None or (surplus and not self._passes.is_flexible):
            length, memory = 0, self._passes.memory()
        elif best.owner in running or surplus > max(min(_PROMPT_CHUNK // 2, length // 8), _LONGEST_GUESS):
            memory = self._passes.memory(best.memory, length)  # copy it, since another episode will want it again
        else:
            self._sequences.remove(best)
            memory = best.memory
        self._sequences.append(_Sequence(tokens[:length], memory, owner))
        return self._sequences[-1]

    def _trim(self, running: Collection[object]) -> None:
        for sequence in [sequence for sequence in self._sequences if sequence.owner not in running]:
            kept = self._sequences
            if len(kept) > _CACHED_SEQUENCES or sum(len(other.tokens) for other in kept) > CACHED_TOKENS:
                kept.remove(sequence)


def _key(tokens: list[int]) -> int:
    return hash(tuple(tokens))


def _as_text(tokens: list[int]) -> str:
    """One character for each token, for quick searching."""
    return "".join(map(chr, tokens))
