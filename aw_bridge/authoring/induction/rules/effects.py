"""Learning what a write does to the tables, from the rows that were seen before and after it."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from aw_bridge.authoring.induction.names import are_alike, is_scalar, stems
from aw_bridge.authoring.induction.recordings.tables import ANY, UNKNOWN, LearntTable, Missing, Place, referred_to
from aw_bridge.authoring.induction.recordings.timeline import Partial, Timeline, is_same
from aw_bridge.authoring.induction.rules.conditions import separations
from aw_bridge.authoring.induction.rules.explain import Explainer
from aw_bridge.authoring.induction.rules.guards import DELETED, main_rows
from aw_bridge.authoring.induction.rules.objects import explain_update
from aw_bridge.authoring.induction.rules.source import indented, literal
from aw_bridge.authoring.induction.rules.terms import (
    Found,
    Loop,
    Row,
    Scope,
    Statement,
    Target,
    Term,
    all_needs,
    lines_for,
)
from aw_bridge.authoring.induction.rules.vocabulary import GUESS, add, loops, referring_rows, whole_tables
from aw_bridge.engine.world.table import as_key
from aw_bridge.util.tool_names import CREATES, words_of
from aw_bridge.util.values import as_mapping

_explain = Explainer(depth=1)
_LEAST_FOR_A_SUMMARY = 4
"""A summary of everything, such as a count, may change with only some calls of a tool."""
_UNEXPLAINED, _UNSEEN = "no rule explains what it does to {}", "no episode reads {} after it"


@dataclass
class Effects:
    """What one kind of call does to the tables."""

    statements: list[Statement] = field(default_factory=list)
    changed: set[str] = field(default_factory=set)
    """The names of the fields that it sets, and of the tables that it adds to or deletes from."""
    grown: set[str] = field(default_factory=set)
    """The names of the lists and the tables that it adds to."""
    gaps: list[str] = field(default_factory=list)


def effects_of(scope: Scope, examples: Sequence[int], timeline: Timeline, *, is_refusal: bool) -> Effects:
    learner = _Learner(scope, examples, timeline)
    learner.learn_changes()
    if not is_refusal:
        learner.doubt_what_was_not_seen()
    return learner.effects


class _Learner:
    def __init__(self, scope: Scope, examples: Sequence[int], timeline: Timeline) -> None:
        self._scope, self._examples, self._timeline = scope, examples, timeline
        self._after = {at: timeline.after.get(scope.calls[at], {}) for at in examples}
        self._changes = {
            (at, place): row
            for at, after in self._after.items()
            for place, row in after.items()
            if not is_same(before := scope.states[at].row(*place), row)
            and (before is not UNKNOWN or self._is_new(at, place, row))
        }
        """The changes that no statement accounts for yet."""
        self._written: list[Row] = []
        self._covered: set[str] = set()
        self._several: set[str] = set()
        """The tables to which a call adds more than one row, going by their counters."""
        self._deletes = False
        self.effects = Effects()

    def _is_new(self, at: int, place: Place, row: Any) -> bool:
        """Whether a row that was not known before the call was made by it, as a row that only the reply names is."""
        call, table = self._scope.calls[at], self._scope.tables[place[0]]
        return (
            row is not None
            and place[1] not in table.rows
            and place[1] in call.mentioned - call.named
            and self._scope.is_write
        )

    def learn_changes(self) -> None:
        scope = self._scope
        rows = sorted(
            scope.rows, key=lambda row: (row.table.kind != "values" or bool(row.table.fields), row.hops, row.term.cost)
        )
        counters = [row for row in rows if row.table.kind == "values" and row.term.holds(int)]
        for row in (*counters, *(row for row in rows if row.hops == 0 and row not in counters)):
            self._learn_row(scope, row)
        for table in scope.tables.values():
            self._learn_new_row(table)
        for loop in loops(scope) if self._changes else ():
            for row in loop.rows:
                if loop.items.is_given or not any(other.table is row.table for other in rows):
                    self._learn_row(loop, row)
        for row in (row for row in rows if row.hops and row not in counters):
            self._learn_row(scope, row)
        for found in referring_rows(scope) if self._changes else ():
            self._learn_row(*self._loop_over(found))
        for name in dict.fromkeys(place[0] for _, place in self._changes):
            self._forget_table(name, f"no rule explains what it does to {name}")

    def _loop_over(self, found: Found) -> tuple[Loop, Row]:
        items = self._scope.term(f"{found.term}.items()", found.term)
        loop = Loop(
            self._scope, items, ["key", found.table.noun], self._scope.term(f"list({items.source})", items).values
        )
        key, row = loop.variables[0], loop.variables[1].but(origin=(found.table, ()))
        add(loop, row, 2)
        return loop, Row(found.table, key, row, 1)

    def _seen(self, scope: Scope, row: Row) -> dict[int, Any]:
        """Return what was seen of a row after each example."""
        parents = scope.parents if isinstance(scope, Loop) else range(scope.size)
        places = {
            index: (row.table.name, as_key(row.key.values[index]) or "")
            for index, at in enumerate(parents)
            if at in self._after
        }
        return {
            index: self._after[parents[index]][place]
            for index, place in places.items()
            if place in self._after[parents[index]]
        }

    def _learn_row(self, scope: Scope, row: Row) -> None:
        parents = scope.parents if isinstance(scope, Loop) else range(scope.size)
        seen = {
            index: after for index, after in self._seen(scope, row).items() if row.term.values[index] is not UNKNOWN
        }
        places = {index: (parents[index], (row.table.name, as_key(row.key.values[index]) or "")) for index in seen}
        changed = {index: after for index, after in seen.items() if places[index] in self._changes}
        if not changed or (row.hops == GUESS and len(changed) < len(seen) / 2):
            return
        self._written.append(row)
        for index in changed:
            self._changes.pop(places[index], None)
            self.effects.changed |= _changed_fields(row, row.term.values[index], changed[index])
            before, after = as_mapping(row.term.values[index]), as_mapping(changed[index])
            self.effects.grown |= {
                n for n, v in after.items() if isinstance(v, list) and len(v) > len(before.get(n) or ())
            }
        unchanged = [index for index in seen if is_same(row.term.values[index], seen[index])]
        members = scope.within(self._examples) if isinstance(scope, Loop) else self._examples
        may_be_absent = any(row.key.values[index] is None for index in members)
        statement = (
            self._write(scope, row, seen, is_always=not may_be_absent) if len(changed) >= len(unchanged) / 2 else None
        )
        if statement is None:  # another write, whose effects are not fully known, may have spoilt some examples
            safer = {
                index: after for index, after in seen.items() if self._timeline.risk.get(scope.calls[index], 0) < 2
            }
            is_most = len(seen) > len(safer) >= 3 and len(safer.keys() & changed.keys()) > len(safer) / 2
            statement = self._write(scope, row, safer, is_always=not may_be_absent) if is_most else None
        if statement and may_be_absent:
            statement = _only_if(scope.term(f"{row.key} is not None", row.key), statement)
        if statement is None and unchanged and (test := _condition(scope, changed, unchanged)):
            statement = _only_if(
                test, self._write(scope, row, changed, is_always=False) or self._forget(scope, row, _UNEXPLAINED)
            )
        self._add(scope, statement or self._forget(scope, row, _UNEXPLAINED))

    def _write(self, scope: Scope, row: Row, target: Target, *, is_always: bool) -> Statement | None:
        place = f"{literal(row.table.name)}, {row.key.source}"
        if all(after is None for after in target.values()):
            self._deletes = True
            self.effects.changed.add(DELETED)
            return Statement(scope, lines=[f"db.delete({place})"], needs=row.key.needs)
        if scope.evidence(target) < 2 or any(after is None for after in target.values()):
            return None
        if row.table.kind == "values" and not row.table.is_counters and len(target) < _LEAST_FOR_A_SUMMARY:
            return None
        if (
            row.table.kind == "values"
            and row.term.holds(int)
            and (counted := scope.term(f"{row.term} + 1", row.term)).fits(target)
        ):
            new: Term | None = self._counted(row, counted)
        elif row.table.is_counters:
            self._several.add(row.key.name)
            scope.terms.append(self._counted(row, scope.term(f"{row.term} + 1", row.term)))
            new = next(
                (term for step in range(2, 5) if (term := scope.term(f"{row.term} + {step}", row.term)).fits(target)),
                None,
            )
        elif all(row.term.values[index] is None for index in target):
            return self._create(scope, row.table, row.key, target)
        elif row.term.holds(dict) and all(isinstance(row.term.values[index], dict) for index in target):
            new = explain_update(row.term, target, _explain)
        else:
            new = (
                _explain(scope, target, row.term.name)
                if not any(isinstance(v, Partial) for v in target.values())
                else None
            )
        if new is None:
            return None
        if is_always and not isinstance(scope, Loop):
            new = (
                scope.bound(new.but(cost=1.5, origin=None, is_given=False), f"new_{row.term.needs[0].hint}")
                if len(new.source) > 12 or not new.needs
                else new
            )
            add(scope, new.but(name=row.term.name), 2)
        return Statement(
            scope,
            lines=[f"db.put({place}, {new.source})", *self._unshown(row.table, target, place)],
            needs=[*row.key.needs, *new.needs],
        )

    def _counted(self, row: Row, counted: Term) -> Term:
        """Return a counter's next value. It is also one more than the highest id, unless that row was deleted."""
        counted = counted.scope.bound(counted.but(cost=1, name=f"{row.key.name} id"), "number")
        for found in (found for found in whole_tables(counted.scope) if found.table.name == row.key.name):
            if found.table.name in self._timeline.shrunk:
                highest = _next_number(found)
                if all(
                    a == b
                    for a, b in zip(counted.values, highest.values, strict=True)
                    if Missing not in (type(a), type(b))
                ):
                    return counted.unless(f"{counted} != {highest.source}", counted, highest)
        return counted

    def _unshown(self, table: LearntTable, target: Target, place: str) -> list[str]:
        """Put a row in doubt if some reply could show a field of it that nobody has seen after this write."""
        if all(isinstance(row, Partial) for row in target.values()):
            if hidden := _hidden_fields(table, target):
                self.effects.gaps.append(f"no episode shows {hidden[0]} of {table.name} after it")
                return [f"db.forget({place})"]
        return []

    def _learn_new_row(self, table: LearntTable) -> None:
        scope, created = self._scope, dict[int, list[Any]]()
        for (at, (name, key)), row in self._changes.items():
            if name == table.name and row is not None and scope.states[at].row(name, key) in (None, UNKNOWN):
                created.setdefault(at, []).append((key, row))
        if not created or any(len(rows) > 1 for rows in created.values()) or scope.evidence(created) < 2:
            return
        target = {at: rows[0][1] for at, rows in created.items()}
        keys = {at: as_mapping(row).get(table.key_field or "", created[at][0][0]) for at, row in target.items()}
        if table.key_field and all(isinstance(as_mapping(row).get(table.key_field), int) for row in table.samples()):
            keys = {at: int(key) if str(key).isdecimal() else key for at, key in keys.items()}
        if (key := self._new_key(table, keys)) is None or (
            statement := self._create(scope, table, key, target)
        ) is None:
            return
        self._add(scope, statement)
        for at, rows in created.items():
            del self._changes[at, (table.name, rows[0][0])]

    def _new_key(self, table: LearntTable, keys: Target) -> Term | None:
        scope, name = self._scope, table.key_field or "key"
        if not any(row.table.kind == "values" and row.key.name == table.name for row in self._written):
            for found in (found for found in whole_tables(scope) if found.table is table):
                scope.terms.append(scope.bound(_next_number(found).but(cost=1.5, name=f"{table.name} id"), "number"))
        numbers = [term for term in scope.terms if term.name == f"{table.name} id"]
        key = (
            next((term for term in numbers if term.fits(keys)), None)
            or _numbered(numbers, keys)
            or _explain(scope, keys, name)
        )
        if key is None or not key.needs:
            return None
        key = (
            scope.bound(key, name if are_alike(name, table.name) else f"{table.noun}_{name}")
            if len(key.source) > 12
            else key
        )
        scope.terms.append(key := key.but(name=name, cost=0.5))
        return key

    def _create(self, scope: Scope, table: LearntTable, key: Term, target: Target) -> Statement | None:
        place, whole = (
            f"{literal(table.name)}, {key.source}",
            {at: row for at, row in target.items() if not isinstance(row, Partial)},
        )
        is_known = scope.evidence(whole) >= 2 and len(whole) >= len(target) / 2
        new = _explain(scope, whole, table.noun) if is_known else _partly_seen_row(scope, table, key, target)
        if new is None:
            return None
        if table.is_whole and not any(need.hint == "number" for need in all_needs(key.needs)):
            new = new.unless(f"db.get({place}) is not None", key)
        for name in _unique_fields(scope, table, new, target):
            new = new.unless(f"db.find({literal(table.name)}, {{{name[0]}}})", *name[1])
        self.effects.grown.add(table.name)
        self._covered.add(table.name)
        if not isinstance(scope, Loop):
            new = scope.bound(new.but(cost=1.5, is_given=False), f"new_{table.noun}")
            add(scope, new.but(name=table.noun), 2)
        row = as_mapping(new.values[next(iter(target))])
        lacks = not is_known and any(
            all(name in as_mapping(other) for other in table.samples() if not isinstance(other, Partial))
            and name not in row
            for name in table.fields
        )
        return Statement(
            scope,
            lines=[f"db.put({place}, {new.source})", *([f"db.forget({place})"] if lacks else [])],
            needs=[*key.needs, *new.needs],
        )

    def doubt_what_was_not_seen(self) -> None:
        """Put in doubt the rows that the call may change, if no episode has looked at them afterwards."""
        scope, tool = self._scope, self._scope.calls[0].tool.name
        inner = (
            [(loop, row) for loop in loops(scope) if loop.items.is_given for row in loop.rows] if scope.is_write else []
        )
        for where, row in [*((scope, row) for row in scope.rows), *inner]:
            is_counter = row.table.is_counters
            is_mutable = bool(self._timeline.side_effects[row.table.name]) or row.table.kind == "values"
            # A row that a new one only refers to, as a task does to its project, is safe if no such row ever changed.
            has_twin = any(
                o.table is row.table and o not in self._written and len(self._seen(scope, o)) > 2
                for o in main_rows(scope)
            )
            is_safe = (
                bool(self.effects.grown)
                and (has_twin or row.table.name not in self._timeline.updated)
                and not are_alike(row.table.name, tool)
            )
            may_change = (row.hops == 0 and not is_safe) or (
                scope.is_write and row.hops == 1 and is_mutable and not is_counter
            )
            is_written = any(
                other.table is row.table and (other is row or _are_equal(other.key, row.key)) for other in self._written
            )
            if (
                not may_change
                or is_written
                or row.table.name in self._covered
                and row.hops
                or not row.term.kinds - {type(None)}
                and row.hops
            ):
                continue
            seen = self._seen(where, row)
            if all(isinstance(after, Partial) for after in seen.values()) and _hidden_fields(row.table, seen):
                seen = {}
            if row.hops and (test := self._is_exposed(where, row)):
                seen = {index: after for index, after in seen.items() if test.values[index] is True}
            is_suspect = row.table.kind == "values" or (
                row.hops == 0 and row.table.name in self._timeline.changed[tool]
            )
            if len(seen) < (
                _LEAST_FOR_A_SUMMARY if row.table.kind == "values" and row.term.holds(dict) else 2 if is_suspect else 1
            ):
                self._add(where, self._forget(where, row, _UNSEEN))
        if not scope.is_write:
            return
        for row in main_rows(scope):
            self._doubt_unseen_arguments(row)
        named = {row.table.name for row in main_rows(scope)}
        for found in referring_rows(scope) if self._deletes else ():
            if (
                len(found.where) == 1
                and all(t.is_given for t in found.where.values())
                and found.table.name not in self._covered
                and not any(row.table is found.table for row in self._written)
            ):
                loop, row = self._loop_over(found)
                if not self._seen(loop, row):
                    self._add(loop, self._forget(loop, row, _UNSEEN))
        for table in scope.tables.values():
            is_reached = table.name in self._covered | named or any(row.table is table for row in self._written)
            creates = not CREATES.isdisjoint(words_of(tool)[:1]) and are_alike(table.name, tool)
            is_counted = any(row.table.kind == "values" and row.key.name == table.name for row in self._written)
            is_hidden = (
                not table.later
                and table.kind == "given"
                and any(found.table is table for found in referring_rows(scope))
            )
            if table.name in self._several or (not is_reached and (creates or is_counted or is_hidden)):
                self._forget_table(table.name, f"no episode reads {table.name} after it")

    def _doubt_unseen_arguments(self, row: Row) -> None:
        """Put a row in doubt when a call gives a new value for one of its fields, if no episode has read the outcome."""
        scope, seen = self._scope, self._seen(self._scope, row)
        for given in (
            term for term in scope.terms if term.is_given and term.name in row.table.fields and term is not row.key
        ):
            new = [
                at
                for at in self._examples
                if given.values[at] not in (None, as_mapping(row.term.values[at]).get(given.name))
            ]
            if (
                new
                and seen
                and given.name not in self.effects.changed | self.effects.grown
                and not any(given.name in as_mapping(seen.get(at)) or seen.get(at, 0) is None for at in new)
            ):
                self._add(scope, _only_if(scope.term(f"{given} is not None", given), self._forget(scope, row, _UNSEEN)))

    def _forget(self, scope: Scope, row: Row, gap: str) -> Statement:
        self.effects.gaps.append(gap.format(row.table.name))
        statement = Statement(
            scope, lines=[f"db.forget({literal(row.table.name)}, {row.key.source})"], needs=row.key.needs
        )
        if type(None) in row.key.kinds:
            return _only_if(scope.term(f"{row.key} is not None", row.key), statement)
        return _only_if(test, statement) if row.hops and (test := self._is_exposed(scope, row)) else statement

    def _is_exposed(self, scope: Scope, row: Row) -> Term | None:
        """Return a test for whether a call reaches the only kind of entry that side effects were seen to change.

        If they only ever changed a `balance` among a user's payment methods, a method with no balance is safe.
        """
        paths = self._timeline.side_effects[row.table.name]
        if len(paths) != 1 or (path := next(iter(paths)))[-2:-1] != (ANY,):
            return None
        entries = [term for term in scope.terms if term.key and term.origin == (row.table, path[:-1])]
        entry = min(entries, key=lambda term: term.cost, default=None)
        return entry and scope.term(f"{entry} is None or {literal(path[-1])} in {entry}", entry)

    def _forget_table(self, name: str, gap: str) -> None:
        self._covered.add(name)
        self.effects.gaps.append(gap)
        self._add(self._scope, Statement(self._scope, lines=[f"db.forget({literal(name)})"]))

    def _add(self, scope: Scope, statement: Statement) -> None:
        self.effects.statements.append(
            scope.block(statement.needs, statement.lines) if isinstance(scope, Loop) else statement
        )


def _hidden_fields(table: LearntTable, seen: Target) -> list[str]:
    """Return the fields that some reply could show, and that none of these sightings does."""
    return sorted(table.shown.intersection(table.fields).difference(*seen.values()) - {table.key_field})


def _are_equal(first: Term, second: Term) -> bool:
    return first.scope is not second.scope or list(first.values) == list(second.values)


def _changed_fields(row: Row, before: Any, after: Any) -> set[str]:
    if not (isinstance(before, dict) and isinstance(after, dict)):
        return {row.table.name, row.term.name}
    return {name for name, value in after.items() if not is_same(before.get(name), value)}


def _condition(scope: Scope, changed: Collection[int], unchanged: Collection[int]) -> Term | None:
    """Return the test for the calls that change a row, or a wider one that is false only for calls like the others."""
    best = next(iter(separations(scope, list(changed), unchanged)), None)
    return best.test if best and best.is_significant and len(best.conditions) == 1 else None


def _only_if(test: Term, statement: Statement) -> Statement:
    done = dict.fromkeys(_closure(test.needs))
    inner = [*lines_for(statement.needs, done, test.scope), *statement.lines]
    outer = [each for each in done if each.scope is not test.scope or not each.lines]
    return Statement(test.scope, lines=[f"if {test.source}:", *indented(inner)], needs=[*test.needs, *outer])


def _closure(needs: Sequence[Statement]) -> Iterator[Statement]:
    for need in needs:
        yield need
        yield from _closure(need.needs)


def _next_number(found: Found) -> Term:
    each = found.term.scope.each
    is_plain = all(key.isdecimal() for key in found.table.rows)
    number = f"int({each})" if is_plain else f'int(re.findall(r"\\d+", {each})[-1])'
    return found.term.scope.term(f"max([{number} for {each} in {found.term}], default=0) + 1", found.term)


def _numbered(numbers: Sequence[Term], keys: Target) -> Term | None:
    """Explain keys such as INV-0007 as a prefix and one of some numbers."""
    if not (match := re.fullmatch(r"(.*?)(\d+)", str(next(iter(keys.values()))))):
        return None
    from aw_bridge.authoring.induction.rules.source import f_string

    formats = ("", f"0{len(match[2])}d")
    terms = (n.scope.term(f_string([match[1], (n.source, each)]), n) for n in numbers for each in formats)
    return next((term for term in terms if term.fits(keys)), None)


def _unique_fields(scope: Scope, table: LearntTable, new: Term, target: Target) -> Iterator[tuple[str, list[Term]]]:
    """Yield the searches for a duplicate of a new row, if no recording ever made one."""
    if not table.is_whole:
        return
    for name in table.fields:
        values = {at: row[name] for at in target if name in (row := as_mapping(new.values[at]))}
        given = next((t for t in scope.terms if t.is_given and t.holds(str) and values and t.fits(values)), None)
        own = [row.get(name) for row in table.rows.values() if isinstance(row, dict)]
        if (
            given
            and name != table.key_field
            and len(own) > 1
            and all(map(is_scalar, own))
            and len(set(own)) == len(own)
            and table.key_field
        ):
            where = f"{literal(name)}: {given.source}"
            if not any(
                isinstance(v, dict) and v
                for v in map(scope.term(f"db.find({literal(table.name)}, {{{where}}})", given).at, target)
            ):
                yield where, [given]


def _partly_seen_row(scope: Scope, table: LearntTable, key: Term, target: Target) -> Term | None:
    """Explain a new row of which replies show only some fields. The others get the call's values of the same name."""
    fields: dict[str, Term] = {}
    for name in table.fields:
        values = {at: row[name] for at, row in target.items() if name in row}
        if name == table.key_field:
            fields[name] = key
        elif scope.evidence(values) >= 2:
            if (term := _explain(scope, values, name)) is None:
                return None
            fields[name] = term
        elif term := next(
            (t for t in scope.terms if t.is_given and (t.name == name or stems(t.name) == stems(name))), None
        ):
            fields[name] = term
        elif row := next(
            (
                r
                for r in main_rows(scope)
                if r.table in referred_to(scope.tables.values(), name, list(table.domain((name,))))
            ),
            None,
        ):
            fields[name] = row.key
        elif name in table.blank_fields():
            fields[name] = scope.constant(table.blank_fields()[name])
    source = ", ".join(f"{literal(name)}: {term.source}" for name, term in fields.items())
    return scope.term(f"{{{source}}}", *fields.values())
