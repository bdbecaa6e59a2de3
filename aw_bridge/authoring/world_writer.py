"""Writing cloned servers into a world file, with a file of lists beside it for each."""

import logging
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any

from ruamel.yaml.scalarstring import LiteralScalarString

from aw_bridge.engine.loading.world_parts import JSON_SUFFIXES, LISTS, plain
from aw_bridge.engine.world.mcp_schema import Listed
from aw_bridge.engine.world.server import Server
from aw_bridge.engine.world.world import WORLD_VERSION, World
from aw_bridge.util.documents.base import Document
from aw_bridge.util.documents.json_document import JsonDocument
from aw_bridge.util.documents.json_editing import json_text, with_values
from aw_bridge.util.documents.text import read_text, refuse_overwrite, write_bytes, write_text
from aw_bridge.util.documents.yaml_document import YamlDocument
from aw_bridge.util.documents.yaml_editing import YamlEditor, is_shared, yaml_text
from aw_bridge.util.documents.yaml_numbers import spelled_in
from aw_bridge.util.errors import InputError
from aw_bridge.util.values import JSON, as_mapping, members
from aw_bridge.wiring.outputs import starts_with_mark

logger = logging.getLogger(__name__)
LISTS_SUFFIX = ".tools.json"
_ABOUT_KEYS = ("info", "capabilities", "instructions", "unchecked")
_DOMAIN_KEYS = ("roots", "empty", "screen", "options")  # users edit these, so a second clone leaves them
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
    """Write servers into a new or existing world file.

    In an existing world, only what cloning finds is replaced. Its state, tasks, examples and other servers stay.

    `fingerprints` also covers the servers that are left out. `folders` are real folders to snapshot. `database` is a
    server's name and the content of its SQLite file.
    """
    existing = _load_existing(path)
    world: JSON = existing.values if existing else {"version": WORLD_VERSION, "servers": {}}
    texts: dict[Path, str] = {}
    for name, file in _list_files(path, [*world["servers"], *servers]).items():
        if (server := servers.get(name)) is None:
            continue
        lists: dict[str, list[Listed]] = {key: getattr(server, key) for key in LISTS}
        lists = {key: items for key, items in lists.items() if items or key == "tools"}
        texts[file] = _json({LISTS[key]: [item.as_listed() for item in items] for key, items in lists.items()})
        if not (file.is_file() and file.read_bytes() == texts[file].encode()):
            refuse_overwrite(file, force)
            if file.exists() and not starts_with_mark(file, '"tools"'):
                raise InputError(f"{file} exists, and is no list of tools. Move it, or give the world another name.")
        found = dict.fromkeys(lists, file.name) | server.model_dump(include=set(_ABOUT_KEYS), exclude_defaults=True)
        entry = editable_entry(world["servers"], name, server.domain)
        stale = ({*LISTS, *_ABOUT_KEYS} - found.keys()) & set(entry)
        if stale and is_shared(entry):
            entry = world["servers"][name] = dict(entry)
        for key in stale:
            del entry[key]
        entry.update(found)
        if entry.get("domain", "mcp") == server.domain:
            for key, value in server.model_dump(include=set(_DOMAIN_KEYS), exclude_defaults=True).items():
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
    advice = "" if folders else _TASKS_ADVICE if database else _ADVICE
    texts[path] = existing.text() if existing else _json(world) if _is_json(path) else yaml_text(world) + advice
    for file, text in texts.items():
        write_text(file, text)


@contextmanager
def editing(path: Path, to: Path | None = None) -> Iterator[JSON]:
    """Yield a valid world file's values, and then write them back with the file's comments, or `to` another file."""
    file, to = _WorldText(path), to or path
    if _is_json(to) == _is_json(path):
        yield file.values
        write_text(to, file.text())
        return
    world = plain(file.document)
    for location, _, number in spelled_in(world):
        raise file.document.error(location, f"{number} can't be kept as it is typed in {to}. Write a .yaml file.")
    yield world
    write_text(to, _json(world) if _is_json(to) else yaml_text(world))


def stored_fingerprints(path: Path) -> dict[str, list[str]]:
    """Return the fingerprints in a world file by server, including left-out ones. The world need not be valid."""
    return _fingerprints(existing.values) if (existing := _load_existing(path)) else {}


def _fingerprints(world: JSON) -> dict[str, list[str]]:
    given = as_mapping(world.get("left_out")) | {
        name: as_mapping(entry).get("fingerprints") for name, entry in world["servers"].items()
    }
    return {name: list(map(str, known)) if isinstance(known, list) else [] for name, known in given.items()}


def _add_fingerprints(world: JSON, found: Mapping[str, list[str]]) -> None:
    """Add fingerprints to a world, so that each one names a single server.

    A server keeps its earlier fingerprints, since other agents may launch it in other ways.
    """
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
            editable_entry(world["servers"], name)["fingerprints"] = known
            left_out.pop(name, None)
    if left_out:
        world["left_out"] = left_out
    else:
        world.pop("left_out", None)


class _WorldText:
    """A world file that need not be valid. Change `values`, and `text()` gives the file with just those changes."""

    def __init__(self, path: Path) -> None:
        text = read_text(path)
        self._newline = "\r\n" if "\r\n" in text else "\n"
        text = text.replace("\r\n", "\n")
        # A YAML comment is attached to the value before it, so the advice would end up in the middle of new content.
        self._has_advice = text.endswith(_ADVICE)
        text = text.removesuffix(_ADVICE)
        self.document: Document
        self.values: Any
        self._render: Callable[[], str]
        if _is_json(path):
            self.document = document = JsonDocument(path, text)
            _refuse_unless_a_world(document)
            self.values = deepcopy(document.data)
            self._render = lambda: with_values(document, self.values)
        else:
            self.document = YamlDocument(path, text)
            _refuse_unless_a_world(self.document)
            editor = YamlEditor(self.document)
            self.values, self._render = editor.values, editor.text

    def text(self) -> str:
        advice = {"state": _STATE_ADVICE, "tasks": _TASKS_ADVICE} if self._has_advice else {}
        text = self._render() + "".join(words for key, words in advice.items() if key not in self.values)
        return text.replace("\n", self._newline)


def _refuse_unless_a_world(document: Document) -> None:
    """Raise InputError if the file is not a world. An MCP config may have `servers` too, and many files a `version`."""
    values = as_mapping(document.data)
    is_config = any(as_mapping(entry).keys() & {"command", "url"} for _, entry in members(values.get("servers")))
    has_our_keys = values.keys() & (World.model_fields.keys() - {"version"}) or values.keys() == {"version"}
    if is_config or not has_our_keys:
        raise InputError(f"{document.path} is no world, so it is not replaced. Choose another name, or delete it.")


def check_can_write_world(path: Path, force: bool) -> None:
    """Raise InputError unless the path is free, or holds a world that `force` allows us to update."""
    refuse_overwrite(path, force)
    _load_existing(path)


def _load_existing(path: Path) -> _WorldText | None:
    """Load the world at `path`, and make sure that `servers` is a mapping. Return None for a missing or empty file."""
    if not (path.exists() and read_text(path).strip()):
        return None
    file = _WorldText(path)
    file.values["servers"] = file.values.get("servers") or {}
    if not isinstance(file.values["servers"], dict):
        raise file.document.error(("servers",), "`servers` should be a mapping, so the world can't be updated.")
    return file


def editable_entry(servers: JSON, name: str, domain: str = "mcp") -> JSON:
    """Return a server's entry for editing. An entry that is a YAML alias of another server's is copied first."""
    entry = servers.get(name)
    if not isinstance(entry, dict):
        servers[name] = {"domain": domain}
    elif sum(other is entry for other in servers.values()) > 1:
        servers[name] = dict(entry)
    return as_mapping(servers[name])


def file_beside(world: Path, servers: Iterable[str], server: str, suffix: str) -> Path:
    """Return the path of a file that belongs to one of a world's servers."""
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


def _is_json(path: Path) -> bool:
    return path.suffix.lower() in JSON_SUFFIXES


def _json(value: JSON) -> str:
    return json_text(value) + "\n"
