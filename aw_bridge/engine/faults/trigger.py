"""Deciding when a fault is due. The decision depends only on the episode's log."""

from collections.abc import Sequence

from aw_bridge.engine.faults.fault import Fault
from aw_bridge.engine.log.steps import Step
from aw_bridge.engine.world.call import Call
from aw_bridge.util.values import JSON, derive_seed, sorted_json


def is_due(fault: Fault, index: int, call: Call, steps: Sequence[Step], seed: int) -> bool:
    """Return whether the fault, which is at `index` in the world's faults, is due on the call that follows `steps`."""
    if not fault.matches(call.server, call.tool.name, call.arguments) or is_over(fault, index, steps):
        return False
    calls = [(s.number, s.server, s.tool, s.arguments) for s in steps if s.source not in ("invalid", "simulator_error")]
    matching = [each for each in calls if fault.matches(*each[1:])]
    matching.append((len(steps) + 1, call.server, call.tool.name, call.arguments))
    counts = range(1, len(matching) + 1) if fault.lasts else [len(matching)]
    return any(_selects(fault, matching, count, seed) for count in counts)


def is_over(fault: Fault, index: int, steps: Sequence[Step]) -> bool:
    """Return whether the fault has passed its `until_step` or used up its `times`."""
    if fault.until_step is not None and len(steps) >= fault.until_step:
        return True
    return fault.times is not None and sum(s.index == index for step in steps for s in step.strikes) >= fault.times


def _selects(fault: Fault, matching: Sequence[tuple[int, str, str, JSON]], count: int, seed: int) -> bool:
    """Return whether the trigger selects matching call number `count`, counted from 1.

    Each matching call is a step number, a server, a tool and arguments.
    """
    call = matching[count - 1]
    if call[0] < fault.from_step or fault.on_call not in (None, count):
        return False
    if fault.probability == 1:
        return True
    # The draw ignores unrelated calls and other faults, so runs with one seed stay paired when those differ.
    call_key = sorted_json(call[1:])
    occurrence = sum(
        other[1:] == call[1:] and sorted_json(other[1:]) == call_key for other in matching[:count]
    )  # 1 == 1.0
    spec = fault.model_dump(mode="json", exclude_defaults=True)
    return derive_seed(seed, fault.kind, spec, call_key, occurrence) < fault.probability * 2**31
