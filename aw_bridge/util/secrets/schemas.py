"""Masks the values that a tool's schemas quote, such as a default, and keeps the schemas usable."""

import re
from collections.abc import Callable
from typing import Any, TypeAlias

from aw_bridge.util.secrets.files import MASK
from aw_bridge.util.values import JSON, to_json

Mask: TypeAlias = Callable[[Any, str], Any]
"""Masks a value, given the name of the field that holds it."""
_VALUE_KEYS = ("default", "enum", "const", "examples", "example")
_NAMED_SCHEMAS = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
_CONDITIONS = ("not", "if")
_PLAIN_WORD = re.compile(r"[A-Za-z_ -]{,20}")


def with_masked_schemas(tool: JSON, mask: Mask) -> JSON:
    """Return a tool's definition with the secrets in its schemas masked. Every call that was valid still is."""
    return tool | {key: _masked(tool[key], "", mask) for key in ("inputSchema", "outputSchema") if key in tool}


def _masked(schema: Any, field: str, mask: Mask, *, may_loosen: bool = True) -> Any:
    """Mask a schema, or a list of them, for the field with this name."""
    if isinstance(schema, list):
        return [_masked(each, field, mask, may_loosen=may_loosen) for each in schema]
    if not isinstance(schema, dict):
        return schema
    masked: JSON = {}
    for key, item in schema.items():
        if key in _VALUE_KEYS:
            masked[key] = _masked_values(item, field, mask, schema.get("enum"))
        elif key in _NAMED_SCHEMAS and isinstance(item, dict):
            masked[key] = {name: _masked(each, name, mask, may_loosen=may_loosen) for name, each in item.items()}
        else:  # a looser condition could refuse more calls
            masked[key] = _masked(item, field, mask, may_loosen=may_loosen and key not in _CONDITIONS)
    return _loosened(masked) if may_loosen else masked


def _masked_values(value: Any, field: str, mask: Mask, choices: Any) -> Any:
    """Mask a value or a list of values. One of several choices is judged by itself, and not by the field's name."""
    if isinstance(value, list):
        return [_masked_values(each, field, mask, choices) for each in value]
    if isinstance(choices, list) and len(choices) > 1 and value in choices:
        return value if _PLAIN_WORD.fullmatch(str(value)) else mask(value, "")
    return mask(value, field)


def _loosened(schema: JSON) -> JSON:
    """Turn an `enum` or a `const` that has a mask into `examples`, since it would refuse the true value."""
    for key in ("enum", "const"):
        if MASK in to_json(schema.get(key)):
            values = schema.pop(key)
            schema["examples"] = values if key == "enum" else [values]
    if "anyOf" not in schema and MASK in to_json(schema.get("oneOf")):  # a value may now fit several of them
        schema["anyOf"] = schema.pop("oneOf")
    return schema
