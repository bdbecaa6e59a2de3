"""The episode's file tree, as plugins use it."""

import errno
import os
import posixpath
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from aw_bridge.engine.log.steps import Change
from aw_bridge.engine.state import nodes
from aw_bridge.engine.state.nodes import Node
from aw_bridge.util import paths
from aw_bridge.util.errors import UnknownError

_MAX_COPIED = 500  # otherwise copies of copies could make a tree of any size


class File(NamedTuple):
    """A file or a folder."""

    path: str
    is_folder: bool
    text: str | None
    """The content as it was last known. Use `Files.read` for content that is certain to be current."""
    is_current: bool
    """Whether a file's content, or a folder's list of names, is known as it is now."""
    binary_size: int | None
    step: int
    """The step at which the content was written or first seen; 0 for the initial state."""

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)


class Files:
    """A simulated file system that tracks which of its parts are unknown.

    Methods raise the OSError that a real file system would, or UnknownError if the answer is not known. Relative paths
    start at `cwd`. Changes are a draft until the step commits.
    """

    def __init__(self, root: Node, cwd: str, step: int, version: int | None = 0) -> None:
        self.cwd = cwd
        self.version = version
        """The last step that may have changed the tree, which is the same since then. It is None after `untrack`."""
        self.changes: list[Change] = []
        self._root = root
        self._step = step

    def scratch(self, *, trusting: bool = False) -> "Files":
        """Return a copy whose changes are never kept. With `trusting`, everything last known counts as current."""
        return Files(nodes.trusted(self._root) if trusting else self._root, self.cwd, self._step, self.version)

    def resolve(self, path: str, folder: str | None = None) -> str:
        """Return an absolute path without `.` or `..`. It can't leave the tree, since the parent of `/` is `/`."""
        return paths.resolve(folder or self.cwd, path)

    def stat(self, path: str) -> File:
        path = self.resolve(path)
        return _file(path, self._existing(path))

    def exists(self, path: str) -> bool:
        try:
            self.stat(path)
        except OSError:
            return False
        return True

    def read(self, path: str) -> str:
        file = self.stat(path)
        if file.is_folder:
            raise _os_error(errno.EISDIR, file.path)
        if file.text is None or not file.is_current:
            raise UnknownError(file.path)
        return file.text

    def children(self, path: str) -> list[File]:
        """Return a folder's entries, sorted by the code points of their names."""
        path = self.resolve(path)
        folder = self._existing(path)
        if folder.kind != "folder":
            raise _os_error(errno.ENOTDIR, path)
        if not _is_current(folder):
            raise UnknownError(path)
        return list(_children(path, folder))

    def last_known(self, path: str) -> File | None:
        """Return what was last known to be at `path`, even if it may have changed since, or None if nothing was."""
        path = self.resolve(path)
        node = nodes.find(self._root, path)
        return None if node.kind == "absent" else _file(path, node)

    def last_known_below(self, path: str) -> Iterator[File]:
        """Like `last_known`, but yield everything below a folder, breadth first."""
        path = self.resolve(path)
        folders = [(path, nodes.find(self._root, path))]
        for folder, node in folders:
            for file in _children(folder, node):
                yield file
                if file.is_folder:
                    folders.append((file.path, node.children[file.name]))

    def write(self, path: str, text: str) -> None:
        """Write a file, and make the folders that lead to it."""
        path = self.resolve(path)
        node = self._lookup(path)
        # A write does not wait for the model. It succeeds unless something is known to be in the way.
        if node.kind == "folder":
            raise _os_error(errno.EISDIR, path) if node.sure else UnknownError(path)
        self._record(Change(kind="write", path=path, text=text))

    def make_folder(self, path: str) -> None:
        """Make a folder and its parents, like `mkdir -p`."""
        path = self.resolve(path)
        node = self._lookup(path)
        if node.kind == "file":
            raise _os_error(errno.EEXIST, path) if node.sure else UnknownError(path)
        self._record(Change(kind="make_folder", path=path))

    def move(self, source: str, target: str) -> None:
        """Rename a file or a folder. The target must not exist, and its folder must."""
        source, target = self.stat(source).path, self.resolve(target)
        if self.exists(target):
            raise _os_error(errno.EEXIST, target)
        self._lookup(target)
        self.stat(posixpath.dirname(target))
        if paths.is_within(target, source):
            raise _os_error(errno.EINVAL, target)
        if any(paths.is_too_long(target + file.path.removeprefix(source)) for file in self.last_known_below(source)):
            raise _os_error(errno.ENAMETOOLONG, target)
        self._record(Change(kind="move", path=source, to=target))

    def remove(self, path: str) -> None:
        """Record that there is nothing at `path` from now on."""
        if (path := self.resolve(path)) != "/":
            self._record_if_possible(Change(kind="remove", path=path))

    def learn_text(self, path: str, text: str) -> None:
        """Record a file's content as the model showed it. The content is known from now on."""
        if (path := self.resolve(path)) != "/":
            self._record_if_possible(Change(kind="read", path=path, text=text))

    def learn_names(self, path: str, names: Iterable[str]) -> None:
        """Record a folder's entries as the model listed them.

        A subfolder's name ends with a slash. What is already known takes precedence over the list.
        """
        plain = [name for name in names if _is_name(name.removesuffix("/"))]
        self._record_if_possible(Change(kind="list", path=self.resolve(path), names=plain))

    def forget(self, path: str = "/") -> None:
        """Record that anything at or below `path` may have been written, created or removed."""
        self._record_if_possible(Change(kind="forget", path=self.resolve(path)))

    def forget_text(self, path: str) -> None:
        """Record that a file may have been written or created, but not removed."""
        self._record_if_possible(Change(kind="forget_text", path=self.resolve(path)))

    def guess_text(self, path: str, text: str) -> None:
        """Replace a file's last known text with a better guess, to show to the model. It does not become known."""
        if (file := self.last_known(path)) and not file.is_folder:
            self._record_if_possible(Change(kind="guess", path=file.path, text=text))

    def guess_copy(self, source: str, target: str) -> None:
        """Record that `target` may have become a copy of `source`. The model is shown that copy as last known."""
        original, existing, target = self.last_known(source), self.last_known(target), self.resolve(target)
        if original and not (existing and existing.is_folder) and not paths.is_within(target, original.path):
            below = list(islice(self.last_known_below(source), _MAX_COPIED + 1))
            deepest = target + (below[-1].path.removeprefix(original.path) if below else "")
            if len(below) <= _MAX_COPIED and not paths.is_too_long(deepest):
                self._record_if_possible(Change(kind="guess_copy", path=original.path, to=target))

    def untrack(self, path: str) -> None:
        """Mark `path` as unknown for good, because it can change with no call that names it, as a link's target can."""
        self._record_if_possible(Change(kind="untrack", path=self.resolve(path)))

    def _existing(self, path: str) -> Node:
        node = self._lookup(path)
        if not node.sure:
            raise UnknownError(path)
        if node.kind == "absent":
            raise _os_error(errno.ENOENT, path)
        return node

    def _lookup(self, path: str) -> Node:
        """Return the node at `path`, which may be absent. Raises if the path is impossible or untracked."""
        if paths.is_too_long(path):
            raise _os_error(errno.ENAMETOOLONG, path)
        node = self._root
        for name in paths.parts(path):
            if node.sure and node.kind == "file":
                raise _os_error(errno.ENOTDIR, path)
            if node.untracked:
                break
            node = nodes.child(node, name)
        if node.untracked:
            raise UnknownError(path)
        return node

    def _record_if_possible(self, change: Change) -> None:
        if not paths.is_too_long(change.path):  # no such path can exist
            self._record(change)

    def _record(self, change: Change) -> None:
        self._root = nodes.applied(self._root, change, self._step)
        self.changes.append(change)


def _os_error(number: int, path: str) -> OSError:
    return OSError(number, os.strerror(number), path)


def _is_name(name: str) -> bool:
    return name not in ("", ".", "..") and "/" not in name and not paths.is_too_long(name)


def _is_current(node: Node) -> bool:
    return node.whole and all(child.sure for child in node.children.values())


def _file(path: str, node: Node) -> File:
    return File(path, node.kind == "folder", node.text, _is_current(node), node.binary_size, node.step)


def _children(path: str, folder: Node) -> Iterator[File]:
    for name, node in sorted(folder.children.items()):
        if node.kind != "absent":
            yield _file(posixpath.join(path, name), node)
