"""The `str_replace_editor` tool, answered from the file tree in the wording of OpenHands."""

import re
from typing import Any, Literal

from aw_bridge.plugin import JSON, Known, UnknownError
from aw_bridge_plugins.domains.common.file_tools import ToolError, lines_of
from aw_bridge_plugins.domains.common.file_updates import steps_naming

_CONTEXT = 4
_MAX_CHARS = 16_000
_MAX_UNDOS = 10
_CLIPPED = "<response clipped><NOTE>Due to the max output limit, only part of this {} has been shown to you.</NOTE>"
_REVIEW = "Review the changes and make sure they are as expected{}. Edit the file again if necessary."


class Editor:
    """Carries out one call of the editor."""

    def __init__(self, args: JSON, known: Known) -> None:
        self._args = args
        self._known = known
        self._files = known.files
        self._path: str = args["path"]

    def run(self) -> str:
        """Return the call's text. Raises ToolError if it fails, and UnknownError if the tree does not settle it."""
        command, path = self._args["command"], self._path
        if not path.startswith("/"):
            guess = self._files.last_known(path)
            hint = f" Maybe you meant {guess.path}?" if guess else ""
            raise self._invalid("path", f"The path should be an absolute path, starting with `/`.{hint}")
        if command == "create":
            return self._create()
        if not self._files.exists(path):
            raise self._invalid("path", f"The path {path} does not exist. Please provide a valid path.")
        if (file := self._files.stat(path)).is_folder:
            return self._view_folder()
        if file.binary_size is not None and file.is_current:
            reason = "File appears to be binary and this file type cannot be read or edited by this tool."
            raise ToolError(f"File validation failed for {path}: {reason}")
        if command == "undo_edit":
            return self._undo()
        text = self._files.read(path).replace("\r\n", "\n")
        return {"view": self._view, "str_replace": self._replace, "insert": self._insert}[command](text)

    def lose_history(self) -> None:
        """Record that the model answered an edit. Only the model can then undo that edit, or any before it."""
        self._push_version(False)

    def _push_version(self, before: str | Literal[False]) -> int:
        """Add the text from before an edit to the undo history, or False if it is unknown. Return its number."""
        # Each version has a key of its own, so that a step stores one text and not the whole history.
        count = self._known.recall(self._key(), 0) + 1
        self._known.remember(self._key(), count)
        self._known.remember(self._key(count), before)
        return int(count)

    def _create(self) -> str:
        # If nothing was ever seen at the path, create the file without asking the model whether one exists.
        was_seen = self._files.last_known(self._path) or steps_naming(self._path, self._known)
        if was_seen and self._files.exists(self._path):
            reason = f"File already exists at: {self._path}. Cannot overwrite files using command `create`."
            raise self._invalid("path", reason)
        text = self._required("file_text")
        self._write(text, text)
        return f"File created successfully at: {self._path}"

    def _view_folder(self) -> str:
        path, top = self._path, self._files.resolve(self._path)
        if self._args["command"] != "view":
            reason = f"The path {path} is a directory and only the `view` command can be used on directories."
            raise self._invalid("path", reason)
        if self._args.get("view_range"):
            reason = "The `view_range` parameter is not allowed when `path` points to a directory."
            raise self._invalid("view_range", reason)
        children = self._files.children(top)
        shown = [file for file in children if not file.name.startswith(".")]
        below = [inner for file in shown if file.is_folder for inner in self._files.children(file.path)]
        found = sorted(file for file in (*shown, *below) if not file.name.startswith("."))
        paths = [f"{file.path}/" if file.is_folder else file.path for file in found]
        listing = "\n".join([top.rstrip("/") + "/", *paths])
        text = f"Here's the files and directories up to 2 levels deep in {top}, excluding hidden items:\n"
        text += _clipped(listing, "directory")
        if hidden := len(children) - len(shown):
            text += f"\n\n{hidden} hidden files/directories in this directory are excluded. "
            text += f"You can use 'ls -la {top}' to see them."
        return text

    def _view(self, text: str) -> str:
        if not (span := self._args.get("view_range")):
            return _numbered(text, self._path)
        if len(span) != 2:
            raise self._invalid("view_range", "It should be a list of two integers.")
        lines, (first, last) = lines_of(text), map(int, span)
        if not 1 <= first <= len(lines):
            reason = f"Its first element `{first}` should be within the range of lines of the file: {[1, len(lines)]}."
            raise self._invalid("view_range", reason)
        note = f"NOTE: We only show up to {len(lines)} since there're only {len(lines)} lines in this file.\n"
        if last != -1 and last < first:
            reason = f"Its second element `{last}` should be greater than or equal to the first element `{first}`."
            raise self._invalid("view_range", reason)
        part = "".join(lines[first - 1 : None if last == -1 else last]).removesuffix("\n")
        return (note if last > len(lines) else "") + _numbered(part, self._path, first)

    def _replace(self, text: str) -> str:
        old, new = self._required("old_str"), self._args.get("new_str", "")
        if old == self._args.get("new_str"):
            raise self._invalid("new_str", "No replacement was performed. `new_str` and `old_str` must be different.")
        if old not in text:
            old, new = old.strip(), new.strip()
        numbers, offset = [1], 0
        for match in re.finditer(re.escape(old), text):
            numbers.append(numbers[-1] + text.count("\n", offset, offset := match.start()))
        if len(numbers) == 1:
            raise ToolError(f"No replacement was performed, old_str `{old}` did not appear verbatim in {self._path}.")
        if len(numbers) > 2:
            raise ToolError(
                f"No replacement was performed. Multiple occurrences of old_str `{old}` in lines "
                f"{sorted(set(numbers[1:]))}. Please ensure it is unique."
            )
        self._write(after := text.replace(old, new), text)
        return self._edit_message(after, numbers[1], new.count("\n"), f"a snippet of {self._path}") + _REVIEW.format("")

    def _insert(self, text: str) -> str:
        line, new, lines = int(self._required("insert_line")), self._required("new_str"), lines_of(text)
        if not 0 <= line <= len(lines):
            raise self._invalid("insert_line", f"It should be within the range of allowed values: {[0, len(lines)]}")
        self._write(after := "".join([*lines[:line], f"{new}\n", *lines[line:]]), text)
        review = _REVIEW.format(" (correct indentation, no duplicate lines, etc)")
        return self._edit_message(after, line, new.count("\n") + 1, "a snippet of the edited file") + review

    def _undo(self) -> str:
        if not (count := self._known.recall(self._key(), 0)) or (text := self._known.recall(self._key(count))) is None:
            raise ToolError(f"No edit history found for {self._path}.")
        if text is False:
            raise UnknownError(self._path)
        self._files.write(self._path, text)
        self._known.remember(self._key(count), None)
        self._known.remember(self._key(), count - 1)
        return f"Last edit to {self._path} undone successfully. {_numbered(text, self._path)}"

    def _write(self, text: str, before: str) -> None:
        try:
            self._files.write(self._path, text)
        except OSError as error:
            raise ToolError(f"Ran into {error} while trying to write to {self._path}") from None
        count = self._push_version(before)
        self._known.remember(self._key(count - _MAX_UNDOS), None)

    def _key(self, version: int | None = None) -> str:
        return f"{'edits' if version is None else f'before edit {version}'} of {self._files.resolve(self._path)}"

    def _edit_message(self, text: str, line: int, added: int, what: str) -> str:
        start = max(line - _CONTEXT, 0)
        part = "".join(lines_of(text)[start : line + _CONTEXT + added])
        return f"The file {self._path} has been edited. {_numbered(part, what, start + 1)}"

    def _required(self, name: str) -> Any:
        if name not in self._args:
            raise ToolError(f"Parameter `{name}` is required for command: {self._args['command']}.")
        return self._args[name]

    def _invalid(self, name: str, reason: str) -> ToolError:
        return ToolError(f"Invalid `{name}` parameter: {self._args[name]}. {reason}")


def _numbered(text: str, what: str, first: int = 1) -> str:
    """Return a text with line numbers, under a heading that calls it `what`."""
    lines = (f"{number:6}\t{line}\n" for number, line in enumerate(_clipped(text, "file").split("\n"), first))
    return f"Here's the result of running `cat -n` on {what}:\n{''.join(lines)}"


def _clipped(text: str, what: str) -> str:
    return text if len(text) <= _MAX_CHARS else text[:_MAX_CHARS] + _CLIPPED.format(what)
