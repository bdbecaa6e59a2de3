"""Choosing the conditions that tell some of a tool's calls from the others."""

from collections.abc import Collection, Iterator, Sequence
from itertools import permutations
from typing import NamedTuple

from aw_bridge.authoring.induction.recordings.tables import UNKNOWN
from aw_bridge.authoring.induction.rules.conditions import Condition
from aw_bridge.authoring.induction.rules.invariants import invariants
from aw_bridge.authoring.induction.rules.loops import Loop, loops
from aw_bridge.authoring.induction.rules.terms import UNDEFINED, Scope, Term

_MAX_PAIRED, _MAX_SEPARATIONS = 40, 6
_SIGNIFICANT = 0.05


class Separation(NamedTuple):
    """Conditions that together are true for some examples and false for the others."""

    conditions: tuple[Condition, ...]
    test: Term
    is_significant: bool
    """Whether it is unlikely that they fit by chance."""


def separations(scope: Scope, inside: Collection[int], outside: Collection[int], wording: str = "") -> list[Separation]:
    """Return the ways to tell two groups of examples apart with one condition or two, the likeliest first."""

    def cost(*conditions: Condition) -> float:
        return sum(each.test.cost - 1.5 * (each.is_usual or each.is_named_in(wording)) for each in conditions)

    candidates = sorted(invariants(scope, inside), key=cost)
    left = {each: [at for at in outside if each.test.values[at] not in (False, UNKNOWN)] for each in candidates}
    useful = [
        each
        for each in candidates
        if len(left[each]) < len(outside) and any(each.test.values[at] is False for at in outside)
    ]
    found: list[tuple[Condition, ...]] = [(each,) for each in useful if not left[each]]
    if not found or found[0][0].kind == "bound":
        found += [
            (each,)
            for each in _for_some_item(scope, inside, outside)
            if not any(each.test.values[at] in (True, UNDEFINED) for at in outside)
        ]
    if not found or not (found[0][0].is_named_in(wording) or scope.evidence(inside) > 2):
        plain = [each for each in useful if (each.kind != "bound" or each.is_named_in(wording)) and left[each]]
        found += [
            (a, b)
            for a, b in permutations(plain[:_MAX_PAIRED], 2)
            if all(a.test.values[at] is True and b.test.values[at] is False for at in left[a])
        ]
    found.sort(key=lambda conditions: cost(*conditions))
    result = []
    for conditions in found[:_MAX_SEPARATIONS]:
        test = scope.term(" and ".join(each.test.source for each in conditions), *(each.test for each in conditions))
        rivals = sum(cost(each) <= max(map(cost, conditions)) for each in useful) ** len(conditions)
        if not any(test.values[at] in (True, UNDEFINED) for at in outside):
            result.append(Separation(conditions, test, _is_significant(conditions, inside, outside, wording, rivals)))
    return result


def _is_significant(
    conditions: Sequence[Condition], inside: Collection[int], outside: Collection[int], wording: str, rivals: int
) -> bool:
    """Whether it is unlikely that some conditions, or any of `rivals` as cheap ones, would fit by chance."""
    first, term, scope = conditions[0], conditions[0].subjects[0], conditions[0].test.scope
    calls_in, calls_out = scope.evidence(inside), scope.evidence(outside)
    is_flag = first.kind in ("null", "empty", "sign") or (first.kind == "category" and term.holds(bool))
    is_usual = first.is_usual and (first.kind != "order" or calls_in > 1)
    if len(conditions) == 1 and (is_usual or (is_flag and term.cost < 4 and first.is_named_in(wording))):
        return calls_out > 1
    if calls_in < 2 or calls_out < 2:
        return False
    share = len(inside) / (len(inside) + len(outside))
    chance = max(rivals, 1) * min(share**calls_in * (1 - share), (1 - share) ** calls_out)
    return chance * (0.1 if all(each.is_named_in(wording) for each in conditions) else 1) < _SIGNIFICANT


def beside(separation: Separation, others: Collection[int]) -> Iterator[Condition]:
    """Yield the checks that hand on the calls between a separation's examples and the others."""
    scope = separation.test.scope
    if len(separation.conditions) == 1:
        yield from counterparts(scope, separation.conditions, others)
        return
    for held, broken in permutations(separation.conditions):
        near = [at for at in others if held.test.values[at] is True]
        if not near:
            yield held._replace(test=scope.term(held.opposite, held.test), opposite=held.test.source)
        for other in counterparts(scope, [broken], near) if near else ():
            doubt = f"{held.test} and ({other.opposite})"
            yield other._replace(test=scope.term(f"not ({doubt})", held.test, other.test), opposite=doubt)


def counterparts(scope: Scope, conditions: Sequence[Condition], others: Collection[int]) -> list[Condition]:
    """Return what the other examples have in place of some conditions. Between the two lies what nobody has seen."""
    features = {condition.feature for condition in conditions}
    tests = {condition.opposite for condition in conditions}
    found = [each for each in invariants(scope, others) if each.feature in features and each.test.source not in tests]
    signs = {condition.sign for condition in conditions if condition.kind == "bound"}
    return [each for each in found if each.kind != "bound" or each.sign not in signs]


def _for_some_item(scope: Scope, inside: Collection[int], outside: Collection[int]) -> Iterator[Condition]:
    """Yield conditions on the items of a list, which no item breaks in `outside` and some item does in `inside`."""
    for loop in () if isinstance(scope, Loop) else loops(scope):
        own = set(loop.terms[loop.inherited :])
        for condition in invariants(loop, loop.within(outside)):
            if condition.kind == "bound" or own.isdisjoint(condition.subjects):
                continue
            broken = loop.term(condition.opposite, *condition.subjects)
            if {loop.parents[at] for at in loop.within(inside) if broken.at(at) is True} >= set(inside):
                flags = loop.collected(broken, "problems")
                test = scope.term(f"any({flags.source})", flags, cost=-2)
                yield Condition("some", test, f"not any({flags.source})", condition.subjects)


def negated(separation: Separation) -> Condition:
    """Return the condition that a separation's test is false."""
    first, test = separation.conditions[0], separation.test
    source = first.opposite if len(separation.conditions) == 1 else f"not ({test.source})"
    subjects = tuple(subject for each in separation.conditions for subject in each.subjects)
    return Condition(first.kind, test.scope.term(source, test), test.source, subjects)
