"""Finding the query behind a list: which rows it is taken from, their order, and the page of them that is shown."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any

from aw_bridge.authoring.induction.names import are_alike, is_scalar
from aw_bridge.authoring.induction.recordings import prose
from aw_bridge.authoring.induction.recordings.tables import UNKNOWN
from aw_bridge.authoring.induction.rules.conditions import is_quantity
from aw_bridge.authoring.induction.rules.filters import Clause, clauses_for, filtered
from aw_bridge.authoring.induction.rules.guards import round_up
from aw_bridge.authoring.induction.rules.source import literal
from aw_bridge.authoring.induction.rules.terms import Loop, Scope, Target, Term
from aw_bridge.authoring.induction.rules.vocabulary import referring_rows, rows_of, whole_tables

_MAX_FIXED_CLAUSES, _LEAST_PAGE_SIZE = 8, 3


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
    return {
        at: [{"": line, " ": line.split()[0] if line.strip() else "", **next(fields)} for line in value]
        for at, value in target.items()
    }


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
    clauses = clauses_for(rows, picked)
    given, fixed = [c for c in clauses if c.uses], [c for c in clauses if not c.uses][:_MAX_FIXED_CLAUSES]
    orders, pages = list(_orders(rows, picked)), list(_pages(rows.scope, picked))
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
        for order in orders:
            for page in pages:
                if _arranged(matches, order, page).fits(picked):
                    extra = [
                        one
                        for one in fixed
                        if one not in chosen and _arranged(filtered(rows, [*chosen, one]), order, page).fits(picked)
                    ]
                    return _finished(rows, [*chosen, *extra], order, page, picked)
    return None


Arrangement = tuple[str, tuple[Term, ...]]
"""A form with `{0}` in place of a list, and the terms that it uses."""


def _arranged(matches: Term, *steps: Arrangement) -> Term:
    for form, uses in steps:
        if form != "\0":
            matches = matches.scope.term(
                form.replace("\0", f"{matches}"), matches, *uses, cost=0.5, name=matches.name
            ).but(origin=matches.origin)
    return matches


def _orders(rows: Term, picked: Target) -> Iterator[Arrangement]:
    yield "\0", ()
    each, longer = rows.scope.each, [value for value in picked.values() if len(value) > 1]
    if not longer:
        return
    yield "\0[::-1]", ()
    if not isinstance(longer[0][0], dict):
        yield "sorted(\0)", ()
        return
    names = [name for name in longer[0][0] if all(is_scalar(row.get(name)) for value in longer for row in value)]
    keys = [f"{each}[{literal(name)}]" for name in names]
    keys += [f"{key}.lower()" for name, key in zip(names, keys, strict=True) if isinstance(longer[0][0][name], str)]
    rising, falling = (
        [key for key in keys if _is_sorted(rows.scope, key, longer, reverse)] for reverse in (False, True)
    )
    seconds = [f"{each}[{literal(name)}]" for name in names]
    for key in [
        *rising,
        *(
            f"({first}, {second})"
            for first in rising[:2]
            for second in seconds
            if _is_sorted(rows.scope, f"({first}, {second})", longer, False) and first != second
        ),
    ]:
        yield f"sorted(\0, key=lambda {each}: {key})", ()
    for key in falling:
        yield f"sorted(\0, key=lambda {each}: {key}, reverse=True)", ()
        yield f"sorted(\0, key=lambda {each}: {key})[::-1]", ()
        for second in (
            second
            for second in seconds
            if _is_sorted(rows.scope, f"(-{key}, {second})", longer, False) and second != key
        ):
            yield f"sorted(\0, key=lambda {each}: (-{key}, {second}))", ()
    for by in (
        term for term in rows.scope.terms if term.is_given and term.holds(str) and any(v in names for v in term.values)
    ):
        yield f"(sorted(\0, key=lambda {each}: {each}[{by.source}]) if {by} else \0)", (by,)


def _is_sorted(scope: Scope, key: str, lists: Sequence[list[Any]], reverse: bool) -> bool:
    function = eval(f"lambda {scope.each}: {key}", scope.names)
    try:
        return all((keys := list(map(function, rows))) == sorted(keys, reverse=reverse) for rows in lists)
    except (TypeError, KeyError, AttributeError):
        return False


def _pages(scope: Scope, picked: Target) -> Iterator[Arrangement]:
    """Yield the slices that could give these pages. Each uses its first position, and the one after its last."""
    yield "\0", ()
    numbers = [term for term in scope.terms if term.is_given and term.holds(int) and is_quantity(term)]
    longest = max(map(len, picked.values()))
    sizes = [scope.constant(longest)] if longest >= _LEAST_PAGE_SIZE else []
    for term in numbers:
        if all(len(value) <= term.values[at] for at, value in picked.items() if type(term.values[at]) is int):
            usual = max((len(value) for at, value in picked.items() if term.values[at] is None), default=0)
            sizes[:0] = [term, *([scope.term(f"{term} or {usual}", term)] if usual else [])]
    for size in sizes:
        yield f"\0[: {size.source}]", (scope.constant(0), size)
        yield f"\0[-{size} :]", (size,)
        for term in (term for term in numbers if term.needs != size.needs):
            offset, page = (f"({term} or 0)", f"({term} or 1)") if type(None) in term.kinds else (f"{term}", f"{term}")
            for start, end in (
                (offset, f"{offset} + {size}"),
                (f"({page} - 1) * {size}", f"{page} * {size}"),
                (f"{offset} * {size}", f"({offset} + 1) * {size}"),
            ):
                yield f"\0[{start} : {end}]", (scope.term(start, term, size), scope.term(end, term, size), size)


def _finished(rows: Term, clauses: Sequence[Clause], order: Arrangement, page: Arrangement, picked: Target) -> Term:
    """Drop the clauses that make no difference, and add checks for what the recordings leave open."""
    scope = rows.scope

    def fits(chosen: Sequence[Clause]) -> bool:
        return _arranged(filtered(rows, chosen), order, page).fits(picked)

    for clause in sorted(clauses, key=lambda clause: -clause.cost):
        if fits(fewer := [other for other in clauses if other is not clause]):
            clauses = fewer
    matches = _arranged(filtered(rows, clauses), order)
    matches = scope.bound(matches.but(cost=min(matches.cost, 2)), rows.name.split(" ")[0] or "matches")
    for clause in clauses:
        for source in clause.rivals:
            if fits(
                other := [clause._replace(source=source, equals=None) if each is clause else each for each in clauses]
            ):
                rival = filtered(rows, other)
                matches = matches.unless(f"len({matches}) != len({rival.source})", matches, rival)
    shown, longest = _arranged(matches, page), max(map(len, picked.values()))
    if page[0] == "\0" and (longest < 2 or (rows.origin and rows.origin[1] == ("..",) and clauses)):
        # Longer lists may be cut short, or be in another order.
        shown = shown.unless(f"len({matches}) > {longest if longest < 2 else round_up(max(longest, 10))}", matches)
    elif page[0] != "\0":
        shown = scope.bound(shown, "page")
    _add_facts(matches, shown, page)
    return shown


def _add_facts(matches: Term, shown: Term, page: Arrangement) -> None:
    """Add what a reply may say beside a list: its total, whether more pages follow, and the keys of its rows."""
    scope, each = matches.scope, matches.scope.each
    total = scope.term(f"len({matches})", matches, cost=-0.5, name="total count")
    scope.terms += [shown.but(cost=2), total]
    if table := matches.origin and matches.origin[1] == ("..",) and matches.origin[0]:
        if table.key_field:
            source = f"[{each}[{literal(table.key_field)}] for {each} in {shown}]"
            scope.cache.setdefault("keys", {})[table] = scope.bound(scope.term(source, shown), f"{table.noun}_keys")
    if page[0] == "\0":
        return
    scope.terms.append(scope.term(f"len({shown})", shown, cost=-0.5, name="count shown").but(cost=2))
    if len(page[1]) > 1:
        start, end, size = page[1][0], page[1][1], page[1][-1]
        facts = {
            "more": f"{total} > {end}",
            "next offset": end.source,
            "pages": f"-(-{total} // {size})",
            "total pages": f"max(1, -(-{total} // {size}))",
            "first": f"{start} + 1",
            "last": f"{start} + len({shown})",
        }
        scope.terms += [
            scope.term(source, total, start, end, size, shown, name=name).but(cost=2.5)
            for name, source in facts.items()
        ]
