"""Finding the query behind a list: which rows it is taken from, their order, and the page of them that is shown."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, product
from typing import Any

from aw_bridge.authoring.induction.names import are_alike, is_scalar
from aw_bridge.authoring.induction.recordings import prose
from aw_bridge.authoring.induction.recordings.tables import UNKNOWN
from aw_bridge.authoring.induction.rules.arrangements import AS_IT_IS, Arrangement, arranged, orders_for, pages_for
from aw_bridge.authoring.induction.rules.filters import Clause, clauses_for, filtered
from aw_bridge.authoring.induction.rules.guards import round_up
from aw_bridge.authoring.induction.rules.loops import Loop
from aw_bridge.authoring.induction.rules.searches import referring_rows, rows_of, whole_tables
from aw_bridge.authoring.induction.rules.source import literal
from aw_bridge.authoring.induction.rules.terms import Scope, Target, Term

_MAX_FIXED_CLAUSES = 8


def queries(scope: Scope, target: Target, name: str) -> Iterator[Term]:
    """Yield lists that have a row for each item of the target, in the same order."""
    lists = [term for term in scope.terms if term.holds(list) and term.cost < 6]
    searches = [*(() if isinstance(scope, Loop) else whole_tables(scope)), *referring_rows(scope)]
    items = _comparable_items(target)
    for rows in sorted([*lists, *map(rows_of, searches)], key=lambda term: not are_alike(term.name, name)):
        if (picked := _picked(rows, items)) and any(picked.values()) and (query := _query(rows, picked)):
            yield query


def _comparable_items(target: Target) -> dict[int, list[Any]]:
    """Return the target, with the fields of each line in place of lines of prose."""
    lines = [item for value in target.values() for item in value]
    if not all(isinstance(line, str) for line in lines) or not any(" " in line for line in lines):
        return dict(target)
    fields = iter(prose.fields_of(lines))
    return {at: [{"": line, " ": _likely_key(line), **next(fields)} for line in value] for at, value in target.items()}


def _likely_key(line: str) -> str:
    """Return a line's first word that has a digit, or else its first word."""
    words = re.findall(r"[^\s*|()\[\],]+", line)
    return next((word for word in words if re.search(r"\d", word)), words[0] if words else "")


def _picked(rows: Term, items: Mapping[int, list[Any]]) -> dict[int, list[Any]] | None:
    """Return the row that each item shows, or None if the items are not taken from these rows."""
    known = {at: value for at, value in items.items() if rows.values[at] is not UNKNOWN}
    first = next((at for at, value in known.items() if value), None)
    if first is None or not all(isinstance(rows.values[at], list) for at in known) or not rows.values[first]:
        return None
    if all(item in rows.values[at] for at, value in known.items() for item in value):
        return known
    shown, own = _flat(known[first][0]), [_flat(row) for row in rows.values[first]]
    pairs = [(a, b) for a, value in shown.items() for b in own[0] if any(row.get(b) == value for row in own)]
    for at, value in [(at, value) for at, value in known.items() if value][:15]:
        flat = [_flat(row) for row in rows.values[at]]
        pairs = [(a, b) for a, b in pairs if {_flat(item).get(a) for item in value} <= {row.get(b) for row in flat}]
    for signature in [*([pair] for pair in pairs), pairs] if pairs else ():
        if found := _matched(rows, known, signature, is_strict=signature is not pairs):
            return found
    return None


def _flat(value: Any) -> dict[str, str]:
    fields = value if isinstance(value, dict) else {"": value}
    return {name: str(item).strip("#:.") for name, item in fields.items() if is_scalar(item)}


def _matched(
    rows: Term, items: Mapping[int, list[Any]], signature: Sequence[tuple[str, str]], *, is_strict: bool
) -> dict[int, list[Any]] | None:
    """Find each item's row by the (item's field, row's field) pairs in `signature`. Strictly, only one may match."""
    found: dict[int, list[Any]] = {}
    for at, value in items.items():
        index: dict[Any, list[Any]] = {}
        for row in rows.values[at] if value else ():
            fields = row if isinstance(row, dict) else {"": row}
            index.setdefault(tuple(str(fields.get(b)).strip("#:.") for _, b in signature), []).append(row)
        found[at] = []
        for item in map(_flat, value):
            matches = index.get(tuple(item.get(a) for a, _ in signature))
            if not matches or (is_strict and len(matches) > 1):
                return None
            found[at].append(matches.pop(0))
    return found


def _query(rows: Term, picked: Target) -> Term | None:
    """Return the first filter, order and page that give just the picked rows."""
    clauses = clauses_for(rows, picked)
    given, fixed = [c for c in clauses if c.uses], [c for c in clauses if not c.uses][:_MAX_FIXED_CLAUSES]
    orders, pages = list(orders_for(rows, picked)), list(pages_for(rows.scope, picked))
    plain = [clause for clause in given if clause.is_plain]
    choices = [
        plain,
        *([*plain, one] for one in fixed),
        given,
        *([*given, one] for one in fixed),
        *([*plain, *two] for two in combinations(fixed[:5], 2)),
    ]
    for chosen in {tuple(choice): choice for choice in choices}.values():
        matches = filtered(rows, chosen)
        if any(isinstance(found := matches.at(at), list) and len(found) < len(value) for at, value in picked.items()):
            continue
        for order, page in product(orders, pages):
            if arranged(matches, order, page).fits(picked):
                others = (one for one in fixed if one not in chosen)
                extra = [one for one in others if arranged(filtered(rows, [*chosen, one]), order, page).fits(picked)]
                return _finished(rows, [*chosen, *extra], order, page, picked)
    return None


def _finished(rows: Term, clauses: Sequence[Clause], order: Arrangement, page: Arrangement, picked: Target) -> Term:
    """Drop the clauses that make no difference, and add checks for what the recordings leave open."""
    scope = rows.scope

    def fits(chosen: Sequence[Clause]) -> bool:
        return arranged(filtered(rows, chosen), order, page).fits(picked)

    for clause in sorted(clauses, key=lambda clause: -clause.cost):
        if fits(fewer := [other for other in clauses if other is not clause]):
            clauses = fewer
    matches = arranged(filtered(rows, clauses), order)
    matches = scope.bound(matches.but(cost=min(matches.cost, 2)), rows.name.split(" ")[0] or "matches")
    for clause in clauses:
        for source in clause.rivals:
            other = [clause._replace(source=source, equals=None) if each is clause else each for each in clauses]
            if fits(other):
                rival = filtered(rows, other)
                matches = matches.unless(f"len({matches}) != len({rival.source})", matches, rival)
    shown, longest = arranged(matches, page), max(map(len, picked.values()))
    if page == AS_IT_IS and (longest < 2 or (rows.rows_from and clauses)):
        # Longer lists may be cut short, or be in another order.
        shown = shown.unless(f"len({matches}) > {longest if longest < 2 else round_up(max(longest, 10))}", matches)
    elif page != AS_IT_IS:
        shown = scope.bound(shown, "page")
    _add_facts(matches, shown, page)
    return shown


def _add_facts(matches: Term, shown: Term, page: Arrangement) -> None:
    """Add what a reply may say beside a list: its total, whether more pages follow, and the keys of its rows."""
    scope, each = matches.scope, matches.scope.each
    total = scope.term(f"len({matches})", matches, cost=-0.5, name="total count")
    scope.terms += [shown.but(cost=2), total]
    if (table := matches.rows_from) and table.key_field:
        source = f"[{each}[{literal(table.key_field)}] for {each} in {shown}]"
        scope.listed_keys[table] = scope.bound(scope.term(source, shown), f"{table.noun}_keys")
    if page == AS_IT_IS:
        return
    scope.terms.append(scope.term(f"len({shown})", shown, cost=-0.5, name="count shown").but(cost=2))
    if len(page[1]) > 1:
        start, end, size = page[1][0], page[1][1], page[1][-1]
        facts = {
            "more": f"{total} > {end}",
            "next offset": end.source,
            "pages": f"-(-{total} // {size})",
            "total pages": f"max(1, -(-{total} // {size}))",
        }
        if start.needs:
            facts |= {"first": f"{start} + 1", "last": f"{start} + len({shown})"}
        scope.terms += [
            scope.term(source, total, start, end, size, shown, name=name).but(cost=2.5)
            for name, source in facts.items()
        ]
