"""Pairing the random ids and the times that a program writes with those that the real server wrote."""

import re
from typing import Any

from aw_bridge.engine.results.comparing import shown
from aw_bridge.util.values import JSON, to_json

_MADE_UP = re.compile(
    r"(\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?|(?<![0-9a-f])[0-9a-f]{8,}(?:-[0-9a-f]{4,12}){0,4}(?![0-9a-f]))"
)
"""Matches a time or a random id."""


class MadeUpValues:
    """The pairs of one episode. A value that has been paired must stand for the same real value ever after."""

    def __init__(self) -> None:
        self._real: dict[str, str] = {}
        """The real value for each simulated one."""

    def as_simulated(self, value: Any) -> Any:
        """Return a real call's arguments with the program's ids and times in place of the real ones."""
        if isinstance(value, dict):
            return {name: self.as_simulated(item) for name, item in value.items()}
        if isinstance(value, list):
            return list(map(self.as_simulated, value))
        if not (self._real and isinstance(value, str)):
            return value
        simulated = {real: own for own, real in self._real.items()}
        return _MADE_UP.sub(lambda match: simulated.get(match[0], match[0]), value)

    def agree(self, real: JSON, simulated: JSON, *, may_make_up: bool) -> bool:
        """Whether two results are equal apart from paired values. With `may_make_up`, new values are paired first."""
        if bool(real.get("isError")) != bool(simulated.get("isError")):
            return False
        real_text, own_text = shown(real), shown(simulated)
        if "structuredContent" in real:
            real_text += to_json(real["structuredContent"])
            own_text += to_json(simulated.get("structuredContent"))
        if real_text == own_text or not (may_make_up or self._real):
            return real_text == own_text
        theirs, ours = _MADE_UP.split(real_text), _MADE_UP.split(own_text)
        if theirs[::2] != ours[::2]:
            return False
        pairs = [(own, other) for own, other in zip(ours[1::2], theirs[1::2], strict=True) if own != other]
        # Two long numbers look like ids too, but a program has to get a number right.
        if may_make_up and not any(own.isdecimal() and other.isdecimal() for own, other in pairs):
            self._real = dict(pairs) | self._real
        return all(self._real.get(own) == other for own, other in pairs)
