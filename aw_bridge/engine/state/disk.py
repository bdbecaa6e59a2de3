"""This machine's own files, for checks on an episode that real servers answered."""

import errno
import os
from pathlib import Path

from aw_bridge.engine.state.files import File, Files
from aw_bridge.engine.state.nodes import Node

_MAX_BYTES = 10_000_000


class DiskFiles(Files):
    """A read-only view of the real file system. Changes made through it never reach the disk."""

    def __init__(self, cwd: str) -> None:
        super().__init__(Node("folder"), cwd, 0)

    def last_known(self, path: str) -> File | None:
        return self.stat(path) if self.exists(path) else None

    def _existing(self, path: str) -> Node:
        if not os.path.lexists(path):
            raise OSError(errno.ENOENT, os.strerror(errno.ENOENT), path)
        if (real_path := Path(path)).is_dir():
            names = {child.name: Node("folder" if child.is_dir() else "file") for child in real_path.iterdir()}
            return Node("folder", whole=True, children=names)
        size = real_path.stat().st_size
        try:
            text = real_path.read_bytes().decode() if real_path.is_file() and size <= _MAX_BYTES else None
        except UnicodeDecodeError:
            text = None
        return Node("file", whole=True, text=text, binary_size=size if text is None else None)
