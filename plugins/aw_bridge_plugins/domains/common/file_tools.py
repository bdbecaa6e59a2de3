"""What the exact file tools of different servers have in common."""

import posixpath
import re
import unicodedata
from collections.abc import Callable, Iterator
from itertools import takewhile

from aw_bridge.plugin import JSON, File, Files, UnknownError, error_result, text_result

_PUNCTUATION = " _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$"
_NODE_WORDS = {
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
    try:
        answer = run()
    except ToolError as error:
        return error_result(str(error))
    return text_result(answer) if isinstance(answer, str) else answer


def node_error(code: str, operation: str, *paths: str) -> str:
    """A failed system call in Node's words."""
    named = " -> ".join(f"'{path}'" for path in paths)
    return f"{code}: {_NODE_WORDS[code]}, {operation} {named}".rstrip()


def in_locale_order(name: str) -> tuple[list[tuple[int, str]], str, list[bool]]:
    """A sort key like JavaScript's localeCompare: punctuation first, and accents and then case only break ties."""
    accented = unicodedata.normalize("NFD", name.lower())
    letters = [char for char in accented if not unicodedata.combining(char)]
    ranks = [(_PUNCTUATION.index(char) if char in _PUNCTUATION else 99, char) for char in letters]
    return ranks, accented, [char.isupper() for char in name]


def walk(files: Files, folder: str, skip: Callable[[File], bool] = lambda _: False) -> Iterator[File]:
    """All that is below a folder, depth first. Raises UnknownError on reaching a part that is not known."""
    for file in files.children(folder):
        if not skip(file):
            yield file
            if file.is_folder:
                yield from walk(files, file.path, skip)


def is_there(files: Files, path: str) -> bool | None:
    """None if that is not known."""
    try:
        return files.exists(path)
    except UnknownError:
        return None


def last_known_in(files: Files, folder: str) -> list[File]:
    """What was directly in a folder when it was last known."""
    folder = files.resolve(folder)
    return list(takewhile(lambda file: posixpath.dirname(file.path) == folder, files.last_known_below(folder)))


def lines_of(text: str) -> list[str]:
    """With their ends. Unlike `splitlines`, only a line feed ends one."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def relative(file: File, folder: str) -> str:
    return posixpath.relpath(file.path, folder)
