"""A real server's wording for bad arguments: finding it in a recording, and using it."""

import re
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from aw_bridge.util.errors import suggest
from aw_bridge.util.values import JSON, shorten, to_json

Kind: TypeAlias = Literal["missing", "wrong_type", "not_allowed", "unknown_tool"]
_JSON_TYPES = {str: "string", bool: "boolean", int: "number", float: "number", list: "array", dict: "object"}
_TYPE_CODES = {
    "string": "string",
    "integer": "int",
    "number": "float",
    "boolean": "bool",
    "array": "list",
    "object": "dict",
}
FIELDS = (
    *("tool", "argument", "expected", "received", "value", "options"),
    *("python_value", "python_type", "python_options", "type_code"),
)
_FIELD = re.compile(r"\{(\w+)\}")


@dataclass(frozen=True)
class Refusal:
    kind: Kind
    fields: dict[str, str] = field(default_factory=dict)

    def worded(self, template: str) -> str:
        return _FIELD.sub(lambda match: self.fields.get(match[1], match[0]), template)

    def template(self, message: str) -> str | None:
        """A real message with {fields} in place of what belongs to this call. None if it is about something else."""
        names: dict[str, str] = {}
        for name, value in self.fields.items():
            names.setdefault(value, name)
        # Pydantic writes the tool's name and "Arguments" as one word, and starts with the number of errors.
        patterns = (
            rf"(?<!\w){re.escape(value)}(?![a-z0-9_]| validation error)"
            for value in sorted(names, key=len, reverse=True)
            if value
        )
        template = re.sub("|".join(patterns), lambda match: f"{{{names[match[0]]}}}", message)
        about = ("tool",) if self.kind == "unknown_tool" else ("argument", "value", "python_value")
        is_clear = set(_FIELD.findall(template)) <= set(FIELDS)
        return template if is_clear and any(f"{{{name}}}" in template for name in about) else None


def checked_template(template: str) -> str:
    """Other braces are the server's own text."""
    for name in set(_FIELD.findall(template)) - set(FIELDS):
        if re.fullmatch(r"[a-z_]+", name):
            raise ValueError(f"there is no field {{{name}}}. {suggest(name, FIELDS)}")
    return template


def of_arguments(
    tool: str, schema: JSON, arguments: JSON, keyword: str, path: list[str | int], about: JSON
) -> Refusal | None:
    """`keyword` is the schema's that the value at `path` does not meet, and `about` the validator's details."""
    value: Any = arguments
    for key in path:
        value = value[key]
        below = schema.get("items") if isinstance(key, int) else schema.get("properties", {}).get(key)
        schema = below if isinstance(below, dict) else {}
    fields = {"tool": tool}
    kind: Kind
    if keyword == "required":
        kind, path = "missing", [*path, about["property"]]
        below = schema.get("properties", {}).get(about["property"])
        schema = below if isinstance(below, dict) else {}
    elif keyword in ("type", "enum") and path:
        kind = "wrong_type" if keyword == "type" else "not_allowed"
    else:
        return None
    fields |= {"argument": ".".join(map(str, path)), "expected": str(schema.get("type", "value"))}
    fields |= {"python_value": shorten(repr(value), 300), "value": shorten(to_json(value), 300)}
    fields |= {"received": _JSON_TYPES.get(type(value), "null"), "python_type": type(value).__name__}
    if kind == "wrong_type" and (code := _TYPE_CODES.get(fields["expected"])):
        fields["type_code"] = f"{code}_type"
    if kind == "not_allowed":
        fields |= {"python_options": repr(about["options"]), "options": "|".join(map(to_json, about["options"]))}
    return Refusal(kind, fields)
