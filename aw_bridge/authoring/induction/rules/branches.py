"""Putting a tool's cases in order, each behind the condition that tells it from the cases after it."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from aw_bridge.authoring.induction.recordings.tables import UNKNOWN
from aw_bridge.authoring.induction.rules.cases import Case
from aw_bridge.authoring.induction.rules.conditions import Condition
from aw_bridge.authoring.induction.rules.exclusions import Exclusions
from aw_bridge.authoring.induction.rules.guards import guards, main_rows
from aw_bridge.authoring.induction.rules.intervals import add_overlaps
from aw_bridge.authoring.induction.rules.searches import add_duplicates, narrowed, referring_rows, whole_tables
from aw_bridge.authoring.induction.rules.separations import Separation, beside, chosen, separations
from aw_bridge.authoring.induction.rules.terms import UNDEFINED, Scope, all_needs
from aw_bridge.authoring.induction.rules.vocabulary import size_of
from aw_bridge.util.values import shorten, to_json


@dataclass
class Branch:
    """A case, the condition under which a call belongs to it, and the checks to make before answering."""

    case: Case
    separation: Separation | None = None
    """None for the last branch, which takes the calls that are left."""
    checks: list[Condition] = field(default_factory=list)


def branches_of(scope: Scope, cases: Sequence[Case], unsure: set[int], gaps: list[str]) -> list[Branch]:
    """Return the branches of a function, and add to `gaps` why some cases have none.

    `unsure` has the examples whose rows an earlier write may have changed unnoticed.
    """
    _add_causes(scope, cases)
    return _Orderer(scope, cases, unsure, gaps).branches()


def guards_of(scope: Scope, case: Case) -> list[Condition]:
    assert case.reply is not None
    used = all_needs([*case.reply.needs, *case.effects.statements])
    return guards(scope, case.examples, used, case.effects.changed, case.effects.grown)


def _add_causes(scope: Scope, cases: Sequence[Case]) -> None:
    """Add the terms that may decide between cases: counts of related rows, sizes of tables, and duplicates."""
    related = referring_rows(scope) if len(cases) > 1 or scope.is_write else []
    for found in related if len(cases) > 1 else ():
        narrowed(scope, found)
    if scope.is_write:
        add_overlaps(scope)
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
    def __init__(self, scope: Scope, cases: Sequence[Case], unsure: set[int], gaps: list[str]) -> None:
        self._scope, self._cases, self._unsure, self._gaps = scope, cases, unsure, gaps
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
        if main is not None:
            exclusions = Exclusions(self._scope, main.examples, self._unsure)
            self._defer_to_unexplained_refusals(exclusions)
            if main in answered:
                self._finish_with(main, exclusions)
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
                if outside and (found := chosen(separations(self._scope, case.examples, outside, self._wording(case)))):
                    options.append((case, found))
            if not options:
                break
            case, found = min(options, key=lambda option: (option[1].conditions[0].kind != "null", option[1].test.cost))
            self._branches.append(Branch(case, found, [] if case.is_refusal else self._beside_the_branches(case)))
            self._left = sorted({*self._left} - {*case.examples})
            cases.remove(case)
        self._gaps += [f"too few calls show when it answers {self._quoted(case)}" for case in cases]

    def _beside_the_branches(self, case: Case) -> list[Condition]:
        """Return the checks that hand on the calls which lie between a case and the branches before it."""
        tested = [branch.separation for branch in self._branches if branch.separation]
        checks = (check for each in tested for check in beside(each, case.examples))
        return [check for check in checks if not any(check.test.values[at] is UNDEFINED for at in case.examples)]

    def _defer_to_unexplained_refusals(self, exclusions: Exclusions) -> None:
        """Have each branch hand on the calls that a refusal with no branch may apply to, since it may come first."""
        for case in (case for case in self._cases if case.is_refusal and case.examples[0] in self._left):
            checks = exclusions.checks_against(case.examples) or ()
            for branch in self._branches:
                if branch.separation and branch.separation.conditions[0].kind != "null":
                    branch.checks += [c for c in checks if all(c.test.values[at] for at in branch.case.examples)]

    def _wording(self, case: Case) -> str:
        """Return the words of a case's reply and its rule, which may say what its condition is about."""
        text = self._scope.calls[case.examples[0]].wording
        if case.is_error and "executing tool" in text:  # the prefix that MCP servers add
            text = text.split(": ", 1)[-1]
        return f"{text[:300]} {case.reply.source if case.reply else ''}"

    def _finish_with(self, case: Case, exclusions: Exclusions) -> None:
        """Add the last branch, with checks that hand on the calls which belong to no branch."""
        scope = self._scope
        if self._may_be_data(case):
            self._gaps.append("its reply never varied, and may be data")
            return
        checks = [*self._beside_the_branches(case), *guards_of(scope, case)]
        for others in self._unanswered_beside(case):
            if (extra := [] if exclusions.are_kept_out(others, checks) else exclusions.checks_against(others)) is None:
                self._gaps.append(f"nothing tells the calls that get {self._quoted(case)} from the others")
                return
            checks += extra
        if refusal := exclusions.unseen_refusal({at for each in self._cases for at in each.examples}, checks):
            self._gaps.append(f"no episode reads the rows before it answers {to_json(shorten(refusal.text, 70))}")
            return
        self._branches.append(Branch(case, None, checks))

    def _may_be_data(self, case: Case) -> bool:
        """Whether a reply that reads no row may only be what some unknown rows happened to hold."""
        assert case.reply is not None
        if not case.reply.needs and not case.effects.statements:
            return not _is_an_acknowledgement(self._scope, case)
        lines = [case.reply.source, *(line for need in all_needs(case.reply.needs) for line in need.lines)]
        has_others = any(other.reply is None and not other.is_refusal for other in self._cases)
        return has_others and not self._scope.is_write and not any("db." in line for line in lines)

    def _unanswered_beside(self, case: Case) -> Iterator[list[int]]:
        """Yield the groups of like calls that have no branch, and that a case's lines would run on."""
        assert case.reply is not None
        needs = all_needs([*case.reply.needs, *case.effects.statements])
        columns = [need.values for need in needs if need.scope is self._scope and need.values]
        for other in (other for other in self._cases if other is not case and other.examples[0] in self._left):
            groups = defaultdict(list)
            for at in other.examples:
                if not any(column[at] in (UNKNOWN, UNDEFINED) for column in columns):
                    groups["" if other.reply else re.sub(r"\d+", "", self._scope.calls[at].wording)].append(at)
            yield from groups.values()


def _is_an_acknowledgement(scope: Scope, case: Case) -> bool:
    """Whether a reply that never varies only confirms a write, as "OK" does."""
    text = scope.calls[case.examples[0]].text
    return scope.is_write and (scope.evidence(case.examples) > 2 or " " in text) and not re.search(r"\d", text)
