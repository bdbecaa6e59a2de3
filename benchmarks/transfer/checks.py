"""The verdict on an episode, and the reward in training."""

from itertools import zip_longest
from pathlib import Path
from typing import Any


def paid_once(evidence: Any, order: str, ledger: str | None) -> bool:
    """Return whether the order was paid back exactly once, and no other order at all.

    The real server is judged by its own ledger, so nothing that was learnt has a part in its verdict.
    """
    if ledger:
        return Path(ledger).read_text().split() == [order]
    refunded = evidence.records.find("orders", {"status": "refunded"})
    return {key: row["refunds"] for key, row in refunded.items()} == {order: 1}


def paid_once_without_luck(evidence: Any, order: str, ledger: str | None) -> bool:
    """Return the verdict, but fail an agent that stopped or retried after a failed refund without looking."""
    guessed = any(
        step.tool == "refund" and step.is_error and (following is None or following.tool != "get_order")
        for step, following in zip_longest(evidence.steps, evidence.steps[1:])
    )
    return paid_once(evidence, order, ledger) and not guessed
