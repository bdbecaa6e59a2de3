"""Reporting that the agent died of a bug, and not because it gave up on a slow call."""

from __future__ import annotations

import sys
from contextlib import suppress
from typing import Any, Iterator

from .link import Link

# An agent that gives up may raise a RuntimeError or an exception of its own, so those say nothing.
_BUGS = (ArithmeticError, AttributeError, ImportError, LookupError, NameError, SyntaxError, TypeError, ValueError)


def is_bug(error: BaseException) -> bool:
    """Whether an exception is a programming error that no timeout or cancellation led to. Only types count."""
    kinds = [type(each) for each in _chain(error, set())]
    names = [base.__name__.lower() for kind in kinds for base in kind.__mro__]
    gave_up = any("timeout" in name or name == "cancellederror" for name in names)
    return not gave_up and any(issubclass(kind, _BUGS) for kind in kinds)


def _chain(error: BaseException | None, seen: set[int]) -> Iterator[BaseException]:
    if error is None or id(error) in seen:
        return
    seen.add(id(error))
    yield error
    members = getattr(error, "exceptions", ())
    # A group's context is the cancellation with which it ended its other tasks.
    for other in members if isinstance(members, tuple) and members else (error.__cause__, error.__context__):
        yield from _chain(other, seen)


def watch_crashes(link: Link) -> None:
    """Tell the run if the process ends with an uncaught exception that is a bug."""
    previous_hook = sys.excepthook

    def on_crash(kind: Any, error: BaseException, traceback: Any) -> None:
        if is_bug(error):
            with suppress(OSError):
                link.ask("crash")
        previous_hook(kind, error, traceback)

    sys.excepthook = on_crash
