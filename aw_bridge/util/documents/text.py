"""Reads text files in any common encoding, and writes files atomically."""

import codecs
import os
import secrets
from pathlib import Path

from aw_bridge.util.errors import InputError

_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


class EncodingError(InputError):
    """The file is not valid text in the encoding that was tried."""


def marked_encoding(start: bytes) -> str | None:
    """Return the encoding that the byte order mark at the start of a file stands for, or None if there is no mark."""
    return next((name for mark, name in _BYTE_ORDER_MARKS if start.startswith(mark)), None)


def read_text(path: Path, encoding: str | None = None) -> str:
    """Read a text file, and keep its line endings. A byte order mark overrides `encoding`, which defaults to UTF-8."""
    try:
        raw = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: can't read it: {error.strerror}.") from None
    expected = encoding or "UTF-8"
    try:
        text = raw.decode(marked_encoding(raw) or expected)
    except LookupError:
        raise InputError(f"There is no encoding {encoding!r}. Usual ones are cp1252, latin-1 and gb18030.") from None
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise EncodingError(f"{path}:{line}: this is not {expected} text. Save the file as UTF-8.") from None
    if "\0" in text:
        raise EncodingError(f"{path}:1: this is not {expected} text (it holds NUL bytes). Save the file as UTF-8.")
    return text


def refuse_overwrite(path: Path, force: bool) -> None:
    """Raise InputError if `path` is a folder, or if it exists and `force` is false."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file to write.")
    if not force and os.path.lexists(path):
        raise InputError(f"{path} already exists. Pass --force to replace it, or choose another name.")


def write_text(path: Path, text: str, mode: int = 0o666) -> None:
    write_bytes(path, text.encode(), mode)


def write_bytes(path: Path, content: bytes, mode: int = 0o666) -> None:
    """Write a file atomically, and create its folder if needed."""
    temporary = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
                file.write(content)
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{path}: can't write it: {error.strerror}.") from None


def check_writable(folder: Path) -> None:
    """Raise InputError if `folder` can't be written to. Call this before long work.

    The folder is not created, since there may turn out to be nothing to write.
    """
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"Can't write to {folder}: {nearest} is not a folder that may be written to.")


def user_path(typed: str | Path) -> Path:
    """Expand `~` in a path. Unlike `Path.expanduser`, this doesn't raise on `~name` if there is no such user."""
    return Path(os.path.expanduser(typed))  # noqa: PTH111
