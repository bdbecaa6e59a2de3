"""Qwen Code's `read_file`, `write_file` and `edit`, in its own words."""

import posixpath

from aw_bridge.plugin import JSON, Files, Known
from aw_bridge_plugins.domains.common.file_tools import ToolError, is_there, relative
from aw_bridge_plugins.domains.common.file_updates import aimed_at

MOST_LINES = 1000
MOST_CHARS = 25_000
_CONTEXT = 4
_PLAIN = str.maketrans(
    {
        **dict.fromkeys((*range(0x2010, 0x2016), 0x2212), "-"),
        **dict.fromkeys(range(0x2018, 0x201C), "'"),
        **dict.fromkeys(range(0x201C, 0x2020), '"'),
        **dict.fromkeys((0xA0, *range(0x2002, 0x200B), 0x202F, 0x205F, 0x3000), " "),
    }
)


def read_file(given: JSON, files: Files) -> str:
    path, offset, limit = given["file_path"], int(given.get("offset", 0)), int(given.get("limit", MOST_LINES))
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
    if len(shown) > MOST_CHARS:
        shown = f"{shown[:MOST_CHARS]}... [truncated]"
    elif start == 0 and limit >= len(lines):
        return shown
    end = min(start + shown.count("\n") + 1, len(lines))
    return f"Showing lines {start + 1}-{end} of {len(lines)} total lines.\n\n---\n\n{shown}"


def write_file(given: JSON, known: Known) -> str:
    path, files = _absolute(given["file_path"]), known.files
    was_there = files.last_known(path) is not None
    # The write does not wait for the model just to pick its words. A command that named the path likely did its job.
    if is_there(files, path) is None and (aimed := aimed_at(path, known)):
        was_there = aimed[-1][1] != "forget"
    _write(files, path, given["content"])
    return (
        f"Successfully overwrote file: {path}." if was_there else f"Successfully created and wrote to new file: {path}."
    )


def edit(given: JSON, files: Files) -> str:
    path, old, new = _absolute(given["file_path"]), given["old_string"], given["new_string"]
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
    old, new = _as_in(before, old, new)
    if (count := before.count(old)) == 0:
        raise ToolError(
            f"Failed to edit, 0 occurrences found for old_string in {path}. No edits made. The exact text in "
            "old_string was not found. Ensure you're not escaping content incorrectly and check whitespace, "
            "indentation, and context. Use read_file tool to verify."
        )
    if count > 1 and not given.get("replace_all"):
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


def _as_in(text: str, old: str, new: str) -> tuple[str, str]:
    """The edit as it applies to `text`. Curly quotes, dashes and the spaces that end a line need not match."""
    if old not in text:
        old, new = _loosely(text, old, new)
    if not new and not old.endswith("\n") and f"{old}\n" in text:
        return f"{old}\n", new  # deleting a line takes its line break along
    return old, new


def _loosely(text: str, old: str, new: str) -> tuple[str, str]:
    if (at := text.translate(_PLAIN).find(old.translate(_PLAIN))) >= 0:
        return text[at : at + len(old)], new
    have = _trimmed(text)
    for part, replacement in ((old, new), (old.removesuffix("\n"), new.removesuffix("\n"))):
        if part.strip() and (at := have.find(_trimmed(part))) >= 0:
            start = have.count("\n", 0, at)
            return "\n".join(text.split("\n")[start : start + part.count("\n") + 1]), replacement
    return old, new


def _trimmed(text: str) -> str:
    return "\n".join(["", *(line.rstrip() for line in text.translate(_PLAIN).split("\n")), ""])


def _snippet(before: str | None, after: str) -> str:
    new = after.split("\n")
    first, last = 1, len(new)
    if before is not None:
        old = before.split("\n")
        same_start = _common(old, new)
        same_end = _common(old[same_start:][::-1], new[same_start:][::-1])
        if not after or len(new) - same_end - same_start - 1 > MOST_LINES:
            return ""
        first, last = max(same_start + 1 - _CONTEXT, 1), min(len(new) - same_end + _CONTEXT, len(new))
    shown = "\n".join(new[first - 1 : last])
    return f" Showing lines {first}-{last} of {len(new)} from the edited file:\n\n---\n\n{shown}"


def _common(one: list[str], other: list[str]) -> int:
    pairs = list(zip(one, other, strict=False))
    return next((at for at, (left, right) in enumerate(pairs) if left != right), len(pairs))
