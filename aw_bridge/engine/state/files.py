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

_MOST_COPIED = 500  # or copies of copies could make a tree of any size


class File(NamedTuple):
    """A file or a folder."""

    path: str
    is_folder: bool
    text: str | None
    """As it was last known. Only `Files.read` vouches for it."""
    is_current: bool
    """Whether a file's content, or a folder's list of names, is known as it is now."""
    binary_size: int | None
    step: int
    """The step at which the content was written or first seen; 0 for the initial state."""

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)


class Files:
    """A file system that knows what it does not know.

    Methods raise the OSError that a real one would, or UnknownError where the answer is not settled. Relative paths
    start at `cwd`. Changes are a draft until the step commits.
    """

    def __init__(self, root: Node, cwd: str, step: int, version: int | None = 0) -> None:
        self.cwd = cwd
        self.version = version
        """The last step that may have changed the tree: what held after it still holds. None after `untrack`."""
        self.changes: list[Change] = []
        self._root = root
        self._step = step

    def scratch(self, *, trusting: bool = False) -> "Files":
        return Files(nodes.trusted(self._root) if trusting else self._root, self.cwd, self._step, self.version)

    def resolve(self, path: str, folder: str | None = None) -> str:
        """An absolute path without `.` or `..`. It can't leave the tree, since the parent of `/` is `/`."""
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
            raise _error(errno.EISDIR, file.path)
        if file.text is None or not file.is_current:
            raise UnknownError(file.path)
        return file.text

    def children(self, path: str) -> list[File]:
        """Sorted by code point."""
        path = self.resolve(path)
        folder = self._existing(path)
        if folder.kind != "folder":
            raise _error(errno.ENOTDIR, path)
        if not _is_current(folder):
            raise UnknownError(path)
        return list(_children(path, folder))

    def last_known(self, path: str) -> File | None:
        """What was there when it was last known, whether or not it still is. None if nothing was."""
        path = self.resolve(path)
        node = nodes.find(self._root, path)
        return None if node.kind == "absent" else _file(path, node)

    def last_known_below(self, path: str) -> Iterator[File]:
        """Like `last_known`, for all that is below a folder: level by level."""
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
        node = self._reach(path)
        # A write does not wait for the model: where nothing is known to be in the way, nothing is.
        if node.kind == "folder":
            raise _error(errno.EISDIR, path) if node.sure else UnknownError(path)
        self._record(Change(kind="write", path=path, text=text))

    def make_folder(self, path: str) -> None:
        """Like `mkdir -p`."""
        path = self.resolve(path)
        node = self._reach(path)
        if node.kind == "file":
            raise _error(errno.EEXIST, path) if node.sure else UnknownError(path)
        self._record(Change(kind="make_folder", path=path))

    def move(self, source: str, target: str) -> None:
        """Rename a file or a folder. The target must not exist, and its folder must."""
        source, target = self.stat(source).path, self.resolve(target)
        if self.exists(target):
            raise _error(errno.EEXIST, target)
        self._reach(target)
        self.stat(posixpath.dirname(target))
        if paths.is_within(target, source):
            raise _error(errno.EINVAL, target)
        if any(paths.is_too_long(target + file.path.removeprefix(source)) for file in self.last_known_below(source)):
            raise _error(errno.ENAMETOOLONG, target)
        self._record(Change(kind="move", path=source, to=target))

    def remove(self, path: str) -> None:
        """There is nothing at `path` from now on."""
        if (path := self.resolve(path)) != "/":
            self._note(Change(kind="remove", path=path))

    def learn_text(self, path: str, text: str) -> None:
        """The model showed a file's content, which is known from now on."""
        if (path := self.resolve(path)) != "/":
            self._note(Change(kind="read", path=path, text=text))

    def learn_names(self, path: str, names: Iterable[str]) -> None:
        """The model listed a folder. A subfolder's name ends with a slash. What is known outweighs the list."""
        plain = [name for name in names if _is_name(name.removesuffix("/"))]
        self._note(Change(kind="list", path=self.resolve(path), names=plain))

    def forget(self, path: str = "/") -> None:
        """Anything at or below `path` may have been written, made or removed."""
        self._note(Change(kind="forget", path=self.resolve(path)))

    def forget_text(self, path: str) -> None:
        """A file may have been written or made, but not removed."""
        self._note(Change(kind="forget_text", path=self.resolve(path)))

    def guess_text(self, path: str, text: str) -> None:
        """Replace a file's last known text with a better guess, to show to the model. It does not become known."""
        if (file := self.last_known(path)) and not file.is_folder:
            self._note(Change(kind="guess", path=file.path, text=text))

    def guess_copy(self, source: str, target: str) -> None:
        """`target` may have become a copy of `source`, which is what the model is shown as last known there."""
        found, there, target = self.last_known(source), self.last_known(target), self.resolve(target)
        if found and not (there and there.is_folder) and not paths.is_within(target, found.path):
            below = list(islice(self.last_known_below(source), _MOST_COPIED + 1))
            deepest = target + (below[-1].path.removeprefix(found.path) if below else "")
            if len(below) <= _MOST_COPIED and not paths.is_too_long(deepest):
                self._note(Change(kind="guess_copy", path=found.path, to=target))

    def untrack(self, path: str) -> None:
        """`path` can change with no call that names it, as a link's target can. It is never known again."""
        self._note(Change(kind="untrack", path=self.resolve(path)))

    def _existing(self, path: str) -> Node:
        node = self._reach(path)
        if not node.sure:
            raise UnknownError(path)
        if node.kind == "absent":
            raise _error(errno.ENOENT, path)
        return node

    def _reach(self, path: str) -> Node:
        if paths.is_too_long(path):
            raise _error(errno.ENAMETOOLONG, path)
        node = self._root
        for name in paths.parts(path):
            if node.sure and node.kind == "file":
                raise _error(errno.ENOTDIR, path)
            if node.untracked:
                break
            node = nodes.child(node, name)
        if node.untracked:
            raise UnknownError(path)
        return node

    def _note(self, change: Change) -> None:
        if not paths.is_too_long(change.path):  # no such path can exist
            self._record(change)

    def _record(self, change: Change) -> None:
        self._root = nodes.applied(self._root, change, self._step)
        self.changes.append(change)


def _error(number: int, path: str) -> OSError:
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
