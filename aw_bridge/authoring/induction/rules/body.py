"""Writing a function's branches as lines of Python, with the checks that hand the other calls to the model."""

import re
from collections.abc import Iterable, Iterator, Sequence

from aw_bridge.authoring.induction.names import names_a_state
from aw_bridge.authoring.induction.recordings.letter_case import case_of
from aw_bridge.authoring.induction.recordings.views import says_absent
from aw_bridge.authoring.induction.rules.branches import Branch, guards_of
from aw_bridge.authoring.induction.rules.cases import Case
from aw_bridge.authoring.induction.rules.conditions import Condition
from aw_bridge.authoring.induction.rules.guards import argument_guards, guards, main_rows
from aw_bridge.authoring.induction.rules.invariants import invariants, one_of
from aw_bridge.authoring.induction.rules.separations import Separation, negated
from aw_bridge.authoring.induction.rules.source import indented
from aw_bridge.authoring.induction.rules.terms import Scope, Statement, Term, all_needs, hand_on_if, lines_for

_RANK = re.compile("priority|tier|plan|type|kind|role|level", re.IGNORECASE)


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
        lines += [*lines_for(separation.checked.needs, done, scope), f"if {_plain(separation.test.source)}:"]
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
    # A server validates its arguments before anything else, so a refusal can't ignore a doubtful one either.
    found = guards(scope, answered, all_needs(needs), (), ()) if len(branches) > 1 else ()
    checks += [each for each in found if _is_about_arguments(each)]
    tested = {each.test.source for branch in branches if branch.separation for each in branch.separation.conditions}
    named, nulls = [row.term for row in main_rows(scope)], (c for c in invariants(scope, answered) if c.kind == "null")
    checks += [each for each in nulls if each.subjects[0] in named and each.test.source not in tested]
    return [check for check in checks if check]


def _branch_checks(scope: Scope, case: Case, separation: Separation, later: Sequence[Branch]) -> list[Condition]:
    """Return the checks to make inside a branch that has a condition."""
    if not case.is_refusal:
        return guards_of(scope, case)
    refusals = [branch.separation for branch in later if branch.separation and branch.case.is_refusal]
    checks = [negated(each) for each in refusals if _is_untested(case, separation, each)]
    first = separation.conditions[0]
    if first.kind == "null" and first.is_usual:
        checks += _missing_row_checks(first.subjects[0], case)
    elif later:
        limits = (each for each in later[-1].checks if each.kind == "bound" and _is_about_arguments(each))
        checks += [each for each in limits if all(each.test.values[at] for at in case.examples)]
    if first.kind != "null":
        # A row's status is usually tested first, and a limit may have exceptions, as for urgent tickets.
        is_a_limit = first.kind in ("bound", "order") and first.subjects[0].holds(int, float)
        for each in (each for each in guards_of(scope, case) if each.kind == "category"):
            name = each.subjects[0].name
            checks += [each] if names_a_state(name) or (is_a_limit and _RANK.search(name)) else []
    return checks


def _is_about_arguments(check: Condition) -> bool:
    return bool(check.opposite) and not any(need.lines for need in check.test.needs)


def _missing_row_checks(row: Term, case: Case) -> Iterator[Condition]:
    """Yield the checks that hand on a call whose row may exist after all."""
    if (key := row.key) is None or not key.is_given or row.origin is None:
        return
    table, calls = row.origin[0], row.scope.calls
    if table.kind != "given" and not any(says_absent(calls[at]) for at in case.examples):
        yield one_of(key, [key.values[at] for at in case.examples])  # lists may have left out these very rows
    if key.holds(str) and table.is_whole and (method := case_of(table.rows)):
        test = row.scope.term(f"{key} == {key}.{method}()", key)
        if False not in test.values and not key.source.endswith(f".{method}()"):  # no call shows whether case matters
            yield Condition("format", test, f"{key} != {key}.{method}()", (key,))


def _is_untested(case: Case, separation: Separation, later: Separation) -> bool:
    """Whether no recording shows which of two refusals a server prefers."""
    first = separation.conditions[0]
    key = first.subjects[0].key if first.kind == "null" and first.is_usual else None
    if key and {*key.needs} <= all_needs(later.test.needs):  # nothing is asked about a row that is missing
        return False
    return not later.subjects <= separation.subjects and all(later.test.values[at] is False for at in case.examples)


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
    is_about_size = check.kind in ("empty", "null") or all(each.is_size for each in check.subjects)
    if False in check.test.values and is_about_size and check.kind != "bound":
        return f"{[each.source for each in subjects]} {check.test.values}"
    return check.test.source


def _plain(test: str) -> str:
    """Drop a `bool(...)` that an `if` does not need."""
    return re.sub(r"^bool\(([^()]*(?:\(\))?)\)$", r"\1", test)
