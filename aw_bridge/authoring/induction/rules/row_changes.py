"""Learning what a write does to a row that it reaches by a key: it may change, delete or create it."""

from collections.abc import Collection, Mapping
from typing import Any

from aw_bridge.authoring.induction.recordings.tables import UNKNOWN, Missing
from aw_bridge.authoring.induction.recordings.timeline import Partial, Timeline, is_same
from aw_bridge.authoring.induction.rules.findings import (
    LEAST_FOR_A_SUMMARY,
    UNEXPLAINED,
    Findings,
    explain_effect,
    locate,
    only_if,
)
from aw_bridge.authoring.induction.rules.guards import DELETED
from aw_bridge.authoring.induction.rules.loops import Loop
from aw_bridge.authoring.induction.rules.new_rows import create, next_number
from aw_bridge.authoring.induction.rules.objects import explain_update
from aw_bridge.authoring.induction.rules.searches import whole_tables
from aw_bridge.authoring.induction.rules.separations import chosen, separations
from aw_bridge.authoring.induction.rules.source import literal
from aw_bridge.authoring.induction.rules.terms import NEW, NEXT_NUMBER, Row, Scope, Statement, Target, Term
from aw_bridge.authoring.induction.rules.vocabulary import GUESS, add
from aw_bridge.util.values import as_mapping


def learn_row(findings: Findings, scope: Scope, row: Row) -> None:
    """Add the statement that gives a row the values that were seen after the calls, or else puts it in doubt."""
    before = row.term.values
    seen = {index: after for index, after in findings.seen(scope, row).items() if before[index] is not UNKNOWN}
    changed = {index: after for index, after in seen.items() if locate(scope, row, index) in findings.unexplained}
    if not changed or (row.hops == GUESS and len(changed) < len(seen) / 2):
        return
    findings.written.append(row)
    for index, after in changed.items():
        findings.unexplained.pop(locate(scope, row, index), None)
        findings.effects.changed |= _changed_fields(row, before[index], after)
        findings.effects.grown |= _grown_lists(as_mapping(before[index]), as_mapping(after))
    unchanged = [index for index in seen if is_same(before[index], seen[index])]
    members = scope.within(findings.examples) if isinstance(scope, Loop) else findings.examples
    is_always = all(row.key.values[index] is not None for index in members)
    statement = _write(findings, scope, row, seen, is_always=is_always) if len(changed) >= len(unchanged) / 2 else None
    if statement is None:  # another write, whose effects are not fully known, may have spoilt some examples
        safer = {at: after for at, after in seen.items() if findings.timeline.risk.get(scope.calls[at], 0) < 2}
        if len(seen) > len(safer) >= 3 and len(safer.keys() & changed.keys()) > len(safer) / 2:
            statement = _write(findings, scope, row, safer, is_always=is_always)
    if statement and not is_always:
        statement = only_if(scope.term(f"{row.key} is not None", row.key), statement)
    if statement is None and unchanged and (test := _condition(scope, changed, unchanged)):
        write = _write(findings, scope, row, changed, is_always=False)
        statement = only_if(test, write or findings.forgetting(scope, row, UNEXPLAINED))
    findings.add(scope, statement or findings.forgetting(scope, row, UNEXPLAINED))


def _write(findings: Findings, scope: Scope, row: Row, target: Target, *, is_always: bool) -> Statement | None:
    """Return the statement that leaves a row as the target has it. If it always runs, a reply may use the new row."""
    table, old, place = row.table, row.term, f"{literal(row.table.name)}, {row.key.source}"
    if all(after is None for after in target.values()):
        findings.deletes = True
        findings.effects.changed.add(DELETED)
        return Statement(scope, lines=[f"db.delete({place})"], needs=row.key.needs)
    if scope.evidence(target) < 2 or any(after is None or after is UNKNOWN for after in target.values()):
        return None
    if table.kind == "values" and not table.is_counters and len(target) < LEAST_FOR_A_SUMMARY:
        return None
    new: Term | None = None
    if table.kind == "values" and old.holds(int) and (counted := scope.term(f"{old} + 1", old)).fits(target):
        new = _counted(findings.timeline, row, counted)
    elif table.is_counters:
        findings.several.add(row.key.name)
        scope.terms.append(_counted(findings.timeline, row, scope.term(f"{old} + 1", old)))
        steps = (scope.term(f"{old} + {step}", old) for step in range(2, 5))
        new = next((term for term in steps if term.fits(target)), None)
    elif all(old.values[index] is None for index in target):
        return create(findings, scope, table, row.key, target)
    elif old.holds(dict) and all(isinstance(old.values[index], dict) for index in target):
        new = explain_update(old, target, explain_effect)
    elif not any(isinstance(after, Partial) for after in target.values()):
        new = explain_effect(scope, target, old.name)
    if new is None:
        return None
    if is_always and not isinstance(scope, Loop):
        if len(new.source) > 12 or not new.needs:
            new = scope.bound(new.but(cost=1.5, origin=None, is_given=False), NEW + old.needs[0].hint)
        _add_new_row(scope, new.but(name=old.name), old)
    lines = [f"db.put({place}, {new.source})"]
    if all(isinstance(after, Partial) for after in target.values()) and (
        hidden := findings.hidden_fields(table, target)
    ):
        findings.effects.gaps.append(f"no episode shows {hidden[0]} of {table.name} after it")
        lines.append(f"db.forget({place})")
    return Statement(scope, lines=lines, needs=[*row.key.needs, *new.needs])


def _add_new_row(scope: Scope, new: Term, old: Term) -> None:
    """Add a row as it is after the write, with the fields in which it differs from the old one."""
    first = len(scope.terms)
    add(scope, new, 2)
    olds = {term.name: term for term in scope.terms[:first] if term.whole is old}

    def is_unchanged(term: Term) -> bool:
        pairs = zip(term.values, olds[term.name].values, strict=True) if term.name in olds else [(0, 1)]
        return term.whole is new and all(is_same(a, b) for a, b in pairs if Missing not in (type(a), type(b)))

    scope.terms[first:] = [term for term in scope.terms[first:] if not is_unchanged(term)]


def _counted(timeline: Timeline, row: Row, counted: Term) -> Term:
    """Return a counter's next value. It is also one more than the highest id, unless that row was deleted."""
    counted = counted.scope.bound(counted.but(cost=1, name=f"{row.key.name} id"), NEXT_NUMBER)
    for found in whole_tables(counted.scope):
        if found.table.name == row.key.name and found.table.name in timeline.shrunk:
            highest = next_number(found)
            pairs = zip(counted.values, highest.values, strict=True)
            if all(a == b for a, b in pairs if Missing not in (type(a), type(b))):
                return counted.unless(f"{counted} != {highest.source}", counted, highest)
    return counted


def _grown_lists(before: Mapping[str, Any], after: Mapping[str, Any]) -> set[str]:
    return {name for name, new in after.items() if isinstance(new, list) and len(new) > len(before.get(name) or ())}


def _changed_fields(row: Row, before: Any, after: Any) -> set[str]:
    if not (isinstance(before, dict) and isinstance(after, dict)):
        return {row.table.name, row.term.name}
    return {name for name, value in after.items() if not is_same(before.get(name), value)}


def _condition(scope: Scope, changed: Collection[int], unchanged: Collection[int]) -> Term | None:
    """Return the test for the calls that change a row, if one condition tells them from the others."""
    best = chosen(separations(scope, list(changed), unchanged))
    return best.checked if best and len(best.conditions) == 1 else None
