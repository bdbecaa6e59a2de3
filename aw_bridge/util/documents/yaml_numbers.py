"""Unquoted YAML values that may be numbers or text: `3.10` is a price or a version, and `0x1F` is 31 or a code."""

from collections.abc import Iterator
from typing import Any

from aw_bridge.util.documents.base import Location
from aw_bridge.util.values import members


class Spelled:
    """A number that keeps its original spelling in `typed`. A field that takes text gets that spelling."""

    typed: str

    def __str__(self) -> str:
        return self.typed


class _SpelledInt(Spelled, int):
    pass


class _SpelledFloat(Spelled, float):
    pass


def spelled(number: float, typed: str) -> Spelled:
    """Return `number` as an int or a float that also keeps the text `typed`."""
    result = _SpelledInt(number) if isinstance(number, int) else _SpelledFloat(number)
    result.typed = typed
    return result


def spelled_in(value: Any, location: Location = ()) -> Iterator[tuple[Location, Any, Spelled]]:
    """Yield (location, containing mapping or list, number) for each `Spelled` number inside a value."""
    for key, item in members(value):
        if isinstance(item, Spelled):
            yield (*location, key), value, item
        elif isinstance(item, dict | list):
            yield from spelled_in(item, (*location, key))


def as_numbers(value: Any) -> None:
    """Replace each `Spelled` number inside a value with a plain one, for libraries that reject subclasses."""
    for location, holder, number in spelled_in(value):
        holder[location[-1]] = +number  # type: ignore[operator]
