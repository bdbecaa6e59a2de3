"""Updates of the file tree from what the model answered for the filesystem server."""

import json
import posixpath
import re
from contextlib import suppress
from functools import partial
from typing import Any

from aw_bridge.plugin import JSON, Answer, Call, Files, Known, UnknownError, UnusableReplyError, result_text
from aw_bridge_plugins.domains.common import file_updates as updates
from aw_bridge_plugins.domains.common.file_tools import ToolError, result_of
from aw_bridge_plugins.domains.mcp.filesystem.server import Filesystem
from aw_bridge_plugins.domains.mcp.filesystem.tools import READERS

_FINDERS = ("list_directory", "list_directory_with_sizes", "directory_tree", "search_files")
_FILE_QUERIES = ("read_multiple_files", "get_file_info")
_EDITS = ("write_file", "edit_file", "create_directory", "move_file")
_ENTRY = re.compile(r"\[(FILE|DIR)\] (.+)")
_SIZE = re.compile(r"(?: \d[\d.]* [KMGT]?B)?\Z")
_NOT_FOUND = re.compile(r"ENOENT|no such file|not found|does not exist", re.IGNORECASE)


def read_result(call: Call, result: JSON, known: Known) -> JSON | Answer:
    """Update the tree from the model's result for a call, and return the result for the agent."""
    server, text = Filesystem(known), result_text(result)
    exact = partial(server.result, call)
    if call.tool.name in READERS:
        with suppress(ToolError):
            if answer := updates.confirmed_read(known.files, server.locate(call.arguments["path"]), text, exact):
                return answer
    if call.tool.name in (*_FINDERS, *_FILE_QUERIES) and updates.says_unchanged(text):
        return updates.confirmed_search(call, last_known_result(call, known), known)

    def learn() -> None:
        with suppress(ToolError):
            _learn(call, result, server, known)

    return updates.absorb_result(call, result, known, exact, learn, is_edit=call.tool.name in _EDITS)


def last_known_result(call: Call, known: Known) -> JSON | None:
    """Return what a listing, a search or a look at untouched files would give if nothing had changed, or None."""
    paths = call.arguments.get("paths") or [call.arguments.get("path")]
    reads_untouched = call.tool.name in _FILE_QUERIES and not any(updates.steps_naming(path, known) for path in paths)
    if call.tool.name not in _FINDERS and not reads_untouched:
        return None
    return updates.unchanged_result(paths[0], known, lambda scratch: result_of(lambda: Filesystem(scratch).run(call)))


def _learn(call: Call, result: JSON, server: Filesystem, known: Known) -> None:
    name, args, text, files = call.tool.name, call.arguments, result_text(result), known.files
    path = server.locate(args.get("path") or args.get("source") or ".")
    if result["isError"]:
        if _NOT_FOUND.search(text) and name.startswith(("read_", "list_", "directory_", "get_")) and "path" in args:
            updates.learn_missing(files, path)
    elif name in READERS and not (args.get("head") or args.get("tail")):
        updates.learn_text(files, path, text)
    elif name == "read_multiple_files":
        _learn_several(args["paths"], text, server, files)
    elif name in ("list_directory", "list_directory_with_sizes"):
        updates.learn_names(path, _parse_listing(text, with_sizes=name != "list_directory"), known)
    elif name == "directory_tree" and not args.get("excludePatterns"):
        with suppress(ValueError, TypeError, KeyError, RecursionError):
            _learn_tree(json.loads(text), path, path, known)
    elif name == "edit_file" and not args.get("dryRun"):
        updates.note_edit(path, known, lambda scratch: Filesystem(scratch).run(call))
    elif name == "move_file":
        _learn_move(path, server.locate(args["destination"]), files)
    elif name in ("write_file", "create_directory"):
        files.remove(path)  # it succeeded, so whatever was last known there was no longer in the way
        with suppress(UnknownError, OSError):
            files.make_folder(posixpath.dirname(path))
            server.run(call)


def _parse_listing(text: str, *, with_sizes: bool) -> list[str]:
    lines = [line for line in text.splitlines() if line.strip() and not line.startswith(("Total: ", "Combined size: "))]
    entries = [entry for line in lines if (entry := _ENTRY.fullmatch(line.strip()))]
    if len(entries) < len(lines):
        raise UnusableReplyError("each line of a folder's list starts with [FILE] or [DIR]")
    return [
        (_SIZE.sub("", name).rstrip() if with_sizes else name).rstrip("/") + ("/" if kind == "DIR" else "")
        for kind, name in map(re.Match.groups, entries)
    ]


def _learn_several(paths: list[str], text: str, server: Filesystem, files: Files) -> None:
    parts = text.split("\n---\n")
    for path, part in zip(paths, parts, strict=True) if len(parts) == len(paths) else ():
        if part.startswith(f"{path}:\n"):
            with suppress(ToolError):
                updates.learn_text(files, server.locate(path), part.removeprefix(f"{path}:\n").removesuffix("\n"))


def _learn_tree(entries: Any, folder: str, top: str, known: Known) -> None:
    names = [entry["name"] + ("/" if entry["type"] == "directory" else "") for entry in entries]
    updates.learn_names(folder, names, known, top)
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
