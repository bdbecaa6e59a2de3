"""Explaining numbers by simple arithmetic, counts and sums."""

import math
import operator
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, combinations, islice, permutations, product
from typing import Any, NamedTuple

from aw_bridge.authoring.induction.names import are_alike, is_number, is_scalar, names_an_id
from aw_bridge.authoring.induction.recordings.tables import UNKNOWN
from aw_bridge.authoring.induction.rules.conditions import is_category, is_quantity
from aw_bridge.authoring.induction.rules.dates import days_from_today, spans
from aw_bridge.authoring.induction.rules.loops import Loop, loop_over, loops
from aw_bridge.authoring.induction.rules.searches import narrowed, referring_rows, rows_of, whole_tables
from aw_bridge.authoring.induction.rules.source import ARITHMETIC, literal
from aw_bridge.authoring.induction.rules.terms import Scope, Target, Term, all_needs
from aw_bridge.authoring.induction.rules.vocabulary import size_of

_MAX_OPERANDS, _MAX_IN_LOOP, _MAX_FOR_THREE = 24, 6, 8
_PROBES, _LEAST_FOR_A_FORMULA = 6, 4
_LARGEST_AMOUNT = 10**6
_BITS_PER_COST, _CLOSE, _ENOUGH_TO_BE_EQUAL = 2, 4, 15


class _Form(NamedTuple):
    source: str
    function: Callable[..., Any]
    least: int
    """How many different values it takes to believe it."""


_UNARY = (_Form("{0}", lambda a: a, 2), _Form("-{0}", operator.neg, 2), _Form("abs({0})", abs, 2))
_SYMMETRIC = (
    _Form("{0} + {1}", operator.add, 2),
    _Form("{0} * {1}", operator.mul, 3),
    _Form("min({0}, {1})", min, 4),
    _Form("max({0}, {1})", max, 4),
)
_ORDERED = (
    _Form("{0} - {1}", operator.sub, 2),
    _Form("{0} / {1}", operator.truediv, 3),
    _Form("-(-{0} // {1})", lambda a, b: -(-a // b), 3),
    _Form("max({0} - {1}, 0)", lambda a, b: max(a - b, 0), 4),
    _Form("{0} * (1 - {1} / 100)", lambda a, b: a * (1 - b / 100), 4),
)
_THREE = (
    _Form("{0} + {1} * {2}", lambda a, b, c: a + b * c, 4),
    _Form("{0} - {1} * {2}", lambda a, b, c: a - b * c, 4),
    _Form("{0} + {1} - {2}", lambda a, b, c: a + b - c, 5),
    _Form("{0} - {1} - {2}", lambda a, b, c: a - b - c, 5),
)


def explain_number(scope: Scope, target: Target, name: str, *, places: int | None = None) -> Term | None:
    """Find the arithmetic that gives some numbers. With `places`, they were printed with that many decimals."""
    for term in _candidates(scope, target, name):
        if found := _rounded(term, target) if places is None else _printed(term, target, places):
            if len(found.source) > 45 or places is not None:
                found = scope.bound(found, name or "amount")
            scope.terms.append(found.but(name=name, cost=min(found.cost, 3)))
            return found
    return None


def _candidates(scope: Scope, target: Target, name: str) -> Iterator[Term]:
    """Yield formulas that come close to the target, the simplest first. The longer ones need more evidence."""
    probes = list({value: at for at, value in target.items()}.values())
    variety = len(probes) + (scope.evidence(target) > 2 * len(probes) > 2)
    wanted = {at: target[at] for at in [*probes, *target][: _PROBES * 2]}
    plain = [*_operands(scope, name, _MAX_OPERANDS), *spans(scope)]

    def fitting(forms: Sequence[_Form], groups: Iterable[Sequence[Term]]) -> Iterator[Term]:
        for operands in groups:
            for form in forms:
                is_close = form.least <= variety and _is_close(form.function, operands, wanted)
                if is_close and _is_beyond_chance(form, operands, target, name):
                    scope.terms += [t.but(cost=3) for t in operands if t not in scope.terms and form in _UNARY]
                    yield scope.term(form.source.format(*operands), *operands)

    def simple(terms: Sequence[Term]) -> Iterator[Term]:
        yield from fitting(_UNARY, zip(terms))
        yield from _with_a_constant(terms, wanted, variety)

    yield from fitting(_UNARY, zip(plain))
    stepped = list(_with_a_constant(plain, target, variety))
    pairs = chain(fitting(_SYMMETRIC, combinations(plain, 2)), fitting(_ORDERED, permutations(plain, 2)))
    yield from _checked(sorted([*stepped, *pairs], key=lambda term: term.cost), target)
    yield from days_from_today(scope, target)
    yield from _calculations(scope)
    yield from _with_a_rate(scope, plain[:_MAX_FOR_THREE], target) if variety >= _LEAST_FOR_A_FORMULA else ()
    if names_an_id(name) or all(type(value) is int and value > _LARGEST_AMOUNT for value in wanted.values()):
        return
    totals = sorted(_totals(scope), key=lambda term: term.cost - 2 * are_alike(term.name, name))
    yield from simple([term for term in totals if variety > 3 or are_alike(term.name, name) or _is_of_the_call(term)])
    if variety < _LEAST_FOR_A_FORMULA:
        return
    totals = [term for term in totals if _is_of_the_call(term)]
    yield from fitting(_THREE, permutations(plain[:_MAX_FOR_THREE], 3))
    yield from fitting(
        (*_SYMMETRIC[:2], *_ORDERED[:2]),
        (pair for a in plain[:_MAX_FOR_THREE] for b in totals for pair in ((a, b), (b, a))),
    )
    yield from fitting(_ORDERED[1:2], permutations(totals[:30], 2))


def _is_beyond_chance(form: _Form, operands: Sequence[Term], target: Target, name: str) -> bool:
    """Whether the examples hold more information than it takes to pick these operands out of all that there are."""
    seen = {tuple(term.values[at] for term in operands): value for at, value in target.items()}
    seen = {given: value for given, value in seen.items() if all(map(is_number, given))}
    if form.source.startswith(("min", "max")):  # each side of a `min` or a `max` must have been taken twice
        sides = Counter(value == (given[0] if form in _SYMMETRIC else 0) for given, value in seen.items())
        if min(sides[True], sides[False]) < 2:
            return False
    counts = Counter(seen.values())
    bits = sum(math.log2(4 + 2 * abs(value) * (1 if value % 1 == 0 else 10)) for value in counts)
    bits += sum((count - 1) * math.log2(len(seen) / count) for count in counts.values())
    return len(operands) == 1 or bits >= _BITS_PER_COST * sum(t.cost - are_alike(t.name, name) for t in operands)


def _checked(formulas: Sequence[Term], target: Target) -> Iterator[Term]:
    """Yield some formulas in order, each with a check against the next one that fits and reads other terms."""
    fitting = [term for term in formulas if _is_close(lambda value: value, [term], target)]
    for term in fitting:
        others = (other for other in fitting if other.cost < term.cost + _CLOSE and other.source != term.source)
        rival = next((other for other in others if not _may_be_equal(term, other)), None)
        yield term.unless(f"abs({term} - {rival}) > 0.001", term, rival) if rival else term


def _may_be_equal(first: Term, second: Term) -> bool:
    """Whether two formulas agree in so many calls that they are probably the same by construction."""
    pairs = [(a, b) for a, b in zip(first.values, second.values, strict=True) if is_number(a) and is_number(b)]
    return len(pairs) > _ENOUGH_TO_BE_EQUAL and all(math.isclose(a, b) for a, b in pairs)


def _is_of_the_call(total: Term) -> bool:
    """Whether a count or a sum depends on the call's arguments, and is not one of many that a whole table has."""
    return any(not need.lines for need in all_needs(total.needs)) or bool(total.needs[0].inner or total.name == "total")


def _operands(scope: Scope, name: str, most: int, first: int = 0) -> list[Term]:
    """Return the numbers, among the terms from position `first` on, that are likeliest to be in a formula."""
    numbers = [term for term in scope.terms[first:] if is_quantity(term) or _is_a_stored_number(term)]
    return sorted(numbers, key=lambda term: term.cost - 2 * are_alike(term.name, name))[:most]


def _is_a_stored_number(term: Term) -> bool:
    """Whether a term is a whole row that is just an integer, as a counter is."""
    table, path = term.origin or (None, ())
    return term.holds(int) and table is not None and table.kind in ("values", "given") and not path


def _is_close(function: Callable[..., Any], operands: Sequence[Term], wanted: Target) -> bool:
    """Whether a function of some terms gives the wanted numbers, apart from rounding."""
    hits = 0
    for at, value in wanted.items():
        given = [term.values[at] for term in operands]
        if any(each is UNKNOWN for each in given):
            continue
        try:
            if not all(map(is_number, given)) or abs(function(*given) - value) > _tolerance(value):
                return False
        except ArithmeticError:
            return False
        hits += 1
    return hits > 0


def _tolerance(value: float) -> float:
    return 0.051 if type(value) is float and round(value, 1) == value else 0.0051


def _with_a_constant(terms: Sequence[Term], wanted: Target, variety: int) -> Iterator[Term]:
    """Yield the terms that fit with a constant added or as a factor. `variety` counts the different values."""
    for term in terms:
        pairs = [(term.values[at], value) for at, value in wanted.items() if is_number(term.values[at])]
        if len({a for a, _ in pairs}) < 2:
            continue
        own, value = max(pairs, key=lambda pair: abs(pair[0]))
        step, ratio = round(value - own, 4), round(value / own, 3)
        if (abs(step) == 1 or variety > 2) and step and _is_close(lambda a, step=step: a + step, [term], wanted):
            source = f"{term} {'+' if step > 0 else '-'} {abs(step)}"
            found = term.scope.term(source, term, cost=1 if abs(step) == 1 else 6)
            steps = (other for other in terms if not other.is_size and other.fits(dict.fromkeys(wanted, abs(step))))
            for other in islice((other for other in steps if other.name != term.name), 2):
                found = found.unless(f"{other} != {abs(step)}", other)
            yield found
        is_varied = variety > 2 and len({a for a, _ in pairs} - {0}) > 1
        if is_varied and ratio not in (0, 1) and _is_close(lambda a, ratio=ratio: a * ratio, [term], wanted):
            yield term.scope.term(f"{term} * {_plain(ratio)}", term, cost=4)


def _with_a_rate(scope: Scope, terms: Sequence[Term], target: Target) -> Iterator[Term]:
    """Yield a number times a rate that depends on a category, as a bike's price by the minute does on its kind.

    A flat fee may come on top.
    """
    for term, category in product(terms, [each for each in scope.terms if each.cost < 5 and is_category(each)]):
        known = {
            (term.values[at], category.values[at], value)
            for at, value in target.items()
            if is_number(term.values[at]) and term.values[at] and is_scalar(category.values[at])
        }
        alike = ((a, b) for a, b in combinations(sorted(known, key=repr)[:10], 2) if a[1] == b[1] and a[0] != b[0])
        fees = [round(a[2] - a[0] * (b[2] - a[2]) / (b[0] - a[0]), 2) for a, b in islice(alike, 1)]
        for fee in dict.fromkeys([0.0, *fees]):
            rates = {(kind, round((value - fee) / own, 3)) for own, kind, value in known}
            if 1 < len(rates) == len(dict(rates)) <= len(known) / 2 - bool(fee):
                table = {kind: _plain(rate) for kind, rate in sorted(rates, key=repr)}
                source = f"{term} * {literal(table)}[{category.source}]"
                yield scope.term(f"{_plain(fee)} + {source}" if fee else source, term, category)


def _plain(number: float) -> float:
    return int(number) if number.is_integer() else number


def _calculations(scope: Scope) -> Iterator[Term]:
    """Yield the value of each argument that is itself a piece of arithmetic."""
    for text in (term for term in scope.terms if term.is_given and term.holds(str)):
        value = scope.term(f"eval({text.source})", text)
        yield value.unless(f'not re.fullmatch(r"{ARITHMETIC}", {text.source})', text)


def _totals(scope: Scope) -> list[Term]:
    """Return the counts and the sums over the lists and the tables in a scope."""
    if scope.cache.totals is None:
        scope.cache.totals = _table_totals(scope)
    return [*(total for loop in loops(scope) for total in _sums(loop)), *scope.cache.totals]


def _table_totals(scope: Scope) -> list[Term]:
    searches = [*referring_rows(scope), *(() if isinstance(scope, Loop) else whole_tables(scope))]
    searches += [each for found in searches for each in narrowed(scope, found)]
    totals = [size_of(found.term) for found in searches]
    for found in searches:
        rows, each = rows_of(found), scope.each
        fields = (name for name in found.table.fields if name != found.table.key_field)
        for field in (name for name in fields if all(map(is_number, found.table.domain((name,))))):
            source = f"sum([{each}[{literal(field)}] for {each} in {rows}])"
            totals.append(scope.term(source, rows, name=f"{found.term.name} {field}"))
        if found.where and all(term.needs and term.cost < 2 for term in found.where.values()):
            totals += _sums(loop_over(rows))
    return totals


def _sums(loop: Loop) -> list[Term]:
    numbers = _operands(loop, "", _MAX_IN_LOOP, loop.inherited)
    numbers = [loop.term(f"{n} or 0", n, cost=0, name=n.name) if type(None) in n.kinds else n for n in numbers]
    products = [loop.term(f"{a} * {b}", a, b) for a, b in combinations(numbers, 2)]
    differences = [loop.term(f"{a} - {b}", a, b) for a, b in permutations(numbers, 2) if a.name == b.name]
    if loop.cache.sums is None:
        loop.cache.sums = [loop.summed(part, "total") for part in (*numbers, *products, *differences)]
    return list(loop.cache.sums)


def _rounded(term: Term, target: Target) -> Term | None:
    """Round a number as the recordings do. If they leave that open, the function checks that it makes no difference."""
    forms = ("{0}", "round({0}, 2)", "float({0})", "round(float({0}), 2)", "round({0}, 1)", "int({0})", "round({0})")
    fitting = [each for form in forms if (each := term.scope.term(form.format(term.source), term, cost=0)).fits(target)]
    is_open = len(fitting) > 1 and fitting[0].source == term.source
    if is_open and float in term.kinds and any(sign in term.source for sign in "+-*/"):
        return fitting[0].unless(f"{term} != round({term.source}, 2)", term)
    return next(iter(fitting), None)


def _printed(term: Term, target: Target, places: int) -> Term | None:
    """Return a term if it gives the target's numbers when printed with so many decimals."""
    known = {at: value for at in target if (value := term.values[at]) is not UNKNOWN}
    fits = all(
        is_number(value) and math.isclose(float(f"{value:.{places}f}"), target[at]) for at, value in known.items()
    )
    return term if fits and len(known) >= len(target) / 4 else None
