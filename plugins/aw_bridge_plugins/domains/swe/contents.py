"""Qwen Code's `read_file`, `write_file` and `edit`, answered from the file tree in the real tools' wording."""

import posixpath

from aw_bridge.plugin import JSON, Files, Known
from aw_bridge_plugins.domains.common.file_tools import ToolError, exists_if_known, relative
from aw_bridge_plugins.domains.common.file_updates import steps_naming

MAX_LINES = 1000
MAX_CHARS = 25_000
_CONTEXT = 4
_PLAIN = str.maketrans(
    {
        **dict.fromkeys((*range(0x2010, 0x2016), 0x2212), "-"),
        **dict.fromkeys(range(0x2018, 0x201C), "'"),
        **dict.fromkeys(range(0x201C, 0x2020), '"'),
        **dict.fromkeys((0xA0, *range(0x2002, 0x200B), 0x202F, 0x205F, 0x3000), " "),
    }
)


def read_file(args: JSON, files: Files) -> str:
    path, offset, limit = args["file_path"], int(args.get("offset", 0)), int(args.get("limit", MAX_LINES))
    if not path.startswith("/"):
        raise ToolError(f"File path must be absolute, but was relative: {path}. You must provide an absolute path.")
    if offset < 0:
        raise ToolError("Offset must be a non-negative integer")
    if limit <= 0:
        raise ToolError("Limit must be a positive integer")
    if not files.exists(path):
        raise ToolError(f"File not found: {path}")
    if (file := files.stat(path)).is_folder:
        raise ToolError(f"Path is a directory, not a file: {path}")
    if file.binary_size is not None and file.is_current:
        return f"Cannot display content of binary file: {relative(file, files.cwd)}"
    lines = files.read(path).split("\n")
    start = min(offset, len(lines))
    shown = "\n".join(lines[start : start + limit])
    if len(shown) > MAX_CHARS:
        shown = f"{shown[:MAX_CHARS]}... [truncated]"
    elif start == 0 and limit >= len(lines):
        return shown
    end = min(start + shown.count("\n") + 1, len(lines))
    return f"Showing lines {start + 1}-{end} of {len(lines)} total lines.\n\n---\n\n{shown}"


def write_file(args: JSON, known: Known) -> str:
    path, files = _absolute(args["file_path"]), known.files
    existed = files.last_known(path) is not None
    # The model is not asked just to choose the message. A command that named the path probably did its job.
    if exists_if_known(files, path) is None and (steps := steps_naming(path, known)):
        existed = steps[-1][1] != "forget"
    _write(files, path, args["content"])
    return (
        f"Successfully overwrote file: {path}." if existed else f"Successfully created and wrote to new file: {path}."
    )


def edit(args: JSON, files: Files) -> str:
    path, old, new = _absolute(args["file_path"]), args["old_string"], args["new_string"]
    if not files.exists(path):
        if old:
            raise ToolError(f"File not found: {path}")
        _write(files, path, new)
        return f"Created new file: {path} with provided content.{_snippet(None, new)}"
    if files.stat(path).is_folder:
        raise ToolError("Error preparing edit: EISDIR: illegal operation on a directory, read")
    if not old:
        raise ToolError(f"File already exists, cannot create: {path}")
    text = files.read(path)
    before = text.replace("\r\n", "\n")
    old, new = _fit_edit(before, old, new)
    if (count := before.count(old)) == 0:
        raise ToolError(
            f"Failed to edit, 0 occurrences found for old_string in {path}. No edits made. The exact text in "
            "old_string was not found. Ensure you're not escaping content incorrectly and check whitespace, "
            "indentation, and context. Use read_file tool to verify."
        )
    if count > 1 and not args.get("replace_all"):
        raise ToolError(
            f"Failed to edit. Found {count} occurrences for old_string in {path} but replace_all was not enabled."
        )
    if old == new:
        raise ToolError(f"No changes to apply. The old_string and new_string are identical in file: {path}")
    if len(before) + count * len(new) > 20_000_000:
        raise ToolError(f"Error executing edit: EFBIG: file too large, write '{path}'")
    after = before.replace(old, new)
    files.write(path, after.replace("\r\n", "\n").replace("\n", "\r\n") if "\r\n" in text else after)
    return f"The file: {path} has been updated.{_snippet(before, after)}"


def _absolute(path: str) -> str:
    if not path.startswith("/"):
        raise ToolError(f"File path must be absolute: {path}")
    return path


def _write(files: Files, path: str, text: str) -> None:
    try:
        files.write(path, text)
    except IsADirectoryError:
        raise ToolError(f"Path is a directory, not a file: {path}") from None
    except NotADirectoryError:
        raise ToolError(f"Error writing to file: ENOTDIR: not a directory, mkdir '{posixpath.dirname(path)}'") from None
    except OSError:
        raise ToolError(f"Error writing to file: ENAMETOOLONG: name too long, open '{path}'") from None


def _fit_edit(text: str, old: str, new: str) -> tuple[str, str]:
    """Adjust an edit to fit `text`. Curly quotes, dashes and the spaces that end a line need not match."""
    if old not in text:
        old, new = _match_loosely(text, old, new)
    if not new and not old.endswith("\n") and f"{old}\n" in text:
        return f"{old}\n", new  # deleting a line takes its line break along
    return old, new


def _match_loosely(text: str, old: str, new: str) -> tuple[str, str]:
    if (index := text.translate(_PLAIN).find(old.translate(_PLAIN))) >= 0:
        return text[index : index + len(old)], new
    have = _normalise_lines(text)
    for part, replacement in ((old, new), (old.removesuffix("\n"), new.removesuffix("\n"))):
        if part.strip() and (index := have.find(_normalise_lines(part))) >= 0:
            start = have.count("\n", 0, index)
            return "\n".join(text.split("\n")[start : start + part.count("\n") + 1]), replacement
    return old, new


def _normalise_lines(text: str) -> str:
    return "\n".join(["", *(line.rstrip() for line in text.translate(_PLAIN).split("\n")), ""])


def _snippet(before: str | None, after: str) -> str:
    """Return the part of an edit's message that shows the changed lines."""
    new = after.split("\n")
    first, last = 1, len(new)
    if before is not None:
        old = before.split("\n")
        same_start = _common_prefix_length(old, new)
        same_end = _common_prefix_length(old[same_start:][::-1], new[same_start:][::-1])
        if not after or len(new) - same_end - same_start - 1 > MAX_LINES:
            return ""
        first, last = max(same_start + 1 - _CONTEXT, 1), min(len(new) - same_end + _CONTEXT, len(new))
    shown = "\n".join(new[first - 1 : last])
    return f" Showing lines {first}-{last} of {len(new)} from the edited file:\n\n---\n\n{shown}"


def _common_prefix_length(one: list[str], other: list[str]) -> int:
    pairs = list(zip(one, other, strict=False))
    return next((i for i, (left, right) in enumerate(pairs) if left != right), len(pairs))
