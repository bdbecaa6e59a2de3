"""Types and field declarations that several sections of a world file share."""

from typing import Annotated, Any

from pydantic import AfterValidator, Field

from aw_bridge.util.paths import resolve
from aw_bridge.util.values import JSON


def omitted_if_empty(default: Any, **more: Any) -> Any:
    """Declare a field that is not stored while it is empty, so that a world that doesn't use it keeps its hash."""
    return Field(default=default, exclude_if=lambda value: not value, **more)


def also_allow_text(schema: JSON) -> None:
    """Let a field's JSON Schema take a text too, for the path of a file that holds the value."""
    choices = schema.get("anyOf") or [{key: schema.pop(key) for key in ("type", "items") if key in schema}]
    schema["anyOf"] = [{"type": "string"}, *choices]


def _absolute(path: str) -> str:
    if not path.startswith("/"):
        raise ValueError(f"a path in the simulated tree starts with a slash, such as /app, and {path!r} does not")
    return resolve("/", path)


AbsolutePath = Annotated[str, AfterValidator(_absolute)]
