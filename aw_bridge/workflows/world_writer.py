"""Writing cloned servers into a world file, with a file of lists beside it for each."""

import io
import json
import logging
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.scalarstring import LiteralScalarString

from aw_bridge.engine.documents.json_document import JsonDocument
from aw_bridge.engine.documents.text import read_text, refuse_overwrite, write_bytes, write_text
from aw_bridge.engine.errors import InputError
from aw_bridge.engine.listed import Listed
from aw_bridge.engine.values import JSON, as_mapping
from aw_bridge.engine.world import WORLD_VERSION, Server
from aw_bridge.engine.world_parts import JSON_SUFFIXES, LISTS, plain, read_document

logger = logging.getLogger(__name__)
LISTS_SUFFIX = ".tools.json"
_ABOUT = ("info", "instructions", "unchecked")
_RECOGNISED = ("roots", "empty", "screen", "options")  # users edit these, so a second clone leaves them
_STATE_ADVICE = """
# The more the world model is told about the start, the less it has to invent. For example:
#
# state:
#   notes: Today is 2026-03-02. Only delivered orders can be refunded.
#   files: {/app/main.py: "print('hi')\\n"}
#   records: {orders: [{id: B7, status: delivered, total: 99.0}]}
# instructions: List endpoints return at most 20 items.
#
# A server's `program: FILE.py` answers its tools exactly, from those records. For the tools that are left to the model,
# give the server `examples`, or let `aw-bridge record` collect some.
#"""
_TASKS_ADVICE = """
# `aw-bridge run` plays each task, and scores it by its checks:
#
# tasks:
#   - id: refund
#     prompt: Refund order B7.
#     checks:
#       - {kind: called, tool: refund_order, times: 1}
#       - {kind: answer, contains: "99"}
"""
_ADVICE = _STATE_ADVICE + _TASKS_ADVICE


def write_world(
    path: Path,
    servers: Mapping[str, Server],
    fingerprints: Mapping[str, list[str]],
    folders: Sequence[str],
    force: bool,
    database: tuple[str, bytes] | None = None,
) -> None:
    """In a world that exists, only what cloning finds is replaced: state, tasks, examples and other servers stay.

    `fingerprints` also has those of servers that are left out. `folders` are real folders to snapshot. `database`
    is a server's name and the content of its SQLite file.
    """
    is_json = path.suffix.lower() in JSON_SUFFIXES
    existing = _existing(path, is_json)
    world = existing or {"version": WORLD_VERSION, "servers": {}}
    texts: dict[Path, str] = {}
    for name, file in _list_files(path, [*world["servers"], *servers]).items():
        if (server := servers.get(name)) is None:
            continue
        lists: dict[str, list[Listed]] = {key: getattr(server, key) for key in LISTS}
        lists = {key: items for key, items in lists.items() if items or key == "tools"}
        texts[file] = _json({LISTS[key]: [item.as_listed() for item in items] for key, items in lists.items()})
        if not (file.is_file() and file.read_bytes() == texts[file].encode()):
            refuse_overwrite(file, force)
        found = dict.fromkeys(lists, file.name) | server.model_dump(include=set(_ABOUT), exclude_defaults=True)
        entry = world["servers"].setdefault(name, {"domain": server.domain})
        for key in {*LISTS, *_ABOUT} - found.keys():
            entry.pop(key, None)
        entry.update(found)
        if entry.get("domain", "mcp") == server.domain:
            for key, value in server.model_dump(include=set(_RECOGNISED), exclude_defaults=True).items():
                entry.setdefault(key, LiteralScalarString(value) if key == "screen" else value)
    _add_fingerprints(world, fingerprints)
    for folder in folders:
        state = world["state"] = world.get("state") or {}
        state["folders"] = state.get("folders") or {}
        state["folders"].setdefault(folder, folder)
    if database and not as_mapping(world.get("state")).get("sql"):
        refuse_overwrite(copy := file_beside(path, world["servers"], database[0], ".db"), force)
        write_bytes(copy, database[1], 0o600)
        world["state"] = world.get("state") or {}
        world["state"]["sql"] = copy.name
        logger.warning("Episodes start from %s, a copy of the real database. Read it before you share it.", copy)
    advice = "" if existing or folders else _TASKS_ADVICE if database else _ADVICE
    texts[path] = _json(world) if is_json else _dump(world) + advice
    for file, text in texts.items():
        write_text(file, text)


@contextmanager
def editing(path: Path, to: Path | None = None) -> Iterator[JSON]:
    """A valid world file's values, which are written back, or `to` another file, with its comments."""
    is_json, to_json = (file.suffix.lower() in JSON_SUFFIXES for file in (path, to or path))
    # Comments cling to the value before them, and this one would end up among whatever is added.
    has_advice = (text := read_text(path).replace("\r\n", "\n")).endswith(_ADVICE)
    if (world := _parsed(path, text.removesuffix(_ADVICE), is_json)) is None:
        raise InputError(f"{path} can't be updated: each of its servers needs at least one key, such as `domain`.")
    if to_json and not is_json:
        world = plain(read_document(path))  # as a world reads them: 01234 and dates stay text
    yield world
    advice = (_STATE_ADVICE * ("state" not in world) + _TASKS_ADVICE * ("tasks" not in world)) * has_advice
    write_text(to or path, _json(world) if to_json else _dump(world) + advice)


def stored_fingerprints(path: Path) -> dict[str, list[str]]:
    """By server, also for those that are left out, in a world that need not be valid."""
    return _fingerprints(_existing(path, path.suffix.lower() in JSON_SUFFIXES) or {"servers": {}})


def _fingerprints(world: JSON) -> dict[str, list[str]]:
    given = as_mapping(world.get("left_out")) | {
        name: entry.get("fingerprints") for name, entry in world["servers"].items()
    }
    return {name: list(map(str, known)) if isinstance(known, list) else [] for name, known in given.items()}


def _add_fingerprints(world: JSON, found: Mapping[str, list[str]]) -> None:
    """A server keeps those that it had, since other agents may launch it in other ways. Each names one server."""
    new = {fingerprint for known in found.values() for fingerprint in known}
    left_out = as_mapping(world.get("left_out"))
    stored = _fingerprints(world)
    for name in {**stored, **found}:
        old = stored.get(name, [])
        known = [*(fingerprint for fingerprint in old if fingerprint not in new), *found.get(name, ())]
        if old and not known:
            logger.warning("`run` now takes the server %r for one of those just cloned. Remove one of the two.", name)
        if name not in world["servers"]:
            left_out[name] = known
        elif known != old:
            world["servers"][name]["fingerprints"] = known
            left_out.pop(name, None)
    world.pop("left_out", None)
    if left_out:
        world["left_out"] = left_out


def _existing(path: Path, is_json: bool) -> Any:
    """The world at `path`, or None if the file is missing or is something else."""
    return _parsed(path, read_text(path), is_json) if path.exists() else None


def _parsed(path: Path, text: str, is_json: bool) -> Any:
    if not text.strip():
        return None
    try:
        world = JsonDocument(path, text).data if is_json else _yaml().load(text.replace("\r\n", "\n"))
    except (YAMLError, ValueError):
        raise InputError(f"{path} is not valid YAML, so it can't be updated. Fix it or delete it.") from None
    servers = world.get("servers") if isinstance(world, dict) else None
    is_world = isinstance(servers, dict) and all(isinstance(server, dict) for server in servers.values())
    return world if is_world else None


def file_beside(world: Path, servers: Iterable[str], server: str, suffix: str) -> Path:
    """The name of a file that belongs to one of a world's servers."""
    lists = _list_files(world, servers)[server]
    return lists.with_name(lists.name.removesuffix(LISTS_SUFFIX) + suffix)


def _list_files(world: Path, names: Iterable[str]) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for name in dict.fromkeys(names):
        slug = re.sub(r"[^\w-]+", "_", str(name).lower())[:50]
        while (file := world.with_name(f"{world.stem}.{slug}{LISTS_SUFFIX}")) in files.values():
            slug += "_"
        files[name] = file
    return files


def _json(value: JSON) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False) + "\n"


def _yaml() -> YAML:
    yaml = YAML()
    yaml.preserve_quotes = True
    yaml.indent(sequence=4, offset=2)
    yaml.width = 2**30  # a folded line is harder to edit and to compare
    return yaml


def _dump(value: JSON) -> str:
    text = io.StringIO()
    _yaml().dump(value, text)
    return text.getvalue()
