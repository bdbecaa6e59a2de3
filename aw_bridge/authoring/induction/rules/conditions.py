"""Conditions that hold for some of a tool's calls, and the choice of those that tell them from the other calls."""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import combinations, permutations
from typing import Any, Literal, NamedTuple, TypeAlias

from aw_bridge.authoring.induction.names import are_alike, is_scalar, names_a_state, names_an_id, stems
from aw_bridge.authoring.induction.recordings.tables import UNKNOWN, Missing
from aw_bridge.authoring.induction.rules.source import literal
from aw_bridge.authoring.induction.rules.terms import UNDEFINED, Loop, Scope, Term
from aw_bridge.authoring.induction.rules.vocabulary import loops

Kind: TypeAlias = Literal[
    "null", "empty", "category", "sign", "bound", "order", "equal", "member", "repeats", "format", "some"
]
_ORDERS = {"<": ">=", "<=": ">", "==": "!=", "!=": "==", ">=": "<", ">": "<="}
_RELATIONS = {(-1,): "<", (-1, 0): "<=", (0,): "==", (-1, 1): "!=", (0, 1): ">=", (1,): ">"}
_DATE = re.compile(r"\d{4}-\d\d-\d\d.*|\d\d:\d\d(?::\d\d)?")
_FORMATS = (r"\d{4}-\d\d-\d\d", r"\d\d:\d\d", r"\S+@\S+\.\w+")
_MAX_COST, _MAX_COMPARED, _MAX_PAIRED, _MAX_CATEGORIES = 7, 16, 40, 8
_SIGNIFICANT = 0.05


class Condition(NamedTuple):
    """A test that is true for certain examples, and is as narrow as they allow."""

    kind: Kind
    test: Term
    opposite: str
    subjects: tuple[Term, ...]

    @property
    def feature(self) -> tuple[str, ...]:
        """A key that is equal for the conditions which test the same thing."""
        return self.kind, *(subject.source for subject in self.subjects)

    @property
    def is_usual(self) -> bool:
        """Whether it is one of the usual causes of a refusal: a row that is missing, or is in the wrong status."""
        term = self.subjects[0]
        if self.kind == "null":
            return term.key is not None and self.test.source.endswith(" is None")
        if self.kind == "order":  # asking for more than there is
            given, other = sorted(self.subjects, key=lambda subject: not subject.is_given)
            return (
                given.is_given
                and other.origin is not None
                and other.cost <= 3
                and "=" not in self.test.source.split()[1:-1][0][:1]
            )
        return (
            self.kind == "format"
            or self.kind == "category"
            and names_a_state(term.name)
            and term.cost <= 3
            and not term.is_given
        )

    def is_named_in(self, wording: str) -> bool:
        """Whether a message speaks of what is tested."""
        words = " ".join(
            [*(subject.name for subject in self.subjects), *re.findall(r'== "[^"]*"|"[^"]*"[,)]', self.test.source)]
        )
        return are_alike(words, wording) or any(
            number in re.findall(r"\d+", wording) for number in re.findall(r"(?<= )\d+$", self.test.source)
        )


def invariants(scope: Scope, examples: Collection[int]) -> list[Condition]:
    """Return the conditions that are true for all of these examples, wherever they are known."""
    if (key := ("invariants", frozenset(examples), len(scope.terms))) not in scope.cache:
        columns = {}
        for term in sorted(scope.terms, key=lambda term: term.cost):
            values = {at: value for at in examples if (value := term.values[at]) is not UNKNOWN}
            if (
                term.needs
                and term.cost <= _MAX_COST
                and len(values) >= len(examples) / 2
                and not any(v is UNDEFINED for v in values.values())
            ):
                columns[term] = values
        found = [each for term, values in columns.items() if values for each in _of_one(term, list(values.values()))]
        scope.cache[key] = [*found, *_of_pairs(columns)]
    return list(scope.cache[key])


def _condition(kind: Kind, source: str, opposite: str, *subjects: Term, cost: float = 0) -> Condition:
    return Condition(kind, subjects[0].scope.term(source, *subjects, cost=cost), opposite, subjects)


def one_of(term: Term, values: Sequence[Any]) -> Condition:
    # The state is a likelier cause of a reply than an argument's being one of those that happened to be tried.
    seen, cost = tuple(dict.fromkeys(values)), 3 if term.is_given and term.holds(str) else 0
    if len(seen) > 1:
        listed = literal(tuple(sorted(seen, key=str)))
        return _condition("category", f"{term} in {listed}", f"{term} not in {listed}", term, cost=cost + 0.5)
    if term.kinds == {bool}:
        tests = (f"{term}", f"not {term}")
        return _condition("category", *(tests if seen[0] else tests[::-1]), term)
    signs = ("is", "is not") if seen[0] is None or isinstance(seen[0], bool) else ("==", "!=")
    return _condition("category", *(f"{term} {sign} {literal(seen[0])}" for sign in signs), term, cost=cost)  # type: ignore[call-arg]


def is_category(term: Term) -> bool:
    """Whether a term has one of a few fixed values."""
    if not term.holds(str, bool):
        return False
    if term.origin:
        is_key = any(row.key.source == term.source and len(row.table.rows) > _MAX_CATEGORIES for row in term.scope.rows)
        return not is_key and term.origin[0].is_category(term.origin[1])
    if term.kinds == {bool} or any(row.key.source == term.source and row.hops < 2 for row in term.scope.rows):
        return term.kinds == {bool}
    values = [value for value in term.values if type(value) is not Missing and value is not None]
    is_status = names_a_state(term.name) and all(str(value).islower() for value in values)
    most = min(_MAX_CATEGORIES, len(values) / (1 if is_status else 4))
    return term.is_given and len(set(values)) <= most and not any(" " in str(value).strip() for value in values)


def is_quantity(term: Term) -> bool:
    is_key = any(row.key.source == term.source and row.hops < 2 for row in term.scope.rows)
    is_key |= term.origin is not None and term.origin[0].is_counters
    return term.is_size or term.holds(int, float) and not is_key and not names_an_id(term.name)


def is_date(term: Term) -> bool:
    return term.holds(str) and all(_DATE.fullmatch(value) for value in term.values if isinstance(value, str))


def _of_one(term: Term, values: list[Any]) -> Iterator[Condition]:
    nulls = sum(value is None for value in values)
    if is_category(term):
        yield one_of(term, values)
    elif nulls == len(values):
        yield _condition("null", f"{term} is None", f"{term} is not None", term)
    elif not nulls and (term.key or term.whole or term.is_given):
        yield _condition("null", f"{term} is not None", f"{term} is None", term)
    yield from (
        _formats(term, [value for value in values if value is not None]) if term.is_given and term.holds(str) else ()
    )
    if nulls:
        return
    if term.holds(list, str) and len({*map(bool, values)}) == 1:
        filled = f"{term}.strip()" if term.holds(str) and all(value.strip() for value in values if value) else f"{term}"
        tests = (f"bool({filled})", f"not {filled}")
        if term.holds(str) and not values[0]:
            tests = (f"bool({term}.strip())", f"not {term}.strip()")
        yield _condition("empty", *(tests if values[0] else tests[::-1]), term, cost=0.3)
    elif term.holds(str) and not any(value.strip() for value in values):
        yield _condition("empty", f"not {term}.strip()", f"bool({term}.strip())", term, cost=0.3)
    if term.holds(list) and term.is_given and all(len(value) == len({*map(repr, value)}) for value in values):
        different = f"len({{str({term.scope.each}) for {term.scope.each} in {term}}})"
        yield _condition(
            "repeats", f"{different} == len({term.source})", f"{different} < len({term.source})", term, cost=2
        )
    if is_date(term) and not term.is_given:  # a server may compare it with today's date, which no rule knows
        for sign, day in (("<=", max(values)), (">=", min(values))):
            yield _condition(
                "bound", f"{term} {sign} {literal(day)}", f"{term} {_ORDERS[sign]} {literal(day)}", term, cost=1.5
            )
    if is_quantity(term):
        if sign := _relation([(value, 0) for value in values]):
            yield _condition("sign", f"{term} {sign} 0", f"{term} {_ORDERS[sign]} 0", term, cost=0.3)
        for sign, limit in (("<=", max(values)), (">=", min(values))):
            yield _condition("bound", f"{term} {sign} {limit}", f"{term} {_ORDERS[sign]} {limit}", term, cost=1.5)


def _formats(term: Term, texts: Sequence[str]) -> Iterator[Condition]:
    """Yield whether an argument that is usually a date, a time or an address always is one here, or never."""
    everywhere = [value for value in term.values if isinstance(value, str)]
    for pattern in _FORMATS:
        is_usual = sum(bool(re.fullmatch(pattern, text)) for text in everywhere) > len(everywhere) / 2
        if is_usual and len(seen := {bool(re.fullmatch(pattern, text)) for text in texts}) == 1:
            broken = f'not re.fullmatch(r"{pattern}", {term.source})'
            broken = f"{term} is not None and {broken}" if type(None) in term.kinds else broken
            tests = (f'{term} is None or bool(re.fullmatch(r"{pattern}", {term.source}))', broken)
            yield _condition("format", *(tests if seen.pop() else tests[::-1]), term)


def _relation(pairs: Sequence[tuple[Any, Any]]) -> str | None:
    return _RELATIONS.get(tuple(sorted({(a > b) - (a < b) for a, b in pairs})))


def _of_pairs(columns: dict[Term, dict[int, Any]]) -> Iterator[Condition]:
    whole = {term: values for term, values in columns.items() if values and None not in values.values()}

    def paired(first: Term, second: Term) -> list[tuple[Any, Any]]:
        return [(value, columns[second][at]) for at, value in columns[first].items() if at in columns[second]]

    numbers = [term for term in whole if is_quantity(term)][:_MAX_COMPARED]
    dates = [term for term in whole if is_date(term)][:_MAX_COMPARED]
    for a, b in (*combinations(numbers, 2), *combinations(dates, 2)):
        if sign := _relation(paired(a, b)):
            yield _condition("order", f"{a} {sign} {b}", f"{a} {_ORDERS[sign]} {b}", a, b, cost=-1)
    fields = [term for term in whole if term.whole and term.whole.key and term.cost < 3 and is_category(term)]
    for a, b in combinations(fields, 2):  # two accounts must have one currency
        if a.name == b.name and not names_a_state(a.name) and len(seen := {x == y for x, y in paired(a, b)}) == 1:
            sign = "==" if seen.pop() else "!="
            yield _condition("equal", f"{a} {sign} {b}", f"{a} {_ORDERS[sign]} {b}", a, b, cost=-2)
    for a in (t for t in whole if t.is_given and t.holds(str, int, bool) and not is_quantity(t)):
        own = {value for value in a.values if is_scalar(value)} - {None}
        for b in (term for term in columns if term.source != a.source and paired(a, term)):
            if b.holds(list, dict) and b in whole:
                pairs = paired(a, b)
                is_related = any(
                    is_scalar(item) and item in own for v in b.values if isinstance(v, list | dict) for item in v
                )
                if len(seen := {x in y for x, y in pairs}) == 1 and (
                    is_related
                    or (
                        b.holds(list)
                        and are_alike(a.name, b.name)
                        and all(is_scalar(item) for _, v in pairs for item in v)
                    )
                ):
                    tests = (f"{a} in {b}", f"{a} not in {b}")
                    yield _condition("member", *(tests if seen.pop() else tests[::-1]), a, b, cost=-1)
            elif (
                b.holds(*a.kinds)
                and any(v is not None for v in columns[b].values())
                and not (b.is_given and b.source < a.source)
                and _share_values(a, b, own)
            ):
                if len(seen := {x == y for x, y in paired(a, b)}) == 1:
                    sign = "==" if seen.pop() else "!="
                    yield _condition("equal", f"{a} {sign} {b}", f"{a} {_ORDERS[sign]} {b}", a, b, cost=-1)


def _share_values(given: Term, other: Term, own: set[Any]) -> bool:
    """Whether two terms hold the same kind of thing, and are not equal merely because one was looked up by the other."""
    if is_looked_up_by(other, given):
        return False
    if given.name == other.name or (stems(given.name) - {"new"} == stems(other.name) and stems(other.name)):
        return True
    overlaps = any(is_scalar(value) and value in own for value in other.values)
    return overlaps and (given.holds(str) or are_alike(given.name, other.name))


def is_looked_up_by(field: Term, key: Term) -> bool:
    """Whether a field repeats the key by which its row or its entry was found."""
    if field.whole is None or field.whole.key is None or field.whole.key.source != key.source:
        return False
    pairs = zip(field.values, key.values, strict=True)
    return all(str(a) == str(b) for a, b in pairs if type(a) is not Missing)


def for_some_item(scope: Scope, inside: Collection[int], outside: Collection[int]) -> Iterator[Condition]:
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


def for_every_item(loop: Loop, conditions: Sequence[Condition]) -> Condition:
    """Join conditions on the items of a list. The loop does the checking itself, so nothing is left to test."""
    doubts = [loop.term(each.opposite, *each.subjects) for each in sorted(conditions, key=lambda c: c.kind != "null")]
    return Condition("some", loop.checked(doubts), "", ())


class Separation(NamedTuple):
    """Conditions that together are true for some examples and false for the others."""

    conditions: tuple[Condition, ...]
    test: Term
    is_significant: bool
    """Whether it is unlikely that they fit by chance."""


def separations(scope: Scope, inside: Collection[int], outside: Collection[int], wording: str = "") -> list[Separation]:
    """Return the ways to tell two groups of examples apart with one condition, or else with two, the likeliest first."""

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
            for each in for_some_item(scope, inside, outside)
            if not any(each.test.values[at] in (True, UNDEFINED) for at in outside)
        ]
    if not found or not (found[0][0].is_named_in(wording) or scope.evidence(inside) > 2):
        plain = [each for each in useful if (each.kind != "bound" or each.is_named_in(wording)) and left[each]][
            :_MAX_PAIRED
        ]
        found += [
            (a, b)
            for a in plain
            for b in plain
            if a is not b and all(a.test.values[at] is True and b.test.values[at] is False for at in left[a])
        ]
    found.sort(key=lambda conditions: cost(*conditions))
    result = []
    for conditions in found[:6]:
        test = scope.term(" and ".join(each.test.source for each in conditions), *(each.test for each in conditions))
        rivals = sum(cost(each) <= max(map(cost, conditions)) for each in useful) ** len(conditions)
        first, term = conditions[0], conditions[0].subjects[0]
        is_flag = first.kind in ("null", "empty", "sign") or (first.kind == "category" and term.holds(bool))
        is_usual = (first.is_usual and (first.kind != "order" or scope.evidence(inside) > 1)) or (
            is_flag and term.cost < 4 and first.is_named_in(wording)
        )
        is_usual &= len(conditions) == 1
        is_named = is_usual or all(each.is_named_in(wording) for each in conditions)
        is_enough = scope.evidence(outside) > 1 and (is_usual or scope.evidence(inside) > 1)
        share = len(inside) / (len(inside) + len(outside))
        chance = max(rivals, 1) * min(
            share ** scope.evidence(inside) * (1 - share) ** min(scope.evidence(outside), 1),
            (1 - share) ** scope.evidence(outside),
        )
        if not any(test.values[at] in (True, UNDEFINED) for at in outside):
            result.append(
                Separation(
                    conditions, test, is_enough and (is_usual or chance * (0.1 if is_named else 1) < _SIGNIFICANT)
                )
            )
    return result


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
    signs = {condition.test.source.split()[-2] for condition in conditions if condition.kind == "bound"}
    return [each for each in found if each.kind != "bound" or each.test.source.split()[-2] not in signs]
