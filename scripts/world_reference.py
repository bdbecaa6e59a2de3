"""The page that lists every key of a world, from the same models that read one."""

import json
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel
from schema_descriptions import Described

from aw_bridge.engine.extension.checks import Check
from aw_bridge.engine.extension.plugins import installed_plugins
from aw_bridge.engine.faults.fault import Fault
from aw_bridge.engine.world.mcp_schema import Annotations, Listed
from aw_bridge.engine.world.world import World

_INTRO = """\
# World reference

<!-- Written by `make docs`. -->

Every key of a world file. [Worlds](../guides/worlds.md), [Faults](faults.md) and [Checks](../guides/checks.md)
explain them, and [world.schema.json](../world.schema.json) is for editors.
"""
_FROM_MCP = {model.__name__ for model in (Annotations, *Listed.__subclasses__())}
_WORDS = {"string": "text", "boolean": "true or false", "integer": "whole number", "object": "mapping"}


def _type(schema: dict[str, Any]) -> str:
    if reference := schema.get("$ref"):
        name = reference.rpartition("/")[2]
        return f"[{name}](#{name.lower()})"
    if choices := schema.get("anyOf"):
        return " or ".join(dict.fromkeys(_type(choice) for choice in choices if choice.get("type") != "null"))
    if values := schema.get("enum") or ("const" in schema and [schema["const"]]):
        return " or ".join(f"`{value}`" for value in values)
    for key, words in (("items", "list of"), ("additionalProperties", "names, each with")):
        if isinstance(inner := schema.get(key), dict) and inner:
            return f"{words} ({_type(inner)})" if "anyOf" in inner else f"{words} {_type(inner)}"
    return _WORDS.get(kind := schema.get("type", "anything"), kind)


def _table(heading: str, schema: dict[str, Any], known: frozenset[str] = frozenset()) -> Iterator[str]:
    rows, unexplained = [], "As in MCP." * (schema.get("title") in _FROM_MCP)
    for key, field in schema.get("properties", {}).items():
        default = (
            "" if field.get("default") in (None, "", [], {}) or "$ref" in field else f"`{json.dumps(field['default'])}`"
        )
        cells = (f"`{key}`", _type(field), "required" if key in schema.get("required", ()) else default)
        meaning = " ".join(field.get("description", unexplained).split()).replace("|", r"\|")
        rows += [f"| {' | '.join(cells)} | {meaning} |"] * (key not in known)
    if rows:
        yield "\n".join([f"{heading}\n", "| key | takes | default | meaning |", "| --- | --- | --- | --- |", *rows, ""])


def _schema(model: type[BaseModel]) -> dict[str, Any]:
    return model.model_json_schema(schema_generator=Described)


def world_reference() -> str:
    plugins, world = installed_plugins(), _schema(World)
    parts, named = [_INTRO, *_table("## World", world)], dict(world["$defs"])
    for word, base, kinds in (("fault", Fault, plugins.faults), ("check", Check, plugins.checks)):
        shared = frozenset(field.alias or name for name, field in base.model_fields.items())
        parts += _table(f"## Every {word}", _schema(base))
        for kind, model in sorted(kinds.items()):
            parts += _table(f"### The {word} `{kind}`", schema := _schema(model), shared)
            named |= schema.get("$defs", {})
    for name, domain in sorted(plugins.domains.items()):
        parts += _table(f"## Options of the domain `{name}`", schema := _schema(domain.options))
        named |= schema.get("$defs", {})
    return "\n".join([*parts, *(part for name, schema in named.items() for part in _table(f"## {name}", schema))])
