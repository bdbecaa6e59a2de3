"""The clock of a replay, which starts at the recorded time and then runs. `node/clock.cjs` does the same for Node.

The methods of `datetime` are replaced on the class itself. A subclass in its place would break `type()` checks, pickles
and the C extensions that were compiled against it.
"""

from __future__ import annotations

import datetime
import functools
import gc
import os
import re
import sys
import time
from contextlib import contextmanager, suppress
from typing import Any, Callable, Iterator

from .imports import replace_everywhere
from .link import current

_NEED_THE_TRUE_TIME = re.compile(
    r"(aw_bridge|aw_bridge_servers|(aio)?botocore|google\.(auth|oauth2)|azure|msal|jwt|jose|authlib|oauthlib)(\.|$)"
)
"""aw-bridge itself, and the libraries that sign requests. A provider refuses a signature with an old time."""
_true_time = time.time
_zones: list[str | None] = []
"""The process's own TZ, followed by those of the replays that are going on in it."""


def _shift() -> float:
    """Return the seconds to add to the true time, for the code that called a patched function."""
    if (link := current()) is None or link.clock is None:
        return 0
    caller = sys._getframe(1).f_back
    is_exempt = caller is not None and _NEED_THE_TRUE_TIME.match(str(caller.f_globals.get("__name__")))
    return 0 if is_exempt else float(link.clock["shift"])


class _Function:
    """A function of `time`. Like the built-in one, and unlike a Python function, it is no method in a class body."""

    def __init__(self, name: str, shifted: Callable[..., Any]) -> None:
        self._name, self._original, self._shifted = name, getattr(time, name), shifted
        functools.update_wrapper(self, self._original)

    def __call__(self, *arguments: Any) -> Any:
        shift = _shift()
        return self._shifted(self._original, shift, *arguments) if shift else self._original(*arguments)

    def __reduce__(self) -> str:
        return self._name


def _of_seconds(original: Callable[..., Any], shift: float, seconds: float | None = None) -> Any:
    return original(_true_time() + shift if seconds is None else seconds)


def _of_fields(original: Callable[..., Any], shift: float, *arguments: Any) -> Any:
    has_fields = len(arguments) > (original.__name__ == "strftime")
    return original(*arguments) if has_fields else original(*arguments, time.localtime(_true_time() + shift))


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "time": lambda original, shift: original() + shift,
    "time_ns": lambda original, shift: original() + int(shift * 1e9),
    "clock_gettime": lambda original, shift, clock: original(clock) + (shift if clock == time.CLOCK_REALTIME else 0),
    **dict.fromkeys(("localtime", "gmtime", "ctime"), _of_seconds),
    **dict.fromkeys(("strftime", "asctime"), _of_fields),
}


def _patch_method(kind: type, name: str, shifted: Callable[..., Any]) -> None:
    """Replace a class method of a built-in type. `shifted` takes the class, the Unix time and the arguments."""
    [members] = gc.get_referents(vars(kind))
    original = members[name]

    def method(cls: type, *arguments: Any, **keywords: Any) -> Any:
        if shift := _shift():
            return shifted(cls, _true_time() + shift, *arguments, **keywords)
        return original(cls, *arguments, **keywords)

    method.__name__ = name
    members[name] = classmethod(method)
    with suppress(ImportError, AttributeError):  # a new process has nothing cached yet
        import ctypes

        ctypes.pythonapi.PyType_Modified(ctypes.py_object(kind))


@functools.lru_cache(maxsize=None)
def install() -> None:
    """Patch the clock, once for the process. It shows the true time wherever the link has no `clock`."""
    for name, shifted in _FUNCTIONS.items():
        replace_everywhere(time, name, _Function(name, shifted))
    at = vars(datetime.datetime)["fromtimestamp"]
    utc = datetime.timezone.utc
    _patch_method(datetime.datetime, "now", lambda cls, seconds, tz=None: at(cls, seconds, tz))
    _patch_method(datetime.datetime, "utcnow", lambda cls, seconds: at(cls, seconds, utc).replace(tzinfo=None))
    _patch_method(datetime.date, "today", lambda cls, seconds: cls.fromtimestamp(seconds))


def _set_zone(zone: str | None) -> None:
    if zone is None:
        os.environ.pop("TZ", None)
    else:
        os.environ["TZ"] = zone
    time.tzset()


def enter_zone(clock: dict[str, Any]) -> None:
    """Move the process to the recorded time zone. Where the system has no data on that, only its offset is used."""
    _set_zone(clock["zone"])
    if time.localtime(clock["start"]).tm_gmtoff != clock["offset"]:
        _set_zone(clock["fixed_zone"])


@contextmanager
def recorded_clock(clock: dict[str, Any] | None) -> Iterator[None]:
    """Prepare the run's own process for an agent that is a function. The time zone holds for the whole process."""
    if clock:
        install()
    if not (clock and clock["zone"]):
        yield
        return
    if not _zones:
        _zones.append(os.environ.get("TZ"))
    enter_zone(clock)
    _zones.append(zone := os.environ["TZ"])
    try:
        yield
    finally:
        del _zones[_zones.index(zone, 1)]
        _set_zone(_zones[-1] if len(_zones) > 1 else _zones.pop())
