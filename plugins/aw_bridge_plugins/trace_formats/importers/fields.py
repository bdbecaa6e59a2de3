"""Reading the fields of a record, whose names and types differ from one exporter to the next."""

import ast
import json
import warnings
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from aw_bridge.plugin import JSON, Skipped

_LATEST_TIME = 1e10


def mapping(value: Any) -> JSON:
    """Return the value if it is an object, and otherwise an empty object."""
    return value if isinstance(value, dict) else {}


def objects(value: Any) -> list[JSON]:
    """Return the objects in a list. Any other value has none."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def checked_objects(value: Any, what: str, skipped: list[Skipped]) -> list[JSON]:
    """Return the objects in a list, or a lone object in a list of its own. Anything else is skipped as `what`."""
    items = value if isinstance(value, list) else [value]
    if any(item and not isinstance(item, dict) for item in items):
        skipped.append(Skipped(f"{what} that is not a JSON object"))
    return [item for item in items if item and isinstance(item, dict)]


def first(record: JSON, *keys: str) -> Any:
    """Return the value of the first of these keys that has one, or None."""
    for key in keys:
        if (value := record.get(key)) is not None:
            return value
    return None


def name_in(record: JSON, *keys: str) -> str | None:
    """Return the first of these fields that holds a name or an id, as text."""
    for key in keys:
        if type(value := record.get(key)) in (str, int) and value != "":
            return str(value)
    return None


def parsed(value: Any) -> Any:
    """Parse a text that holds a JSON object or list. Any other value is returned as it is."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def normalised(name: Any) -> str:
    """Return a role or a type in one spelling, so that `tool_call`, `tool-call` and `toolCall` are all `toolcall`."""
    return name.strip().lower().replace("_", "").replace("-", "") if isinstance(name, str) else ""


def input_of(value: Any) -> JSON | None:
    """Return the arguments in a tool span's input, which tracers write as JSON, as Python or as one bare value."""
    value = parsed(value)
    if isinstance(value, str) and value.startswith("{"):
        with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            value = json.loads(json.dumps(ast.literal_eval(value)))
    if not isinstance(value, dict):
        return None if value is None else {"input": value} if value != "" else {}
    if value.keys() == {"args", "kwargs"} and not value["args"]:  # a decorator's view of a function call
        return mapping(value["kwargs"])
    return mapping(value["args"]) if value.get("type") == "tool_call" and "args" in value else value


def time_in(record: JSON, *keys: str) -> float | None:
    """Return the first of these fields as a Unix time. It may be ISO 8601, or a number in any usual unit."""
    value = first(record, *keys)
    with suppress(ValueError, TypeError, OverflowError):
        if isinstance(value, str) and not value.replace(".", "", 1).isdigit():
            moment = datetime.fromisoformat(value)
            return max(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp(), 0) or None
        number = value[0] + value[1] / 1e9 if isinstance(value, list) and len(value) == 2 else float(value)
        return next((number / unit for unit in (1, 1e3, 1e6, 1e9) if 0 < number / unit < _LATEST_TIME), None)
    return None
