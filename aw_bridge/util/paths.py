"""Paths in the simulated file tree. They are only strings, and never reach the host's file system."""

import posixpath

_MAX_PARTS = 100
_MAX_NAME_BYTES = 255


def resolve(folder: str, path: str) -> str:
    """Resolve `path` against `folder`, to an absolute path without `.` or `..`. The parent of `/` is `/`."""
    return "/" + posixpath.normpath(posixpath.join("/", folder, path)).lstrip("/")


def parts(path: str) -> list[str]:
    return [name for name in path.split("/") if name]


def is_within(path: str, folder: str) -> bool:
    """Whether `path` is `folder` itself or lies below it."""
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def is_too_long(path: str) -> bool:
    names = parts(path)
    return len(names) > _MAX_PARTS or any(len(name.encode()) > _MAX_NAME_BYTES for name in names)
