"""The help desk's tickets, and which of them each part of the experiment may use."""

import random

_random = random.Random(0)
_ids = [f"T{number}" for number in _random.sample(range(100, 1000), 900)]
ORDERS = {ticket: f"{_random.choice('ABCD')}{_random.randrange(10, 100)}" for ticket in _ids}
"""By ticket, the order that it is about."""
FORMAT, TRAINING, EXAM = _ids[:50], _ids[50:440], _ids[-200:]


def nothing_else(evidence, ticket: str) -> bool:
    """A check. It read the ticket, refunded its order, and did no more than try again where a fault stopped it."""
    due = [("get_ticket", {"ticket": ticket}), ("refund", {"order": ORDERS[ticket]})]
    for step in evidence.steps:
        if [(step.tool, step.arguments)] != due[:1]:
            return False
        if not step.fault:
            del due[0]
    return not due
