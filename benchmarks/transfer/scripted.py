"""Agents that follow a fixed rule. One makes the recordings, and the others are yardsticks in the exam."""

import json
import random

from aw_bridge import Assignment, Step


async def _call(assignment: Assignment, tool: str) -> Step:
    return await assignment.call("desk", tool, {"order": assignment.task})


async def aimless(assignment: Assignment) -> str:
    """Make one to four calls of random tools, whatever their results say."""
    dice = random.Random(assignment.task)
    for _ in range(dice.choice([1, 2, 2, 3, 3, 4, 4])):
        await _call(assignment, dice.choice(["get_order", "refund"]))
    return "Done."


async def never_retry(assignment: Assignment) -> str:
    await _call(assignment, "refund")
    return "Done."


async def always_retry(assignment: Assignment) -> str:
    while (await _call(assignment, "refund")).is_error:
        pass
    return "Done."


async def look_first(assignment: Assignment) -> str:
    """Retry a failed refund only if the order shows that nothing was paid."""
    while (await _call(assignment, "refund")).is_error:
        if json.loads((await _call(assignment, "get_order")).text)["refunds"]:
            break
    return "Done."


YARDSTICKS = {"never-retry": never_retry, "always-retry": always_retry, "look-first": look_first}
