"""Errors that are the user's to read: each says what was wrong, where, and what to do next."""

import difflib
import importlib.util
import shlex
import sys
from collections.abc import Iterable

_MOST_CHOICES = 60


class BridgeError(Exception):
    """The base of every error that aw-bridge raises on purpose."""

    exit_code = 2


class InputError(BridgeError):
    """A file, a flag or an argument is wrong."""


class StoreError(BridgeError):
    """The episode store is locked, full, damaged, foreign or from a newer version."""


class ModelError(BridgeError):
    """The world model gave no usable answer."""

    exit_code = 4


class SimulationError(BridgeError):
    """The world's own code failed: a program, or SQL that an episode has to run again."""

    exit_code = 4


class BudgetError(BridgeError):
    """A run has spent the tokens or the money that it was allowed."""

    exit_code = 5


class UnknownError(Exception):
    """Known state does not settle this. Raised in `Domain.answer`, it leaves the call to the model."""


def first_cause(error: BaseException) -> BaseException:
    """What went wrong inside the groups that task groups wrap it in."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that points from a wrong name to the nearest right one, or else to all of them."""
    names = sorted(choices)
    by_lower = {name.lower(): name for name in names}
    if nearest := difflib.get_close_matches(word.lower(), by_lower, n=1):
        return f"Did you mean {by_lower[nearest[0]]!r}?"
    more = f", and {len(names) - _MOST_CHOICES} more" * (len(names) > _MOST_CHOICES)
    return f"Choose from: {', '.join(names[:_MOST_CHOICES])}{more}." if names else "There are none."


def is_installed(*modules: str) -> bool:
    return all(importlib.util.find_spec(module) is not None for module in modules)


def install_command(extra: str) -> str:
    return shlex.join([sys.executable, "-m", "pip", "install", f"aw-bridge[{extra}]"])


def require_extra(extra: str, *modules: str) -> None:
    if not is_installed(*modules):
        raise InputError(f"The {extra!r} extra is not installed. Run: {install_command(extra)}")
