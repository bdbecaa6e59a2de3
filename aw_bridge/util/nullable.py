"""Allows nulls that a schema's `type` rules out but its server accepts anyway.

OpenAPI's `nullable: true` allows a null, and servers written in Go read null as a missing value. A "place" is a dotted
path in which `*` stands for the items of a list: `filter.tags.*`.
"""

import copy
from collections.abc import Iterable, Iterator
from typing import Any

from aw_bridge.util.values import JSON, as_mapping, members

_BRANCHES = ("anyOf", "oneOf", "allOf")
_LITERAL_KEYWORDS = ("const", "default", "enum", "examples")
_SCHEMA_MAP_KEYWORDS = ("properties", "patternProperties", "$defs", "definitions")


def with_null_types(schema: Any) -> Any:
    """Translate each OpenAPI `nullable: true` in a schema into standard JSON Schema."""
    if not isinstance(schema, dict):
        return list(map(with_null_types, schema)) if isinstance(schema, list) else schema
    new = {key: _translate_keyword(key, value) for key, value in schema.items()}
    if new.get("nullable") is not True:
        return new
    # Move as few keywords as possible, since a `$ref` may point to them.
    strict = {key: new.pop(key) for key in ("$ref", "const", "not", "oneOf", "allOf") if key in new}
    if isinstance(new.get("anyOf"), list):
        new["anyOf"] = [*new["anyOf"], {"type": "null"}]
    if strict:
        new["allOf"] = [{"anyOf": [strict, {"type": "null"}]}]
    if "type" in new and "null" not in (kinds := new["type"] if isinstance(new["type"], list) else [new["type"]]):
        new["type"] = [*kinds, "null"]
    if isinstance(new.get("enum"), list) and None not in new["enum"]:
        new["enum"] = [*new["enum"], None]
    return new


def _translate_keyword(key: str, value: Any) -> Any:
    if key in _SCHEMA_MAP_KEYWORDS and isinstance(value, dict):
        return {name: with_null_types(schema) for name, schema in value.items()}
    return value if key in _LITERAL_KEYWORDS else with_null_types(value)


def nulls_in(value: Any, place: str = "") -> Iterator[str]:
    """Yield the place of each null in a value."""
    for key, item in members(value):
        inner = f"{place}{'*' if isinstance(value, list) else key}"
        yield from [inner] if item is None else nulls_in(item, f"{inner}.")


def nullable_at(schema: JSON, places: Iterable[str]) -> JSON:
    """Return a copy of a schema with `nullable: true` at these places."""
    root = copy.deepcopy(schema)
    for place in places:
        for found in list(_schemas_at(root, place, root)):
            found["nullable"] = True
    return root


def _schemas_at(schema: JSON, place: str, root: JSON) -> Iterator[JSON]:
    for variant in _variants(schema, root):
        first, named = place.partition(".")[0], as_mapping(variant.get("properties"))
        items = [variant.get("items")]
        items += [item for key in ("items", "prefixItems") for _, item in members(variant.get(key))]
        others = [variant.get("additionalProperties"), *as_mapping(variant.get("patternProperties")).values()]
        unnamed = items if first == "*" else [] if first in named else others
        for name, inner in (*named.items(), *((first, inner) for inner in unnamed)):
            if isinstance(inner, dict) and place == name:
                yield inner
            elif isinstance(inner, dict) and place.startswith(f"{name}."):
                yield from _schemas_at(inner, place.removeprefix(f"{name}."), root)


def _variants(schema: JSON, root: JSON) -> list[JSON]:
    """Return a schema together with every schema that it refers to or branches into."""
    variants = [schema]
    for variant in variants:
        others = [branch for key in _BRANCHES for _, branch in members(variant.get(key))]
        if str(target := variant.get("$ref")).startswith("#"):
            found: Any = root
            for key in str(target).split("/")[1:]:
                found = as_mapping(found).get(key)
            others.append(found)
        variants += [new for new in others if isinstance(new, dict) and not any(new is old for old in variants)]
    return variants
