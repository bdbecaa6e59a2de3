"""Sorting a tool's calls into cases, each with one rule for its reply and one for its effects."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from itertools import combinations, permutations
from typing import Any

from aw_bridge.authoring.induction.names import is_scalar, singular
from aw_bridge.authoring.induction.recordings import prose
from aw_bridge.authoring.induction.recordings.timeline import Timeline, is_same
from aw_bridge.authoring.induction.recordings.writers import sounds_like_a_read
from aw_bridge.authoring.induction.rules.conditions import is_quantity
from aw_bridge.authoring.induction.rules.effects import effects_of
from aw_bridge.authoring.induction.rules.explain import Explainer
from aw_bridge.authoring.induction.rules.findings import Effects
from aw_bridge.authoring.induction.rules.guards import main_rows
from aw_bridge.authoring.induction.rules.source import literal
from aw_bridge.authoring.induction.rules.terms import Scope, Term, all_needs
from aw_bridge.util.values import as_mapping, leaves

_MAX_CASES = 14
_WORD = re.compile(r"[^\W\d_]{2,}")
_LAYOUTS: tuple[dict[str, Any], ...] = ({}, {"indent": 2}, {"separators": (",", ":")})


@dataclass(eq=False)
class Case:
    """Calls that a server answers in the same way."""

    examples: list[int]
    is_error: bool
    is_refusal: bool
    reply: Term | None = None
    """None if no rule explains the replies."""
    is_set_aside: bool = False
    """Whether the calls are a rare kind that is left to the model, so that they don't spoil the rule for the others."""
    effects: Effects = field(default_factory=Effects)


def cases_of(scope: Scope, examples: Sequence[int], timeline: Timeline) -> list[Case]:
    """Split the calls by finer and finer likeness, until each group has a rule. The largest groups come first."""
    cases: list[Case] = []
    if twice := [at for at in _naming_a_row_twice(scope, examples, timeline) if not scope.calls[at].seems_refused]:
        cases.append(Case(twice, is_error=False, is_refusal=False, is_set_aside=True))
    waiting = [(group, 0) for group in _grouped(sorted(set(examples) - set(twice)), lambda at: _kind(scope, at))]
    while waiting:
        ranks = [(not scope.calls[group[0]].seems_refused, len(group)) for group, _ in waiting]
        group, level = waiting.pop(ranks.index(max(ranks)))
        if not (group := _not_absorbed(scope, group, cases)):
            continue
        first = scope.calls[group[0]]
        is_prose = first.reply.form == "text"
        finer = [_shapes(scope, group), _wordings(scope, group)][level:]
        parts = next((groups for groups in finer if len(groups) > 1), None)
        # One rule for different messages would hide that their effects, or their causes, differ.
        may_join = not parts or not (first.seems_refused or (is_prose and scope.is_write))
        case = Case(group, first.is_error, first.seems_refused)
        if may_join and len(cases) < _MAX_CASES:
            _explain_case(scope, case, timeline)
        if case.reply or not parts or len(cases) >= _MAX_CASES:
            cases.append(case)
        else:
            waiting += [(part, level + 1 + finer.index(parts)) for part in parts]
    return cases


def _naming_a_row_twice(scope: Scope, examples: Sequence[int], timeline: Timeline) -> set[int]:
    """Return the few writes that reach one row in two ways, as a ticket's old and new agent may be the same."""
    changed = timeline.changed[scope.calls[0].tool.name]
    rows = [row for row in scope.rows if row.hops < 2 and row.key.needs and row.table.name in changed]
    found: set[int] = set()
    for a, b in combinations(rows, 2):
        if a.table is b.table:
            same = {at for at in examples if is_scalar(a.key.values[at]) and a.key.values[at] == b.key.values[at]}
            found |= same if len(same) < len(examples) / 3 else set()
    return found


def _grouped(examples: Sequence[int], key: Callable[[int], Hashable]) -> list[list[int]]:
    groups = defaultdict(list)
    for at in examples:
        groups[key(at)].append(at)
    return list(groups.values())


def _kind(scope: Scope, at: int) -> tuple[object, ...]:
    """Return what calls must have in common to be in one case."""
    call = scope.calls[at]
    is_empty = scope.is_write and not call.reply.value
    return (
        call.is_error,
        call.seems_refused,
        call.reply.form,
        type(call.reply.value),
        is_empty,
        _missing_rows(scope, at),
    )


def _missing_rows(scope: Scope, at: int) -> Hashable:
    """Tell the calls that are refused for a missing row from those that get the same words for another reason."""
    return scope.calls[at].seems_refused and next(
        (row.key for row in main_rows(scope) if row.term.values[at] is None), None
    )


def _shapes(scope: Scope, group: Sequence[int]) -> list[list[int]]:
    """Group replies by their fields, or by the kinds of lines that they have."""
    if scope.calls[group[0]].reply.form != "text":
        return _grouped(group, lambda at: tuple(as_mapping(scope.calls[at].reply.value)))
    kinds = dict(zip(group, prose.line_kinds([scope.calls[at].text for at in group]), strict=True))
    return _grouped(group, lambda at: tuple(dict.fromkeys(kinds[at])))


def _wordings(scope: Scope, group: Sequence[int]) -> list[list[int]]:
    """Group replies by their fixed words: those that are left when the known values and the numbers are taken out."""
    first = scope.calls[group[0]]
    if first.reply.form == "json" and not first.seems_refused:
        return [list(group)]
    table_words = _table_words(scope)
    terms = [term for term in scope.terms if term.holds(str, list) and term.cost < 6]
    named = [row for row in scope.rows if row.hops == 0 and row.key.is_given]
    twins = list(dict.fromkeys(a.key for a, b in permutations(named, 2) if a.table is b.table))

    def wording(at: int) -> Hashable:
        call = scope.calls[at]
        own = " ".join(leaf[:200] for term in terms for leaf in leaves(term.values[at]) if isinstance(leaf, str))
        data = {form for word in _WORD.findall(own) for form in (word, word.lower())}
        text = call.text[:1000]
        words = _WORD.findall(text if call.reply.form == "json" else call.reply.head or text.partition("\n")[0])
        fixed = (singular(word) for word in words if word not in data and word not in table_words)
        # The same refusal may be about either of two arguments.
        about = call.seems_refused and next((key.name for key in twins if str(key.values[at]) in call.text), "")
        return tuple(dict.fromkeys(fixed)), about

    return _grouped(group, wording)


def _table_words(scope: Scope) -> set[str]:
    if scope.cache.table_words is None:
        values = (leaf for table in scope.tables.values() for row in table.samples() for leaf in leaves(row))
        texts = (value[:200] for value in values if isinstance(value, str))
        scope.cache.table_words = {word for text in texts for word in _WORD.findall(text)}
    return scope.cache.table_words


def _not_absorbed(scope: Scope, group: Sequence[int], cases: Sequence[Case]) -> list[int]:
    """Add the calls that an earlier case's rule explains to that case, and return the others."""
    left = []
    for at in group:
        call = scope.calls[at]
        wanted = call.reply.value if call.reply.form == "json" else call.text
        fitting = (c for c in cases if c.reply and c.is_error == call.is_error and is_same(c.reply.at(at), wanted))
        fitting = (
            c for c in fitting if not c.is_refusal or _missing_rows(scope, at) == _missing_rows(scope, c.examples[0])
        )
        if (case := next(fitting, None)) and (case.is_refusal == call.seems_refused or not scope.is_write):
            case.examples.append(at)
        else:
            left.append(at)
    return left


def _explain_case(scope: Scope, case: Case, timeline: Timeline) -> None:
    """Find a case's effects and its reply, and keep the new terms that may help with other cases."""
    scope.effort.terms = 0
    shared, first = list(scope.terms), scope.calls[case.examples[0]]
    may_write = not case.is_error and (
        scope.is_write or not (first.tool.seems_to_read or sounds_like_a_read(first.tool))
    )
    for _ in range(2):
        before = len(scope.terms)
        if may_write:
            case.effects = effects_of(scope, case.examples, timeline, is_refusal=case.is_refusal)
        written, scope.effort.terms = scope.terms[before:], 0
        case.reply = _reply(scope, case)
        # What explains a part of the reply may also explain an effect that was seen too seldom to be found alone.
        found = [term for term in scope.terms[before + len(written) :] if not _uses_new_rows(term)]
        has_amounts = case.effects.statements and any(map(is_quantity, found))
        if not (case.reply and found and (has_amounts or any(gap.startswith("no rule") for gap in case.effects.gaps))):
            break
        scope.terms[:] = [*shared, *found]
    # A row as it would be after the write means nothing to the other cases, but a total may decide a refusal.
    used = all_needs([*case.reply.needs, *case.effects.statements]) if case.reply else set()
    own = [term for term in scope.terms[len(shared) :] if used.issuperset(term.needs) and not _uses_new_rows(term)]
    scope.terms[:] = [*shared, *(term for term in own if any(need.lines for need in term.needs))]


def _uses_new_rows(term: Term) -> bool:
    return any(need.is_written_row for need in all_needs(term.needs))


def _reply(scope: Scope, case: Case) -> Term | None:
    """Explain the value in a case's replies, and then the way that it is printed."""
    calls, explain = {at: scope.calls[at] for at in case.examples}, Explainer(choices=2 if case.is_refusal else 0)
    form = calls[case.examples[0]].reply.form
    value = explain(scope, {at: call.reply.value for at, call in calls.items()}, "")
    if value is None or form in ("json", "text"):
        return value
    if form == "python":
        return scope.term(f"str({value.source})", value)
    options = ["".join(f", {name}={literal(each)}" for name, each in layout.items()) for layout in _LAYOUTS]
    if form == "lines":
        empty = ' or "[]"' if any(call.text == "[]" for call in calls.values()) else ""
        value = value if any(not call.reply.value for call in calls.values()) else value.unless(f"not {value}", value)
        terms = [
            scope.term(f'"\\n".join([json.dumps({scope.each}{each}) for {scope.each} in {value}]){empty}', value)
            for each in options
        ]
    else:
        head = explain(scope, {at: call.reply.head for at, call in calls.items()}, "")
        terms = [scope.term(f"{head} + json.dumps({value.source}{each})", head, value) for each in options if head]
    return next((term for term in terms if term.fits({at: call.text for at, call in calls.items()})), None)
