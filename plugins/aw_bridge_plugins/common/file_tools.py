"""What the exact file tools of different servers have in common."""

import posixpath
import re
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import suppress

from aw_bridge.plugin import (
    JSON,
    Answer,
    Call,
    File,
    Files,
    Known,
    UnknownError,
    UnusableReplyError,
    error_result,
    result_text,
    text_result,
)
from aw_bridge_plugins.common.tools import as_code

UNCHANGED = "(unchanged)"
"""The model's reply to a read, in place of a copy of the text that was last known."""
UNCHANGED_NOTE = f"To a read of a file that nothing has changed since it was last known, you may reply: {UNCHANGED}"
_PUNCTUATION = " _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$"
_SHELL_RESULT = re.compile(r"(?:Command|Output): .*\nExit Code: \d+.*", re.DOTALL)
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


def exact_or_kept(call: Call, known: Known, run: Callable[[], JSON]) -> JSON:
    """The tree's answer, or else the one that the model gave to the same call since the tree last changed."""
    try:
        return run()
    except UnknownError:
        version, result = known.recall(as_code(call.tool.name, call.arguments), (None, None))
        if version != known.files.version:
            raise
        return dict(result)


def keep(call: Call, result: JSON, known: Known) -> JSON:
    """For an answer that the tree can't take in, such as a search's or a part of a file."""
    if not result["isError"]:
        known.remember(as_code(call.tool.name, call.arguments), [known.files.version, result])
    return result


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


def learn_text(files: Files, path: str, text: str) -> None:
    """Take a file's content from the model, unless it is known."""
    with suppress(UnknownError, OSError):
        files.read(path)
        return
    before = files.last_known(path)
    if is_missing(files, path) or (before and before.is_current):
        return
    if _SHELL_RESULT.fullmatch(text) and not (before and "Exit Code:" in (before.text or "")):
        raise UnusableReplyError("it is a command's result. Give the file's content")
    # The white space that ends a file seldom survives a model's reply.
    if before and before.text is not None and before.text.rstrip() == text.rstrip():
        text = before.text
    elif before and before.text and before.text.endswith("\n") and text and not text.endswith("\n"):
        text += "\n"
    files.learn_text(path, text)


def is_confirmed(files: Files, path: str, reply: str) -> bool:
    """Whether the model said that the file is as it was last known, which it is from now on."""
    if reply.strip() != UNCHANGED:
        return False
    if (before := files.last_known(path)) is None or before.text is None:
        raise UnusableReplyError(f"nobody has seen {path} before. Give the tool's result")
    files.learn_text(path, before.text)
    return True


def answered(run: Callable[[], JSON]) -> Answer:
    """The exact result after a confirmation. The transcript keeps it too, as the example for later turns."""
    try:
        result = run()
    except UnknownError:
        raise UnusableReplyError("the file may have changed. Give the tool's result") from None
    return Answer(result, result_text(result))


def learn_missing(files: Files, path: str) -> None:
    """The model said that there is no such file."""
    with suppress(UnknownError):
        if files.exists(path):
            raise UnusableReplyError(f"{path} does exist")
    files.remove(path)


def note_edit(files: Files, path: str, edit: Callable[[], str | JSON]) -> JSON | None:
    """The model let an edit succeed on a file that is no longer known. Its answer, if it fits the last known text.

    That text takes the edit, so that the model is later shown the nearest thing to the truth. It stays unknown.
    """
    result = None
    before = files.last_known(path)
    if before and before.text is not None:
        files.learn_text(path, before.text)
        with suppress(UnknownError):
            result = result_of(edit)
    files.forget_text(path)
    return None if result is None or result["isError"] else result


def relative(file: File, folder: str) -> str:
    return posixpath.relpath(file.path, folder)
