"""Learns from a recording how a real server words its errors for bad arguments, and reuses that wording."""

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
    """The reason why a call is invalid, with the values that a message about it may quote."""

    kind: Kind
    fields: dict[str, str] = field(default_factory=dict)

    def worded(self, template: str) -> str:
        """Fill this refusal's values into a message template."""
        return _FIELD.sub(lambda match: self.fields.get(match[1], match[0]), template)

    def template(self, message: str) -> str | None:
        """Turn a real server's message into a template, with {fields} in place of this call's values.

        Return None if the message is about something else.
        """
        names: dict[str, str] = {}
        for name, value in self.fields.items():
            names.setdefault(value, name)
        # Pydantic writes the tool's name and "Arguments" as one word, and starts with the number of errors.
        values = [value for value in sorted(names, key=len, reverse=True) if value]
        patterns = (rf"(?<!\w){re.escape(value)}(?![a-z0-9_]| validation error)" for value in values)
        template = re.sub("|".join(patterns), lambda match: f"{{{names[match[0]]}}}", message)
        subjects = ("tool",) if self.kind == "unknown_tool" else ("argument", "value", "python_value")
        has_only_known_fields = set(_FIELD.findall(template)) <= set(FIELDS)
        return template if has_only_known_fields and any(f"{{{name}}}" in template for name in subjects) else None


def checked_template(template: str) -> str:
    """Raise ValueError if a template has an unknown lower-case {field}. Other braces are the server's own text."""
    for name in set(_FIELD.findall(template)) - set(FIELDS):
        if re.fullmatch(r"[a-z_]+", name):
            raise ValueError(f"there is no field {{{name}}}. {suggest(name, FIELDS)}")
    return template


def refusal_for_arguments(
    tool: str, schema: JSON, arguments: JSON, keyword: str, path: list[str | int], details: JSON
) -> Refusal | None:
    """Describe a schema violation as a `Refusal`, or return None if it is of no kind that has a template.

    `keyword` is the schema keyword that the value at `path` violates, and `details` come from the validator.
    """
    value: Any = arguments
    for key in path:
        value = value[key]
        subschema = schema.get("items") if isinstance(key, int) else schema.get("properties", {}).get(key)
        schema = subschema if isinstance(subschema, dict) else {}
    fields = {"tool": tool}
    kind: Kind
    if keyword == "required":
        kind, path = "missing", [*path, details["property"]]
        subschema = schema.get("properties", {}).get(details["property"])
        schema = subschema if isinstance(subschema, dict) else {}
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
        fields |= {"python_options": repr(details["options"]), "options": "|".join(map(to_json, details["options"]))}
    return Refusal(kind, fields)
