"""The deadline for a model's answer. It is paused during delays that are not that model's fault."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import anyio

_scope = ContextVar[anyio.CancelScope | None]("model deadline", default=None)


@contextmanager
def model_deadline(seconds: float) -> Iterator[None]:
    """Cancel the block after `seconds`, like `anyio.move_on_after`, but allow `deadline_paused` inside it."""
    with anyio.move_on_after(seconds) as scope:
        token = _scope.set(scope)
        try:
            yield
        finally:
            _scope.reset(token)


@contextmanager
def deadline_paused() -> Iterator[None]:
    """Keep the time spent in the block from counting towards the enclosing `model_deadline`."""
    scope = _scope.get() or anyio.CancelScope()
    left, scope.deadline = scope.deadline - anyio.current_time(), math.inf
    try:
        yield
    finally:
        scope.deadline = anyio.current_time() + left
