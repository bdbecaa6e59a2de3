"""Keeping a function away from the calls whose replies no branch explains.

If those calls are common, and nothing likely tells them from the usual ones, the function answers neither.
"""

import re
from collections import Counter
from collections.abc import Sequence

from aw_bridge.authoring.induction.recordings.calls import RecordedCall
from aw_bridge.authoring.induction.recordings.views import says_absent
from aw_bridge.authoring.induction.rules.conditions import Condition
from aw_bridge.authoring.induction.rules.invariants import invariants
from aw_bridge.authoring.induction.rules.separations import Separation, beside, chosen, negated, separations
from aw_bridge.authoring.induction.rules.terms import Scope

_MAX_RIVALS, _CLOSE_COST, _LIKELY_COST = 4, 2.5, 3
_RARE, _NEGLIGIBLE = 0.125, 0.05
"""How many calls of another kind there are for each usual one. A rare kind needs a likely cause, and a negligible one
any cause that fits."""


class Exclusions:
    """Finds the checks that let a tool's `usual` examples through, and hand on some others.

    `unsure` has the examples whose rows an earlier write may have changed unnoticed.
    """

    def __init__(self, scope: Scope, usual: Sequence[int], unsure: set[int]) -> None:
        self._scope, self._usual, self._unsure = scope, usual, unsure
        refused = (at for at, call in enumerate(scope.calls) if call.seems_refused and not says_absent(call))
        self._refusals = {at: _fixed_words(scope.calls[at]) for at in refused}
        self._successes = max(sum(not call.seems_refused for call in scope.calls), 1)

    def are_kept_out(self, others: Sequence[int], checks: Sequence[Condition]) -> bool:
        """Whether some checks already hand on these calls, and not by chance."""
        if self._frequency(others) > _NEGLIGIBLE:
            wording = self._scope.calls[others[0]].wording
            checks = [each for each in checks if each.subjects and (each.kind != "bound" or each.is_named_in(wording))]
        return not any(all(check.test.values[at] is True for check in checks) for at in others)

    def checks_against(self, others: Sequence[int]) -> list[Condition] | None:
        """Return checks that hand on these calls and few of the usual ones, or None if there are none."""
        scope, wording, frequency = self._scope, self._scope.calls[others[0]].wording, self._frequency(others)
        found = separations(scope, others, self._usual, wording[:300])
        if frequency <= _RARE and not scope.is_write and self._unsure.issuperset(others) and not chosen(found):
            return []  # the state is the likelier cause, and replaying the episodes will find the write
        is_likely = frequency <= (_RARE if found and found[0].cost <= _LIKELY_COST else _NEGLIGIBLE)
        if found := [each for each in found if is_likely or each.is_significant]:
            close = {frozenset(each.subjects): each for each in found[::-1] if each.cost < found[0].cost + _CLOSE_COST}
            rivals = sorted(close.values(), key=lambda each: each.cost)[:_MAX_RIVALS]
            return [*map(negated, rivals), *beside(found[0], self._usual)]
        wider = [each for each in invariants(scope, others) if each.kind != "bound" and each.is_named_in(wording)]
        lost = {each: sum(each.test.values[at] is not False for at in self._usual) for each in wider}
        best = min(wider, key=lost.__getitem__, default=None)
        if best is None or lost[best] > len(self._usual) / 2:
            return None
        return [negated(Separation((best,), best.test, is_significant=False))]

    def unseen_refusal(self, known: set[int], checks: Sequence[Condition]) -> RecordedCall | None:
        """Return a common refusal that none of the `known` examples got, unless one of some checks speaks of it."""
        seen = {words for at, words in self._refusals.items() if at in known}
        checks = [each for each in checks if each.subjects and each.kind not in ("null", "bound", "format", "empty")]
        for words, count in Counter(self._refusals.values()).items():
            is_common = count > max(1, self._successes * _NEGLIGIBLE)
            is_new = is_common and not any(_are_similar(words, other) for other in seen)
            if is_new and not any(check.is_named_in(" ".join(words)) for check in checks):
                return next(self._scope.calls[at] for at, own in self._refusals.items() if own == words)
        return None

    def _frequency(self, others: Sequence[int]) -> float:
        """Return how many such calls there are for each usual one. Refusals on unknown rows count too."""
        words = self._refusals.get(others[0])
        alike = sum(own == words for own in self._refusals.values())
        return max(len(others) / len(self._usual), alike / self._successes)


def _fixed_words(call: RecordedCall) -> frozenset[str]:
    """Return the words of a refusal that are likely the same each time."""
    return frozenset(re.findall(r"\b[a-z]{2,}\b", call.wording[:300].split(": ", 1)[-1]))


def _are_similar(first: frozenset[str], second: frozenset[str]) -> bool:
    return len(first & second) >= 0.6 * len(first | second)
