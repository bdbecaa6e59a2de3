"""Paths in the simulated tree. They are only ever text: none reaches the host's file system."""

import posixpath

_MOST_NAMES = 100
_MOST_NAME_BYTES = 255


def resolve(folder: str, path: str) -> str:
    """`path` as seen from `folder`: absolute, and without `.` or `..`. The parent of `/` is `/`."""
    return "/" + posixpath.normpath(posixpath.join("/", folder, path)).lstrip("/")


def parts(path: str) -> list[str]:
    return [name for name in path.split("/") if name]


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def is_too_long(path: str) -> bool:
    names = parts(path)
    return len(names) > _MOST_NAMES or any(len(name.encode()) > _MOST_NAME_BYTES for name in names)
