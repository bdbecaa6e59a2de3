"""Refusing an output that would replace one of a command's inputs, or a file that we did not write."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from aw_bridge.engine.extension.plugins import installed_plugins
from aw_bridge.engine.loading.world_file import load_with_named_paths
from aw_bridge.util.documents.text import check_writable, read_text, user_path
from aw_bridge.util.errors import InputError

_START_BYTES = 4096


def refuse_input(output: Path, inputs: Iterable[Path], what: str = "an input") -> None:
    """Raise InputError if `output` is one of these files under any name. --force does not change that."""
    for file in inputs:
        is_same = os.path.realpath(output) == os.path.realpath(file)
        with suppress(OSError):
            is_same = is_same or output.samefile(file)
        if is_same:
            raise InputError(f"{output} is {what}, and would be lost. Choose another name for the output.")


def refuse_store(output: Path, store: Path) -> None:
    """Raise InputError if `output` is the store, or one of the files that go with it."""
    files = [Path(f"{store}{suffix}") for suffix in ("", "-wal", "-shm", "-locks")]
    refuse_input(output, files, "the store itself")


def refuse_world(output: Path, world: Path) -> None:
    """Raise InputError if `output` is this world file, or a file that it names."""
    refuse_input(output, [world], "the world")
    named = []
    if output.exists() and world.is_file():
        with suppress(InputError):  # the command itself says what is wrong with a world that it needs
            named = load_with_named_paths(world, installed_plugins())[1]
    refuse_input(output, [world.parent / user_path(each.name) for each in named], "a part of the world")


def check_report(output: Path, mark: str, store: Path) -> None:
    """Raise InputError unless a report may be written to `output`.

    A report may replace only an empty file, or an earlier report, which has `mark` near its start.
    """
    check_writable(output.parent)
    refuse_store(output, store)
    if os.path.lexists(output) and not starts_with_mark(output, mark):
        raise InputError(
            f"{output} exists, and is not such a report of aw-bridge's. Choose another name, or delete it."
        )


def starts_with_mark(file: Path, mark: str) -> bool:
    """Return whether a file has `mark` near its start, or is empty and so has nothing to lose."""
    if not file.is_file():
        return False
    with file.open("rb") as opened:
        start = opened.read(_START_BYTES)
    return not start or mark.encode() in start


def has_mark(file: Path, mark: str) -> bool:
    """Like `starts_with_mark`, for a file that people commit, and may have saved again with its keys in any order."""
    with suppress(InputError):
        return file.is_file() and (starts_with_mark(file, mark) or mark in read_text(file))
    return False
