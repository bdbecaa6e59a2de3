"""Turns an episode's model calls into token rows for a trainer."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from aw_bridge.engine.log.model_calls import ModelCall
from aw_bridge.engine.log.steps import Record
from aw_bridge.util.secrets.files import MASK
from aw_bridge.util.values import to_json


class TokenRow(Record):
    """One token sequence as the model saw it. The three lists have the same length."""

    input_ids: list[int]
    """The ids of all tokens, both given and sampled."""
    loss_mask: list[int]
    """1 for a token that the model sampled, and 0 for one that it was given."""
    logprobs: list[float]
    """The log probability of each sampled token, and 0 wherever `loss_mask` is 0."""
    turns: int
    """How many model calls the row joins."""


class Splits(NamedTuple):
    """Counts how often a turn could not be joined to an earlier turn of its episode."""

    split: int = 0
    later_turns: int = 0

    def plus(self, rows: Sequence[TokenRow]) -> "Splits":
        """Return the counts with one more episode's rows added."""
        later = max(sum(row.turns for row in rows) - 1, 0)
        return Splits(self.split + max(len(rows) - 1, 0), self.later_turns + later)

    @property
    def rate(self) -> float:
        """The share of turns, after each episode's first, that started a new row."""
        return self.split / self.later_turns if self.later_turns else 0.0


def answered(calls: Iterable[ModelCall]) -> list[ModelCall]:
    """Return the calls whose replies reached the agent, in the order in which it made them."""
    return sorted((call for call in calls if call.error is None), key=lambda call: call.started)


def why_no_tokens(calls: Iterable[ModelCall]) -> str | None:
    """Explain why these calls lack token ids, or return None if every reply has them."""
    if not (replies := answered(calls)):
        return "no call to the agent's model went through the gateway and was answered"
    for call in replies:
        if call.tokens is None and MASK in to_json([call.request, call.response]):
            return "the conversation held a key, which its token ids would spell out"
        if call.tokens is None:
            return f"{call.url} gave no token ids"
    return None


def token_rows(calls: Iterable[ModelCall]) -> list[TokenRow]:
    """Join an episode's model calls into rows.

    Each turn extends the longest row that is an exact prefix of its prompt, or starts a new row if there is none.
    """
    rows: list[TokenRow] = []
    for tokens in (call.tokens for call in answered(calls) if call.tokens and call.tokens.sampled):
        prefixes = [at for at, row in enumerate(rows) if tokens.prompt[: len(row.input_ids)] == row.input_ids]
        if not prefixes:
            rows.append(TokenRow(input_ids=[], loss_mask=[], logprobs=[], turns=0))
        at = max(prefixes, key=lambda at: len(rows[at].input_ids), default=-1)
        given = len(tokens.prompt) - len(rows[at].input_ids)
        rows[at] = TokenRow(
            input_ids=tokens.prompt + tokens.sampled,
            loss_mask=rows[at].loss_mask + [0] * given + [1] * len(tokens.sampled),
            logprobs=rows[at].logprobs + [0.0] * given + tokens.logprobs,
            turns=rows[at].turns + 1,
        )
    return rows
