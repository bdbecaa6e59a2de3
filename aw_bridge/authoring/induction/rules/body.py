"""Writing a function's branches as lines of Python, with the checks that hand the other calls to the model."""

import re
from collections.abc import Iterable, Sequence

from aw_bridge.authoring.induction.rules.branches import Branch, guards_of
from aw_bridge.authoring.induction.rules.cases import Case
from aw_bridge.authoring.induction.rules.conditions import Condition
from aw_bridge.authoring.induction.rules.guards import argument_guards, main_rows
from aw_bridge.authoring.induction.rules.invariants import invariants
from aw_bridge.authoring.induction.rules.separations import Separation, negated
from aw_bridge.authoring.induction.rules.source import indented
from aw_bridge.authoring.induction.rules.terms import Scope, Statement, all_needs, hand_on_if, lines_for


def body_of(scope: Scope, branches: list[Branch], gaps: list[str]) -> list[str]:
    """Return the lines of a function, or none if no branch is safe, and add to `gaps` what they leave open."""
    done: dict[Statement, None] = {}
    known: set[str] = set()
    lines = _checks(scope, _first_checks(scope, branches, gaps), done, known)
    for place, branch in enumerate(branches):
        if (separation := branch.separation) is None:
            lines += _answer(scope, branch, done, known)
            break
        branch.checks += _branch_checks(scope, branch.case, separation, branches[place + 1 :])
        tests = {each.test.source for each in separation.conditions}
        lines += [*lines_for(separation.test.needs, done, scope), f"if {_plain(separation.test.source)}:"]
        settled = [hand_on_if(each.opposite) for each in separation.conditions]
        needless = dict.fromkeys(each for each in scope.statements.values() if each.lines in settled)
        lines += indented(_answer(scope, branch, done | needless, known | tests))
        known |= {(rest := negated(separation)).test.source, _meaning(rest)}
        gaps += branch.case.effects.gaps
    else:
        lines.append("predict()")
    if not branches:
        return []
    gaps += branches[-1].case.effects.gaps
    return lines


def _first_checks(scope: Scope, branches: list[Branch], gaps: list[str]) -> list[Condition]:
    """Return the checks that come before all branches. The last branch is removed if it ignores an argument."""
    answered = [at for branch in branches for at in branch.case.examples]
    needs: list[Statement] = []
    for branch in branches:
        needs += [*(branch.case.reply.needs if branch.case.reply else ()), *branch.case.effects.statements]
        needs += branch.separation.test.needs if branch.separation else ()
    checks = list(argument_guards(scope, answered, all_needs(needs)))
    if None in checks:
        if branches[-1].separation is None:
            gaps.append("no rule explains what one of its arguments does")
            branches.pop()
        checks = []
    named = [row.term for row in main_rows(scope)]
    checks += [each for each in invariants(scope, answered) if each.kind == "null" and each.subjects[0] in named]
    return [check for check in checks if check]


def _branch_checks(scope: Scope, case: Case, separation: Separation, later: Sequence[Branch]) -> list[Condition]:
    """Return the checks to make inside a branch that has a condition."""
    if not case.is_refusal:
        return guards_of(scope, case)
    refusals = [branch.separation for branch in later if branch.separation and branch.case.is_refusal]
    checks = [negated(each) for each in refusals if len(each.conditions) == 1 and _is_untested(case, separation, each)]
    first = separation.conditions[0]
    if not first.is_usual and first.kind in ("bound", "order"):  # a limit may have exceptions, as for urgent tickets
        checks += [each for each in guards_of(scope, case) if each.kind == "category" and each.subjects[0].origin]
    return checks


def _is_untested(case: Case, separation: Separation, later: Separation) -> bool:
    """Whether no recording shows which of two refusals a server prefers."""
    subjects = {subject.source for each in separation.conditions for subject in each.subjects}
    if all(subject.source in subjects for each in later.conditions for subject in each.subjects):
        return False
    return all(later.test.values[at] is False for at in case.examples)


def _checks(scope: Scope, checks: Iterable[Condition], done: dict[Statement, None], known: set[str]) -> list[str]:
    """Return the lines of the checks that are not `known` to pass. Those that need the fewest lines come first."""

    def order(check: Condition) -> tuple[int, bool]:
        return (len(all_needs(check.test.needs) - done.keys()), check.kind != "null") if check.opposite else (99, True)

    lines: list[str] = []
    for check in sorted(checks, key=order):
        if not check.opposite:
            lines += lines_for(check.test.needs, done, scope)
        elif check.test.source not in known and (meaning := _meaning(check)) not in known:
            known |= {meaning, check.test.source}
            lines += [*lines_for(check.test.needs, done, scope), *hand_on_if(_plain(check.opposite))]
    return lines


def _answer(scope: Scope, branch: Branch, done: dict[Statement, None], known: set[str]) -> list[str]:
    """Return the lines of a branch: its checks, its writes and its reply."""
    reply, writes = branch.case.reply, branch.case.effects.statements
    assert reply is not None
    lines = _checks(scope, branch.checks, done, known)
    if writes and "db." in reply.source:  # the reply was learnt from the tables as they were before the call
        reply = scope.bound(reply, "reply")
    lines += lines_for([*(need for each in writes for need in each.needs), *reply.needs], done, scope)
    lines += [line for statement in writes for line in statement.lines]
    return [*lines, f"fail({reply.source})" if branch.case.is_error else f"return {reply.source}"]


def _meaning(check: Condition) -> str:
    """Return a text that is equal for checks that say the same of a list or a row in other words."""
    subjects = [each.whole if each.is_size and each.whole else each for each in check.subjects]
    if False in check.test.values and check.kind in ("empty", "sign", "bound", "null"):
        return f"{[each.source for each in subjects]} {check.test.values}"
    return check.test.source


def _plain(test: str) -> str:
    """Drop a `bool(...)` that an `if` does not need."""
    return re.sub(r"^bool\(([^()]*(?:\(\))?)\)$", r"\1", test)
