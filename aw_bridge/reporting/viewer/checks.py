"""What each of an episode's checks asked for. A verdict does not say, so it is looked up in the task."""

from collections import defaultdict, deque

from aw_bridge.engine.log.steps import Summary, Verdict
from aw_bridge.engine.world.world import World
from aw_bridge.util.secrets.masker import Masker
from aw_bridge.util.values import to_json


def with_demands(summary: Summary, world: World | None) -> list[tuple[Verdict, str]]:
    """Pair each verdict with the keys of its check, as in `tool: "refund_order", times: 1`.

    A fault that judges the agent also gives a verdict, which has no check and so gets an empty text.
    """
    masker = Masker.of_environment()  # a world is stored as it was written, and a report is shared
    # A check that could not be decided has no verdict. Those of one kind are decided in order, so they still pair up.
    demands: dict[str, deque[str]] = defaultdict(deque)
    for check in world.task(summary.task).checks if world and summary.task and summary.checks else ():
        keys = masker.mask_likely(check.model_extra or {})
        demands[check.kind].append(", ".join(f"{key}: {to_json(value)}" for key, value in keys.items()))
    return [(verdict, demands[verdict.kind].popleft() if demands[verdict.kind] else "") for verdict in summary.checks]
