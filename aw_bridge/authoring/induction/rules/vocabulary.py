"""The terms that a tool's rules are built from: its arguments, the rows that they lead to, and those rows' fields."""

import re
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any

from aw_bridge.authoring.induction.names import (
    are_alike,
    is_scalar,
    names_a_state,
    names_an_id,
    prefix_of,
    singular,
    stems,
)
from aw_bridge.authoring.induction.recordings.calls import RecordedCall
from aw_bridge.authoring.induction.recordings.tables import ANY, LearntTable, Path, Snapshot, referred_to
from aw_bridge.authoring.induction.rules.source import literal
from aw_bridge.authoring.induction.rules.terms import Found, Loop, Row, Scope, Statement, Term
from aw_bridge.engine.world.program_outline import python_name
from aw_bridge.engine.world.table import as_key
from aw_bridge.util.values import as_mapping

GUESS = 9
"""The `hops` of a row whose key is a number that only happens to fit."""
_MAX_COST, _MAX_FIELDS, _MAX_TERMS, _MAX_FIXED_ROWS = 9, 40, 500, 12
_MAX_SCANNED_ROWS = 5000
_ROLE = re.compile(r"(?:[eo]r|ee|_?by|_?to|from|parent|source|target|recipient|destination)$", re.IGNORECASE)
"""Matches names such as `owner` and `assigned_to`, which may hold a row's number without saying of which table."""


def scope_of(calls: Sequence[RecordedCall], states: Sequence[Snapshot], *, is_write: bool) -> Scope:
    scope = Scope(calls, states, is_write=is_write)
    names = list(dict.fromkeys(name for call in calls for name in call.arguments))
    while scope.each in map(python_name, names):
        scope.each += "_"
    for name in names:
        scope.names["__builtins__"].pop(python_name(name), None)
        argument = Statement(scope, python_name(name), values=[call.arguments.get(name) for call in calls])
        add(scope, scope.variable(argument, 1, name).but(is_given=True), 0)
    for table in scope.tables.values():
        has_fixed_keys = table.kind == "given" and len(table.rows) <= _MAX_FIXED_ROWS and not table.fields
        keys = list(table.rows) if table.kind == "values" or has_fixed_keys else []
        for key in (key for key in keys if is_write or table.kind == "given" or key == calls[0].tool.name):
            _add_row(scope, table, scope.constant(key).but(name=key), 1, key)
    _add_searches(scope)
    add_members(scope, 0)
    loops(scope)  # before any case adds terms of its own, which the loops would inherit
    return scope


def add(scope: Scope, term: Term, hops: int) -> None:
    """Add a term, with its fields and the rows that it refers to."""
    if not term.kinds or term.cost > _MAX_COST or len(scope.terms) > _MAX_TERMS:
        return
    scope.terms.append(term)
    if term.holds(dict):
        objects = [value for value in term.values if isinstance(value, dict)]
        for name in (
            [] if _is_inner_table(objects) else list(dict.fromkeys(n for v in objects for n in v))[:_MAX_FIELDS]
        ):
            source = f"{term}[{literal(name)}]" if all(name in v for v in objects) else f"{term}.get({literal(name)})"
            add(scope, _part(term, source, name, name, 0.5), hops)
    elif term.holds(list):
        _add_items(scope, term, hops)
    elif term.holds(str, int) and hops < 2 and not (term.origin and term.origin[1] == (term.origin[0].key_field,)):
        _add_references(scope, term, hops)


def _part(whole: Term, source: str, name: str, step: str, cost: float) -> Term:
    origin = whole.origin and (whole.origin[0], (*whole.origin[1], step))
    return whole.scope.term(source, whole, cost=cost, name=name).but(
        origin=origin, is_given=whole.is_given, whole=whole
    )


def _is_inner_table(objects: Sequence[dict[str, Any]]) -> bool:
    """Whether objects map ids to rows, and so have no fixed fields."""
    return all(isinstance(row, dict) and re.search(r"\d", key) for each in objects[:50] for key, row in each.items())


def _add_items(scope: Scope, term: Term, hops: int) -> None:
    lists, noun = [value for value in term.values if isinstance(value, list)], singular(term.name)
    is_single = term.is_given and all(len(value) == 1 for value in lists)
    if not is_single:
        scope.terms.append(size_of(term))
    if is_single:
        only = _part(term, f"{term}[0]", noun, ANY, 0.5).unless(f"len({term.source}) != 1", term)
        add(scope, scope.bound(only, noun), hops)
    elif not term.is_given and any(lists) and not (term.origin and ANY in term.origin[1]):
        for place in ("0", "-1"):
            add(scope, _part(term, f"{term}[{place}]", noun, ANY, 2), 2)


def size_of(whole: Term) -> Term:
    return whole.scope.term(f"len({whole.source})", whole, name=f"{whole.name} count").but(whole=whole, is_size=True)


def _add_references(scope: Scope, key: Term, hops: int) -> None:
    tool = scope.calls[0].tool.name if key.is_given else ""
    tables = referred_to(scope.tables.values(), key.name, key.values, tool)
    if (
        not tables
        and key.holds(int)
        and _ROLE.search(key.name)
        and not re.search("number|floor|year|order", key.name)
        and key.cost < 3
        and 0 not in key.values
    ):
        keys = {as_key(value) for value in key.values} - {None}
        hops, tables = (
            GUESS,
            [t for t in scope.tables.values() if t.fields and sum(map(t.has_key, keys)) > 0.7 * len(keys)],
        )
    for table in tables:
        if key.origin and key.origin[0] is table and ANY in key.origin[1]:
            continue  # an entry refers back to the row that it is part of
        if key.is_given or table.kind != "replies" or scope.is_write:
            prefix = "_".join(
                sorted(stems(key.name) - stems(table.name) - stems(table.key_field or "") - {"key", "name"})
            )
            given = scope.calls[0].arguments.items() if key.is_given else ()
            is_one_of_two = not key.is_given or sum(table.is_referred_to(name, [value]) for name, value in given) > 1
            hint = table.noun if table.fields else f"{table.noun}_value"
            _add_row(scope, table, key, hops, f"{prefix}_{hint}" if prefix and is_one_of_two else hint)


def _add_row(scope: Scope, table: LearntTable, key: Term, hops: int, hint: str) -> None:
    source = f"db.get({literal(table.name)}, {key.source})"
    if type(None) in key.kinds:
        source = f"None if {key} is None else {source}"
    elif prefix := _own_prefix(table, key):
        source = f"{source} if {key}.startswith({literal(prefix)}) else None"
    row = scope.bound(scope.term(source, key, cost=2 if hops == GUESS else 1).but(origin=(table, ()), key=key), hint)
    row = row.but(name=row.name if table.fields else key.name if not key.needs else table.noun)
    scope.rows.append(Row(table, key, row, hops))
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
        keys = [
            (at, t)
            for at, t in terms
            if t.holds(str, int) and not t.is_size and (t.is_given or (names_an_id(t.name) and t.cost < 6))
        ]
        holders = [(at, t) for at, t in terms if t.holds(dict, list) and not t.is_given]
        for (at, key), (place, holder) in ((key, holder) for key in keys for holder in holders):
            if max(at, place) >= first and (key.is_given or holder.holds(dict)) and (member := _member(key, holder)):
                member = scope.bound(member, singular(holder.name) if holder.origin and holder.origin[1] else "field")
                add(scope, member, 1 if key.is_given and holder.holds(list) else 2)
        first = size


def _member(key: Term, holder: Term) -> Term | None:
    pairs = [
        (k, h)
        for k, h in zip(key.values, holder.values, strict=True)
        if isinstance(h, dict if holder.holds(dict) else list) and as_key(k)
    ]
    each, least = key.scope.each, max(len(pairs) / 4, 1)
    if holder.holds(dict):
        source = f"{holder}.get({key.source})" if sum(k in h for k, h in pairs) >= least else None
    else:
        names = dict.fromkeys(name for _, items in pairs[:20] for item in items[:1] for name in as_mapping(item))
        is_own_key = holder.whole is not None and holder.whole.key is not None and holder.whole.key.source == key.source
        is_named = (
            key.holds(str)
            and not is_own_key
            and not any(" " in k and len(k) > 15 for k, _ in pairs if isinstance(k, str))
        )
        names = {
            name: None
            for name in names
            if is_named
            or (
                not is_own_key
                and key.holds(int)
                and names_an_id(name)
                and (are_alike(name, key.name) or are_alike(key.name, holder.name))
            )
        }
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


def _add_searches(scope: Scope) -> None:
    """Add the rows that hold the call's values in their fields, and the only such row where there is just one."""
    for table in (table for table in scope.tables.values() if table.is_whole and table.fields):
        where = dict(_fields_holding(scope, table))
        for fields in [where, *({name: term} for name, term in where.items() if len(where) > 1)] if where else ():
            found = _search(scope, table, fields)
            if (
                fields is where
                and _may_name_a_row(scope, where)
                and not any(row.table is table and row.hops == 0 for row in scope.rows)
            ):
                options = [found, *(each for each in narrowed(scope, found) if _is_by_state(each))]
                only = [each for each in options if _is_unique(each.term)]
                for each in only[:1] if found in only else only[:3]:
                    _add_only_row(
                        scope, each, hops=1 if len(where) == 1 and any(row.hops == 0 for row in scope.rows) else 0
                    )


def _may_name_a_row(scope: Scope, where: dict[str, Term]) -> bool:
    """Whether some arguments may name a row together. Those of a write may just be the values that it writes."""
    keys = [row.key for row in scope.rows if row.hops == 0]
    return not (scope.is_write and keys) or all(term in keys for term in where.values())


def _fields_holding(scope: Scope, table: LearntTable) -> Iterator[tuple[str, Term]]:
    paths = list(_paths(next(table.samples()), ()))
    taken: set[Path] = {(table.key_field or "",)}
    for term in [term for term in scope.terms if term.is_given and term.holds(str, int)]:
        values = {value for value in term.values if isinstance(value, str | int)}
        referred = [row.table for row in scope.rows if row.key is term and row.hops == 0]
        if term.holds(int) and not (referred or names_an_id(term.name)):
            continue

        def score(
            path: Path, term: Term = term, values: set[Any] = values, referred: list[LearntTable] = referred
        ) -> float:
            is_alike = are_alike(path[-1], term.name) or any(
                other.is_referred_to(path[-1], values) for other in referred if other is not table
            )
            share = sum(value in table.domain(path) for value in values) / len(values)
            is_possible = is_alike or (term.holds(str) and share >= 0.5)
            return (
                (share + is_alike + (path[-1] == term.name))
                if is_possible and share and not (scope.is_write and table.is_category(path))
                else 0
            )

        if (best := max((path for path in paths if path not in taken), key=score, default=None)) and score(best):
            taken.add(best)
            if type(None) not in term.kinds:
                yield ".".join(best), term


def _paths(row: Any, path: Path) -> Iterator[Path]:
    for name, value in as_mapping(row).items():
        if is_scalar(value) and "." not in name:
            yield (*path, name)
        elif not path and isinstance(value, dict) and not _is_inner_table([value]):
            yield from _paths(value, (name,))


def _search(scope: Scope, table: LearntTable, where: dict[str, Term]) -> Found:
    fields = ", ".join(f"{literal(name)}: {term.source}" for name, term in where.items())
    source = f"db.find({literal(table.name)}, {{{fields}}})" if where else f"db.find({literal(table.name)})"
    name = " ".join([table.name, *(term.source.strip('"') for term in where.values() if not term.needs)])
    uses = [term for term in where.values() if term.needs]
    term = scope.term(
        source,
        *uses,
        cost=2 + len(where) + (len(where) - len(uses)) / 2 - sum(t.cost for t in uses) - len(uses) * 0.5,
        name=name,
    )
    found = Found(table, scope.bound(term, table.name), where)
    scope.found.append(found)
    if where:
        scope.terms.append(size_of(found.term))
    return found


def add_duplicates(scope: Scope, terms: Sequence[Term]) -> None:
    """Add the searches for a row that has all these arguments in its fields of the same names."""
    for table in scope.tables.values():
        where = {term.name: term for term in terms if term.name in table.fields and term.holds(str, int)}
        if (
            table.is_whole
            and len(where) > 1
            and not any(found.table is table and found.where == where for found in scope.found)
        ):
            _search(scope, table, where)
            scope.terms[-1].cost = 2  # a refusal that names just these values is most likely about such a row


def narrowed(scope: Scope, found: Found) -> list[Found]:
    """Add the same search for each value of each status-like field, and for each field that may be null."""
    if ("narrowed", found.term) not in scope.cache:
        table, fixed = found.table, list[tuple[str, Any]]()
        for name in (name for name in table.fields if name not in found.where and "." not in name):
            values = table.domain((name,))
            fixed += [
                (name, value) for value in values if table.is_category((name,)) or (value is None and len(values) > 1)
            ]
        scope.cache["narrowed", found.term] = [
            _search(scope, table, {**found.where, name: scope.constant(value)}) for name, value in fixed[:20]
        ]
    return list(scope.cache["narrowed", found.term])


def _is_by_state(found: Found) -> bool:
    name, value = list(found.where.items())[-1]
    return names_a_state(name) or not value.holds(str)


def _is_unique(found: Term) -> bool:
    sizes = [len(rows) for rows in found.values if isinstance(rows, dict)]
    answered = sum(not call.seems_refused for call in found.scope.calls)
    return (
        sizes.count(1) >= max(min(answered, len(sizes)) * 0.6, 1) and sum(size > 1 for size in sizes) <= len(sizes) / 10
    )


def _add_only_row(scope: Scope, found: Found, hops: int) -> None:
    first = scope.term(f"next(iter({found.term}), None)", found.term, cost=-1, name=found.table.key_field or "key")
    key = scope.bound(first.unless(f"len({found.term}) > 1", found.term), f"{found.table.noun}_key")
    scope.terms.append(key)
    _add_row(scope, found.table, key, hops, found.table.noun)


def whole_tables(scope: Scope) -> list[Found]:
    """Return a search for all the rows of each whole table that is small enough to go through on every call."""
    if "tables" not in scope.cache:
        tables = [
            t for t in scope.tables.values() if t.is_whole and t.kind != "values" and len(t.rows) <= _MAX_SCANNED_ROWS
        ]
        scope.cache["tables"] = [_search(scope, table, {}) for table in tables]
    return list(scope.cache["tables"])


def referring_rows(scope: Scope) -> list[Found]:
    """Return the searches for the rows that refer to a row in this scope, as a customer's orders do."""
    if "referring" not in scope.cache:
        rows = [row for row in scope.rows if row.hops < (1 if isinstance(scope, Loop) else 2) and row.key.cost < 4]
        if (
            isinstance(scope, Loop)
            and (item := scope.terms[scope.inherited :][:1])
            and item[0].origin
            and not item[0].origin[1]
        ):
            table = item[0].origin[0]
            rows += [Row(table, t, item[0], 0) for t in scope.terms if t.whole is item[0] and t.name == table.key_field]
        for row in [row for row in rows if row.key.needs and type(None) not in row.key.kinds]:
            for table in (table for table in scope.tables.values() if table.is_whole and table is not row.table):
                for name in (name for name in table.fields if name != table.key_field and "." not in name):
                    is_new = not any(f.table is table and f.where == {name: row.key} for f in scope.found)
                    if is_new and row.table in referred_to(scope.tables.values(), name, list(table.domain((name,)))):
                        _search(scope, table, {name: row.key})
        scope.cache["referring"] = [
            found for found in scope.found if found.where and all(t.needs for t in found.where.values())
        ]
    return list(scope.cache["referring"])


def rows_of(found: Found) -> Term:
    """Return the rows of a search as a list. Rows that don't hold their keys get them."""
    scope, table = found.term.scope, found.table
    if table.key_field or (table.fields and "|" in next(iter(table.rows), "|")):
        source = f"[*{found.term}.values()]"
    else:
        row = '{"_key": key} | value' if table.fields else '{"key": key, "value": value}'
        source = f"[{row} for key, value in {found.term}.items()]"
    return scope.term(source, found.term, cost=0, name=table.name).but(origin=(table, ("..",)))


def loop_over(items: Term, values: Sequence[Any] | None = None) -> Loop:
    """Return a loop over a list, with the terms that its items lead to."""
    scope = items.scope
    if ("loop", items.source, items.needs) not in scope.cache or values is not None:
        loop = Loop(scope, items, [singular(items.name.split(" ")[0]) or "item"], values)
        table, path = items.origin or (None, ())
        origin = table and (table, () if path == ("..",) else (*path, ANY))
        item = loop.variables[0].but(origin=origin, is_given=items.is_given, name=singular(items.name))
        add(loop, item, 0 if items.is_given or path == ("..",) else 1)
        add_members(loop, loop.inherited)
        if values is not None:
            return loop
        scope.cache["loop", items.source, items.needs] = loop
    return scope.cache["loop", items.source, items.needs]  # type: ignore[no-any-return]


def loops(scope: Scope) -> list[Loop]:
    """Return the loops over the lists in a scope. Arguments that always have the same length go in step."""
    own = scope.terms[scope.inherited :] if isinstance(scope, Loop) else scope.terms
    lists = [t for t in own if t.holds(list) and t.cost <= 4 and any(isinstance(v, list) and v for v in t.values)]
    lists = [t for t in lists if not (t.is_given and all(len(v) == 1 for v in t.values if isinstance(v, list)))]
    pair = next((pair for pair in combinations([t for t in lists if t.is_given], 2) if _are_in_step(*pair)), ())
    if pair and "zipped" not in scope.cache:
        scope.cache["zipped"] = _zipped(*pair)
    return [*([scope.cache["zipped"]] if pair else []), *(loop_over(term) for term in lists[-8:] if term not in pair)]


def _are_in_step(first: Term, second: Term) -> bool:
    pairs = [
        (a, b) for a, b in zip(first.values, second.values, strict=True) if isinstance(a, list) and isinstance(b, list)
    ]
    return sum(len(a) == len(b) for a, b in pairs) > 0.8 * len(pairs)


def _zipped(first: Term, second: Term) -> Loop:
    scope = first.scope
    items = scope.term(f"zip({first.source}, {second.source}, strict=True)", first, second, cost=-1).but(is_given=True)
    values = scope.term(f"list({items.source})", items).values
    loop = Loop(scope, items, [singular(first.name), singular(second.name)], values)
    for variable in loop.variables:
        add(loop, variable.but(is_given=True), 0)
    add_members(loop, loop.inherited)
    return loop
