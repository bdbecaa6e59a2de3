"""Rules about dates: the days between two, and the date some days after another."""

from collections.abc import Iterator, Mapping
from datetime import date, timedelta
from itertools import combinations, product

from aw_bridge.authoring.induction.rules.source import literal
from aw_bridge.authoring.induction.rules.terms import Scope, Target, Term

_MAX_COST, _MAX_DATES, _MAX_DAYS = 5, 4, 5000
_DAYS_IN_A_UNIT = (1, 7, 30, 365)


def spans(scope: Scope) -> list[Term]:
    """Return the number of days between each two dates, as a stay's nights are."""
    return [_days(a.source, b.source, a, b) for a, b in combinations(_dates(scope), 2)]


def days_from_today(scope: Scope, target: Target) -> Iterator[Term]:
    """Yield the days since or until a date, counted from the one day that gives the target's first number."""
    for term in _dates(scope):
        known = [(day, value) for at, value in target.items() if (day := _day(term.values[at]))]
        if len({day for day, _ in known}) > 1 and type(count := known[0][1]) is int and abs(count) < _MAX_DAYS:
            yield _days(term.source, literal(str(known[0][0] + timedelta(count))), term)
            yield _days(literal(str(known[0][0] - timedelta(count))), term.source, term)


def later_date(scope: Scope, texts: Mapping[int, str]) -> Term | None:
    """Explain dates as some days after a known date, or after one fixed day, which is likely the server's today."""
    amounts = [term for term in scope.terms if term.holds(int) and term.cost < _MAX_COST]
    if len(days := {at: day for at, text in texts.items() if (day := _day(text))}) < len(texts):
        return None
    for start in _dates(scope):
        known = {at: day for at in days if (day := _day(start.values[at]))}
        steps = {at: (days[at] - day).days for at, day in known.items()}
        step = next((term for term in amounts if steps and term.fits(steps)), None)
        if len(set(steps.values())) == 1 < len(set(known.values())):
            step = scope.constant(next(iter(steps.values())))
        if step and (term := _later(start, step)).fits(texts):
            return _kept(term)
    for step, unit in product(amounts, _DAYS_IN_A_UNIT):
        counts = {at: count for at in days if type(count := step.values[at]) is int and abs(count) < _MAX_DAYS}
        starts = {days[at].toordinal() - count * unit for at, count in counts.items()}
        if len(starts) == 1 < len(set(counts.values())) and min(starts) > 0:
            length = step if unit == 1 else scope.term(f"{unit} * {step}", step)
            return _kept(_later(scope.constant(str(date.fromordinal(starts.pop()))), length))
    return None


def _dates(scope: Scope) -> list[Term]:
    near = sorted((term for term in scope.terms if term.holds(str) and term.cost < _MAX_COST), key=lambda t: t.cost)
    return [term for term in near if any(map(_day, term.values[:20]))][:_MAX_DATES]


def _day(text: object) -> date | None:
    try:
        return date.fromisoformat(text) if isinstance(text, str) and text[4:5] == "-" else None
    except ValueError:
        return None


def _days(first: str, last: str, *uses: Term) -> Term:
    source = f"(datetime.date.fromisoformat({last}) - datetime.date.fromisoformat({first})).days"
    term = uses[0].scope.term(source, *uses, name="days nights")
    return term.scope.bound(term.but(cost=max(each.cost for each in uses)), "days")


def _later(start: Term, step: Term) -> Term:
    source = f"(datetime.date.fromisoformat({start.source}) + datetime.timedelta(days={step.source})).isoformat()"
    return start.scope.term(source, start, step, cost=0, name=start.name)


def _kept(later: Term) -> Term:
    later.scope.terms.append(term := later.scope.bound(later, "date"))
    return term
