"""Writing what was learnt into a world file, while keeping its comments and order."""

import re
from collections.abc import Sequence
from functools import cache, partial
from itertools import chain, count
from pathlib import Path
from typing import Any

from ruamel.yaml.scalarstring import DoubleQuotedScalarString, LiteralScalarString

from aw_bridge.authoring.from_recordings.lessons import Lessons
from aw_bridge.authoring.from_recordings.reads import Read
from aw_bridge.authoring.from_recordings.undo import Undo
from aw_bridge.authoring.world_writer import editable_entry, editing, file_beside
from aw_bridge.engine.extension.plugins import installed_plugins
from aw_bridge.engine.loading.records import state_digest, true_reads
from aw_bridge.engine.loading.world_file import load_with_named_paths
from aw_bridge.engine.world.server import Example
from aw_bridge.engine.world.table import Table
from aw_bridge.engine.world.world import World
from aw_bridge.util.documents.json_lines import as_line
from aw_bridge.util.documents.text import marked_encoding, read_text, user_path
from aw_bridge.util.errors import InputError
from aw_bridge.util.values import JSON, to_json

_FITS_A_BLOCK = re.compile(r"\S(?:[^\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]*\S)?\n?")
_PLAIN = re.compile(r"[A-Za-z/][\w ./,()-]*[\w./)]")
_MAX_INLINE_CHARS = 2000
_YAML_KEYWORDS = {"null", "true", "false", "yes", "no", "on", "off"}


def write_lessons(path: Path, lessons: Lessons, undo: Undo) -> None:
    """Add the lessons to the world file, and write its programs and its large tables beside it."""
    undo.remember(path)
    with editing(path) as world:
        servers = world["servers"]
        for name, (old, new) in lessons.programs.items():
            _write_program(path, servers, name, old, new, undo)
        for name, keys in lessons.keys.items():
            servers[name].update(_styled(keys))
        for name, changes in lessons.changes.items():
            _get_or_add(servers[name], "changes", {}).update(_styled(changes))
        for name, refusals in lessons.refusals.items():
            _get_or_add(servers[name], "refusals", {}).update(_styled(refusals))
        for name, examples in lessons.examples.items():
            _get_or_add(servers[name], "examples", []).extend(_styled(_as_written(e)) for e in examples)
        state = lessons.state.model_dump(exclude_defaults=True, exclude={"records"})
        records = {name: _inline_or_file(path, table, undo) for name, table in lessons.state.tables.items()}
        for key, value in (({"records": records} if records else {}) | state).items():
            part = _get_or_add(_get_or_add(world, "state", {}), key, type(value)())
            (part.update if isinstance(value, dict) else part.extend)(_styled(value))
        if lessons.sources:
            listed = _get_or_add(world, "learnt_from", [])
            listed.extend(_styled([source for source in lessons.sources if source not in listed]))


def _write_program(world: Path, servers: JSON, name: str, old: str | None, new: str, undo: Undo) -> None:
    """Replace a program's text `old` with `new`, in its own encoding and line endings."""
    entry = editable_entry(servers, name)
    if not (program := entry.get("program")):
        undo.write(file := _free(file_beside(world, servers, name, ".py")), new.encode())
        entry["program"] = file.name
    elif not isinstance(program, str):
        program["source"] = _styled(new)
    else:
        text = read_text(file := world.parent / user_path(program))
        if text.replace("\r\n", "\n") != old:
            raise InputError(f"{file} was edited while aw-bridge was learning, so nothing was written. Run this again.")
        newline, encoding = "\r\n" if "\r\n" in text else "\n", marked_encoding(file.read_bytes()) or "utf-8"
        undo.write(file, new.replace("\n", newline).encode(encoding))


def _inline_or_file(world: Path, table: Table, undo: Undo) -> Any:
    """Return a small table as it is. Write a larger one to a file beside the world, and return the file's name."""
    if table.flaw or table.chars <= _MAX_INLINE_CHARS:
        return table.collection
    if table.is_list:
        text = "[\n" + ",\n".join(map(to_json, table.collection)) + "\n]\n"
    else:
        text = "{\n" + ",\n".join(f"{to_json(key)}: {to_json(row)}" for key, row in table.collection.items()) + "\n}\n"
    slug = re.sub(r"[^A-Za-z0-9_-]+", "_", table.name)[:50]
    undo.write(file := _free(world.with_name(f"{world.stem}.{slug}.json")), text.encode())
    return file.name


def _free(path: Path) -> Path:
    """Return the path, with a number in it if a file of that name exists."""
    numbered = (path.with_stem(f"{path.stem}-{number}") for number in count(2))
    return next(each for each in chain([path], numbered) if not each.exists())


def write_reads(path: Path, before: World, new: Sequence[Read], undo: Undo) -> None:
    """Write each server's recorded reads to a file beside the world.

    Call this after `write_lessons`, since a read is tied to a digest of the current state. `before` is the world
    without the lessons.
    """
    if not (new or any(server.reads for server in before.servers.values())):
        return
    world, named = load_with_named_paths(path, installed_plugins())
    files = {each.location[1]: each.name for each in named if each.location[::2] == ("servers", "reads")}
    digest = cache(partial(state_digest, world))
    with editing(path) as written:
        for name, server in before.servers.items():
            still_true = {id(read) for read in true_reads(before, server) if read.state}
            reads = [r.model_copy(update={"state": digest(r.task)}) if id(r) in still_true else r for r in server.reads]
            reads += [
                each.read.model_copy(update={"state": digest(each.read.task)}) for each in new if each.server == name
            ]
            if reads == server.reads:
                continue
            if not files.get(name, "").endswith(".jsonl"):
                files[name] = file_beside(path, world.servers, name, ".reads.jsonl").name
                written["servers"][name]["reads"] = files[name]
            lines = (as_line(read.model_dump(exclude_defaults=True)) for read in reads)
            undo.write(path.parent / user_path(files[name]), "".join(lines).encode())


def _as_written(example: Example) -> JSON:
    values = example.model_dump(exclude_defaults=True)
    return {
        key: values[key]
        for key in ("tool", "arguments", "given", "error", "observation", "split", "structured")
        if key in values
    }


def _get_or_add(parent: JSON, key: str, empty: Any) -> Any:
    """Return `parent[key]`, after setting it to `empty` if it is missing or blank."""
    if not parent.get(key):
        parent[key] = empty
    return parent[key]


def _styled(value: Any) -> Any:
    """Style a value for YAML: multi-line text becomes a block, and text that could be misread is quoted."""
    if isinstance(value, dict):
        return {_as_key(key): _styled(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_styled(item) for item in value]
    if not isinstance(value, str) or (_PLAIN.fullmatch(value) and value.lower() not in _YAML_KEYWORDS):
        return value
    if "\n" in value and _FITS_A_BLOCK.fullmatch(value):
        return LiteralScalarString(value)
    return value if _suits_single_quotes(value) else DoubleQuotedScalarString(value)


def _as_key(key: str) -> str:
    return key if _PLAIN.fullmatch(key) or key.isidentifier() else DoubleQuotedScalarString(key)


def _suits_single_quotes(text: str) -> bool:
    """Whether the YAML writer can be left to single-quote the text, which saves escaping the quotes in JSON."""
    return '"' in text and text.isprintable()
