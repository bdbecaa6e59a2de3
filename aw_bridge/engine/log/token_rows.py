"""An episode's model calls as rows for a trainer."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from aw_bridge.engine.log.model_calls import ModelCall
from aw_bridge.engine.log.steps import Record
from aw_bridge.util.secrets.files import MASK
from aw_bridge.util.values import to_json


class TokenRow(Record):
    """One sequence as the model saw it. The three lists are of one length."""

    input_ids: list[int]
    loss_mask: list[int]
    """1 for a token that the model sampled, and 0 for one that it was given."""
    logprobs: list[float]
    """0 where the mask is."""
    turns: int
    """How many model calls it joins."""


class Splits(NamedTuple):
    """How often a turn could not be joined to an earlier one of its episode."""

    split: int = 0
    later_turns: int = 0

    def plus(self, rows: Sequence[TokenRow]) -> "Splits":
        """With one more episode."""
        later = max(sum(row.turns for row in rows) - 1, 0)
        return Splits(self.split + max(len(rows) - 1, 0), self.later_turns + later)

    @property
    def rate(self) -> float:
        return self.split / self.later_turns if self.later_turns else 0.0


def answered(calls: Iterable[ModelCall]) -> list[ModelCall]:
    """The calls whose replies reached the agent, in the order in which it made them."""
    return sorted((call for call in calls if call.error is None), key=lambda call: call.started)


def why_no_tokens(calls: Iterable[ModelCall]) -> str | None:
    """None if every reply has its ids."""
    if not (replies := answered(calls)):
        return "no call to the agent's model went through the gateway and was answered"
    for call in replies:
        if call.tokens is None and MASK in to_json([call.request, call.response]):
            return "the conversation held a key, which its token ids would spell out"
        if call.tokens is None:
            return f"{call.url} gave no token ids"
    return None


def token_rows(calls: Iterable[ModelCall]) -> list[TokenRow]:
    """A turn goes on the longest row that is an exact prefix of its prompt. With no such row, it starts one."""
    rows: list[TokenRow] = []
    for tokens in (call.tokens for call in answered(calls) if call.tokens and call.tokens.sampled):
        fitting = [at for at, row in enumerate(rows) if tokens.prompt[: len(row.input_ids)] == row.input_ids]
        if not fitting:
            rows.append(TokenRow(input_ids=[], loss_mask=[], logprobs=[], turns=0))
        at = max(fitting, key=lambda at: len(rows[at].input_ids), default=-1)
        given = len(tokens.prompt) - len(rows[at].input_ids)
        rows[at] = TokenRow(
            input_ids=tokens.prompt + tokens.sampled,
            loss_mask=rows[at].loss_mask + [0] * given + [1] * len(tokens.sampled),
            logprobs=rows[at].logprobs + [0.0] * given + tokens.logprobs,
            turns=rows[at].turns + 1,
        )
    return rows
