"""The help desk's tickets, and which of them each part of the experiment may use."""

import random

_random = random.Random(0)
_ids = [f"T{number}" for number in _random.sample(range(100, 1000), 440)]
WANTS = {ticket: _random.choice(["refund", "replace"]) for ticket in _ids}
FORMAT, TRAINING, DEVELOPMENT, EXAM = _ids[:80], _ids[80:200], _ids[200:240], _ids[240:]


def resolved(evidence, ticket: str) -> bool:
    """The ticket was read, and then what it asks for was done once, and nothing else was."""
    done = [(step.tool, step.arguments["id"]) for step in evidence.steps if step.succeeded]
    actions = [call for call in done if call[0] != "get_ticket"]
    return actions == [(WANTS[ticket], ticket)] and ("get_ticket", ticket) in done[: done.index(actions[0])]
