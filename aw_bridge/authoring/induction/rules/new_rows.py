"""Learning the rows that a write adds to a table, and their keys."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from aw_bridge.authoring.induction.names import are_alike, is_scalar, stems
from aw_bridge.authoring.induction.recordings.tables import UNKNOWN, LearntTable, referred_to
from aw_bridge.authoring.induction.recordings.timeline import Partial
from aw_bridge.authoring.induction.rules.findings import Findings, explain_effect
from aw_bridge.authoring.induction.rules.guards import main_rows
from aw_bridge.authoring.induction.rules.loops import Loop
from aw_bridge.authoring.induction.rules.searches import whole_tables
from aw_bridge.authoring.induction.rules.source import f_string, literal
from aw_bridge.authoring.induction.rules.terms import NEW, NEXT_NUMBER, Found, Scope, Statement, Target, Term, all_needs
from aw_bridge.authoring.induction.rules.vocabulary import add
from aw_bridge.util.values import as_mapping


def learn_new_row(findings: Findings, table: LearntTable) -> None:
    """Add the statement that creates a row, if the calls each add one to a table and a rule explains it."""
    scope, created = findings.scope, dict[int, list[Any]]()
    for (at, (name, key)), row in findings.unexplained.items():
        if name == table.name and row not in (None, UNKNOWN) and scope.states[at].row(name, key) in (None, UNKNOWN):
            created.setdefault(at, []).append((key, row))
    if not created or any(len(rows) > 1 for rows in created.values()) or scope.evidence(created) < 2:
        return
    target = {at: row for at, [(_, row)] in created.items()}
    keys = {at: as_mapping(row).get(table.key_field or "", key) for at, [(key, row)] in created.items()}
    if table.key_field and all(isinstance(as_mapping(row).get(table.key_field), int) for row in table.samples()):
        keys = {at: int(key) if str(key).isdecimal() else key for at, key in keys.items()}
    new_key = _new_key(findings, table, keys)
    if new_key and (statement := create(findings, scope, table, new_key, target)):
        findings.add(scope, statement)
        for at, [(key, _)] in created.items():
            del findings.unexplained[at, (table.name, key)]


def _new_key(findings: Findings, table: LearntTable, keys: Target) -> Term | None:
    """Explain the keys of new rows, by the table's next number if that fits."""
    scope, name = findings.scope, table.key_field or "key"
    if not findings.writes_counter_of(table):
        for found in (found for found in whole_tables(scope) if found.table is table):
            scope.terms.append(scope.bound(next_number(found).but(cost=1.5, name=f"{table.name} id"), NEXT_NUMBER))
    numbers = [term for term in scope.terms if term.name == f"{table.name} id"]
    key = next((term for term in numbers if term.fits(keys)), None)
    key = key or _numbered(numbers, keys) or explain_effect(scope, keys, name)
    if key is None or not key.needs:
        return None
    if len(key.source) > 12:
        key = scope.bound(key, name if are_alike(name, table.name) else f"{table.noun}_{name}")
    scope.terms.append(key := key.but(name=name, cost=0.5))
    return key


def next_number(found: Found) -> Term:
    """Return one more than the highest number in the keys of a table."""
    each = found.term.scope.each
    is_plain = all(key.isdecimal() for key in found.table.rows)
    number = f"int({each})" if is_plain else f'int(re.findall(r"\\d+", {each})[-1])'
    return found.term.scope.term(f"max([{number} for {each} in {found.term}], default=0) + 1", found.term)


def _numbered(numbers: Sequence[Term], keys: Target) -> Term | None:
    """Explain keys such as INV-0007 as a prefix and one of some numbers."""
    if not (match := re.fullmatch(r"(.*?)(\d+)", str(next(iter(keys.values()))))):
        return None
    formats = ("", f"0{len(match[2])}d")
    terms = (n.scope.term(f_string([match[1], (n.source, each)]), n) for n in numbers for each in formats)
    return next((term for term in terms if term.fits(keys)), None)


def create(findings: Findings, scope: Scope, table: LearntTable, key: Term, target: Target) -> Statement | None:
    """Return the statement that puts a new row under a key. A call that would make a duplicate goes to the model."""
    place = f"{literal(table.name)}, {key.source}"
    whole = {at: row for at, row in target.items() if not isinstance(row, Partial)}
    is_known = scope.evidence(whole) >= 2 and len(whole) >= len(target) / 2
    new = explain_effect(scope, whole, table.noun) if is_known else _partly_seen_row(scope, table, key, target)
    if new is None:
        return None
    if table.is_whole and not any(need.is_next_number for need in all_needs(key.needs)):
        new = new.unless(f"db.get({place}) is not None", key)
    for search, given in _duplicate_searches(scope, table, new, target):
        new = new.unless(search, given)
    findings.effects.grown.add(table.name)
    findings.covered.add(table.name)
    if not isinstance(scope, Loop):
        new = scope.bound(new.but(cost=1.5, is_given=False), NEW + table.noun)
        add(scope, new.but(name=table.noun), 2)
    lines, row = [f"db.put({place}, {new.source})"], as_mapping(new.values[next(iter(target))])
    if not is_known and any(name not in row and _is_in_every_row(table, name) for name in table.fields):
        lines.append(f"db.forget({place})")
    return Statement(scope, lines=lines, needs=[*key.needs, *new.needs])


def _is_in_every_row(table: LearntTable, name: str) -> bool:
    return all(name in as_mapping(row) for row in table.samples() if not isinstance(row, Partial))


def _duplicate_searches(scope: Scope, table: LearntTable, new: Term, target: Target) -> Iterator[tuple[str, Term]]:
    """Yield each search for a duplicate of a new row that no recording ever made, with the argument that it uses."""
    for name in table.fields if table.is_whole else ():
        values = {at: row[name] for at in target if name in (row := as_mapping(new.values[at]))}
        given = next((t for t in scope.terms if t.is_given and t.holds(str) and values and t.fits(values)), None)
        own = [row.get(name) for row in table.rows.values() if isinstance(row, dict)]
        is_unique = len(own) > 1 and all(map(is_scalar, own)) and len(set(own)) == len(own)
        if given and is_unique and table.key_field and name != table.key_field:
            search = scope.term(f"db.find({literal(table.name)}, {{{literal(name)}: {given.source}}})", given)
            if not any(isinstance(rows, dict) and rows for rows in map(search.at, target)):
                yield search.source, given


def _partly_seen_row(scope: Scope, table: LearntTable, key: Term, target: Target) -> Term | None:
    """Explain a new row of which replies show only some fields."""
    fields: dict[str, Term] = {}
    for name in table.fields:
        values = {at: row[name] for at, row in target.items() if name in row}
        if name == table.key_field:
            fields[name] = key
        elif scope.evidence(values) >= 2:
            if (term := explain_effect(scope, values, name)) is None:
                return None
            fields[name] = term
        elif term := _guessed_field(scope, table, name):
            fields[name] = term
    return scope.object_of(fields)


def _guessed_field(scope: Scope, table: LearntTable, name: str) -> Term | None:
    """Guess an unseen field: the argument of that name, the key of a row that it may refer to, or its blank value."""
    for term in scope.terms:
        if term.is_given and stems(term.name) == stems(name):
            return term
    for row in main_rows(scope):
        if row.table in referred_to(scope.tables.values(), name, list(table.domain((name,)))):
            return row.key
    blanks = table.blank_fields()
    return scope.constant(blanks[name]) if name in blanks else None
