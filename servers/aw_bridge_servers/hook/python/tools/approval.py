"""Calling a tool that asks the user with `interrupt` before it does its work.

The simulator can stand in for the work, but not for the question. So the question runs first, as a function of its own,
and only a call that gets as far as the work becomes a step.
"""

from __future__ import annotations

import ast
import copy
import functools
import inspect
import sys
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Callable, ContextManager, Iterator

from ..imports import around
from ..link import Link
from . import calls
from .function import Function
from .question import STOP, Question
from .source import Source

_AT_WORK = object()
_answering: ContextVar[Callable[[Callable[[], Any]], Any] | None] = ContextVar("aw_bridge_answering", default=None)


def patch_interrupt(module: Any) -> None:
    """Let `Approval` see the user's answers, and give them again."""

    def interrupt(original: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        ask, answering = functools.partial(original, *arguments, **keywords), _answering.get()
        return answering(ask) if answering else ask()

    if hasattr(module, "interrupt"):
        around(module, "interrupt")(interrupt)


class Approval:
    """One call of a function that asks. `call` and `call_async` are those of `calls`, with the question first."""

    def __init__(self, function: Function, positional: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        body: Any = function.code
        source, arguments = Source(body), function.schema.get("properties", ())
        self._function, self._question = function, Question(source, arguments)
        self._answers: list[Any] = []
        # The real function may run afterwards, so the question must not change its arguments.
        keywords = {name: copy.deepcopy(value) if name in arguments else value for name, value in keywords.items()}
        while isinstance(body, functools.partial):
            positional, keywords, body = (*body.args, *positional), {**body.keywords, **keywords}, body.func
        bound = source.signature.bind(*([body.__self__] if inspect.ismethod(body) else []), *positional, **keywords)
        bound.apply_defaults()
        self._arguments = bound.arguments

    def call(self, link: Link, function: Function, arguments: calls.Arguments, run: Callable[..., Any]) -> Any:
        with _answered_by(self._note_answer):
            if (result := self._ask()) is not _AT_WORK:
                return result
        return calls.call(link, function, arguments, functools.partial(self._run, run))

    async def call_async(self, link: Link, function: Function, arguments: calls.Arguments, run: calls.AsyncRun) -> Any:
        with _answered_by(self._note_answer):
            result = self._ask()
            if (result := await result if inspect.isawaitable(result) else result) is not _AT_WORK:
                return result
        return await calls.call_async(link, function, arguments, functools.partial(self._run_async, run))

    def _ask(self) -> Any:
        source = self._question.source
        real = source.function
        closure = {name: source.look_up(name) for name in real.__code__.co_freevars}
        values = {**closure, **self._arguments, STOP: self._stop}
        kind = "async def" if inspect.iscoroutinefunction(real) else "def"
        module: Any = ast.parse(f"{kind} question({', '.join(values)}): pass")
        module.body[0].body = self._question.body
        made: dict[str, Any] = {}
        exec(compile(ast.fix_missing_locations(module), "<question>", "exec"), real.__globals__, made)
        return made["question"](**values)

    def _stop(self, index: int) -> object:
        self._function.lost_steering = self._question.problem_at(index, sys._getframe(1).f_locals, self._arguments)
        return _AT_WORK

    def _run(self, run: Callable[..., Any], arguments: calls.Arguments) -> Any:
        with self._answering_again():
            return run(arguments)

    async def _run_async(self, run: calls.AsyncRun, arguments: calls.Arguments) -> Any:
        with self._answering_again():
            return await run(arguments)

    def _note_answer(self, ask: Callable[[], Any]) -> Any:
        answer = ask()
        self._answers.append(copy.deepcopy(answer))
        return answer

    def _answering_again(self) -> ContextManager[None]:
        """Return a context for the real function, in which the user is not asked the same questions again."""
        left = list(self._answers)
        return _answered_by(lambda ask: left.pop(0) if left else ask())


@contextmanager
def _answered_by(answering: Callable[[Callable[[], Any]], Any]) -> Iterator[None]:
    token = _answering.set(answering)
    try:
        yield
    finally:
        _answering.reset(token)
