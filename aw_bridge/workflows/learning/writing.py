"""Writing what was learnt into a world file, whose comments and order stay."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ruamel.yaml.scalarstring import DoubleQuotedScalarString, LiteralScalarString

from aw_bridge.engine.values import JSON
from aw_bridge.engine.world import Example, State
from aw_bridge.workflows.world_writer import editing

_FITS_A_BLOCK = re.compile(r"\S(?:[^\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]*\S)?\n?")
_PLAIN = re.compile(r"[A-Za-z/][\w ./,()-]*[\w./)]")
_WORDS_OF_YAML = {"null", "true", "false", "yes", "no", "on", "off"}


@dataclass(frozen=True)
class Lessons:
    state: State
    examples: dict[str, list[Example]] = field(default_factory=dict)
    refusals: dict[str, dict[str, str]] = field(default_factory=dict)
    lenient: list[str] = field(default_factory=list)
    sources: list[str] = field(default_factory=list)


def write_lessons(path: Path, lessons: Lessons) -> None:
    with editing(path) as world:
        for name in lessons.lenient:
            world["servers"][name]["lenient"] = True
        for name, refusals in lessons.refusals.items():
            _part(world["servers"][name], "refusals", {}).update(_readable(refusals))
        for name, examples in lessons.examples.items():
            _part(world["servers"][name], "examples", []).extend(_readable(_as_written(e)) for e in examples)
        for key, value in lessons.state.model_dump(exclude_defaults=True).items():
            part = _part(_part(world, "state", {}), key, type(value)())
            (part.update if isinstance(value, dict) else part.extend)(_readable(value))
        if lessons.sources:
            listed = _part(world, "learnt_from", [])
            listed.extend(_readable([source for source in lessons.sources if source not in listed]))


def _as_written(example: Example) -> JSON:
    values = example.model_dump(exclude_defaults=True)
    return {
        key: values[key]
        for key in ("tool", "arguments", "given", "error", "observation", "structured")
        if key in values
    }


def _part(parent: JSON, key: str, empty: Any) -> Any:
    if not parent.get(key):
        parent[key] = empty
    return parent[key]


def _readable(value: Any) -> Any:
    """Text of several lines becomes a block, and any that YAML could take for something else is quoted."""
    if isinstance(value, dict):
        return {_as_key(key): _readable(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_readable(item) for item in value]
    if not isinstance(value, str) or (_PLAIN.fullmatch(value) and value.lower() not in _WORDS_OF_YAML):
        return value
    if "\n" in value and _FITS_A_BLOCK.fullmatch(value):
        return LiteralScalarString(value)
    return value if _is_one_quiet_line(value) else DoubleQuotedScalarString(value)


def _as_key(key: str) -> str:
    return key if _PLAIN.fullmatch(key) or key.isidentifier() else DoubleQuotedScalarString(key)


def _is_one_quiet_line(text: str) -> bool:
    """The writer puts such a line in single quotes if it needs any, which spares JSON its backslashes."""
    return '"' in text and text.isprintable()
