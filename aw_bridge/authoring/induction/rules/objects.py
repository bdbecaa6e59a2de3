"""Explaining JSON objects: field by field, or as a known object with some fields changed."""

from collections.abc import Iterator
from typing import Any

from aw_bridge.authoring.induction.names import is_number
from aw_bridge.authoring.induction.recordings.tables import UNKNOWN
from aw_bridge.authoring.induction.recordings.timeline import Partial, is_same
from aw_bridge.authoring.induction.rules.source import literal
from aw_bridge.authoring.induction.rules.terms import Explain, Scope, Target, Term
from aw_bridge.util.values import as_mapping


def explain_object(scope: Scope, target: Target, explain: Explain) -> Term | None:
    base = _closest(scope, target)
    if base and (found := explain_update(base, target, explain)):
        return found
    if len({tuple(value) for value in target.values()}) == 1:
        fields = _fields(scope, target, list(next(iter(target.values()))), explain)
        return None if fields is None else scope.object_of(fields)
    pairs = {at: [{"key": key, "value": item} for key, item in value.items()] for at, value in target.items()}
    if (listed := explain(scope, pairs, "entries")) is None or len(listed.source) > 200:
        return None
    return scope.term(f'{{{scope.each}["key"]: {scope.each}["value"] for {scope.each} in {listed}}}', listed)


def _closest(scope: Scope, target: Target) -> Term | None:
    """Return the object that already has most of the target's fields."""
    sample = list(target.items())[:30]

    def likeness(term: Term) -> float:
        pairs = [(own, value) for at, value in sample if isinstance(own := term.values[at], dict)]
        if not pairs or any(len(own.keys() - value.keys()) > 1 for own, value in pairs):
            return 0
        same = sum(name in value and is_same(item, value[name]) for own, value in pairs for name, item in own.items())
        return same / max(sum(len(value) for _, value in pairs), 1) - term.cost / 100

    best = max((term for term in scope.terms if term.holds(dict)), key=likeness, default=None)
    return best if best and likeness(best) > 0.3 else None


def explain_update(base: Term, target: Target, explain: Explain) -> Term | None:
    """Explain objects as `base` with some fields set or removed."""
    scope = base.scope
    target = {at: value for at, value in target.items() if base.values[at] is not UNKNOWN}
    if not all(isinstance(base.values[at], dict) and isinstance(value, dict) for at, value in target.items()):
        return None
    changed = {
        at: [n for n, v in value.items() if not is_same(base.values[at].get(n, UNKNOWN), v)]
        for at, value in target.items()
    }
    removed = {
        at: [] if isinstance(value, Partial) else [n for n in base.values[at] if n not in value]
        for at, value in target.items()
    }
    if any(removed.values()):
        if (key := _key(scope, removed)) is None:
            return None
        rest = scope.term(f"{{key: value for key, value in {base}.items() if key != {key}}}", base, key)
        return explain_update(rest, target, explain) if any(changed.values()) else rest
    if (key := _key(scope, changed)) and key.needs:
        values = {at: value[key.values[at]] for at, value in target.items() if key.values[at] in value}
        if value := explain(scope, values, "value"):
            return scope.term(f"{base} | {{{key.source}: {value.source}}}", base, key, value)
    names = list(dict.fromkeys(name for names in changed.values() for name in names))
    if (fields := _fields(scope, target, names, explain)) is None:
        return None
    fields |= {
        name: _without_given(base, name, target) or value for name, value in fields.items() if value.source == "[]"
    }
    changes = scope.object_of(fields)
    term = scope.term(f"{base} | {changes}", base, changes) if names else base
    for name, value in fields.items():
        for doubt, uses in _doubts(base, name, value, target):
            term = term.unless(doubt, base, *uses)
    return term if term.fits(target) else None


def _doubts(base: Term, name: str, value: Term, target: Target) -> Iterator[tuple[str, list[Term]]]:
    """Yield the tests for the calls in which another rule that fits would set a field otherwise, with their terms."""
    scope, old = base.scope, base.scope.term(f"{base}[{literal(name)}]", base)
    if value.source == "[]" and max(len(base.values[at].get(name) or ()) for at in target) == 1:
        yield f"len({old}) > 1", []  # the list may have been cleared, or have lost its only item
    pairs = [(a, b) for at in target if is_number(a := old.values[at]) and is_number(b := value.values[at])]
    if len(pairs) < len(target) / 2:
        return
    if value.needs:
        if len({after > before for before, after in pairs}) == 2 and min(after for _, after in pairs) >= 0:
            yield f"{value} < 0", [value]  # a change in either direction may have a floor
    elif len({before for before, _ in pairs}) == 1:
        yield f"{old} != {pairs[0][0]}", []  # a number that always went from 0 to 1 may have been set, or counted up
    else:  # a balance that always ended at 0 may have been cleared, or paid in full
        amounts = (term for term in scope.terms if term.is_given and term.holds(int, float))
        for rest in (scope.term(f"{old} {sign} {amount}", old, amount) for amount in amounts for sign in "+-"):
            if all(rest.values[at] == pairs[0][1] for at in target):
                yield f"{rest} != {value}", [rest]


def _without_given(base: Term, name: str, target: Target) -> Term | None:
    """Explain a list that ends up empty as having lost the items that the call names."""
    scope, wanted = base.scope, {at: list[Any]() for at, value in target.items() if name in value}
    for given in (term for term in scope.terms if term.is_given and term.holds(list, str)):
        test = f"{scope.each} not in {given}" if given.holds(list) else f"{scope.each} != {given}"
        rest = scope.term(f"[{scope.each} for {scope.each} in {base}[{literal(name)}] if {test}]", base, given)
        if rest.fits(wanted):
            return rest
    return None


def _key(scope: Scope, names: dict[int, list[str]]) -> Term | None:
    """Return the term that names the one field that differs in each example."""
    wanted = {at: each[0] for at, each in names.items() if each}
    if not wanted or any(len(each) > 1 for each in names.values()):
        return None
    is_fixed = len(set(wanted.values())) == 1
    keys = [term for term in scope.terms if term.holds(str) and (term.is_given or not is_fixed) and term.fits(wanted)]
    return min(
        keys, key=lambda term: term.cost, default=scope.constant(next(iter(wanted.values()))) if is_fixed else None
    )


def _fields(scope: Scope, target: Target, names: list[str], explain: Explain) -> dict[str, Term] | None:
    """Explain some fields. Lists come first, since counts and totals follow from them."""
    columns = {name: {at: value[name] for at, value in target.items() if name in value} for name in names}
    found: dict[str, Term] = {}
    waiting = sorted(names, key=lambda name: -_depth(next(iter(columns[name].values()))))
    for _ in range(2):
        size = len(scope.terms)
        found |= {name: term for name in waiting if (term := explain(scope, columns[name], name))}
        if not (waiting := [name for name in waiting if name not in found]):
            return {name: found[name] for name in names}
        if len(scope.terms) == size:
            break
    if scope.unexplained_field is None:
        scope.unexplained_field = waiting[0]
    return None


def _depth(value: Any) -> int:
    """Rank a value for `_fields`: a list highest, then an object that holds one, then a number."""
    if isinstance(value, list):
        return 4
    return 1 if is_number(value) else max(map(_depth, as_mapping(value).values()), default=0) // 2
