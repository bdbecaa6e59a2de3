"""Choosing the conditions that tell some of a tool's calls from the others."""

import math
import re
from collections.abc import Collection, Iterator, Sequence
from itertools import permutations
from typing import NamedTuple

from aw_bridge.authoring.induction.names import is_number, stems
from aw_bridge.authoring.induction.recordings.tables import UNKNOWN, Missing
from aw_bridge.authoring.induction.rules.conditions import Condition
from aw_bridge.authoring.induction.rules.invariants import invariants
from aw_bridge.authoring.induction.rules.loops import Loop, loops
from aw_bridge.authoring.induction.rules.terms import UNDEFINED, Scope, Term

_MAX_PAIRED, _MAX_SEPARATIONS, _MAX_RIVALS = 40, 12, 2
_SIGNIFICANT, _CLOSE, _COST_OF_A_PAIR = 0.03, 1.1, 2.5
_VARIABLE = re.compile(r'(?<![\w.])[^\W\d]\w*+(?!\()(?:\["[^"]*"\])*')
_NUMBER = re.compile(r"\d+(?:\.\d+)?")


class Separation(NamedTuple):
    """Conditions that together are true for some examples and false for the others."""

    conditions: tuple[Condition, ...]
    test: Term
    is_significant: bool
    """Whether it is unlikely that they fit by chance."""
    cost: float = 0
    """How unlikely they are to be the true cause."""
    is_named: bool = False
    """Whether the wording of the reply points to them."""
    rivals: tuple[Term, ...] = ()
    """Other tests that fit the examples too, and are almost as likely."""

    @property
    def checked(self) -> Term:
        """The test, after checks that hand on the calls on which a rival differs."""
        test = self.test
        for rival in self.rivals:
            test = test.unless(f"{self.test} != {rival}", self.test, rival)
        return test

    @property
    def subjects(self) -> set[str]:
        """The variables and the fields that it tests."""
        sources = (subject.source for condition in self.conditions for subject in condition.subjects)
        return {name for source in sources for name in _VARIABLE.findall(source)}


class _Groups:
    """The examples that are to be told apart, and the words that may say how."""

    def __init__(self, scope: Scope, inside: Collection[int], outside: Collection[int], wording: str) -> None:
        self.scope, self.inside, self.outside, self._wording = scope, inside, outside, wording
        refusals = [scope.calls[at].wording if scope.calls[at].seems_refused else "" for at in inside]
        shared = set.intersection(*({*_NUMBER.findall(text[:300])} for text in refusals))
        self._numbers = [float(number) for number in shared]
        self._costs: dict[Condition, float] = {}

    def is_named(self, condition: Condition) -> bool:
        """Whether the wording points to a condition. For a limit, it must have a number that could be the limit."""
        term = condition.subjects[0]
        if condition.kind != "bound" or term.holds(str):
            return condition.is_named_in(self._wording)
        direction = 1 if condition.sign == ">=" else -1
        first = min(direction * value for at in self.inside if is_number(value := term.values[at]))
        others = (direction * value for at in self.outside if is_number(value := term.values[at]))
        last = max((value for value in others if value < first), default=first)
        return any(last <= direction * number <= first for number in self._numbers)

    def cost(self, *conditions: Condition) -> float:
        for each in (each for each in conditions if each not in self._costs):
            is_likely = each.is_usual or self.is_named(each)
            is_arbitrary = each.kind == "bound" and not (is_likely or each.is_named_in(self._wording))
            self._costs[each] = each.test.cost - 1.5 * is_likely + 2 * each.is_far_fetched + is_arbitrary
        return sum(self._costs[each] for each in conditions)

    def are_significant(self, conditions: Sequence[Condition], rivals: int) -> bool:
        """Whether it is unlikely that some conditions, or any of `rivals` as cheap ones, would fit by chance."""
        first, term = conditions[0], conditions[0].subjects[0]
        calls_in, calls_out = self.scope.evidence(self.inside), self.scope.evidence(self.outside)
        is_flag = first.kind in ("null", "empty", "sign") or (first.kind == "category" and term.holds(bool))
        is_named = all(map(self.is_named, conditions))
        is_usual = first.is_usual and (first.kind != "order" or calls_in > 1)
        if len(conditions) == 1 and (is_usual or (is_flag and term.cost < 4 and is_named)):
            return calls_out > 1
        if not is_named and first.kind == "bound" and term.is_given and term.holds(str):
            return False  # early dates clash with more rows, which may be the true cause
        if not is_named:  # calls that all name one row say nothing of which of its fields is the cause
            calls_in = min(calls_in, self.scope.variety(self.inside, *(each.test for each in conditions)))
        if calls_in < 2 or calls_out < 2:
            return False
        chance = max(rivals, 1) / math.comb(min(calls_in, 20) + min(calls_out, 500), min(calls_in, 20))
        return chance * (0.1 if is_named else 1) < _SIGNIFICANT


def separations(scope: Scope, inside: Collection[int], outside: Collection[int], wording: str = "") -> list[Separation]:
    """Return the ways to tell two groups of examples apart with one condition or two, the likeliest first."""
    groups = _Groups(scope, inside, outside, wording)
    candidates = sorted(invariants(scope, inside), key=groups.cost)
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
    if not found or groups.cost(*found[0]) > _COST_OF_A_PAIR:
        plain = [each for each in useful if (each.kind != "bound" or groups.is_named(each)) and left[each]]
        found += [
            (a, b)
            for a, b in permutations(plain[:_MAX_PAIRED], 2)
            if all(a.test.values[at] is True and b.test.values[at] is False for at in left[a])
        ]
    found.sort(key=lambda conditions: groups.cost(*conditions))
    result: dict[frozenset[Condition], Separation] = {}
    for conditions in found[:_MAX_SEPARATIONS]:
        test = scope.term(" and ".join(each.test.source for each in conditions), *(each.test for each in conditions))
        rivals = sum(groups.cost(each) <= max(map(groups.cost, conditions)) for each in useful) ** len(conditions)
        if not any(test.values[at] in (True, UNDEFINED) for at in outside):
            is_significant, is_named = groups.are_significant(conditions, rivals), all(map(groups.is_named, conditions))
            separation = Separation(conditions, test, is_significant, groups.cost(*conditions), is_named)
            result.setdefault(frozenset(conditions), separation)
    return list(result.values())


def chosen(found: Sequence[Separation]) -> Separation | None:
    """Return the likeliest separation with its rivals, if it is significant."""
    if not found or not (best := found[0]).is_significant:
        return None
    first = best.conditions[0]
    if first.is_usual and first.kind != "order" and all(each.kind == "null" for each in best.conditions[1:]):
        return best
    known = [at for at, value in enumerate(best.test.values) if type(value) is not Missing]
    rivals = [
        rival.test
        for rival in found[1:]
        if (rival.cost < best.cost + _CLOSE or _is_another_limit(rival, best) or _counts_fewer_rows(rival, best))
        and rival.subjects != best.subjects
        and sum(type(rival.test.values[at]) is Missing for at in known) <= len(known) / 5
    ]
    return best._replace(rivals=tuple(rivals[:_MAX_RIVALS]))


def _is_another_limit(rival: Separation, best: Separation) -> bool:
    """Whether one compares a number with a constant and the other with a field, and no wording decides between them."""
    kinds = {each.kind for separation in (rival, best) for each in separation.conditions}
    return kinds == {"bound", "order"} and not best.is_named and not rival.subjects.isdisjoint(best.subjects)


def _counts_fewer_rows(rival: Separation, best: Separation) -> bool:
    """Whether both count the rows of one search, and the rival only those in some state, such as the open ones."""
    narrow, wide = (separation.conditions[0].subjects[0] for separation in (rival, best))
    return narrow.is_size and wide.is_size and stems(wide.name) < stems(narrow.name) and rival.cost < best.cost + 2


def beside(separation: Separation, others: Collection[int]) -> Iterator[Condition]:
    """Yield the checks that hand on the calls between a separation's examples and the others."""
    scope = separation.test.scope
    if len(separation.conditions) == 1:
        yield from _counterparts(separation.conditions[0], others)
        return
    for held, broken in permutations(separation.conditions):
        near = [at for at in others if held.test.values[at] is True]
        if not near:
            yield held._replace(test=scope.term(held.opposite, held.test), opposite=held.test.source)
        for other in _counterparts(broken, near) if near else ():
            doubt = f"{held.test} and ({other.opposite})"
            yield other._replace(test=scope.term(f"not ({doubt})", held.test, other.test), opposite=doubt)


def _counterparts(condition: Condition, others: Collection[int]) -> Iterator[Condition]:
    """Yield what the other examples have in place of a condition. Between the two lies what nobody has seen."""
    for each in invariants(condition.test.scope, others):
        is_counterpart = each.feature == condition.feature and each.test.source != condition.opposite
        if is_counterpart and (each.kind != "bound" or _leave_a_gap(each, condition)):
            yield each


def _leave_a_gap(first: Condition, second: Condition) -> bool:
    """Whether two bounds face each other, with some value between them."""
    limits = [each.test.source.rpartition(" ")[2] for each in (first, second)]
    are_adjacent = first.subjects[0].holds(int) and abs(int(limits[0]) - int(limits[1])) == 1
    return first.sign != second.sign and not are_adjacent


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
