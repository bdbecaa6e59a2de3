"""JSON Schema validation for tool arguments and results. It never fetches a remote `$ref`."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

import jsonschema_rs

from aw_bridge.util.documents.base import dotted
from aw_bridge.util.nullable import with_null_types
from aw_bridge.util.values import JSON, members, shorten, to_json

_MAX_EXPLAINED_DEPTH = 6
_DIALECTS = (
    "https://json-schema.org/draft/2020-12/schema",
    "http://json-schema.org/draft-07/schema#",
    "http://json-schema.org/draft-04/schema#",
)


class Schema:
    """A compiled JSON Schema. The constructor raises ValueError if the schema is valid in no draft."""

    def __init__(self, schema: JSON, *, formats: bool = False) -> None:
        text = to_json(schema)
        self._validator = _compile(with_null_types(schema) if '"nullable"' in text else schema, formats)
        self._branches_recursively = '"$ref"' in text and ('"anyOf"' in text or '"oneOf"' in text)

    def problem(self, value: Any) -> str | None:
        """Describe what is wrong with `value`, or return None if it is valid."""
        if self._validator.is_valid(value):
            return None
        if (error := self._error(value)) is None:
            return "the value does not match the schema"
        where = dotted(tuple(error.instance_path))
        return shorten(f"{where}: {error.message}" if where else error.message, 300)

    def flaw(self, value: Any) -> tuple[str, list[str | int], JSON] | None:
        """Return the keyword that `value` violates, the path to the bad part, and the validator's details.

        Return None if the value is valid, or is nested too deeply to explain.
        """
        error = self._error(value)
        return None if error is None else (error.kind.name, list(error.instance_path), error.kind.as_dict())

    def _error(self, value: Any) -> jsonschema_rs.ValidationError | None:
        # To say what is wrong, the validator explains every branch at every level: seconds and gigabytes at ten levels.
        if not (self._branches_recursively and _is_deeper(value, _MAX_EXPLAINED_DEPTH)):
            try:
                self._validator.validate(value)
            except jsonschema_rs.ValidationError as error:
                return error
        return None


def _is_deeper(value: Any, levels: int) -> bool:
    return any(levels == 0 or _is_deeper(item, levels - 1) for _, item in members(value))


def _compile(schema: JSON, formats: bool) -> jsonschema_rs.Validator:
    try:
        return jsonschema_rs.validator_for(schema, validate_formats=formats, offline=True)
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        # Real servers often write an older draft, such as tuples under `items`, without saying so.
        for dialect in _DIALECTS:
            with suppress(ValueError, jsonschema_rs.ReferencingError):
                declared = {**schema, "$schema": dialect}
                return jsonschema_rs.validator_for(declared, validate_formats=formats, offline=True)
        where = dotted(tuple(getattr(error, "instance_path", ())))
        cause = str(error).splitlines()[0]
        raise ValueError(shorten(f"{where}: {cause}" if where else cause, 300)) from None


def without_unused_definitions(schema: JSON) -> JSON:
    """Drop the definitions that a schema never refers to.

    Servers that are generated from an OpenAPI file put all of its definitions into every tool.
    """
    sections = {key: schema[key] for key in ("$defs", "definitions") if isinstance(schema.get(key), dict)}
    rest = {key: value for key, value in schema.items() if key not in sections}
    used: set[tuple[str, str]] = set()
    targets = list(_references(rest)) if sections else []
    while targets:
        start, key, name, *_ = [*unquote(targets.pop()).split("/"), "", ""]
        if start != "#":
            return schema  # a reference to an anchor or an id could point anywhere
        name = name.replace("~1", "/").replace("~0", "~")
        if name in sections.get(key, ()) and (key, name) not in used:
            used.add((key, name))
            targets += _references(sections[key][name])
    for key, section in sections.items():
        if kept := {name: each for name, each in section.items() if (key, name) in used}:
            rest[key] = kept
    return rest


def _references(schema: Any) -> Iterator[str]:
    for key, value in members(schema):
        if key in ("$ref", "$dynamicRef") and isinstance(value, str):
            yield value
        else:
            yield from _references(value)


def rebase_refs(schema: Any, place: str) -> Any:
    """Rewrite a schema's local references so that it can be embedded at the pointer `place` of a larger schema."""
    if isinstance(schema, list):
        return [rebase_refs(item, place) for item in schema]
    if not isinstance(schema, dict):
        return schema
    inner = {key: rebase_refs(value, place) for key, value in schema.items()}
    if isinstance(target := schema.get("$ref"), str) and (target == "#" or target.startswith("#/")):
        inner["$ref"] = place + target[1:]
    return inner
