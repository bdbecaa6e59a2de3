"""Paths in the simulated tree. They are only ever text: none reaches the host's file system."""

import posixpath

MAX_DEPTH = 100
MAX_NAME_BYTES = 255


def resolve(folder: str, path: str) -> str:
    """`path` as seen from `folder`: absolute, and without `.` or `..`. The parent of `/` is `/`."""
    return "/" + posixpath.normpath(posixpath.join("/", folder, path)).lstrip("/")


def parts(path: str) -> list[str]:
    return [name for name in path.split("/") if name]


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def is_too_long(path: str) -> bool:
    names = parts(path)
    return len(names) > MAX_DEPTH or any(len(name.encode()) > MAX_NAME_BYTES for name in names)
