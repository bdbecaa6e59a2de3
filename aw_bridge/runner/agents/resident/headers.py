"""The HTTP headers with which a service gets each turn, as `--header` gives them."""

import re
from collections.abc import Mapping, Sequence

from aw_bridge.util.errors import InputError

_HEADER = re.compile(r"([A-Za-z0-9!#$%&'*+.^_`|~-]+):[ \t]*([^\x00-\x1f\x7f]*)")
_OF_THE_BODY = ("content-length", "content-encoding", "transfer-encoding")


def read_headers(given: Sequence[str] | Mapping[str, str]) -> tuple[tuple[str, str], ...]:
    """Return each header's name and value. An error never shows a value, which may be a key."""
    if isinstance(given, Mapping):
        given = [f"{name}: {value}" for name, value in given.items()]
    headers = []
    for line in [given] if isinstance(given, str) else given:
        if (match := _HEADER.fullmatch(line.strip())) is None:
            raise InputError("--header needs a name and a value on one line, as in --header 'X-Session: {episode}'.")
        name, value = match.groups()
        if value in ("", "Bearer", "Basic"):
            raise InputError(f"--header {name} has no value. If that comes from a variable, the variable is empty.")
        if name.lower() in _OF_THE_BODY:
            raise InputError(f"--header can't set {name}, which follows from the body.")
        if unknown := re.search(r"\{(?!episode\})\w+\}", value):
            raise InputError(f"In --header {name}, {unknown[0]} is no placeholder. There is only {{episode}}.")
        headers.append((name, value))
    return tuple(headers)
