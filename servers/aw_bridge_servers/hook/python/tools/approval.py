"""A tool that asks the user with `interrupt` before it does its work.

The simulator can stand in for the work, but not for the question. So a copy of the function runs first, which stops at
the first statement that is not known to be harmless. Only a call that gets that far becomes a step.
"""

from __future__ import annotations

import ast
import copy
import functools
import inspect
import sys
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Callable, ContextManager, Iterator, NamedTuple, Sequence

from ..imports import around
from ..link import Link
from . import calls
from .function import Function
from .source import Source
from .steering import all_steering, layers, steering_of

_STOP = "_aw_bridge_stop"
_answering: ContextVar[Callable[[Callable[[], Any]], Any] | None] = ContextVar("aw_bridge_answering", default=None)


def patch_interrupt(module: Any) -> None:
    """Let `Approval` see the user's answers, and give them again."""

    def interrupt(original: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        ask, answering = functools.partial(original, *arguments, **keywords), _answering.get()
        return answering(ask) if answering else ask()

    if hasattr(module, "interrupt"):
        around(module, "interrupt")(interrupt)


class _Work(NamedTuple):
    """A place at which the copy stops."""

    lost: set[str]
    """The means by which the rest of the function would steer the agent."""
    answers: set[str]
    """The variables that the rest reads, and that depend on the user's answer."""


class _Stopped(NamedTuple):
    lost: set[str]


class _Cut:
    """A function's body, with a call of `_STOP` in place of its work."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.stops: list[_Work] = []
        self.body = self._cut(source.body, [], set())

    def _cut(self, block: Sequence[ast.stmt], after: Sequence[ast.stmt], answers: set[str]) -> list[ast.stmt]:
        """Cut a block that `after` follows. The variables that come to depend on an answer are added to `answers`."""
        kept: list[ast.stmt] = []
        after = [] if block and isinstance(block[-1], (ast.Return, ast.Raise)) else after
        for index, statement in enumerate(block):
            rest = [*block[index + 1 :], *after]
            if _imports_something_new(statement):
                continue
            if isinstance(statement, ast.If) and self._may_run(statement.test, answers):
                kept.append(self._cut_branches(statement, rest, answers))
            elif self._may_run(statement, answers):
                answers |= _names(ast.Store, statement) if self._has_answer(statement, answers) else set()
                kept.append(statement)
            else:
                work = [statement, *rest]
                self.stops.append(_Work(steering_of(self.source, work), answers & _names(ast.Load, *work)))
                return [*kept, *ast.parse(f"return {_STOP}({len(self.stops) - 1})").body]
        return kept or ast.parse("pass").body

    def _cut_branches(self, choice: ast.If, rest: Sequence[ast.stmt], answers: set[str]) -> ast.If:
        is_decided_by_the_user = self._has_answer(choice.test, answers)
        answers |= _names(ast.Store, choice.test) if is_decided_by_the_user else set()
        cut, inside = copy.copy(choice), [set(answers), set(answers)]
        cut.body, cut.orelse = self._cut(choice.body, rest, inside[0]), self._cut(choice.orelse, rest, inside[1])
        answers.update(*inside, _names(ast.Store, cut) if is_decided_by_the_user else ())
        return cut

    def _has_answer(self, part: ast.AST, answers: set[str]) -> bool:
        return bool(answers & _names(ast.Load, part)) or "interrupt" in steering_of(self.source, [part])

    def _may_run(self, part: ast.AST, answers: set[str]) -> bool:
        """Whether the copy may run this part. It can't follow an answer that is put into a list or a dict."""
        return self.source.is_harmless([part]) and not (_changes_an_object(part) and self._has_answer(part, answers))


def _names(use: type, *parts: ast.AST) -> set[str]:
    nodes = (node for part in parts for node in ast.walk(part))
    return {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, use)}


def _changes_an_object(part: ast.AST) -> bool:
    return any(
        isinstance(node.ctx, ast.Store) or getattr(node, "attr", "") in ("append", "extend")
        for node in ast.walk(part)
        if isinstance(node, (ast.Attribute, ast.Subscript))
    )


def _imports_something_new(statement: ast.stmt) -> bool:
    """Whether the copy leaves out this import. Only the work can need it, and the module's own code may do anything."""
    is_new = isinstance(statement, ast.ImportFrom) and (statement.level or statement.module not in sys.modules)
    return bool(is_new) or isinstance(statement, ast.Import)


def _cut_of(function: Any) -> _Cut | None:
    """Return the cut of the function, or of its decorator, if one of them asks the user."""
    found = list(layers(function))
    for index, layer in enumerate(found):
        if layer.body and "interrupt" in steering_of(layer, layer.body, (each.code for each in found[index:])):
            return _Cut(layer)
    return None


def lost_despite_approval(function: Any) -> set[str]:
    """Return the means of steering that a function's code shows, without those that its copy keeps."""
    cut = _cut_of(function)
    return {means for stop in cut.stops for means in stop.lost} if cut else all_steering(function)


class Approval:
    """One call of a function that asks the user. Its methods are those of `calls`, with the question first."""

    def __init__(self, cut: _Cut, values: dict[str, Any]) -> None:
        self._cut, self._values = cut, values
        self._answers: list[Any] = []

    @classmethod
    def of(cls, body: Any, positional: tuple[Any, ...], keywords: dict[str, Any], is_async: bool) -> Approval | None:
        """Return the approval that a call needs. It is None if the function asks nothing, or no copy can be called."""
        if (cut := _cut_of(body)) is None or (inspect.iscoroutinefunction(cut.source.function) and not is_async):
            return None
        source = cut.source
        while isinstance(body, functools.partial):
            body, positional, keywords = body.func, (*body.args, *positional), {**body.keywords, **keywords}
        owner = [body.__self__] if inspect.ismethod(body) else []
        try:
            bound = inspect.signature(source.function, follow_wrapped=False).bind(*owner, *positional, **keywords)
        except TypeError:  # a decorator changes the arguments
            return None
        bound.apply_defaults()
        closure = {name: source.look_up(name) for name in source.function.__code__.co_freevars}
        return cls(cut, {**closure, **bound.arguments})

    def call(self, link: Link, function: Function, arguments: calls.Arguments, run: Callable[..., Any]) -> Any:
        with _answered_by(self._note_answer):
            outcome = self._start()
        if not isinstance(outcome, _Stopped):
            return outcome

        def run_again(wanted: calls.Arguments) -> Any:
            with self._answering_again():
                return run(wanted)

        function.lost_steering = outcome.lost
        return calls.call(link, function, arguments, run_again)

    async def call_async(self, link: Link, function: Function, arguments: calls.Arguments, run: calls.AsyncRun) -> Any:
        with _answered_by(self._note_answer):
            outcome = self._start()
            outcome = await outcome if inspect.isawaitable(outcome) else outcome
        if not isinstance(outcome, _Stopped):
            return outcome

        async def run_again(wanted: calls.Arguments) -> Any:
            with self._answering_again():
                return await run(wanted)

        function.lost_steering = outcome.lost
        return await calls.call_async(link, function, arguments, run_again)

    def _start(self) -> Any:
        """Call the copy."""
        real, values = self._cut.source.function, {**self._values, _STOP: self._stop}
        made: dict[str, Any] = {}
        kind = "async def" if inspect.iscoroutinefunction(real) else "def"
        module: Any = ast.parse(f"{kind} asking({', '.join(values)}): pass")
        module.body[0].body = self._cut.body
        exec(compile(module, real.__code__.co_filename, "exec"), real.__globals__, made)
        return made["asking"](**values)

    def _stop(self, index: int) -> _Stopped:
        """Stop the copy. The step has only the call's arguments, so any other use of an answer is lost."""
        work, variables = self._cut.stops[index], sys._getframe(1).f_locals
        given = [each for value in self._values.values() for each in _with_items(value) if not isinstance(each, bool)]
        used = [variables[name] for name in work.answers & variables.keys()]
        is_lost = any(all(value is not argument for argument in given) for value in used)
        return _Stopped(work.lost | {"interrupt"} if is_lost else work.lost)

    def _note_answer(self, ask: Callable[[], Any]) -> Any:
        self._answers.append(ask())
        return self._answers[-1]

    def _answering_again(self) -> ContextManager[None]:
        """Return a context for the real function, in which the user is not asked the same questions again."""
        left = list(self._answers)
        return _answered_by(lambda ask: left.pop(0) if left else ask())


def _with_items(value: Any) -> list[Any]:
    return [value, *value.values()] if isinstance(value, dict) else [value]


@contextmanager
def _answered_by(answering: Callable[[Callable[[], Any]], Any]) -> Iterator[None]:
    token = _answering.set(answering)
    try:
        yield
    finally:
        _answering.reset(token)
