"""Writing what was learnt into a world file, whose comments and order stay."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any

from ruamel.yaml.scalarstring import DoubleQuotedScalarString, LiteralScalarString

from aw_bridge.authoring.from_recordings.reads import Read
from aw_bridge.authoring.world_writer import editing, file_beside
from aw_bridge.engine.extension.plugins import installed_plugins
from aw_bridge.engine.loading.records import state_digest, true_reads
from aw_bridge.engine.loading.world_file import load_with_named_paths
from aw_bridge.engine.world.world import Example, State, World
from aw_bridge.util.documents.json_lines import as_line
from aw_bridge.util.documents.text import user_path, write_text
from aw_bridge.util.values import JSON

_FITS_A_BLOCK = re.compile(r"\S(?:[^\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]*\S)?\n?")
_PLAIN = re.compile(r"[A-Za-z/][\w ./,()-]*[\w./)]")
_WORDS_OF_YAML = {"null", "true", "false", "yes", "no", "on", "off"}


@dataclass(frozen=True)
class Lessons:
    state: State
    examples: dict[str, list[Example]] = field(default_factory=dict)
    refusals: dict[str, dict[str, str]] = field(default_factory=dict)
    keys: dict[str, JSON] = field(default_factory=dict)
    """By server, keys with their new values."""
    sources: list[str] = field(default_factory=list)


def write_lessons(path: Path, lessons: Lessons) -> None:
    with editing(path) as world:
        for name, keys in lessons.keys.items():
            world["servers"][name].update(_readable(keys))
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


def write_reads(path: Path, before: World, new: Sequence[Read]) -> None:
    """After the lessons, since a read is tied to the state as it is now. `before` is the world without them."""
    if not (new or any(server.reads for server in before.servers.values())):
        return
    world, named = load_with_named_paths(path, installed_plugins())
    files = {each.location[1]: each.name for each in named if each.location[::2] == ("servers", "reads")}
    digest = cache(partial(state_digest, world))
    with editing(path) as written:
        for name, server in before.servers.items():
            true = {id(read) for read in true_reads(before, server) if read.state}
            reads = [r.model_copy(update={"state": digest(r.task)}) if id(r) in true else r for r in server.reads]
            reads += [
                each.read.model_copy(update={"state": digest(each.read.task)}) for each in new if each.server == name
            ]
            if reads == server.reads:
                continue
            if not files.get(name, "").endswith(".jsonl"):
                files[name] = file_beside(path, world.servers, name, ".reads.jsonl").name
                written["servers"][name]["reads"] = files[name]
            lines = (as_line(read.model_dump(exclude_defaults=True)) for read in reads)
            write_text(path.parent / user_path(files[name]), "".join(lines))


def _as_written(example: Example) -> JSON:
    values = example.model_dump(exclude_defaults=True)
    return {
        key: values[key]
        for key in ("tool", "arguments", "given", "error", "observation", "split", "structured")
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
