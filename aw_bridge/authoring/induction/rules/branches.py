"""Putting a tool's cases in order, each behind the condition that tells it from the cases after it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from aw_bridge.authoring.induction.recordings.tables import UNKNOWN
from aw_bridge.authoring.induction.rules.cases import Case
from aw_bridge.authoring.induction.rules.conditions import Condition
from aw_bridge.authoring.induction.rules.guards import guards, main_rows
from aw_bridge.authoring.induction.rules.invariants import invariants
from aw_bridge.authoring.induction.rules.searches import add_duplicates, narrowed, referring_rows, whole_tables
from aw_bridge.authoring.induction.rules.separations import Separation, beside, negated, separations
from aw_bridge.authoring.induction.rules.terms import UNDEFINED, Scope, all_needs
from aw_bridge.authoring.induction.rules.vocabulary import size_of
from aw_bridge.util.values import shorten, to_json

_MAX_RIVALS = 3


@dataclass
class Branch:
    """A case, the condition under which a call belongs to it, and the checks to make before answering."""

    case: Case
    separation: Separation | None = None
    """None for the last branch, which takes the calls that are left."""
    checks: list[Condition] = field(default_factory=list)


def branches_of(scope: Scope, cases: Sequence[Case], gaps: list[str]) -> list[Branch]:
    """Return the branches of a function, and add to `gaps` why some cases have none."""
    _add_causes(scope, cases)
    return _Orderer(scope, cases, gaps).branches()


def guards_of(scope: Scope, case: Case) -> list[Condition]:
    assert case.reply is not None
    used = all_needs([*case.reply.needs, *case.effects.statements])
    return guards(scope, case.examples, used, case.effects.changed, case.effects.grown)


def _add_causes(scope: Scope, cases: Sequence[Case]) -> None:
    """Add the terms that may decide between cases: counts of related rows, sizes of tables, and duplicates."""
    related = referring_rows(scope) if len(cases) > 1 or scope.is_write else []
    for found in related if len(cases) > 1 else ():
        narrowed(scope, found)
    grown = {name for case in cases for name in case.effects.grown}
    if scope.is_write:
        grown |= {row.table.name for row in main_rows(scope) if row.term.values.count(None) > scope.size / 3}
    scope.terms += [size_of(found.term) for found in whole_tables(scope) if found.table.name in grown]
    for case in cases:
        if case.is_refusal and case.reply:
            add_duplicates(
                scope, [term for term in scope.terms if term.is_given and {*term.needs} <= {*case.reply.needs}]
            )


class _Orderer:
    def __init__(self, scope: Scope, cases: Sequence[Case], gaps: list[str]) -> None:
        self._scope, self._cases, self._gaps = scope, cases, gaps
        self._branches: list[Branch] = []
        self._left = [at for case in cases for at in case.examples]
        """The examples that no branch takes yet."""

    def branches(self) -> list[Branch]:
        cases = self._cases
        answered = [case for case in cases if self._has_a_rule(case)]
        successes = [case for case in cases if not (case.is_refusal or case.is_set_aside)]
        main = max(
            successes, key=lambda case: (bool(case.reply and case.reply.needs), len(case.examples)), default=None
        )
        self._order([case for case in answered if case is not main])
        if main in answered and main is not None:
            self._finish_with(main)
        return self._branches

    def _quoted(self, case: Case) -> str:
        return to_json(shorten(self._scope.calls[case.examples[0]].text, 70))

    def _has_a_rule(self, case: Case) -> bool:
        """Whether a case's reply has a rule with enough evidence. If not, note the gap."""
        if case.is_set_aside:
            return False
        if case.reply is None:
            field_name = self._scope.unexplained_field
            is_json = self._scope.calls[case.examples[0]].reply.form == "json"
            self._gaps.append(
                f"no rule explains its field {to_json(field_name)}"
                if field_name and is_json
                else f"no rule explains replies such as {self._quoted(case)}"
            )
        elif (
            not case.is_refusal
            and self._scope.evidence(case.examples) < 2
            and (not case.reply.needs or len(case.examples) < 2)
        ):
            self._gaps.append(f"only one call got a reply such as {self._quoted(case)}")
        else:
            return True
        return False

    def _order(self, cases: list[Case]) -> None:
        """Add a branch for each case that a condition tells from all the calls that are left, the plainest first."""
        while cases:
            options = []
            for case in cases:
                outside = sorted({*self._left} - {*case.examples})
                found = separations(self._scope, case.examples, outside, self._wording(case)) if outside else []
                if found and found[0].is_significant:
                    options.append((case, found))
            if not options:
                break
            case, found = min(
                options, key=lambda option: (option[1][0].conditions[0].kind != "null", option[1][0].test.cost)
            )
            self._branches.append(Branch(case, found[0]))
            self._left = sorted({*self._left} - {*case.examples})
            cases.remove(case)
            if self._scope.evidence(case.examples) < 3 and not found[0].conditions[0].is_usual:
                # With so few calls, another condition that fits them may be the true one.
                rivals = [rival for rival in found[1:_MAX_RIVALS] if rival.test.cost < found[0].test.cost + 1]
                self._branches[-1].checks += [each for rival in rivals for each in rival.conditions]
        self._gaps += [f"too few calls show when it answers {self._quoted(case)}" for case in cases]

    def _wording(self, case: Case) -> str:
        """Return the words of a case's reply and its rule, which may say what its condition is about."""
        text = self._scope.calls[case.examples[0]].text
        if case.is_error and "executing tool" in text:  # the prefix that MCP servers add
            text = text.split(": ", 1)[-1]
        return f"{text[:300]} {case.reply.source if case.reply else ''}"

    def _finish_with(self, case: Case) -> None:
        """Add the last branch, with checks that hand on the calls which belong to no branch."""
        scope, branch = self._scope, Branch(case)
        assert case.reply is not None
        if not case.reply.needs and not case.effects.statements and not _is_an_acknowledgement(scope, case):
            self._gaps.append("its reply never varied, and may be data")
            return
        tested = [other.separation for other in self._branches if other.separation]
        branch.checks = [*(check for each in tested for check in beside(each, case.examples)), *guards_of(scope, case)]
        own = set(case.examples)
        others = [at for at in self._left if at not in own]
        needs = all_needs([*case.reply.needs, *case.effects.statements])
        columns = [need.values for need in needs if need.scope is scope and need.values]
        others = [at for at in others if all(check.test.values[at] is True for check in branch.checks)]
        others = [at for at in others if not any(column[at] in (UNKNOWN, UNDEFINED) for column in columns)]
        while others:
            if (extra := self._exclusion(case, others)) is None:
                self._gaps.append(f"nothing tells the calls that get {self._quoted(case)} from the others")
                return
            branch.checks += extra
            others = [at for at in others if all(c.test.values[at] is True for c in extra)]
        self._branches.append(branch)

    def _exclusion(self, case: Case, others: Sequence[int]) -> list[Condition] | None:
        """Return checks that hand on some of the calls which no branch answers, and as few of this case as can be."""
        scope, wording = self._scope, self._scope.calls[others[0]].wording
        alike = [at for at in others if re.sub(r"\d+", "", scope.calls[at].wording) == re.sub(r"\d+", "", wording)]
        is_rare = len(alike) <= len(case.examples) / 8
        found = [
            each for each in separations(scope, alike, case.examples, wording[:300]) if is_rare or each.is_significant
        ]
        if found:
            return [negated(each) for each in found[:_MAX_RIVALS]]
        wider = [each for each in invariants(scope, alike) if each.kind != "bound" and each.is_named_in(wording)]
        lost = {each: sum(each.test.values[at] is not False for at in case.examples) for each in wider}
        best = min(wider, key=lost.__getitem__, default=None)
        if best is None or lost[best] > len(case.examples) / 2:
            return None
        return [negated(Separation((best,), best.test, is_significant=False))]


def _is_an_acknowledgement(scope: Scope, case: Case) -> bool:
    """Whether a reply that never varies only confirms a write, as "OK" does."""
    text = scope.calls[case.examples[0]].text
    return scope.is_write and (scope.evidence(case.examples) > 2 or " " in text) and not re.search(r"\d", text)
