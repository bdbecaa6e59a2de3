"""Searches of a table for the rows that hold certain values, as `db.find` makes them."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

from aw_bridge.authoring.induction.names import are_alike, is_scalar, names_a_state, names_an_id
from aw_bridge.authoring.induction.recordings.tables import LearntTable, Path, referred_to
from aw_bridge.authoring.induction.rules.loops import Loop
from aw_bridge.authoring.induction.rules.source import literal
from aw_bridge.authoring.induction.rules.terms import ROWS, Found, Row, Scope, Term
from aw_bridge.authoring.induction.rules.vocabulary import add, add_row, is_inner_table, size_of
from aw_bridge.util.values import as_mapping

_MAX_SCANNED_ROWS = 5000


def add_searches(scope: Scope) -> None:
    """Add the rows that hold the call's values in their fields, and the only such row where there is just one."""
    for table in (table for table in scope.tables.values() if table.is_whole and table.fields):
        where = dict(_fields_holding(scope, table))
        if not where:
            continue
        found, named = _search(scope, table, where), [row for row in scope.rows if row.hops == 0]
        if (table.has_content_keys or _may_name_a_row(scope, where)) and not any(row.table is table for row in named):
            options = [found, *filter(_is_by_state, narrowed(scope, found))]
            only = [each for each in options if _is_unique(each.term)]
            for each in only[:1] if found in only else only[:3]:
                is_further = len(where) == 1 and any(row.hops == 0 for row in scope.rows)
                _add_only_row(scope, each, hops=1 if is_further else 0)
        for name in where if len(where) > 1 else ():
            _search(scope, table, {name: where[name]})


def _may_name_a_row(scope: Scope, where: dict[str, Term]) -> bool:
    """Whether some arguments may name a row together. Those of a write may just be the values that it writes."""
    keys = [row.key for row in scope.rows if row.hops == 0]
    return not (scope.is_write and keys) or all(term in keys for term in where.values())


def _fields_holding(scope: Scope, table: LearntTable) -> Iterator[tuple[str, Term]]:
    """Yield the field of a table that each argument most likely holds a value of."""
    paths = list(_paths(next(table.samples()), ()))
    taken: set[Path] = {(table.key_field or "",)}
    for term in [term for term in scope.terms if term.is_given and term.holds(str, int)]:
        referred = [row.table for row in scope.rows if row.key is term and row.hops == 0]
        if term.holds(int) and not (referred or names_an_id(term.name)):
            continue
        scores = {path: _likeness(table, path, term, referred) for path in paths if path not in taken}
        if (best := max(scores, key=scores.__getitem__, default=None)) and scores[best]:
            taken.add(best)
            if type(None) not in term.kinds:
                yield ".".join(best), term


def _likeness(table: LearntTable, path: Path, term: Term, referred: Sequence[LearntTable]) -> float:
    """Score how likely it is that a field holds an argument, which is a key of the `referred` tables."""
    values = {value for value in term.values if isinstance(value, str | int)}
    others = (other for other in referred if other is not table)
    is_alike = are_alike(path[-1], term.name) or any(other.is_referred_to(path[-1], values) for other in others)
    share = sum(value in table.domain(path) for value in values) / len(values)
    is_possible = is_alike or (term.holds(str) and share >= 0.5)
    if not is_possible or not share or (term.scope.is_write and table.is_category(path) and not table.has_content_keys):
        return 0
    return share + is_alike + (path[-1] == term.name)


def _paths(row: Any, path: Path) -> Iterator[Path]:
    for name, value in as_mapping(row).items():
        if is_scalar(value) and "." not in name:
            yield (*path, name)
        elif not path and isinstance(value, dict) and not is_inner_table([value]):
            yield from _paths(value, (name,))


def _search(scope: Scope, table: LearntTable, where: dict[str, Term]) -> Found:
    fields = ", ".join(f"{literal(name)}: {term.source}" for name, term in where.items())
    source = f"db.find({literal(table.name)}, {{{fields}}})" if where else f"db.find({literal(table.name)})"
    name = " ".join([table.name, *(name if term.needs else term.source.strip('"') for name, term in where.items())])
    uses = [term for term in where.values() if term.needs]
    cost = 2 + len(where) + (len(where) - len(uses)) / 2 - sum(t.cost for t in uses) - len(uses) * 0.5
    cost += sum(not term.needs and term.holds(str) and not names_a_state(name) for name, term in where.items())
    term = scope.term(source, *uses, cost=cost, name=name)
    found = Found(table, scope.bound(term, table.name), where)
    scope.found.append(found)
    if where:
        scope.terms.append(size_of(found.term))
    return found


def add_duplicates(scope: Scope, terms: Sequence[Term]) -> None:
    """Add the searches for a row that has all these arguments in its fields, with or without the call's keys."""
    keys = [row.key for row in scope.rows if row.hops == 0 and row.key.is_given]
    for table, own in product(scope.tables.values(), (terms, [*keys, *terms] if terms else ())):
        where = {term.name: term for term in own if term.name in table.fields and term.holds(str, int)}
        if (
            table.is_whole
            and len(where) > 1
            and not any(found.table is table and found.where == where for found in scope.found)
        ):
            _search(scope, table, where)
            scope.terms[-1].cost = 2  # a refusal that names just these values is most likely about such a row


def narrowed(scope: Scope, found: Found) -> list[Found]:
    """Add the same search for each value of each status-like field, and for each field that may be null."""
    if found.term not in scope.cache.narrowed:
        table, fixed = found.table, list[tuple[str, Any]]()
        for name in (name for name in table.fields if name not in found.where and "." not in name):
            values = table.domain((name,))
            fixed += [
                (name, value) for value in values if table.is_category((name,)) or (value is None and len(values) > 1)
            ]
        scope.cache.narrowed[found.term] = [
            _search(scope, table, {**found.where, name: scope.constant(value)}) for name, value in fixed[:20]
        ]
    return list(scope.cache.narrowed[found.term])


def _is_by_state(found: Found) -> bool:
    name, value = list(found.where.items())[-1]
    return names_a_state(name) or not value.holds(str)


def _is_unique(found: Term) -> bool:
    """Whether a search finds exactly one row in most calls, and seldom more."""
    sizes = [len(rows) for rows in found.values if isinstance(rows, dict)]
    answered = sum(not call.seems_refused for call in found.scope.calls)
    return (
        sizes.count(1) >= max(min(answered, len(sizes)) * 0.6, 1) and sum(size > 1 for size in sizes) <= len(sizes) / 10
    )


def _add_only_row(scope: Scope, found: Found, hops: int) -> None:
    first = scope.term(f"next(iter({found.term}), None)", found.term, cost=-1, name=found.table.key_field or "key")
    key = scope.bound(first.unless(f"len({found.term}) > 1", found.term), f"{found.table.noun}_key")
    scope.terms.append(key)
    add_row(scope, found.table, key, hops, found.table.noun)


def whole_tables(scope: Scope) -> list[Found]:
    """Return a search for all the rows of each whole table that is small enough to go through on every call."""
    if scope.cache.whole_tables is None:
        tables = [
            t for t in scope.tables.values() if t.is_whole and t.kind != "values" and len(t.rows) <= _MAX_SCANNED_ROWS
        ]
        scope.cache.whole_tables = [_search(scope, table, {}) for table in tables]
    return list(scope.cache.whole_tables)


def referring_rows(scope: Scope) -> list[Found]:
    """Return the searches for the rows that refer to a row in this scope, as a customer's orders do."""
    if scope.cache.referring_rows is None:
        rows = [row for row in scope.rows if row.hops < (1 if isinstance(scope, Loop) else 2) and row.key.cost < 4]
        rows += _item_rows(scope) if isinstance(scope, Loop) else []
        for row in [row for row in rows if row.key.needs and type(None) not in row.key.kinds]:
            for table in (table for table in scope.tables.values() if table.is_whole and table is not row.table):
                for name in (name for name in table.fields if name != table.key_field and "." not in name):
                    is_new = not any(f.table is table and f.where == {name: row.key} for f in scope.found)
                    if is_new and row.table in referred_to(scope.tables.values(), name, list(table.domain((name,)))):
                        _search(scope, table, {name: row.key})
        scope.cache.referring_rows = [
            found for found in scope.found if found.where and all(t.needs for t in found.where.values())
        ]
    return list(scope.cache.referring_rows)


def _item_rows(loop: Loop) -> list[Row]:
    """Return a loop's item as a row, if the loop goes over rows that hold their keys."""
    item = next(iter(loop.terms[loop.inherited :]), None)
    if not item or not item.origin or item.origin[1]:
        return []
    table = item.origin[0]
    return [Row(table, key, item, 0) for key in loop.terms if key.whole is item and key.name == table.key_field]


def rows_of(found: Found) -> Term:
    """Return the rows of a search as a list. Rows that don't hold their keys get them."""
    scope, table = found.term.scope, found.table
    if table.key_field or table.has_content_keys:
        source = f"[*{found.term}.values()]"
    else:
        row = '{"_key": key} | value' if table.fields else '{"key": key, "value": value}'
        source = f"[{row} for key, value in {found.term}.items()]"
    return scope.term(source, found.term, cost=0, name=table.name).but(origin=(table, ROWS))


def loop_over_found(scope: Scope, found: Found) -> tuple[Loop, Row]:
    """Return a loop over the keys and the rows that a search finds, and the row in its body."""
    items = scope.term(f"{found.term}.items()", found.term)
    loop = Loop(scope, items, ["key", found.table.noun], scope.term(f"list({items.source})", items).values)
    key, row = loop.variables[0], loop.variables[1].but(origin=(found.table, ()))
    add(loop, row, 2)
    return loop, Row(found.table, key, row, 1)
