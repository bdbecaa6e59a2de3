"""Validates a document's values against a pydantic model, with errors that name the line."""

from collections.abc import Callable
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from aw_bridge.util.documents.base import Location
from aw_bridge.util.errors import InputError

_EXPECTED = {
    "model_type": "a mapping",
    "dict_type": "a mapping",
    "list_type": "a list",
    "string_type": "text",
    "tuple_type": "a list",
}
Parsed = TypeVar("Parsed", bound=BaseModel)


def validated(
    model: type[Parsed], data: Any, location: Location, error_at: Callable[[Location, str], InputError]
) -> Parsed:
    """Parse `data`, found at `location`, as `model`. For the first problem, raise the error that `error_at` builds."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        first = error.errors()[0]
    location = (*location, *first["loc"])
    if first["type"] == "unknown_key":
        raise error_at((*location, first["ctx"]["key"]), first["msg"])
    if first["type"] == "missing":
        raise error_at(location[:-1], f"the key {location[-1]!r} is missing.")
    if expected := _EXPECTED.get(first["type"]):
        raise error_at(location, f"this should be {expected}.")
    raise error_at(location, f"{first['msg'].removeprefix('Value error, ')}.")
