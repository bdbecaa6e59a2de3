"""Helpers for the file tools that code answers from the simulated tree."""

import posixpath
import re
import unicodedata
from collections.abc import Callable, Iterator
from itertools import takewhile

from aw_bridge.plugin import JSON, File, Files, UnknownError, error_result, text_result

_PUNCTUATION = " _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$"
_NODE_MESSAGES = {
    "ENOENT": "no such file or directory",
    "ENOTDIR": "not a directory",
    "EISDIR": "illegal operation on a directory",
    "EEXIST": "file already exists",
    "EINVAL": "invalid argument",
    "ENAMETOOLONG": "name too long",
}


class ToolError(Exception):
    """The real tool would fail, with this message."""


def result_of(run: Callable[[], str | JSON]) -> JSON:
    """Run a file tool, and return its text or its ToolError as an MCP result."""
    try:
        answer = run()
    except ToolError as error:
        return error_result(str(error))
    return text_result(answer) if isinstance(answer, str) else answer


def node_error(code: str, operation: str, *paths: str) -> str:
    """Return Node's message for a failed system call."""
    named = " -> ".join(f"'{path}'" for path in paths)
    return f"{code}: {_NODE_MESSAGES[code]}, {operation} {named}".rstrip()


def locale_sort_key(name: str) -> tuple[list[tuple[int, str]], str, list[bool]]:
    """Return a sort key like JavaScript's localeCompare: punctuation first, and accents and then case break ties."""
    accented = unicodedata.normalize("NFD", name.lower())
    letters = [char for char in accented if not unicodedata.combining(char)]
    ranks = [(_PUNCTUATION.index(char) if char in _PUNCTUATION else 99, char) for char in letters]
    return ranks, accented, [char.isupper() for char in name]


def walk(files: Files, folder: str, skip: Callable[[File], bool] = lambda _: False) -> Iterator[File]:
    """Yield everything below a folder, depth first. Raises UnknownError on reaching a part that is not known."""
    for file in files.children(folder):
        if not skip(file):
            yield file
            if file.is_folder:
                yield from walk(files, file.path, skip)


def exists_if_known(files: Files, path: str) -> bool | None:
    """Return whether a path exists, or None if that is not known."""
    try:
        return files.exists(path)
    except UnknownError:
        return None


def last_known_in(files: Files, folder: str) -> list[File]:
    """Return a folder's direct children, as they were last known."""
    folder = files.resolve(folder)
    return list(takewhile(lambda file: posixpath.dirname(file.path) == folder, files.last_known_below(folder)))


def lines_of(text: str) -> list[str]:
    """Split a text into lines that keep their endings. Unlike with `splitlines`, only a line feed ends a line."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def relative(file: File, folder: str) -> str:
    """Return a file's path relative to `folder`."""
    return posixpath.relpath(file.path, folder)
