"""Reading text however it was saved, and writing it whole or not at all."""

import codecs
import os
import secrets
from pathlib import Path

from aw_bridge.engine.errors import InputError

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def read_text(path: Path) -> str:
    """UTF-8, or UTF-16 or -32 with a byte order mark. Line ends stay as they are."""
    try:
        raw = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: can't read it: {error.strerror}.") from None
    encoding = next((name for mark, name in _MARKS if raw.startswith(mark)), "utf-8-sig")
    try:
        text = raw.decode(encoding)
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{line}: this is not UTF-8 text. Save the file as UTF-8.") from None
    if "\0" in text:
        raise InputError(f"{path}:1: this is not UTF-8 text (it holds NUL bytes). Save the file as UTF-8.")
    return text


def refuse_overwrite(path: Path, force: bool) -> None:
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file to write.")
    if not force and os.path.lexists(path):
        raise InputError(f"{path} already exists. Pass --force to replace it, or choose another name.")


def write_text(path: Path, text: str, mode: int = 0o666) -> None:
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
                file.write(text.encode())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{path}: can't write it: {error.strerror}.") from None
