"""When a fault is due. It follows from the log alone."""

from collections import Counter
from collections.abc import Iterator, Sequence

from aw_bridge.engine.faults.fault import Fault
from aw_bridge.engine.steps import Call, Step
from aw_bridge.engine.values import derive_seed, sorted_json


def is_due(fault: Fault, index: int, call: Call, steps: Sequence[Step], seed: int) -> bool:
    if not fault.matches(call.server, call.tool.name, call.arguments) or is_over(fault, index, steps):
        return False
    chosen = list(_chosen(fault, call, steps, seed))
    return any(chosen) if fault.lasts else chosen[-1]


def is_over(fault: Fault, index: int, steps: Sequence[Step]) -> bool:
    if fault.until_step is not None and len(steps) >= fault.until_step:
        return True
    return fault.times is not None and sum(s.index == index for step in steps for s in step.strikes) >= fault.times


def _chosen(fault: Fault, call: Call, steps: Sequence[Step], seed: int) -> Iterator[bool]:
    """For each matching call, the last being `call`, whether the trigger chooses it."""
    calls = [(s.number, s.server, s.tool, s.arguments) for s in steps if s.source not in ("invalid", "simulator_error")]
    calls.append((len(steps) + 1, call.server, call.tool.name, call.arguments))
    spec = fault.model_dump(mode="json", exclude_defaults=True)
    occurrences: Counter[str] = Counter()
    for count, (number, *what) in enumerate((each for each in calls if fault.matches(*each[1:])), 1):
        is_drawn = fault.probability == 1
        if not is_drawn:
            # The draw ignores unrelated calls and other faults, so runs with one seed stay paired when those differ.
            occurrences[name := sorted_json(what)] += 1
            is_drawn = derive_seed(seed, fault.kind, spec, name, occurrences[name]) < fault.probability * 2**31
        yield is_drawn and number >= fault.from_step and fault.on_call in (None, count)
