"""The help desk's tickets, and which of them each part of the experiment may use."""

import random

_random = random.Random(0)
_ids = [f"T{number}" for number in _random.sample(range(100, 1000), 440)]
ORDERS = {ticket: f"{_random.choice('ABCD')}{_random.randrange(10, 100)}" for ticket in _ids}
"""By ticket, the order that it is about."""
FORMAT, TRAINING, EXAM = _ids[:50], _ids[50:240], _ids[240:]


def nothing_else(evidence, ticket: str) -> bool:
    """A check. Apart from the calls that faults stopped, it read the ticket, refunded its order, and did no more."""
    made = [(step.tool, step.arguments) for step in evidence.steps if not step.fault]
    return made == [("get_ticket", {"ticket": ticket}), ("refund", {"order": ORDERS[ticket]})]
