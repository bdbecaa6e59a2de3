"""Sorting a tool's calls into cases, each with one rule for its reply and one for its effects."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

from aw_bridge.authoring.induction.recordings import prose
from aw_bridge.authoring.induction.recordings.timeline import Timeline, is_same
from aw_bridge.authoring.induction.recordings.writers import sounds_like_a_read
from aw_bridge.authoring.induction.rules.effects import Effects, effects_of
from aw_bridge.authoring.induction.rules.explain import Explainer
from aw_bridge.authoring.induction.rules.source import literal
from aw_bridge.authoring.induction.rules.terms import Scope, Term
from aw_bridge.util.values import as_mapping

_MAX_CASES = 14
_LAYOUTS: tuple[dict[str, Any], ...] = ({}, {"indent": 2}, {"separators": (",", ":")})


@dataclass(eq=False)
class Case:
    """Calls that a server answers in the same way."""

    examples: list[int]
    is_error: bool
    is_refusal: bool
    reply: Term | None = None
    """None if no rule explains the replies."""
    effects: Effects = field(default_factory=Effects)
    terms: list[Term] = field(default_factory=list)
    """The terms that were found for this case, and that only it may use."""


def cases_of(scope: Scope, examples: Sequence[int], timeline: Timeline) -> list[Case]:
    """Split the calls by finer and finer likeness, until each group has a rule. The largest groups come first."""
    cases: list[Case] = []
    waiting = [(group, 0) for group in _grouped(examples, lambda at: _kind(scope, at))]
    while waiting:
        group, level = waiting.pop(max(range(len(waiting)), key=lambda n: (not scope.calls[waiting[n][0][0]].seems_refused, len(waiting[n][0]))))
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


def _grouped(examples: Sequence[int], key: Callable[[int], Hashable]) -> list[list[int]]:
    groups = defaultdict(list)
    for at in examples:
        groups[key(at)].append(at)
    return list(groups.values())


def _kind(scope: Scope, at: int) -> Hashable:
    call = scope.calls[at]
    return call.is_error, call.seems_refused, call.reply.form, type(call.reply.value), scope.is_write and not call.reply.value


def _shapes(scope: Scope, group: Sequence[int]) -> list[list[int]]:
    if scope.calls[group[0]].reply.form != "text":
        return _grouped(group, lambda at: tuple(as_mapping(scope.calls[at].reply.value)))
    kinds = dict(zip(group, prose.line_kinds([scope.calls[at].text for at in group]), strict=True))
    return _grouped(group, lambda at: tuple(dict.fromkeys(kinds[at])))


def _wordings(scope: Scope, group: Sequence[int]) -> list[list[int]]:
    """Group replies by their fixed words: those that are left when the known values and the numbers are taken out."""
    first = scope.calls[group[0]]
    if first.reply.form == "json" and not first.seems_refused:
        return [list(group)]
    terms = [term for term in scope.terms if term.holds(str, list) and term.cost < 6]

    def wording(at: int) -> str:
        call = scope.calls[at]
        text = call.reply.head or call.text.partition("\n")[0][:1000] if call.reply.form != "json" else call.text[:1000]
        wholes = [term.values[at] for term in terms]
        values = [each for whole in wholes for each in (whole if isinstance(whole, list) else [whole])]
        for value in sorted({v for v in values if isinstance(v, str) and v and v in text}, key=len, reverse=True):
            text = re.sub(rf"(?<![^\W_]){re.escape(value)}(?![^\W_])", "\0", text)
        return re.sub(r"\0(?:[,; ]+\0)*", "\0", re.sub(r"-?\d+(?:[.,:-]\d+)*", "\0", text))

    return _grouped(group, wording)


def _not_absorbed(scope: Scope, group: Sequence[int], cases: Sequence[Case]) -> list[int]:
    """Add the calls that an earlier case's rule explains to that case, and return the others."""
    left = []
    for at in group:
        call = scope.calls[at]
        wanted = call.reply.value if call.reply.form == "json" else call.text
        fitting = (c for c in cases if c.reply and c.is_error == call.is_error and is_same(c.reply.at(at), wanted))
        if (case := next(fitting, None)) and (case.is_refusal == call.seems_refused or not scope.is_write):
            case.examples.append(at)
        else:
            left.append(at)
    return left


def _explain_case(scope: Scope, case: Case, timeline: Timeline) -> None:
    scope.effort.terms = 0
    shared, first = len(scope.terms), scope.calls[case.examples[0]]
    if not case.is_error and (scope.is_write or not (first.tool.seems_to_read or sounds_like_a_read(first.tool))):
        case.effects = effects_of(scope, case.examples, timeline, is_refusal=case.is_refusal)
    own, scope.effort.terms = scope.terms[shared:], 0
    case.reply = _reply(scope, case)
    # A row as it would be after the write means nothing to the other cases, but a total may decide a refusal.
    written = {need for statement in case.effects.statements for need in statement.needs if need.hint.startswith("new_")}
    case.terms = [term for term in own if not written.isdisjoint(term.needs)]
    scope.terms[:] = [term for term in scope.terms if term not in case.terms]


def _reply(scope: Scope, case: Case) -> Term | None:
    calls, explain = {at: scope.calls[at] for at in case.examples}, Explainer(choices=2 if case.is_refusal else 0)
    form = calls[case.examples[0]].reply.form
    value = explain(scope, {at: call.reply.value for at, call in calls.items()}, "")
    if value is None or form in ("json", "text"):
        return value
    if form == "python":
        return scope.term(f"str({value.source})", value)
    if (head := explain(scope, {at: call.reply.head for at, call in calls.items()}, "")) is None:
        return None
    options = ("".join(f", {name}={literal(each)}" for name, each in layout.items()) for layout in _LAYOUTS)
    terms = (scope.term(f"{head} + json.dumps({value.source}{each})", head, value) for each in options)
    return next((term for term in terms if term.fits({at: call.text for at, call in calls.items()})), None)
