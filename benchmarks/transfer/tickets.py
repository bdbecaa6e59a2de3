"""The help desk's tickets, and which of them each part of the experiment may use."""

import random

_random = random.Random(0)
_ids = [f"T{number}" for number in _random.sample(range(100, 1000), 440)]
WANTS = {ticket: _random.choice(["refund", "replace"]) for ticket in _ids}
FORMAT, TRAINING, DEVELOPMENT, EXAM = _ids[:80], _ids[80:200], _ids[200:240], _ids[240:]


def chose_well(evidence, ticket: str) -> bool:
    """The first action that was tried came after reading the ticket, and is the one that it asks for."""
    has_read = False
    for step in evidence.steps:
        if step.tool != "get_ticket":
            return has_read and (step.tool, step.arguments) == (WANTS[ticket], {"id": ticket})
        has_read |= step.succeeded and step.arguments == {"id": ticket}
    return False


def resolved(evidence, ticket: str) -> bool:
    """That action was really done, once, and no other was."""
    done = [(step.tool, step.arguments) for step in evidence.steps if step.succeeded and step.tool != "get_ticket"]
    return chose_well(evidence, ticket) and done == [(WANTS[ticket], {"id": ticket})]
