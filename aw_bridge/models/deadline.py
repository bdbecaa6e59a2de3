"""The time that a model has for an answer. It stands still while the delay is not that model's."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import anyio

_scope = ContextVar[anyio.CancelScope | None]("model deadline", default=None)


@contextmanager
def model_deadline(seconds: float) -> Iterator[None]:
    """Like `move_on_after`."""
    with anyio.move_on_after(seconds) as scope:
        token = _scope.set(scope)
        try:
            yield
        finally:
            _scope.reset(token)


@contextmanager
def off_the_clock() -> Iterator[None]:
    scope = _scope.get() or anyio.CancelScope()
    left, scope.deadline = scope.deadline - anyio.current_time(), math.inf
    try:
        yield
    finally:
        scope.deadline = anyio.current_time() + left
