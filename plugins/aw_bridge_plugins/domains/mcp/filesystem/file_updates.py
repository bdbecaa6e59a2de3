"""Keeping the file tree in step with what the model answered in the filesystem server's place."""

import json
import posixpath
import re
from contextlib import suppress
from typing import Any

from aw_bridge.plugin import JSON, Answer, Call, Files, Known, UnknownError, UnusableReplyError, result_text
from aw_bridge_plugins.domains.common.file_tools import ToolError, result_of
from aw_bridge_plugins.domains.common.file_updates import (
    aimed_at,
    answered,
    confirmed_result,
    is_confirmed,
    last_result,
    learn_missing,
    learn_names,
    learn_text,
    note_edit,
    says_unchanged,
    taken_in,
)
from aw_bridge_plugins.domains.mcp.filesystem.server import Filesystem
from aw_bridge_plugins.domains.mcp.filesystem.tools import READERS

_FINDERS = ("list_directory", "list_directory_with_sizes", "directory_tree", "search_files")
_OF_FILES = ("read_multiple_files", "get_file_info")
_EDITS = ("write_file", "edit_file", "create_directory", "move_file")
_ENTRY = re.compile(r"\[(FILE|DIR)\] (.+)")
_SIZE = re.compile(r"(?: \d[\d.]* [KMGT]?B)?\Z")
_NOT_FOUND = re.compile(r"ENOENT|no such file|not found|does not exist", re.IGNORECASE)


def learnt(call: Call, result: JSON, known: Known) -> JSON | Answer:
    server = Filesystem(known)
    with suppress(ToolError):
        is_read = call.tool.name in READERS
        if is_read and is_confirmed(known.files, server.locate(call.arguments["path"]), result_text(result)):
            return answered(lambda: server.result(call))
    if call.tool.name in (*_FINDERS, *_OF_FILES) and says_unchanged(result_text(result)):
        return confirmed_result(call, last_known_result(call, known), known)

    def learn() -> None:
        with suppress(ToolError):
            _learn(call, result, server, known)

    return taken_in(call, result, known, lambda: server.result(call), learn, is_edit=call.tool.name in _EDITS)


def last_known_result(call: Call, known: Known) -> JSON | None:
    paths = call.arguments.get("paths") or [call.arguments.get("path")]
    if call.tool.name not in _FINDERS and (call.tool.name not in _OF_FILES or any(aimed_at(p, known) for p in paths)):
        return None
    return last_result(paths[0], known, lambda scratch: result_of(lambda: Filesystem(scratch).run(call)))


def _learn(call: Call, result: JSON, server: Filesystem, known: Known) -> None:
    name, given, text, files = call.tool.name, call.arguments, result_text(result), known.files
    path = server.locate(given.get("path") or given.get("source") or ".")
    if result["isError"]:
        if _NOT_FOUND.search(text) and name.startswith(("read_", "list_", "directory_", "get_")) and "path" in given:
            learn_missing(files, path)
    elif name in READERS and not (given.get("head") or given.get("tail")):
        learn_text(files, path, text)
    elif name == "read_multiple_files":
        _learn_several(given["paths"], text, server, files)
    elif name in ("list_directory", "list_directory_with_sizes"):
        learn_names(path, _names(text, with_sizes=name != "list_directory"), known)
    elif name == "directory_tree" and not given.get("excludePatterns"):
        with suppress(ValueError, TypeError, KeyError, RecursionError):
            _learn_tree(json.loads(text), path, path, known)
    elif name == "edit_file" and not given.get("dryRun"):
        note_edit(path, known, lambda scratch: Filesystem(scratch).run(call))
    elif name == "move_file":
        _learn_move(path, server.locate(given["destination"]), files)
    elif name in ("write_file", "create_directory"):
        files.remove(path)  # so the other kind of thing, which was last known there, had gone
        with suppress(UnknownError, OSError):
            files.make_folder(posixpath.dirname(path))
            server.run(call)


def _names(text: str, *, with_sizes: bool) -> list[str]:
    lines = [line for line in text.splitlines() if line.strip() and not line.startswith(("Total: ", "Combined size: "))]
    entries = [entry for line in lines if (entry := _ENTRY.fullmatch(line.strip()))]
    if len(entries) < len(lines):
        raise UnusableReplyError("each line of a folder's list starts with [FILE] or [DIR]")
    return [
        (_SIZE.sub("", name).rstrip() if with_sizes else name).rstrip("/") + "/" * (kind == "DIR")
        for kind, name in map(re.Match.groups, entries)
    ]


def _learn_several(paths: list[str], text: str, server: Filesystem, files: Files) -> None:
    parts = text.split("\n---\n")
    for path, part in zip(paths, parts, strict=True) if len(parts) == len(paths) else ():
        if part.startswith(f"{path}:\n"):
            with suppress(ToolError):
                learn_text(files, server.locate(path), part.removeprefix(f"{path}:\n").removesuffix("\n"))


def _learn_tree(entries: Any, folder: str, top: str, known: Known) -> None:
    learn_names(folder, [entry["name"] + "/" * (entry["type"] == "directory") for entry in entries], known, top)
    listed = {entry["name"]: entry["children"] for entry in entries if entry["type"] == "directory"}
    with suppress(UnknownError):
        for file in known.files.children(folder):
            if file.is_folder and file.name in listed:
                _learn_tree(listed[file.name], file.path, top, known)


def _learn_move(source: str, target: str, files: Files) -> None:
    files.remove(target)
    with suppress(UnknownError, OSError):
        files.make_folder(posixpath.dirname(target))
        files.move(source, target)
        return
    files.guess_copy(source, target)
    files.forget(target)
    files.remove(source)
