"""The terms that a tool's rules are built from: its arguments, the rows that they lead to, and those rows' fields."""

import re
from collections.abc import Sequence
from itertools import product
from typing import Any

from aw_bridge.authoring.induction.names import (
    are_alike,
    names_an_id,
    prefix_of,
    singular,
    stems,
)
from aw_bridge.authoring.induction.recordings.tables import ANY, LearntTable, referred_to
from aw_bridge.authoring.induction.rules.source import literal
from aw_bridge.authoring.induction.rules.terms import Row, Scope, Term
from aw_bridge.engine.world.table import as_key
from aw_bridge.util.values import as_mapping

GUESS = 9
"""The `hops` of a row whose key is a number that only happens to fit."""
_MAX_COST, _MAX_FIELDS, _MAX_TERMS = 9, 40, 500
_ROLE = re.compile(r"(?:[eo]r|ee|_?by|_?to|from|parent|source|target|recipient|destination)$", re.IGNORECASE)
"""Matches names such as `owner` and `assigned_to`, which may hold a row's number without saying of which table."""


def add(scope: Scope, term: Term, hops: int) -> None:
    """Add a term, with its fields and the rows that it refers to."""
    if not term.kinds or term.cost > _MAX_COST or len(scope.terms) > _MAX_TERMS:
        return
    scope.terms.append(term)
    if term.holds(dict):
        objects = [value for value in term.values if isinstance(value, dict)]
        names = [] if is_inner_table(objects) else list(dict.fromkeys(name for each in objects for name in each))
        for name in names[:_MAX_FIELDS]:
            source = f"{term}[{literal(name)}]" if all(name in v for v in objects) else f"{term}.get({literal(name)})"
            add(scope, _part(term, source, name, name, 0.5), hops)
    elif term.holds(list):
        _add_items(scope, term, hops)
    elif term.holds(str, int) and hops < 2 and not (term.origin and term.origin[1] == (term.origin[0].key_field,)):
        _add_references(scope, term, hops)


def _part(whole: Term, source: str, name: str, step: str, cost: float) -> Term:
    """Return a term for a field or an item of another, one `step` further along its path."""
    origin = whole.origin and (whole.origin[0], (*whole.origin[1], step))
    return whole.scope.term(source, whole, cost=cost, name=name).but(
        origin=origin, is_given=whole.is_given, whole=whole
    )


def is_inner_table(objects: Sequence[dict[str, Any]]) -> bool:
    """Whether objects map ids to rows, and so have no fixed fields."""
    return all(isinstance(row, dict) and re.search(r"\d", key) for each in objects[:50] for key, row in each.items())


def _add_items(scope: Scope, term: Term, hops: int) -> None:
    """Add the only item of a given list, or else a list's size and its first and last items."""
    lists, noun = [value for value in term.values if isinstance(value, list)], singular(term.name)
    if term.is_given and all(len(value) == 1 for value in lists):
        only = _part(term, f"{term}[0]", noun, ANY, 0.5).unless(f"len({term.source}) != 1", term)
        add(scope, scope.bound(only, noun), hops)
        return
    scope.terms.append(size_of(term))
    if not term.is_given and any(lists) and not (term.origin and ANY in term.origin[1]):
        for place in ("0", "-1"):
            add(scope, _part(term, f"{term}[{place}]", noun, ANY, 2), 2)


def size_of(whole: Term) -> Term:
    return whole.scope.term(f"len({whole.source})", whole, name=f"{whole.name} count").but(whole=whole, is_size=True)


def _add_references(scope: Scope, key: Term, hops: int) -> None:
    """Add the rows whose key a term holds."""
    tool = scope.calls[0].tool.name if key.is_given else ""
    tables = referred_to(scope.tables.values(), key.name, key.values, tool)
    if not tables and _may_be_a_row_number(key):
        hops, keys = GUESS, {as_key(value) for value in key.values} - {None}
        tables = [t for t in scope.tables.values() if t.fields and sum(map(t.has_key, keys)) > 0.7 * len(keys)]
    for table in tables:
        if key.origin and key.origin[0] is table and ANY in key.origin[1]:
            continue  # an entry refers back to the row that it is part of
        if key.is_given or table.kind != "replies" or scope.is_write:
            add_row(scope, table, key, hops, _row_hint(table, key))


def _may_be_a_row_number(key: Term) -> bool:
    is_a_role = _ROLE.search(key.name) is not None and not re.search("number|floor|year|order", key.name)
    return key.holds(int) and is_a_role and key.cost < 3 and 0 not in key.values


def _row_hint(table: LearntTable, key: Term) -> str:
    """Name a row's variable after its table, and after its key too if there may be two, as in `from_account`."""
    prefix = "_".join(sorted(stems(key.name) - stems(table.name) - stems(table.key_field or "") - {"key", "name"}))
    given = key.scope.calls[0].arguments.items()
    is_one_of_two = not key.is_given or sum(table.is_referred_to(name, [value]) for name, value in given) > 1
    hint = table.noun if table.fields else f"{table.noun}_value"
    return f"{prefix}_{hint}" if prefix and is_one_of_two else hint


def add_row(scope: Scope, table: LearntTable, key: Term, hops: int, hint: str) -> None:
    """Add the row that a key picks from a table, with its fields."""
    source = f"db.get({literal(table.name)}, {key.source})"
    if type(None) in key.kinds:
        source = f"None if {key} is None else {source}"
    elif prefix := _own_prefix(table, key):
        source = f"{source} if {key}.startswith({literal(prefix)}) else None"
    row = scope.bound(scope.term(source, key, cost=2 if hops == GUESS else 1).but(origin=(table, ()), key=key), hint)
    row = row.but(name=row.name if table.fields else key.name if not key.needs else table.noun)
    scope.rows.append(Row(table, key, row, hops))
    if table.is_counters:  # only its next value means something
        return
    if table.kind == "values" and row.holds(dict) and scope.is_write:  # a summary's many numbers would fit by chance
        row = row.but(cost=row.cost + 2)
    add(scope, row, hops + 1)


def _own_prefix(table: LearntTable, key: Term) -> str | None:
    """Return the prefix of a partial table's keys, if the term also holds keys of another table, as in `user:1`."""
    prefixes = {prefix_of(each) for each in table.rows}
    others = [other for other in key.scope.tables.values() if other is not table and other.rows]
    given = {prefix_of(value) for value in key.values if isinstance(value, str)}
    is_shared = any(prefix_of(next(iter(other.rows))) in given - prefixes - {None} for other in others)
    return prefixes.pop() if len(prefixes) == 1 and is_shared and not table.is_whole else None


def add_members(scope: Scope, first: int) -> None:
    """Add the entries that a key picks from a list or a mapping, as an item's id picks a line of an order.

    One of the two must be among the terms from position `first` on.
    """
    for _ in range(3):
        terms, size = list(enumerate(scope.terms)), len(scope.terms)
        keys = [(at, t) for at, t in terms if _may_pick_an_entry(t)]
        holders = [(at, t) for at, t in terms if t.holds(dict, list) and not t.is_given]
        for (at, key), (place, holder) in product(keys, holders):
            if max(at, place) >= first and (key.is_given or holder.holds(dict)) and (member := _member(key, holder)):
                member = scope.bound(member, singular(holder.name) if holder.origin and holder.origin[1] else "field")
                add(scope, member, 1 if key.is_given and holder.holds(list) else 2)
        first = size


def _may_pick_an_entry(key: Term) -> bool:
    return key.holds(str, int) and not key.is_size and (key.is_given or (names_an_id(key.name) and key.cost < 6))


def _member(key: Term, holder: Term) -> Term | None:
    """Return the entry that a key picks from a mapping or a list, if it does so often enough."""
    kind = dict if holder.holds(dict) else list
    pairs = [(k, h) for k, h in zip(key.values, holder.values, strict=True) if isinstance(h, kind) and as_key(k)]
    each, least = key.scope.each, max(len(pairs) / 4, 1)
    if kind is dict:
        source = f"{holder}.get({key.source})" if sum(k in h for k, h in pairs) >= least else None
    else:
        names = _key_fields(key, holder, pairs)
        hits = {name: sum(any(as_mapping(item).get(name) == k for item in h) for k, h in pairs) for name in names}
        name = max(hits, key=hits.__getitem__, default="")
        matches = f"{each} for {each} in {holder} if {each}[{literal(name)}] == {key}"
        source = f"next(iter([{matches}]), None)" if hits.get(name, 0) >= least else None
    if source is None:
        return None
    origin = holder.origin and (holder.origin[0], (*holder.origin[1], ANY))
    member = key.scope.term(source, holder, key, name=singular(holder.name))
    member = member.but(cost=min(holder.cost + 1, 4) if key.is_given else holder.cost + key.cost / 2)
    return member.but(origin=origin if holder.origin and holder.origin[1] else None, whole=holder, key=key)


def _key_fields(key: Term, holder: Term, pairs: Sequence[tuple[Any, Any]]) -> list[str]:
    """Return the fields of a list's items that might hold a key. `pairs` has the key and the list in each example."""
    if holder.whole and holder.whole.key and holder.whole.key.source == key.source:
        return []
    names = list(dict.fromkeys(name for _, items in pairs[:20] for item in items[:1] for name in as_mapping(item)))
    if key.holds(str) and not any(" " in k and len(k) > 15 for k, _ in pairs if isinstance(k, str)):
        return names
    ids = filter(names_an_id, names if key.holds(int) else ())
    return [name for name in ids if are_alike(name, key.name) or are_alike(key.name, holder.name)]
