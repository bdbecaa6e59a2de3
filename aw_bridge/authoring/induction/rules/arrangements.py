"""The orders that a list may be sorted in, and the pages of it that may be shown."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

from aw_bridge.authoring.induction.names import is_scalar
from aw_bridge.authoring.induction.rules.conditions import is_quantity
from aw_bridge.authoring.induction.rules.source import literal
from aw_bridge.authoring.induction.rules.terms import Scope, Target, Term

_LEAST_PAGE_SIZE = 3
_LIST = "\0"
"""Stands for the list in the source of an order or a page. No literal can hold it, since `repr` escapes it."""
Arrangement: TypeAlias = tuple[str, tuple[Term, ...]]
"""The source of an order or a page, with `_LIST` in place of the list, and the terms that it uses."""
AS_IT_IS: Arrangement = _LIST, ()


def arranged(matches: Term, *steps: Arrangement) -> Term:
    for form, uses in steps:
        if form != _LIST:
            matches = matches.scope.term(
                form.replace(_LIST, f"{matches}"), matches, *uses, cost=0.5, name=matches.name
            ).but(origin=matches.origin)
    return matches


def orders_for(rows: Term, picked: Target) -> Iterator[Arrangement]:
    """Yield the orders that the picked rows are always in, the simplest first."""
    yield AS_IT_IS
    each, longer = rows.scope.each, [value for value in picked.values() if len(value) > 1]
    if not longer:
        return
    yield f"{_LIST}[::-1]", ()
    if not isinstance(longer[0][0], dict):
        yield f"sorted({_LIST})", ()
        return
    names = [name for name in longer[0][0] if all(is_scalar(row.get(name)) for value in longer for row in value)]
    fields = [f"{each}[{literal(name)}]" for name in names]
    texts = [key for name, key in zip(names, fields, strict=True) if isinstance(longer[0][0][name], str)]
    keys = [*fields, *(f"{key}.lower()" for key in texts)]

    def with_a_second_field(first: str, sign: str = "") -> list[str]:
        pairs = (f"({sign}{first}, {second})" for second in fields if second != first)
        return [pair for pair in pairs if _is_sorted(rows.scope, pair, longer)]

    rising = [key for key in keys if _is_sorted(rows.scope, key, longer)]
    for key in [*rising, *(pair for first in rising[:2] for pair in with_a_second_field(first))]:
        yield f"sorted({_LIST}, key=lambda {each}: {key})", ()
    for key in (key for key in keys if _is_sorted(rows.scope, key, longer, reverse=True)):
        yield f"sorted({_LIST}, key=lambda {each}: {key}, reverse=True)", ()
        yield f"sorted({_LIST}, key=lambda {each}: {key})[::-1]", ()
        for pair in with_a_second_field(key, "-"):
            yield f"sorted({_LIST}, key=lambda {each}: {pair})", ()
    for by in rows.scope.terms:
        if by.is_given and by.holds(str) and any(value in names for value in by.values):
            yield f"(sorted({_LIST}, key=lambda {each}: {each}[{by.source}]) if {by} else {_LIST})", (by,)


def _is_sorted(scope: Scope, key: str, lists: Sequence[list[Any]], *, reverse: bool = False) -> bool:
    function = eval(f"lambda {scope.each}: {key}", scope.names)
    try:
        return all((keys := list(map(function, rows))) == sorted(keys, reverse=reverse) for rows in lists)
    except (TypeError, KeyError, AttributeError):
        return False


def pages_for(scope: Scope, picked: Target) -> Iterator[Arrangement]:
    """Yield the slices that could give these pages. Each uses its first position, and the one after its last."""
    yield AS_IT_IS
    numbers = [term for term in scope.terms if term.is_given and term.holds(int) and is_quantity(term)]
    longest = max(map(len, picked.values()))
    sizes = [scope.constant(longest)] if longest >= _LEAST_PAGE_SIZE else []
    for term in numbers:
        if all(len(value) <= term.values[at] for at, value in picked.items() if type(term.values[at]) is int):
            usual = max((len(value) for at, value in picked.items() if term.values[at] is None), default=0)
            sizes[:0] = [term, *([scope.term(f"{term} or {usual}", term)] if usual else [])]
    for size in sizes:
        yield f"{_LIST}[: {size.source}]", (scope.constant(0), size)
        yield f"{_LIST}[-{size} :]", (size,)
        for term in (term for term in numbers if term.needs != size.needs):
            offset, page = (f"({term} or 0)", f"({term} or 1)") if type(None) in term.kinds else (f"{term}", f"{term}")
            for start, end in (
                (offset, f"{offset} + {size}"),
                (f"({page} - 1) * {size}", f"{page} * {size}"),
                (f"{offset} * {size}", f"({offset} + 1) * {size}"),
            ):
                yield f"{_LIST}[{start} : {end}]", (scope.term(start, term, size), scope.term(end, term, size), size)
