"""Cutting a function that asks with `interrupt` into its question, which can run, and its work, which must not."""

from __future__ import annotations

import ast
import copy
from typing import Any, Collection, Mapping, NamedTuple, Optional, Sequence, Tuple

from .harmless import Harmless
from .source import Source, names_changed, names_read
from .steering import steering_in

STOP = "_aw_bridge_stop"
_ASKED = "?"
"""A marker in the set of variables that depend on an answer. It says that the user may have been asked by now."""
_Choices = Optional[Tuple[Tuple[int, int], ...]]
"""The line and the branch of each choice that the user has decided on the way to a place. It is None in an `except`."""


class _Work(NamedTuple):
    """A place at which the question ends, and what the function would go on to do."""

    place: str
    steering: set[str]
    answers: set[str]
    """The variables that the work reads, and that depend on the user's answer."""
    is_after_a_question: bool
    choices: _Choices


class Question:
    """A function's body, in which `return STOP(index)` takes the place of each way into its work."""

    def __init__(self, source: Source, arguments: Collection[str]) -> None:
        self.source = source
        self._is_harmless = Harmless(source, arguments, allows_agents=False)
        self._work: list[_Work] = []
        self.body = self._cut(source.body, [], set(), ())

    @property
    def problem(self) -> str | None:
        """Why a simulated call may not go as the real one, as far as the code alone shows."""
        return next(filter(None, (self._problem_of(work) for work in self._work if work.choices is not None)), None)

    def problem_at(self, index: int, variables: Mapping[str, Any], arguments: Mapping[str, Any]) -> str | None:
        """Why the simulator can't take over at this stop, or None. It sees the call's arguments, but no answer."""
        work = self._work[index]
        for name in sorted(work.answers & variables.keys()):
            if all(variables[name] is not arguments[origin] for origin in self._origins(name) & arguments.keys()):
                return self._problem_of(work) or f"its work at {work.place} depends on the user's answer, in `{name}`"
        return self._problem_of(work)

    def _problem_of(self, work: _Work) -> str | None:
        if "interrupt" in work.steering:
            return f"it calls `interrupt` in or after a statement that may do real work, at {work.place}"
        if work.steering:
            return steering_problem(work.steering)
        if work.choices is None:
            return f"it handles an error of its question with a statement that may do real work, at {work.place}"
        for other in self._work if work.is_after_a_question else ():
            if other.is_after_a_question and other.choices not in (None, work.choices):
                return f"each of the user's answers leads to work of its own, at {work.place} and {other.place}"
        return None

    def _origins(self, name: str) -> set[str]:
        """Return the names whose value a variable may have, as `to` in `address = answer.get("to", to)`."""
        if name in self.source.signature.parameters:
            return {name}
        return names_read(*(n for n in self.source.nodes if isinstance(n, ast.Assign) and name in names_changed(n)))

    def _cut(
        self, block: Sequence[ast.stmt], after: Sequence[ast.stmt], answers: set[str], choices: _Choices
    ) -> list[ast.stmt]:
        """Cut a block that `after` follows. The variables that come to depend on an answer are added to `answers`."""
        kept: list[ast.stmt] = [ast.Pass()]
        for index, statement in enumerate(map(_as_if_statement, block)):
            rest = [*block[index + 1 :], *([] if _leaves(block) else after)]
            tests = _tests_of(statement)
            if tests is not None and self._is_harmless(*tests):
                kept.append(self._cut_branches(copy.deepcopy(statement), tests, rest, answers, choices))
            elif self._is_harmless(statement):
                answers |= self._answers_in([statement], answers)
                kept.append(statement)
            elif not self.source.loads_a_module(statement):  # only the work can need that module
                work = [each for each in (statement, *rest) if not self._only_logs(each)]
                steering, used = steering_in(self.source, work), answers & names_read(*work)
                self._work.append(_Work(self.source.place_of(statement), steering, used, _ASKED in answers, choices))
                return [*kept, *ast.parse(f"return {STOP}({len(self._work) - 1})").body]
        return kept

    def _cut_branches(
        self, statement: Any, tests: list[ast.AST], rest: Sequence[ast.stmt], answers: set[str], choices: _Choices
    ) -> Any:
        if isinstance(statement, ast.Try):
            statement.body = self._cut(statement.body, rest, answers, choices)
            for handler in statement.handlers:
                handler.body = self._cut(handler.body, rest, set(answers), None)
            return statement
        decided = self._answers_in(tests, answers)
        before = answers | decided
        answers |= decided
        branches = [(case, "body") for case in getattr(statement, "cases", ())]
        for number, (owner, field) in enumerate(branches or [(statement, "body"), (statement, "orelse")]):
            inside = set(before)
            path = (*choices, (statement.lineno, number)) if decided and choices is not None else choices
            setattr(owner, field, block := self._cut(getattr(owner, field), rest, inside, path))
            if not _leaves(block):
                answers |= inside | (names_changed(*block) if decided else set())
        return statement

    def _answers_in(self, parts: Sequence[ast.AST], answers: set[str]) -> set[str]:
        """Return the variables that these parts set, with `_ASKED`, if they ask or read an answer."""
        has_answer = answers & names_read(*parts) or "interrupt" in steering_in(self.source, parts)
        return {_ASKED, *names_changed(*parts)} if has_answer else set()

    def _only_logs(self, statement: ast.stmt) -> bool:
        is_call = isinstance(statement, ast.Expr) and not names_changed(statement)
        return is_call and self._is_harmless(statement) and not steering_in(self.source, [statement])


def steering_problem(kinds: Collection[str]) -> str | None:
    """Say that a function steers in these ways beside its work, if there are any."""
    return f"it uses {' and '.join(f'`{name}`' for name in sorted(kinds))} beside its work" if kinds else None


def _leaves(block: Sequence[ast.stmt]) -> bool:
    return bool(block) and isinstance(block[-1], (ast.Return, ast.Raise))


def _tests_of(statement: Any) -> list[ast.AST] | None:
    """Return what an `if`, a `match` or a `try` runs outside its branches. Any other statement gives None."""
    if isinstance(statement, ast.If):
        return [statement.test]
    if hasattr(statement, "cases"):
        return [statement.subject, *(part for case in statement.cases for part in (case.pattern, case.guard) if part)]
    if isinstance(statement, ast.Try) and not statement.orelse:
        return [*(handler.type for handler in statement.handlers if handler.type), *statement.finalbody]
    return None


def _as_if_statement(statement: ast.stmt) -> ast.stmt:
    """Turn `return a if test else b`, or such an assignment, into an `if` statement."""
    if not (isinstance(statement, (ast.Return, ast.Assign)) and isinstance(choice := statement.value, ast.IfExp)):
        return statement
    first, second = copy.copy(statement), copy.copy(statement)
    first.value, second.value = choice.body, choice.orelse
    return ast.copy_location(ast.If(choice.test, [first], [second]), statement)
