"""Errors for the user to read. Each message says what was wrong, where, and what to do next."""

import difflib
import importlib.util
import shlex
import sys
from collections.abc import Iterable

_MAX_CHOICES = 60


class BridgeError(Exception):
    """The base of every error that aw-bridge raises on purpose."""

    exit_code = 2
    """The status with which the command line exits after this error."""


class InputError(BridgeError):
    """A file, a flag or an argument is wrong."""


class StoreError(BridgeError):
    """The episode store is locked, full, damaged, foreign or from a newer version."""


class ModelError(BridgeError):
    """The world model gave no usable answer."""

    exit_code = 4


class SimulationError(BridgeError):
    """The world's own code failed: either a program, or SQL that had to be run again to rebuild an episode."""

    exit_code = 4


class BudgetError(BridgeError):
    """A run has spent the tokens or the money that it was allowed."""

    exit_code = 5


class UnknownError(Exception):
    """The known state does not determine the answer. Raise it in `Domain.answer` to leave the call to the model."""


def first_cause(error: BaseException) -> BaseException:
    """Unwrap the exception groups that task groups raise, and return the first exception inside."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def suggest(word: str, choices: Iterable[str]) -> str:
    """Return a sentence that suggests the choice nearest to a wrong `word`, or lists the choices if none is near."""
    names = sorted(choices)
    by_lower = {name.lower(): name for name in names}
    if nearest := difflib.get_close_matches(word.lower(), by_lower, n=1):
        return f"Did you mean {by_lower[nearest[0]]!r}?"
    more = f", and {len(names) - _MAX_CHOICES} more" if len(names) > _MAX_CHOICES else ""
    return f"Choose from: {', '.join(names[:_MAX_CHOICES])}{more}." if names else "There are none."


def is_installed(*modules: str) -> bool:
    return all(importlib.util.find_spec(module) is not None for module in modules)


def install_command(extra: str) -> str:
    """Return the shell command that installs one of aw-bridge's extras into this Python."""
    return shlex.join([sys.executable, "-m", "pip", "install", f"aw-bridge[{extra}]"])


def require_extra(extra: str, *modules: str) -> None:
    """Raise InputError, with the command that installs `extra`, unless all of `modules` are installed."""
    if not is_installed(*modules):
        raise InputError(f"The {extra!r} extra is not installed. Run: {install_command(extra)}")
