"""Finding the expression that gives some recorded values."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from aw_bridge.authoring.induction.names import are_alike, is_number, is_scalar, names_an_id
from aw_bridge.authoring.induction.recordings.tables import ANY
from aw_bridge.authoring.induction.recordings.timeline import is_same
from aw_bridge.authoring.induction.rules.conditions import is_category, is_looked_up_by
from aw_bridge.authoring.induction.rules.lists import explain_list
from aw_bridge.authoring.induction.rules.made_up import explain_made_up
from aw_bridge.authoring.induction.rules.numbers import explain_number
from aw_bridge.authoring.induction.rules.objects import explain_object
from aw_bridge.authoring.induction.rules.separations import Separation, beside, chosen, separations
from aw_bridge.authoring.induction.rules.source import literal
from aw_bridge.authoring.induction.rules.terms import Scope, Target, Term
from aw_bridge.authoring.induction.rules.texts import explain_text
from aw_bridge.util.secrets.files import MASK

_MAX_DEPTH, _MAX_CHOICES, _EFFORT_OF_A_SEARCH = 9, 2, 60
_MAX_CONSTANT_CHARS, _MAX_LOOKUP_CHARS = 2000, 24
_BLANK = re.compile(r'None|"\W*(?:|none|n/a|no .*|nothing.*|unassigned|nobody)\W*"', re.IGNORECASE)
_LEAST_FOR_A_NUMBER = 3
"""A number that is the same in fewer different calls than this may be so by chance."""


@dataclass(frozen=True)
class Explainer:
    """Explains values by the simplest rule that has enough evidence. It is handed to the rules, for their parts."""

    depth: int = 0
    choices: int = 0
    """How many conditional expressions are around this one."""

    def __call__(self, scope: Scope, target: Target, name: str) -> Term | None:
        if not target or self.depth > _MAX_DEPTH or scope.effort.is_spent:
            return None
        scope.effort.terms += _EFFORT_OF_A_SEARCH
        values, inner = list(target.values()), Explainer(self.depth + 1, self.choices)
        is_constant = all(is_same(value, values[0]) for value in values)
        direct = _direct(scope, target, name)
        if direct and (not is_constant or _is_no_coincidence(direct, values[0], name)):
            return direct
        if made_up := explain_made_up(scope, target, name):
            return made_up
        is_sentence = isinstance(values[0], str) and not direct and not values[0].isalpha()
        if is_constant and (not values[0] or (is_scalar(values[0]) and not is_sentence)):
            return self._constant(scope, target, name, direct)
        kinds, found = {dict if isinstance(value, dict) else type(value) for value in values}, None
        if kinds == {dict}:
            found = explain_object(scope, target, inner)
        elif kinds == {list}:
            found = explain_list(scope, target, name, inner)
        elif kinds <= {int, float}:
            found = explain_number(scope, target, name)
        elif kinds == {str}:
            found = explain_text(scope, target, name, inner)
        if found is None and self.choices < _MAX_CHOICES and (kinds != {dict} or self.depth):
            found = self._choice(scope, target, name)
        return found if found and found.fits(target) else None

    def _constant(self, scope: Scope, target: Target, name: str, rival: Term | None) -> Term | None:
        """Return the one value that all examples have, unless it may be data. `rival` is a term that has it too."""
        value = next(iter(target.values()))
        if MASK in (source := literal(value)) or len(source) > _MAX_CONSTANT_CHARS:
            return None
        if is_number(value) and value and scope.is_write and names_an_id(name):
            return None  # every episode's first new row has the same id
        if is_number(value) and value and not self.choices and scope.evidence(target) < _LEAST_FOR_A_NUMBER:
            return None
        if rival and value and value is not True and rival.cost < 4:
            return scope.constant(value).unless(f"{rival} != {source}", rival)
        return scope.constant(value)

    def _choice(self, scope: Scope, target: Target, name: str) -> Term | None:
        """Explain values as one expression under a condition, and another otherwise."""
        if lookup := _lookup(scope, target):
            return lookup
        inner = Explainer(self.depth + 1, self.choices + 1)
        for first in _partial_fits(scope, target, name):
            rest = {at: value for at, value in target.items() if not is_same(first.at(at), value)}
            fewest = min(len(rest), len(target) - len(rest))
            is_optional = first.is_given and type(None) in first.kinds
            if fewest < (2 if first.needs and not is_optional else 1) or (second := inner(scope, rest, name)) is None:
                continue
            only_first = [at for at, value in target.items() if not is_same(second.at(at), value)]
            wording = f"{name} {first.source} {second.source} {second.name}"
            ways = (second, first, list(rest), only_first), (first, second, only_first, list(rest))
            for yes, no, inside, outside in ways if only_first else ():
                found = chosen(separations(scope, inside, outside, wording))
                are_numbers = all(
                    not side.needs and is_number(side.at(inside[0])) and side.at(inside[0]) for side in (yes, no)
                )
                if found and are_numbers and found.conditions[0].kind != "category":
                    continue  # two amounts that depend on a third are more likely arithmetic
                if found and (term := _if_else(found, yes, no, target, name)).fits(target):
                    scope.terms.append(term.but(cost=3))
                    return term
        return None


def _is_no_coincidence(term: Term, value: Any, name: str) -> bool:
    """Whether a term is a better explanation than a constant for a value that never varied."""
    is_a_row = term.origin is not None and term.origin[1] in ((), (ANY,))
    is_a_new_id = names_an_id(name) and any(need.is_next_number for need in term.needs)
    return is_a_row or is_a_new_id or isinstance(value, dict) or are_alike(term.name, name)


def _if_else(separation: Separation, yes: Term, no: Term, target: Target, name: str) -> Term:
    """Return a conditional expression, with checks that hand on the calls which lie between its two sides."""
    scope, test, conditions = separation.test.scope, separation.checked, separation.conditions
    source = f"{yes} if {test.source} else {no}"
    if {yes.source, no.source} == {"True", "False"} and len(conditions) == 1:
        source = test.source if yes.source == "True" else conditions[0].opposite
    term = scope.term(source, yes, test, no, name=name)
    others = [at for at in target if test.values[at] is False]
    for other in beside(separation, others):
        doubt = f"{conditions[0].opposite} and {other.opposite}" if len(conditions) == 1 else other.opposite
        term = term.unless(doubt if len(conditions) == 1 else f"not {test} and ({doubt})", test, other.test)
    return term


def _direct(scope: Scope, target: Target, name: str) -> Term | None:
    """Choose among the terms that already have the values. If the choice is close, the function checks both."""

    def cost(term: Term) -> float:
        return term.cost - are_alike(term.name, name) - (term.name == name)

    fitting = sorted((term for term in scope.terms if term.fits(target)), key=cost)
    if not fitting:
        return None
    best = fitting[0]
    rival = next((term for term in fitting[1:] if cost(term) < cost(best) + 0.6 and _is_a_rival(term, best)), None)
    is_a_copy = rival and rival.name == best.name and any(need.is_written_row for need in (*best.needs, *rival.needs))
    if rival and rival.holds(str, int, float) and not is_a_copy:
        return best.unless(f"{best} != {rival}", best, rival)
    lists = [value for value in target.values() if isinstance(value, list) and all(isinstance(v, str) for v in value)]
    may_be_sorted = sum(len(each) > 1 for each in lists) < 8 and all(each == sorted(each) for each in lists)
    if best.is_given and len(lists) == len(target) and may_be_sorted:
        return best.unless(f"{best} != sorted({best.source})", best)
    return best


def _is_a_rival(term: Term, best: Term) -> bool:
    """Whether a term that has had the same values as the best one might differ from it in another call."""
    if term.source == best.source or is_looked_up_by(term, best) or is_looked_up_by(best, term):
        return False
    return not (names_an_id(term.name) and term.holds(str) and term.origin is None)


def _lookup(scope: Scope, target: Target) -> Term | None:
    """Explain values as a fixed one for each of three or more values of a category."""
    if not all(is_scalar(value) and len(str(value)) <= _MAX_LOOKUP_CHARS for value in target.values()):
        return None
    for term in sorted(filter(is_category, scope.terms), key=lambda term: term.cost):
        table: dict[Any, Any] = {}
        kinds = {at: term.values[at] for at in target}
        is_consistent = all(is_scalar(k) and table.setdefault(k, target[at]) == target[at] for at, k in kinds.items())
        if is_consistent and len({*table.values()}) > 2 and len(table) <= scope.evidence(target) / 3:
            return scope.term(f"{literal(table)}[{term.source}]", term)
    return None


def _partial_fits(scope: Scope, target: Target, name: str) -> Iterator[Term]:
    """Yield the terms, and the constant, that give most of the values."""
    sample = list(target.items())[:60]
    counts = {
        term: sum(is_same(term.values[at], value) for at, value in sample)
        for term in scope.terms
        if term.cost < 5 and term.needs
    }
    likely = [
        term
        for term, count in counts.items()
        if count and (are_alike(term.name, name) or (count > len(sample) / 3 and not term.holds(bool)))
    ]
    yield from sorted(
        likely, key=lambda term: (not (term.is_given and are_alike(term.name, name)), -counts[term], term.cost)
    )[:2]
    simple = Counter(literal(value) for value in target.values() if is_scalar(value) or not value)
    blanks = [source for source in simple if _BLANK.fullmatch(source)]
    for source in dict.fromkeys([*blanks[:1], *(source for source, count in simple.most_common(1) if count > 1)]):
        if MASK not in source:
            yield scope.term(source)
