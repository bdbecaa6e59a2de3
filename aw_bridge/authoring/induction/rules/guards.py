"""The checks that keep a function inside what the recordings have shown. Outside that, it calls `predict()`."""

import re
from collections.abc import Collection, Iterator
from itertools import islice
from typing import Any

from aw_bridge.authoring.induction.names import (
    are_alike,
    is_number,
    is_scalar,
    names_a_limit,
    names_a_state,
    names_an_id,
    prefix_of,
)
from aw_bridge.authoring.induction.recordings.tables import UNKNOWN, Missing
from aw_bridge.authoring.induction.rules.conditions import Condition, is_category
from aw_bridge.authoring.induction.rules.intervals import OVERLAPS
from aw_bridge.authoring.induction.rules.invariants import for_every_item, invariants, one_of
from aw_bridge.authoring.induction.rules.loops import Loop, loops
from aw_bridge.authoring.induction.rules.source import literal
from aw_bridge.authoring.induction.rules.terms import Found, Row, Scope, Statement, Term

DELETED = "\0"
"""Among the names of the fields that a call changes, this says that it deletes a row."""
_SUPPLY = re.compile("stock|balance|avail|left|remain|quantity|qty|credit|fine|debt|due|seats|copies", re.IGNORECASE)
_DEADLINE = re.compile("due|expir|deadline|until|valid", re.IGNORECASE)
_MAX_UNUSED_VALUES = _MAX_CHILDREN = 8
_LARGEST_COUNT = 50


def round_up(number: float) -> int:
    """Return the next round number, such as 20 or 500. Limits that nobody has met tend to be such numbers."""
    limits: Iterator[int] = (step * 10**power for power in range(400) for step in (1, 2, 5))
    return next(limit for limit in limits if limit >= number)


def guards(
    scope: Scope, examples: Collection[int], used: set[Statement], changed: Collection[str], grown: Collection[str]
) -> list[Condition]:
    """Return the conditions that held in all the examples, and that a server might insist on.

    `used` has the statements that the answer needs. `changed` has the names of the fields that it writes, and `grown`
    those of the lists and the tables that it adds to.
    """
    policy = _Policy(scope, examples, used, changed, grown)
    found = [_loosened(each, examples) for each in invariants(scope, examples) if policy.insists_on(each)]
    for loop in loops(scope) if scope.is_write and not isinstance(scope, Loop) else ():
        if loop.items.is_given and (inside := loop.within(examples)):
            own = set(loop.terms[loop.inherited :])
            checks = [each for each in guards(loop, inside, used, changed, grown) if not own.isdisjoint(each.subjects)]
            found += [for_every_item(loop, checks)] if checks else []
    return found


def main_rows(scope: Scope) -> list[Row]:
    """Return the rows that the call names. Of several tables with the same keys, the best known one stands for all."""
    if scope.cache.main_rows is None:
        scope.cache.main_rows = _main_rows([row for row in scope.rows if row.hops == 0])
    return list(scope.cache.main_rows)


def _main_rows(rows: list[Row]) -> list[Row]:
    def rank(row: Row) -> tuple[bool, int, bool]:
        return row.table.is_whole, sum(value is not UNKNOWN for value in row.term.values), row.table.kind != "replies"

    def is_main(row: Row) -> bool:
        is_chosen_by_prefix = ".startswith(" in row.term.needs[0].lines[0]
        return is_chosen_by_prefix or row is max((other for other in rows if other.key is row.key), key=rank)

    return list(filter(is_main, rows))


class _Policy:
    """Decides which of the many things that were always true are worth a check."""

    def __init__(
        self,
        scope: Scope,
        examples: Collection[int],
        used: set[Statement],
        changed: Collection[str],
        grown: Collection[str],
    ) -> None:
        self._scope, self._examples, self._changed, self._grown = scope, examples, changed, grown
        picked = [term for term in scope.terms if term.key and term.needs[0] in used]
        for term in scope.terms if scope.is_write else ():  # a server may check that an id is among a row's entries
            is_an_entry = term.whole and term.key and term.key.is_given
            is_repeat = isinstance(scope, Loop) and any(other.key is term.key for other in picked)
            if is_an_entry and not is_repeat and all(term.values[at] is not None for at in examples):
                picked.append(term)
        self._objects = {term.source for term in (*picked, *(row.term for row in main_rows(scope)))}
        self._keys = {term.key.source for term in scope.terms if term.key and term.source in self._objects}

    def insists_on(self, condition: Condition) -> bool:
        if condition.subjects[0].is_size and condition.subjects[0].name.startswith(OVERLAPS):
            return condition.kind == "sign" and condition.sign == "=="
        if not all(map(self._is_involved, condition.subjects)):
            return False
        if len(condition.subjects) == 2:
            return self._scope.is_write and self._relates(condition, *condition.subjects)
        [term] = condition.subjects
        seen = [value for at in self._examples if (value := term.values[at]) is not UNKNOWN]
        if term.source in self._objects:
            return condition.kind == "null"
        if term.is_size:
            return self._scope.is_write and self._limits_a_size(condition, term, seen)
        if term.is_given:
            return self._limits_an_argument(condition, term, seen)
        # A read may hide the rows that a flag marks, as deleted or as private.
        return self._limits_a_field(condition, term, seen) and (self._scope.is_write or term.holds(bool))

    def _is_involved(self, term: Term) -> bool:
        """Whether a term is an argument, a row or an entry that the call reaches, or a field or size of one."""
        if term.is_size and term.whole:
            return self._is_involved(term.whole) or self._search_of(term) is not None
        return term.is_given or term.source in self._objects or bool(term.whole and term.whole.source in self._objects)

    def _search_of(self, size: Term) -> Found | None:
        """Return the search by arguments whose rows a term counts."""
        searches = (found for found in self._scope.found if found.term is size.whole)
        return next((found for found in searches if all(term.is_given for term in found.where.values())), None)

    def _grows(self, size: Term) -> bool:
        """Whether the call adds to the list or the table that a term is the size of."""
        if search := self._search_of(size):
            return search.table.name in self._grown
        return size.whole is not None and size.whole.name in self._grown

    def _limits_an_argument(self, condition: Condition, term: Term, seen: list[Any]) -> bool:
        is_key = term.source in self._keys
        match condition.kind:
            case "null":
                return type(None) in term.kinds
            case "category":
                return (self._scope.is_write or not is_key) and not set(seen) >= _choices(term, self._scope)
            case "empty":
                return (
                    self._scope.is_write
                    and not is_key
                    and not is_category(term)
                    and not (term.holds(list) and {*map(len, seen)} == {1})
                )
            case "bound" if term.holds(str):  # a date may not lie in the past
                return self._scope.is_write and condition.sign == ">="
            case "bound":
                is_position = not self._scope.is_write and re.fullmatch("page|offset|skip|start", term.name)
                return condition.sign == "<=" and max(seen) > 0 and not is_position
            case "format":
                return condition.sign == "matches"
            case "repeats":
                return self._scope.is_write and any(len(value) > 1 for value in seen)
        return condition.kind == "sign"

    def _limits_a_field(self, condition: Condition, term: Term, seen: list[Any]) -> bool:
        domain = term.origin[0].domain(term.origin[1]) if term.origin else {}
        match condition.kind:
            case "null":
                return None in domain and len(domain) > 1
            case "category" if _are_names(term, seen):
                return False
            case "category":
                return not set(seen) >= ({True, False} if term.holds(bool) else domain.keys())
            case "empty":
                return term.holds(list) and DELETED in self._changed and not any(seen)
            case "sign":
                may_run_out = _SUPPLY.search(term.name) or any(
                    is_number(value) and value < 0 for value in list(domain)[:50]
                )
                is_used = condition.sign != ">" or term.name in self._changed
                return bool(may_run_out) and is_used and condition.sign not in ("!=", ">=")
            case "bound" if term.holds(str):
                return (
                    _DEADLINE.search(term.name) is not None
                    and condition.sign == ">="
                    and DELETED not in self._changed
                    and any(name != term.name for name in self._changed)
                )
            case "bound":  # a count of renewals, say
                return condition.sign == "<=" and term.name in self._changed and term.holds(int) and 0 < max(seen) < 5
        return False

    def _limits_a_size(self, condition: Condition, size: Term, seen: list[Any]) -> bool:
        search, grows = self._search_of(size), self._grows(size)
        if condition.kind == "sign":  # a duplicate, or a row that still refers to a deleted one
            return (
                search is not None and not any(seen) and (DELETED in self._changed or (grows and len(search.where) > 1))
            )
        if condition.kind != "bound" or condition.sign != "<=" or not grows or not max(seen):
            return False
        # A parent may have only so many rows, as a member may have only so many loans.
        return not search or (max(seen) <= _MAX_CHILDREN and self._is_by_a_parent(search))

    def _is_by_a_parent(self, search: Found) -> bool:
        given = [term for term in search.where.values() if term.is_given]
        return len(given) == 1 and given[0].source in self._keys

    def _relates(self, condition: Condition, first: Term, second: Term) -> bool:
        """Whether a server might insist on a comparison of two terms."""
        match condition.kind:
            case "order" if first.holds(str):
                return condition.sign != "!=" and (first.is_given or second.is_given)
            case "order":
                low, high = (first, second) if "<" in condition.sign else (second, first)
                return condition.sign not in ("==", "!=") and self._may_bound(low, high)
            case "equal":
                if second.is_given:
                    return first.source in self._keys and second.source in self._keys
                return condition.sign == "==" or second.name in self._changed or names_an_id(second.name)
            case "member":
                return not second.is_given and (second.holds(list) or condition.sign == "not in")
        return False

    def _may_bound(self, low: Term, high: Term) -> bool:
        """Whether a server might refuse a call in which one number exceeds another."""
        if low.is_size or high.is_size:
            search = self._search_of(low)
            is_own = not search or (high.whole is not None and [high.whole.key] == [*search.where.values()][:1])
            is_near = any(is_number(limit) and limit < 100 for limit in high.values)
            return low.is_size and self._grows(low) and names_a_limit(high.name) and is_own and is_near
        if low.is_given and high.is_given:
            return True
        if low.is_given:
            is_a_bound = names_a_limit(high.name) or _SUPPLY.search(high.name) or are_alike(low.name, high.name)
            return bool(is_a_bound) or high.name in self._changed
        if high.is_given:  # a minimum, or a new limit that is below what is in use
            return "min" in low.name.lower() or names_a_limit(high.name)
        is_used_up = low.name in self._changed and low.whole is high.whole and names_a_limit(high.name)
        return is_used_up or (
            high.name in self._changed and bool(_SUPPLY.search(high.name)) and low.whole is not high.whole
        )


def _are_names(term: Term, seen: list[Any]) -> bool:
    """Whether a field's few values are names or titles, such as authors, which a server has no reason to refuse."""
    values = {value for value in seen if isinstance(value, str)}
    return len(values) > 1 and not names_a_state(term.name) and all(value[:1].isupper() for value in values)


def _choices(term: Term, scope: Scope) -> set[Any]:
    """Return the values that the schema allows for an argument, or a set that no recording can cover."""
    if term.holds(bool):
        return {True, False}
    schema = scope.calls[0].tool.input_schema.get("properties", {}).get(term.name)
    return {*filter(is_scalar, schema["enum"])} if isinstance(schema, dict) and schema.get("enum") else {UNKNOWN}


def _loosened(condition: Condition, examples: Collection[int]) -> Condition:
    """Raise an upper bound to the next round number, unless it is a small count or several calls stopped at it."""
    if condition.kind != "bound" or condition.subjects[0].holds(str):
        return condition
    [term] = condition.subjects
    seen = [value for at in examples if is_number(value := term.values[at])]
    is_a_count = term.is_given and term.holds(int) and max(seen) < _LARGEST_COUNT
    if (term.is_size or term.scope.is_write) and (is_a_count or seen.count(max(seen)) > 1):
        return condition
    limit = round_up(max(seen))
    return condition._replace(test=term.scope.term(f"{term} <= {limit}", term), opposite=f"{term} > {limit}")


def _are_all(prefixes: set[str | None], scope: Scope) -> bool:
    """Whether these prefixes cover all the keys of the tables that have any of them."""
    own = [{prefix_of(key) for key in islice(table.rows, 1000)} for table in scope.tables.values()]
    return all(each <= prefixes for each in own if not each.isdisjoint(prefixes))


def argument_guards(scope: Scope, examples: Collection[int], used: set[Statement]) -> Iterator[Condition | None]:
    """Yield checks on the form of the arguments, and on those that no rule uses. None means that no check would do."""
    for term in (term for term in scope.terms if term.is_given):
        seen = [value for at in examples if type(value := term.values[at]) is not Missing]
        texts = [value for value in seen if isinstance(value, str)]
        is_argument = term.source == term.needs[0].name and not term.needs[0].lines
        if is_argument and term.needs[0] not in used and seen:
            distinct = {repr(value): value for value in seen}
            is_few = len(distinct) <= _MAX_UNUSED_VALUES and all(map(is_scalar, seen))
            if is_few and (not scope.is_write or len(distinct) <= len(seen) / 3):
                # A read's switch or filter does something, so only its commonest value is trusted.
                yield one_of(term, seen if scope.is_write else [max(seen, key=seen.count)])
                continue
            if not scope.is_write:
                yield None
        if texts and term.holds(str) and (prefix := _key_prefix(term, texts)):
            optional = f"{term} is not None and " if len(texts) < len(seen) else ""
            doubt = f"{optional}not {term}.startswith({prefix})"
            yield Condition("category", scope.term(f"not ({doubt})", term), doubt, (term,))


def _key_prefix(term: Term, texts: list[str]) -> str | None:
    """Return the source of the few prefixes that a key always had, if its tables have no others."""
    prefixes, is_key = set(map(prefix_of, texts)), any(row.key.source == term.source for row in term.scope.rows)
    is_few = None not in prefixes and len(prefixes) <= min(3, len(set(texts)) / 4)
    if not (is_key and is_few and _are_all(prefixes, term.scope)):
        return None
    return literal(prefixes.pop() if len(prefixes) == 1 else tuple(sorted(prefixes, key=str)))
