"""Putting a tool's cases in order, each behind its condition, and writing them as one function."""

import builtins
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from aw_bridge.authoring.induction.recordings.calls import RecordedCall
from aw_bridge.authoring.induction.recordings.tables import UNKNOWN
from aw_bridge.authoring.induction.recordings.timeline import Timeline
from aw_bridge.authoring.induction.rules.cases import Case, cases_of
from aw_bridge.authoring.induction.rules.conditions import Condition, Separation, beside, invariants, separations
from aw_bridge.authoring.induction.rules.guards import argument_guards, guards, main_rows
from aw_bridge.authoring.induction.rules.source import MARK, indented
from aw_bridge.authoring.induction.rules.terms import UNDEFINED, Scope, Statement, all_needs, hand_on_if, lines_for
from aw_bridge.authoring.induction.rules.vocabulary import (
    add_duplicates,
    narrowed,
    referring_rows,
    scope_of,
    size_of,
    whole_tables,
)
from aw_bridge.authoring.induction.rules.wrapping import wrapped
from aw_bridge.engine.world.program_outline import LEARNT, python_name
from aw_bridge.util.values import shorten, to_json

_RESERVED = {"db", "fail", "predict", "key", "value", "text", "json", "re", "datetime", "random"}
_MAX_RIVALS = 3


class Induced(NamedTuple):
    """What was learnt of one tool."""

    source: str | None
    gaps: list[str]
    """What the recordings leave open, in words."""

    @property
    def is_complete(self) -> bool:
        """Whether the function gives the tool's usual reply, and not just some refusals."""
        return self.source is not None and not self.source.endswith("\n    predict()\n")


@dataclass
class _Branch:
    case: Case
    separation: Separation | None = None
    """None for the last branch, which takes the calls that are left."""
    checks: list[Condition] = field(default_factory=list)


def induce_function(calls: Sequence[RecordedCall], timeline: Timeline, *, is_write: bool) -> Induced:
    arguments = dict.fromkeys(name for call in calls for name in call.arguments)
    names = [python_name(name) for name in (calls[0].tool.name, *arguments)]
    if (
        not all(name.isascii() for name in names)
        or {"db", "fail", "predict"} & {*names}
        or len({*names[1:]}) < len(names) - 1
    ):
        return Induced(None, ["its names can't be used in a program"])
    scope = scope_of(calls, [timeline.before[call] for call in calls], is_write=is_write)
    named = main_rows(scope)
    examples = [at for at in range(scope.size) if not any(row.term.values[at] is UNKNOWN for row in named)]
    if not examples:
        return Induced(None, ["no episode reads its rows before it"])
    if _is_erratic(scope, examples):
        return Induced(None, ["it has answered the same call in the same state in different ways"])
    builder = _Builder(scope, cases_of(scope, examples, timeline))
    return Induced(builder.source(), list(dict.fromkeys(builder.gaps)))


def _is_erratic(scope: Scope, examples: Sequence[int]) -> bool:
    """Whether the same call both failed and succeeded with nothing written before it."""
    outcomes: dict[str, bool] = {}
    fresh = [scope.calls[at] for at in examples if not scope.states[at].changed and not scope.states[at].lost]
    return any(outcomes.setdefault(call.identity, call.is_error) != call.is_error for call in fresh)


class _Builder:
    def __init__(self, scope: Scope, cases: Sequence[Case]) -> None:
        self._scope, self.gaps = scope, list[str]()
        self._branches: list[_Branch] = []
        self._left = [at for case in cases for at in case.examples]
        for found in referring_rows(scope) if len(cases) > 1 or scope.is_write else ():
            narrowed(scope, found) if len(cases) > 1 else None
        grown = {name for case in cases for name in case.effects.grown}
        grown |= {
            row.table.name
            for row in main_rows(scope)
            if row.term.values.count(None) > scope.size / 3 and scope.is_write
        }
        scope.terms += [size_of(found.term) for found in whole_tables(scope) if found.table.name in grown]
        for case in (case for case in cases if case.is_refusal and case.reply):
            add_duplicates(
                scope,
                [term for term in scope.terms if term.is_given and case.reply and {*term.needs} <= {*case.reply.needs}],
            )
        answered = [case for case in cases if self._has_a_rule(case)]
        successes = [case for case in cases if not (case.is_refusal or case.is_set_aside)]
        main = max(
            successes, key=lambda case: (bool(case.reply and case.reply.needs), len(case.examples)), default=None
        )
        self._order([case for case in answered if case is not main])
        if main in answered and main is not None:
            self._finish_with(main)

    def _quoted(self, case: Case) -> str:
        return to_json(shorten(self._scope.calls[case.examples[0]].text, 70))

    def _has_a_rule(self, case: Case) -> bool:
        if case.is_set_aside:
            return False
        if case.reply is None:
            field_name = self._scope.cache.get("unexplained")
            is_json = self._scope.calls[case.examples[0]].reply.form == "json"
            self.gaps.append(
                f"no rule explains its field {to_json(field_name)}"
                if field_name and is_json
                else f"no rule explains replies such as {self._quoted(case)}"
            )
        elif (
            not case.is_refusal
            and self._scope.evidence(case.examples) < 2
            and (not case.reply.needs or len(case.examples) < 2)
        ):
            self.gaps.append(f"only one call got a reply such as {self._quoted(case)}")
        else:
            return True
        return False

    def _order(self, cases: list[Case]) -> None:
        """Add a branch for each case that a condition tells from all the calls that are left, the plainest first."""
        while cases:
            options = []
            for case in cases:
                outside = sorted({*self._left} - {*case.examples})
                wording = self._scope.calls[case.examples[0]].text.split(
                    ": ", case.is_error and "executing tool" in self._scope.calls[case.examples[0]].text
                )[-1][:300]
                wording += " " + (case.reply.source if case.reply else "")
                found = separations(self._scope, case.examples, outside, wording) if outside else []
                if found and found[0].is_significant:
                    options.append((case, found))
            if not options:
                break
            case, found = min(
                options, key=lambda option: (option[1][0].conditions[0].kind != "null", option[1][0].test.cost)
            )
            self._branches.append(_Branch(case, found[0]))
            self._left = sorted({*self._left} - {*case.examples})
            cases.remove(case)
            if self._scope.evidence(case.examples) < 3 and not found[0].conditions[0].is_usual:
                # With so few calls, another condition that fits them may be the true one.
                self._branches[-1].checks += [
                    each
                    for rival in found[1:_MAX_RIVALS]
                    if rival.test.cost < found[0].test.cost + 1
                    for each in rival.conditions
                ]
        self.gaps += [f"too few calls show when it answers {self._quoted(case)}" for case in cases]

    def _finish_with(self, case: Case) -> None:
        scope, branch = self._scope, _Branch(case)
        assert case.reply is not None
        if not case.reply.needs and not case.effects.statements and not _is_an_acknowledgement(scope, case):
            self.gaps.append("its reply never varied, and may be data")
            return
        tested = [other.separation for other in self._branches if other.separation]
        branch.checks = [*(check for each in tested for check in beside(each, case.examples)), *self._guards(case)]
        own = set(case.examples)
        others = [at for at in self._left if at not in own]
        loops_hold = [
            need
            for statement in (*case.reply.needs, *case.effects.statements)
            for need in all_needs([statement])
            if need.scope is scope and need.values
        ]
        others = [
            at
            for at in others
            if all(c.test.values[at] is True for c in branch.checks)
            and not any(
                need.values[at] in (UNKNOWN, UNDEFINED)
                for need in loops_hold
                if not isinstance(need.values[at], dict | list)
            )
        ]
        while others:
            if (extra := self._exclusion(case, others)) is None:
                self.gaps.append(f"nothing tells the calls that get {self._quoted(case)} from the others")
                return
            branch.checks += extra
            others = [at for at in others if all(c.test.values[at] is True for c in extra)]
        self._branches.append(branch)

    def _guards(self, case: Case) -> list[Condition]:
        assert case.reply is not None
        used = all_needs([*case.reply.needs, *case.effects.statements])
        return guards(self._scope, case.examples, used, case.effects.changed, case.effects.grown)

    def _exclusion(self, case: Case, others: Sequence[int]) -> list[Condition] | None:
        """Return checks that hand on some of the calls which no branch answers, and as few of this case as can be."""
        scope, wording = self._scope, self._scope.calls[others[0]].wording
        alike = [
            at
            for at in others
            if scope.calls[at].wording == wording
            or re.sub(r"\d+", "", scope.calls[at].wording) == re.sub(r"\d+", "", wording)
        ]
        is_rare = len(alike) <= len(case.examples) / 8
        found = [
            each for each in separations(scope, alike, case.examples, wording[:300]) if is_rare or each.is_significant
        ]
        if found:
            return [_negated(each) for each in found[:_MAX_RIVALS]]
        wider = [each for each in invariants(scope, alike) if each.kind != "bound" and each.is_named_in(wording)]
        lost = {each: sum(each.test.values[at] is not False for at in case.examples) for each in wider}
        best = min(wider, key=lost.__getitem__, default=None)
        if best is None or lost[best] > len(case.examples) / 2:
            return None
        return [_negated(Separation((best,), best.test, is_significant=False))]

    def source(self) -> str | None:
        scope, branches = self._scope, self._branches
        if not branches:
            return None
        answered = [at for branch in branches for at in branch.case.examples]
        needs = [
            need
            for b in branches
            for need in (
                *(b.case.reply.needs if b.case.reply else ()),
                *b.case.effects.statements,
                *(b.separation.test.needs if b.separation else ()),
            )
        ]
        first = list(argument_guards(scope, answered, all_needs(needs)))
        if None in first:
            if branches[-1].separation is None:
                self.gaps.append("no rule explains what one of its arguments does")
                branches.pop()
            first = []
        done: dict[Statement, None] = {}
        known: set[str] = set()
        named = [row.term for row in main_rows(scope)]
        first += [each for each in invariants(scope, answered) if each.kind == "null" and each.subjects[0] in named]
        lines = self._checks(filter(None, first), done, known)
        for place, branch in enumerate(branches):
            if branch.separation is None:
                lines += self._body(branch, done, known)
                break
            later = [
                b.separation
                for b in branches[place + 1 :]
                if b.separation and b.case.is_refusal and len(b.separation.conditions) == 1
            ]
            branch.checks += [_negated(each) for each in later if self._is_untested(branch, each)]
            if not branch.case.is_refusal:
                branch.checks += self._guards(branch.case)
            elif not branch.separation.conditions[0].is_usual and branch.separation.conditions[0].kind in (
                "bound",
                "order",
            ):
                # A limit may have exceptions, as for urgent tickets.
                branch.checks += [
                    each for each in self._guards(branch.case) if each.kind == "category" and each.subjects[0].origin
                ]
            test, tests = branch.separation.test, {each.test.source for each in branch.separation.conditions}
            lines += [*lines_for(test.needs, done, scope), f"if {_plain(test.source)}:"]
            settled = [hand_on_if(each.opposite) for each in branch.separation.conditions]
            needless = dict.fromkeys(each for each in scope.statements.values() if each.lines in settled)
            lines += indented(self._body(branch, done | needless, known | tests))
            known |= {(rest := _negated(branch.separation)).test.source, _meaning(rest)}
            self.gaps += branch.case.effects.gaps
        else:
            lines.append("predict()")
        self.gaps += branches[-1].case.effects.gaps if branches else []
        return _function(scope, lines) if branches else None

    def _is_untested(self, branch: _Branch, later: Separation) -> bool:
        """Whether no recording shows which of two refusals a server prefers."""
        assert branch.separation is not None
        subjects = {subject.source for each in branch.separation.conditions for subject in each.subjects}
        if not branch.case.is_refusal or all(
            subject.source in subjects for each in later.conditions for subject in each.subjects
        ):
            return False
        return all(later.test.values[at] is False for at in branch.case.examples)

    def _checks(self, checks: Iterable[Condition], done: dict[Statement, None], known: set[str]) -> list[str]:
        lines: list[str] = []
        for check in sorted(
            checks,
            key=lambda each: (
                (len(all_needs(each.test.needs) - done.keys()), each.kind != "null") if each.opposite else (99, True)
            ),
        ):
            if not check.opposite:
                lines += lines_for(check.test.needs, done, self._scope)
            elif check.test.source not in known and (meaning := _meaning(check)) not in known:
                known.add(meaning)
                known.add(check.test.source)
                lines += [*lines_for(check.test.needs, done, self._scope), *hand_on_if(_plain(check.opposite))]
        return lines

    def _body(self, branch: _Branch, done: dict[Statement, None], known: set[str]) -> list[str]:
        case, scope = branch.case, self._scope
        assert case.reply is not None
        lines = self._checks(branch.checks, done, known)
        reply = (
            scope.bound(case.reply, "reply") if case.effects.statements and "db." in case.reply.source else case.reply
        )
        lines += lines_for(
            [*(need for each in case.effects.statements for need in each.needs), *reply.needs], done, scope
        )
        lines += [line for statement in case.effects.statements for line in statement.lines]
        return [*lines, f"fail({reply.source})" if case.is_error else f"return {reply.source}"]


def _negated(separation: Separation) -> Condition:
    first, test = separation.conditions[0], separation.test
    source = first.opposite if len(separation.conditions) == 1 else f"not ({test.source})"
    subjects = tuple(subject for each in separation.conditions for subject in each.subjects)
    return Condition(first.kind, test.scope.term(source, test), test.source, subjects)


def _meaning(check: Condition) -> str:
    """Return a text that is equal for checks that say the same of a list or a row in other words."""
    subjects = [each.whole if each.is_size and each.whole else each for each in check.subjects]
    if False in check.test.values and check.kind in ("empty", "sign", "bound", "null"):
        return f"{[each.source for each in subjects]} {check.test.values}"
    return check.test.source


def _is_an_acknowledgement(scope: Scope, case: Case) -> bool:
    text = scope.calls[case.examples[0]].text
    return scope.is_write and (scope.evidence(case.examples) > 2 or " " in text) and not re.search(r"\d", text)


def _plain(test: str) -> str:
    return re.sub(r"^bool\(([^()]*(?:\(\))?)\)$", r"\1", test)


def _function(scope: Scope, lines: Sequence[str]) -> str:
    """Write the function's header, and give its variables their names."""
    names = list(dict.fromkeys(name for call in scope.calls for name in call.arguments))
    required = [python_name(name) for name in names if all(name in call.arguments for call in scope.calls)]
    optional = [f"{python_name(name)}=None" for name in names if python_name(name) not in required]
    header = f"def {python_name(scope.calls[0].tool.name)}({', '.join([*required, *optional])}):"
    source = "\n".join([f"@{LEARNT}", header, *indented(_merged(lines))]) + "\n"
    taken = {*map(python_name, names), *_RESERVED, *dir(builtins), scope.each}
    chosen: dict[str, str] = {}

    def named(match: re.Match[str]) -> str:
        if match[0] not in chosen:
            hint = re.sub(
                r"[^a-z0-9]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", scope.statements[match[0]].hint).lower()
            ).strip("_")[:30]
            hint = python_name(hint or "item")
            options = (hint, f"the_{hint}", *(f"{hint}_{n}" for n in range(2, 1000)))
            chosen[match[0]] = next(name for name in options if name not in taken)
            taken.add(chosen[match[0]])
        return chosen[match[0]]

    return "".join(
        f"{part}\n" for line in re.sub(rf"{MARK}\d+{MARK}", named, source).split("\n")[:-1] for part in wrapped(line)
    )


def _merged(lines: Sequence[str]) -> list[str]:
    """Drop repeated checks, and join short ones that follow each other."""
    merged: list[str] = []
    seen: set[str] = set()
    skip = False
    for line, following in zip(lines, [*lines[1:], ""], strict=True):
        indent = line[: len(line) - len(line.lstrip())]
        seen = {each for each in seen if len(each) - len(each.lstrip()) <= len(indent)}
        if skip:
            skip = False
        elif following == f"{indent}    predict()" and line.startswith(f"{indent}if "):
            skip, is_new = True, line.strip() not in {each.strip() for each in seen}
            seen.add(line)
            joined = (
                f"{merged[-2][:-1]} or {line.strip()[3:]}"
                if len(merged) > 1 and merged[-1] == following and merged[-2].startswith(f"{indent}if ")
                else ""
            )
            if is_new and 0 < len(joined) < 105:
                merged[-2] = joined
            elif is_new:
                merged += [line, following]
        else:
            merged.append(line)
    return merged
