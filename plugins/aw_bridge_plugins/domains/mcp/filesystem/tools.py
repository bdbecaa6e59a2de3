"""The filesystem server's tools, and how a clone of it is recognised."""

import os
from collections.abc import Sequence
from pathlib import Path

from aw_bridge.plugin import JSON, Server
from aw_bridge_plugins.domains.common.tools import array, boolean, by_name, number, record, string, tool

_PATH = {"path": string()}
_PART = {"head": number("Only this many lines from the start."), "tail": number("Only this many lines from the end.")}
_EXCLUDE = {"excludePatterns": array(string(), "Globs of paths to leave out.")}
TOOLS = by_name(
    tool("read_file", "Read a text file. An older name for read_text_file.", _PATH, _PART, reads=True),
    tool("read_text_file", "Read a text file.", _PATH, _PART, reads=True),
    tool("read_media_file", "Read a file as base64, with its media type.", _PATH, reads=True),
    tool("read_multiple_files", "Read several text files.", {"paths": array(string(), minItems=1)}, reads=True),
    tool("write_file", "Create a file, or replace its content.", _PATH | {"content": string()}),
    tool(
        "edit_file",
        "Replace pieces of a text file, and show the change as a diff.",
        _PATH | {"edits": array(record({"oldText": string(), "newText": string()}))},
        {"dryRun": boolean("Show the diff, and change nothing.")},
    ),
    tool("create_directory", "Make a folder, and any that lead to it.", _PATH),
    tool("list_directory", "List a folder, with [FILE] or [DIR] before each name.", _PATH, reads=True),
    tool(
        "list_directory_with_sizes",
        "List a folder, with the size of each file.",
        _PATH,
        {"sortBy": string(enum=["name", "size"])},
        reads=True,
    ),
    tool("directory_tree", "Show all that is below a folder, as JSON.", _PATH, _EXCLUDE, reads=True),
    tool("move_file", "Move or rename a file or a folder.", {"source": string(), "destination": string()}),
    tool(
        "search_files",
        "Find the paths below a folder that match a glob, such as **/*.md.",
        _PATH | {"pattern": string()},
        _EXCLUDE,
        reads=True,
    ),
    tool("get_file_info", "Show the size, times and permissions of a file or a folder.", _PATH, reads=True),
    tool("list_allowed_directories", "List the folders that this server may use.", {}, reads=True),
)
READERS = ("read_file", "read_text_file")
_SIGNATURE = {"read_multiple_files", "write_file", "edit_file", "directory_tree", "list_allowed_directories"}


def is_filesystem(server: Server) -> bool:
    """Whether a server is the official filesystem server, going by its options or else by its name and its tools."""
    if (setting := server.options.get("filesystem")) is not None:
        return setting is True
    return server.info.get("name") == "secure-filesystem-server" or server.tools_by_name.keys() >= _SIGNATURE


def cloned_keys(command: Sequence[str], cwd: Path) -> JSON:
    """Return the world-file keys for a clone of a real server. Its roots are the folders that its command ends with."""
    named = [i for i, word in enumerate(command) if "filesystem" in word and not (cwd / word).is_dir()]
    words = command[named[-1] + 1 :] if named else command[1:]
    folders = [cwd / os.path.expanduser(word) for word in words if word and not word.startswith("-")]  # noqa: PTH111
    # In a container, the folders are not this machine's.
    is_local = not command or Path(command[0]).stem not in ("docker", "podman")
    roots = [folder for folder in folders if folder.is_dir() or not is_local]
    keys: JSON = {"roots": [path for root in roots if (path := root.as_posix()).startswith("/")]}
    return keys | {"empty": bool(roots) and is_local and not any(any(root.iterdir()) for root in roots)}
