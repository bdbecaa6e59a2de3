"""Explaining lists: as a known list with items added or replaced, as a query, or item by item."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from aw_bridge.authoring.induction.names import are_alike, singular
from aw_bridge.authoring.induction.recordings.tables import UNKNOWN, Missing
from aw_bridge.authoring.induction.recordings.timeline import is_same
from aw_bridge.authoring.induction.rules.loops import Loop, loop_over, loops
from aw_bridge.authoring.induction.rules.objects import explain_update
from aw_bridge.authoring.induction.rules.queries import queries
from aw_bridge.authoring.induction.rules.terms import PROSE, UNDEFINED, Explain, Scope, Target, Term

_MAX_DISPLAYED = 4


def explain_list(scope: Scope, target: Target, name: str, explain: Explain) -> Term | None:
    return next((term for term in _candidates(scope, target, name, explain) if term and term.fits(target)), None)


def _candidates(scope: Scope, target: Target, name: str, explain: Explain) -> Iterator[Term | None]:
    lists = sorted((t for t in scope.terms if t.holds(list)), key=lambda t: t.cost - 2 * are_alike(t.name, name))
    for term in lists:
        yield scope.term(f"sorted({term.source})", term)
    for base in (term for term in lists if term.origin and are_alike(term.name, name)):
        yield from _replaced(base, target, explain)
        yield from _extended(base, target, name, explain)
        if scope.is_write:
            yield from (scope.term(f"{base}[{part}]", base) for part in ("1:", ":-1"))
    is_short = len(sizes := {len(value) for value in target.values()}) == 1 and max(sizes) <= _MAX_DISPLAYED
    has_sentences = any(isinstance(item, str) and " " in item for value in target.values() for item in value)
    is_short &= not (has_sentences and name == PROSE)
    if is_short and scope.is_write:
        yield _displayed(scope, target, name, explain)
    for loop in loops(scope):
        yield _mapped(loop, target, name, explain)
    for rows in islice(queries(scope, target, name), 2):
        yield rows if rows.fits(target) else _mapped(loop_over(rows), target, name, explain)
    if is_short and not scope.is_write:
        yield _displayed(scope, target, name, explain)


def _displayed(scope: Scope, target: Target, name: str, explain: Explain) -> Term | None:
    """Explain lists of one length by a rule for each position."""
    items = []
    for place in range(len(next(iter(target.values())))):
        if (item := explain(scope, {at: value[place] for at, value in target.items()}, singular(name))) is None:
            return None
        items.append(item)
    return scope.term(f"[{', '.join(item.source for item in items)}]", *items)


def _mapped(loop: Loop, target: Target, name: str, explain: Explain) -> Term | None:
    """Explain lists as having one item for each pass of a loop."""
    known = {at: value for at, value in target.items() if loop.lists[at] is not UNKNOWN}
    if not all(isinstance(loop.lists[at], list) and len(loop.lists[at]) == len(value) for at, value in known.items()):
        return None
    items = dict(zip(loop.within(known), (item for at in sorted(known) for item in known[at]), strict=True))
    item = explain(loop, items, singular(name))
    if item is None or not any(need.scope is loop for need in item.needs):
        return None
    return loop.collected(item, name or "items")


def _extended(base: Term, target: Target, name: str, explain: Explain) -> Iterator[Term]:
    """Explain lists as `base` with more items at its end, at its start, or sorted in."""
    scope = base.scope
    pairs = {at: (base.values[at], value) for at, value in target.items() if base.values[at] is not UNKNOWN}
    if not all(isinstance(old, list) and len(old) <= len(new) for old, new in pairs.values()):
        return
    ways: dict[str, Callable[[list[Any], list[Any]], list[Any] | None]] = {
        "{0} + {1}": lambda old, new: new[len(old) :] if is_same(new[: len(old)], old) else None,
        "{1} + {0}": lambda old, new: new[: len(new) - len(old)] if is_same(new[len(new) - len(old) :], old) else None,
        "sorted({0} + {1})": lambda old, new: (
            [item for item in new if item not in old] if all(item in new for item in old) else None
        ),
    }
    for form, added in ways.items():
        extra = {at: added(*pair) for at, pair in pairs.items()}
        if None in extra.values() or not any(extra.values()):
            continue
        for more in filter(None, _additions(base, extra, name, explain)):
            term = scope.term(form.format(base, more), base, more)
            if not any(old for old, _ in pairs.values()):  # it may have been replaced, and not added to
                yield term.unless(f"{base}", base)
            elif form.startswith("{") and (ordered := scope.term(f"sorted({term.source})", term)).fits(target):
                yield term.unless(f"{term} != {ordered}", term)
            else:
                yield term


def _additions(base: Term, target: Target, name: str, explain: Explain) -> Iterator[Term | None]:
    scope = base.scope
    for given in (term for term in scope.terms if term.is_given and term.holds(list)):
        yield given
        yield scope.term(f"[{scope.each} for {scope.each} in {given} if {scope.each} not in {base}]", given, base)
    if len(sizes := {len(value) for value in target.values()}) == 1 and max(sizes) <= _MAX_DISPLAYED:
        yield _displayed(scope, target, name, explain)
    yield from (_mapped(loop, target, name, explain) for loop in loops(scope))


def _replaced(base: Term, target: Target, explain: Explain) -> Iterator[Term | None]:
    """Explain lists as `base` with a change to the items that the call names."""
    scope = base.scope
    target = {at: value for at, value in target.items() if base.values[at] is not UNKNOWN}
    if not all(isinstance(base.values[at], list) and len(base.values[at]) == len(new) for at, new in target.items()):
        return
    for inner in (scope, *loops(scope)):
        parents = inner.parents if isinstance(inner, Loop) and inner is not scope else range(scope.size)
        for member in [t for t in inner.terms if t.key and t.whole and t.whole.source == base.source]:
            wanted = {
                index: target[at][base.values[at].index(member.values[index])]
                for index, at in enumerate(parents)
                if at in target and member.values[index] in base.values[at]
            }
            if not wanted or (new := explain_update(member, wanted, explain)) is None:
                continue
            if isinstance(inner, Loop) and inner is not scope:
                yield _replaced_in_loop(inner, base, member, new)
            else:
                source = f"[{new} if {scope.each} == {member} else {scope.each} for {scope.each} in {base}]"
                yield scope.term(source, new, member, base)


def _replaced_in_loop(loop: Loop, base: Term, member: Term, new: Term) -> Term:
    """Return a variable for a copy of `base` in which each pass of a loop replaces `member` by `new`."""
    statement = loop.block([*member.needs, *new.needs], [])
    copy = statement.name
    statement.lines = [f"{copy} = [*{base}]", *statement.lines, f"    {copy}[{base}.index({member})] = {new.source}"]
    statement.needs, statement.hint = [*base.needs, *statement.needs], base.name
    lists: list[Any] = [list(value) if isinstance(value, list) else value for value in base.values]
    for index, at in enumerate(loop.parents):
        if isinstance(lists[at], list):
            is_found = member.values[index] in base.values[at] and type(new.values[index]) is not Missing
            if is_found:
                lists[at][base.values[at].index(member.values[index])] = new.values[index]
            else:
                lists[at] = UNKNOWN if new.values[index] is UNKNOWN else UNDEFINED
    statement.values = lists
    return loop.outer.variable(statement, base.cost + new.cost)
