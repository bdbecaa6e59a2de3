"""What the exact file tools of different servers have in common."""

import posixpath
import unicodedata
from collections.abc import Callable, Iterator

from aw_bridge.plugin import (
    JSON,
    File,
    Files,
    UnknownError,
    error_result,
    text_result,
)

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


def is_missing(files: Files, path: str) -> bool:
    """Whether it is known that nothing is there."""
    try:
        return not files.exists(path)
    except UnknownError:
        return False


def is_unsure(files: Files, path: str) -> bool:
    """Whether it is not known if anything is there."""
    try:
        files.exists(path)
    except UnknownError:
        return True
    return False


def relative(file: File, folder: str) -> str:
    return posixpath.relpath(file.path, folder)
