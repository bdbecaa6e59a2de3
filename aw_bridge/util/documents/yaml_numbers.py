"""Unquoted YAML values that may be numbers or text: `3.10` is a price or a version, and `0x1F` is 31 or a code."""

from collections.abc import Iterator
from typing import Any

from aw_bridge.util.documents.base import Location
from aw_bridge.util.values import members


class Spelled:
    """A number that would not print as it was typed. A field that takes text gets what was typed."""

    typed: str

    def __str__(self) -> str:
        return self.typed


class _SpelledInt(Spelled, int):
    pass


class _SpelledFloat(Spelled, float):
    pass


def spelled(number: float, typed: str) -> Spelled:
    result = _SpelledInt(number) if isinstance(number, int) else _SpelledFloat(number)
    result.typed = typed
    return result


def spelled_in(value: Any, location: Location = ()) -> Iterator[tuple[Location, Any, Spelled]]:
    """Each such number inside a value, with its location and the mapping or list that holds it."""
    for key, item in members(value):
        if isinstance(item, Spelled):
            yield (*location, key), value, item
        elif isinstance(item, dict | list):
            yield from spelled_in(item, (*location, key))


def as_numbers(value: Any) -> None:
    """Make each such number inside a value an ordinary one, for libraries that take no subclass."""
    for location, holder, number in spelled_in(value):
        holder[location[-1]] = +number  # type: ignore[operator]
