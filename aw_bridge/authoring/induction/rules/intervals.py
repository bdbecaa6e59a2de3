"""Finding the rows whose period overlaps a call's, as a server does before it books a room."""

from collections.abc import Iterator
from itertools import combinations, pairwise

from aw_bridge.authoring.induction.names import is_date_text, names_a_state
from aw_bridge.authoring.induction.recordings.tables import LearntTable
from aw_bridge.authoring.induction.rules.conditions import is_date
from aw_bridge.authoring.induction.rules.searches import referring_rows
from aw_bridge.authoring.induction.rules.source import literal
from aw_bridge.authoring.induction.rules.terms import Found, Scope, Term, all_needs
from aw_bridge.authoring.induction.rules.vocabulary import size_of
from aw_bridge.util.values import as_mapping

OVERLAPS = "overlaps"
"""The name of a list of overlapping rows."""


def add_overlaps(scope: Scope) -> None:
    """Add the number of overlapping rows of each parent that the call names, if the call has a period."""
    dates = [term for term in scope.terms if is_date(term) and term.origin is None and _is_of_the_call(term)]
    periods = (pair for a, b in combinations(dates, 2) for pair in ((a, b), (b, a)) if _is_a_period(*pair))
    if period := next(periods, None):
        for found in (found for found in referring_rows(scope) if len(found.where) == 1):
            scope.terms += [size_of(_overlaps(found, *period, *fields)) for fields in _period_fields(found.table)]


def _overlaps(found: Found, start: Term, end: Term, first: str, last: str) -> Term:
    """Return the overlapping rows, without the kinds that have let a call through, such as cancelled ones.

    It hands on a call that meets a kind of row which no refusal has shown to be in the way.
    """
    scope, each = found.term.scope, found.term.scope.each
    status = next((f"{each}[{literal(name)}]" for name in found.table.fields if names_a_state(name)), "None")
    opens, closes = f"{each}[{literal(first)}]", f"{each}[{literal(last)}]"

    def rows(sign: str, more: str = "") -> Term:
        test = f"{opens} {sign} {end} and {start} {sign} {closes}{more}"
        return scope.term(f"[{each} for {each} in {found.term}.values() if {test}]", found.term, start, end)

    def statuses(sign: str, *, is_refused: bool) -> list[set[str]]:
        shown = scope.term(f"{{{status} for {each} in {(own := rows(sign))}}}", own).values
        pairs = zip(scope.calls, shown, strict=True)
        return [seen for call, seen in pairs if isinstance(seen, set) and call.seems_refused == is_refused]

    harmless = set[str]().union(*statuses("<", is_refused=False))
    may_touch = any(seen - harmless for seen in statuses("<=", is_refused=False))
    others = f" and {status} not in {literal(tuple(sorted(harmless, key=str)))}" if harmless else ""
    term = scope.bound(rows("<" if may_touch else "<=", others).but(cost=1, name=OVERLAPS), OVERLAPS)
    blocking = set[str]().union(*(own for seen in statuses("<", is_refused=True) if len(own := seen - harmless) == 1))
    if not blocking:
        return term
    sure = [] if status == "None" else [f"{status} in {literal(tuple(sorted(blocking, key=str)))}"]
    sure += [] if may_touch else [f"{opens} < {end} and {start} < {closes}"]
    doubt = f"{term} and not any([{' and '.join(sure)} for {each} in {term}])"
    return term.unless(doubt, term, start, end) if sure else term


def _is_of_the_call(term: Term) -> bool:
    return term.is_given or all(not need.lines or need.hint == "date" for need in all_needs(term.needs))


def _is_a_period(start: Term, end: Term) -> bool:
    """Whether one date is before another in most calls. The others may be refused for it."""
    pairs = [(a, b) for a, b in zip(start.values, end.values, strict=True) if isinstance(a, str) and isinstance(b, str)]
    return sum(a < b for a, b in pairs) > len(pairs) / 2


def _period_fields(table: LearntTable) -> Iterator[tuple[str, str]]:
    """Yield the neighbouring date fields of which the first never comes after the second."""
    rows = list(map(as_mapping, table.rows.values()))
    names = [name for name in table.fields if rows and all(is_date_text(row.get(name)) for row in rows)]
    yield from ((a, b) for a, b in pairwise(names) if all(row[a] <= row[b] for row in rows))
