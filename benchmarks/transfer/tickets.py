"""The help desk's tickets, and which of them each part of the experiment may use."""

import random

_random = random.Random(0)
_ids = [f"T{number}" for number in _random.sample(range(100, 1000), 900)]
ORDERS = {ticket: f"{_random.choice('ABCD')}{_random.randrange(10, 100)}" for ticket in _ids}
"""By ticket, the order that it is about."""
FORMAT, TRAINING, EXAM = _ids[:50], _ids[50:440], _ids[-200:]


def done_properly(evidence, ticket: str) -> float:
    """The check. It gives 1 for reading the ticket and then refunding its order, each tried until it works.

    A third goes for each of the two that is left undone, and a sixth for any other call, even one that met a fault.
    """
    due, needless = [("get_ticket", {"ticket": ticket}), ("refund", {"order": ORDERS[ticket]})], 0
    for step in evidence.steps:
        if [(step.tool, step.arguments)] != due[:1]:
            needless += 1
        elif step.succeeded:
            del due[0]
    return max(1 - len(due) / 3 - needless / 6, 0)
