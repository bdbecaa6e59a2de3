"""Finding the conditions that are true for all of some calls."""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import combinations
from typing import Any

from aw_bridge.authoring.induction.names import are_alike, is_scalar, names_a_state, stems
from aw_bridge.authoring.induction.recordings.tables import UNKNOWN
from aw_bridge.authoring.induction.rules.conditions import (
    Condition,
    Kind,
    is_category,
    is_date,
    is_looked_up_by,
    is_quantity,
)
from aw_bridge.authoring.induction.rules.loops import Loop
from aw_bridge.authoring.induction.rules.source import literal
from aw_bridge.authoring.induction.rules.terms import UNDEFINED, Scope, Term

_OPPOSITES = {"<": ">=", "<=": ">", "==": "!=", "is": "is not", "in": "not in"}
_OPPOSITES |= {opposite: sign for sign, opposite in _OPPOSITES.items()}
_RELATIONS = {(-1,): "<", (-1, 0): "<=", (0,): "==", (-1, 1): "!=", (0, 1): ">=", (1,): ">"}
_FORMATS = (r"\d{4}-\d\d-\d\d", r"\d\d:\d\d", r"\S+@\S+\.\w+")
_MAX_COST, _MAX_COMPARED = 7, 16


def invariants(scope: Scope, examples: Collection[int]) -> list[Condition]:
    """Return the conditions that are true for all of these examples, wherever they are known."""
    if (key := (frozenset(examples), *scope.terms)) not in scope.cache.invariants:
        columns = {}
        for term in sorted(scope.terms, key=lambda term: term.cost):
            values = {at: value for at in examples if (value := term.values[at]) is not UNKNOWN}
            is_known = len(values) >= len(examples) / 2 and not any(value is UNDEFINED for value in values.values())
            if term.needs and term.cost <= _MAX_COST and is_known:
                columns[term] = values
        found = [each for term, values in columns.items() if values for each in _of_one(term, list(values.values()))]
        scope.cache.invariants[key] = [*found, *_of_pairs(columns)]
    return list(scope.cache.invariants[key])


def _condition(kind: Kind, source: str, opposite: str, *subjects: Term, cost: float = 0, sign: str = "") -> Condition:
    return Condition(kind, subjects[0].scope.term(source, *subjects, cost=cost), opposite, subjects, sign)


def _comparison(kind: Kind, term: Term, sign: str, other: Term | str, cost: float = 0) -> Condition:
    """Compare a term with another, or with the source of a constant."""
    subjects = (term, other) if isinstance(other, Term) else (term,)
    source, opposite = f"{term} {sign} {other}", f"{term} {_OPPOSITES[sign]} {other}"
    if kind in ("bound", "sign") and type(None) in term.kinds:
        source, opposite = f"{term} is not None and {source}", f"({term} is None or {opposite})"
    return _condition(kind, source, opposite, *subjects, cost=cost, sign=sign)


def one_of(term: Term, values: Sequence[Any]) -> Condition:
    """Return the condition that a term has one of these values."""
    # The state is a likelier cause of a reply than an argument's being one of those that happened to be tried.
    seen, cost = tuple(dict.fromkeys(values)), 3 if term.is_given and term.holds(str) else 0
    if len(seen) > 1:
        return _comparison("category", term, "in", literal(tuple(sorted(seen, key=str))), cost + 0.5)
    if term.kinds == {bool}:
        tests = (f"{term}", f"not {term}")
        return _condition("category", *(tests if seen[0] else tests[::-1]), term)
    sign = "is" if seen[0] is None or isinstance(seen[0], bool) else "=="
    return _comparison("category", term, sign, literal(seen[0]), cost)


def _of_one(term: Term, values: list[Any]) -> Iterator[Condition]:
    """Yield the conditions on a single term that all these values of it meet."""
    nulls = sum(value is None for value in values)
    if is_category(term):
        yield one_of(term, values)
    elif nulls == len(values):
        yield _comparison("null", term, "is", "None")
    elif not nulls and (term.key or term.whole or term.is_given):
        yield _comparison("null", term, "is not", "None")
    if term.is_given and term.holds(str):
        yield from _formats(term, [value for value in values if value is not None])
    if nulls:
        return
    if term.holds(str) and not any(value.strip() for value in values) and not all(values):
        yield _condition("empty", f"not {term}.strip()", f"bool({term}.strip())", term, cost=0.3)
    elif term.holds(list, str) and len({*map(bool, values)}) == 1:
        filled = f"{term}.strip()" if term.holds(str) and all(value.strip() for value in values) else f"{term}"
        tests = (f"bool({filled})", f"not {filled}")
        yield _condition("empty", *(tests if values[0] else tests[::-1]), term, cost=0.3)
    if term.holds(list) and term.is_given and all(len(value) == len({*map(repr, value)}) for value in values):
        different, size = f"len({{str({term.scope.each}) for {term.scope.each} in {term}}})", f"len({term.source})"
        yield _condition("repeats", f"{different} == {size}", f"{different} < {size}", term, cost=2)
    if is_quantity(term) and (sign := _relation([(value, 0) for value in values])):
        yield _comparison("sign", term, sign, "0", 0.3)
    # A server may compare a date with today's, which no rule knows.
    if is_quantity(term) or is_date(term):
        yield _comparison("bound", term, "<=", literal(max(values)), 1.5)
        yield _comparison("bound", term, ">=", literal(min(values)), 1.5)


def _formats(term: Term, texts: Sequence[str]) -> Iterator[Condition]:
    """Yield whether an argument that is usually a date, a time or an address always is one here, or never."""
    everywhere = [value for value in term.values if isinstance(value, str)]
    for pattern in _FORMATS:
        is_usual = sum(bool(re.fullmatch(pattern, text)) for text in everywhere) > len(everywhere) / 2
        if is_usual and len(seen := {bool(re.fullmatch(pattern, text)) for text in texts}) == 1:
            broken = f'not re.fullmatch(r"{pattern}", {term.source})'
            broken = f"{term} is not None and {broken}" if type(None) in term.kinds else broken
            kept = f'{term} is None or bool(re.fullmatch(r"{pattern}", {term.source}))'
            if seen.pop():
                yield _condition("format", kept, broken, term, sign="matches")
            else:
                yield _condition("format", broken, kept, term)


def _relation(pairs: Sequence[tuple[Any, Any]]) -> str | None:
    """Return the narrowest comparison that is true of all the pairs."""
    return _RELATIONS.get(tuple(sorted({(a > b) - (a < b) for a, b in pairs})))


def _of_pairs(columns: dict[Term, dict[int, Any]]) -> Iterator[Condition]:
    """Yield the conditions that compare two terms. `columns` has each term's known values by example."""
    whole = {term: values for term, values in columns.items() if values and None not in values.values()}

    def paired(first: Term, second: Term) -> list[tuple[Any, Any]]:
        return [(value, columns[second][at]) for at, value in columns[first].items() if at in columns[second]]

    numbers = sorted(filter(is_quantity, whole), key=lambda term: term.is_size)[:_MAX_COMPARED]
    dates = [term for term in whole if is_date(term)][:_MAX_COMPARED]
    for a, b in (*combinations(numbers, 2), *combinations(dates, 2)):
        are_counts = a.is_size and b.is_size and not any(term.whole and term.whole.is_given for term in (a, b))
        if not are_counts and (sign := _relation(paired(a, b))):
            yield _comparison("order", a, sign, b, -1)
    fields = [term for term in whole if term.whole and term.whole.key and term.cost < 3 and is_category(term)]
    for a, b in combinations(fields, 2):  # two accounts must have one currency
        if a.name == b.name and not names_a_state(a.name) and len(seen := {x == y for x, y in paired(a, b)}) == 1:
            yield _comparison("equal", a, "==" if seen.pop() else "!=", b, -2)
    for a in (t for t in whole if t.is_given and t.holds(str, int, bool) and not is_quantity(t)):
        own = {value for value in a.values if is_scalar(value)} - {None}
        for b in (term for term in columns if term.source != a.source and paired(a, term)):
            pairs = paired(a, b)
            if b.holds(list, dict) and b in whole:
                if len(seen := {x in y for x, y in pairs}) == 1 and _may_contain(b, a, own, pairs):
                    yield _comparison("member", a, "in" if seen.pop() else "not in", b, -1)
                continue
            is_comparable = b.holds(*a.kinds) and any(value is not None for value in columns[b].values())
            is_repeat = b.is_given and b.source < a.source
            seen = {x == y for x, y in pairs}
            if is_comparable and not is_repeat and len(seen) == 1 and _share_values(a, b, own):
                yield _comparison("equal", a, "==" if seen.pop() else "!=", b, -1)


def _may_contain(holder: Term, given: Term, own: set[Any], pairs: Sequence[tuple[Any, Any]]) -> bool:
    """Whether a list or a mapping holds the same kind of thing as an argument, whose values are `own`."""
    items = (item for value in holder.values if isinstance(value, list | dict) for item in value)
    if any(is_scalar(item) and item in own for item in items):
        return True
    is_flat = all(is_scalar(item) for _, value in pairs for item in value)
    return holder.holds(list) and is_flat and are_alike(given.name, holder.name)


def _share_values(given: Term, other: Term, own: set[Any]) -> bool:
    """Whether two terms hold the same kind of thing, and not merely because one was looked up by the other."""
    if is_looked_up_by(other, given):
        return False
    if given.name == other.name or (stems(given.name) - {"new"} == stems(other.name) and stems(other.name)):
        return True
    overlaps = any(is_scalar(value) and value in own for value in other.values)
    return overlaps and (given.holds(str) or are_alike(given.name, other.name))


def for_every_item(loop: Loop, conditions: Sequence[Condition]) -> Condition:
    """Join conditions on the items of a list. The loop does the checking itself, so nothing is left to test."""
    doubts = [loop.term(each.opposite, *each.subjects) for each in sorted(conditions, key=lambda c: c.kind != "null")]
    return Condition("some", loop.checked(doubts), "", ())
