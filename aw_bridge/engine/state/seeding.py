"""The file tree at the start of an episode."""

import posixpath
from collections.abc import Iterable, Iterator
from contextlib import suppress

from aw_bridge.engine.state.nodes import Node
from aw_bridge.engine.world.state import State
from aw_bridge.engine.world.world import World
from aw_bridge.util import paths

DEFAULT_CWD = "/app"
# Listing /etc/hosts in a world does not say that there is no /etc/passwd.
_SYSTEM_TOPS = ("/bin", "/dev", "/etc", "/lib", "/proc", "/sbin", "/sys", "/usr", "/var")
_SYSTEM_FOLDERS = {"/", *_SYSTEM_TOPS, "/usr/bin", "/usr/lib", "/usr/local", "/usr/local/bin", "/usr/share", "/var/lib"}


def working_folder(world: World) -> str:
    """Return the folder at which relative paths start.

    That is a server's first root, or else the folder that holds the first project's files.
    """
    return _working_folder(world, _projects(world.state.files))


def _projects(files: Iterable[str]) -> dict[str, str]:
    """Map each top-level folder to the deepest folder that holds all the files under it."""
    projects: dict[str, str] = {}
    for folder in (paths.resolve("/", posixpath.dirname(path)) for path in files if path.startswith("/")):
        top = "/" + folder.split("/")[1]
        projects[top] = posixpath.commonpath([projects.get(top, folder), folder])
    return projects


def _working_folder(world: World, projects: dict[str, str]) -> str:
    for server in world.servers.values():
        if server.roots:
            return server.roots[0]
    candidates = (folder for top, folder in projects.items() if top not in ("/", *_SYSTEM_TOPS))
    return next(candidates, next(iter(projects.values()), DEFAULT_CWD))


def initial_tree(world: World) -> Node:
    """Build a world's file tree. Raises ValueError if the tree is impossible.

    A folder in which the state lists something is taken to hold nothing else.
    """
    cwd = working_folder(world)
    nodes = _nodes_by_path(world.state, cwd)
    complete = {posixpath.dirname(path) for path in nodes} - _SYSTEM_FOLDERS
    _add_roots(nodes, world)
    complete.update(root for server in world.servers.values() if server.empty for root in server.roots)
    complete.update(paths.resolve(cwd, path) for path in world.state.files if path.endswith("/"))
    complete.difference_update(paths.resolve(cwd, path) for path in world.state.unknown)
    return _assemble(nodes, complete)


class TreeCheck:
    """Checks the trees of a world's tasks, at a cost that grows with what a task adds, not with the world's size."""

    def __init__(self, world: World) -> None:
        self._world = world
        self._projects = [f"{folder}/" for folder in _projects(world.state.files).values()]
        self._shared: dict[str, dict[str, Node]] = {}

    def check(self, added: State) -> None:
        """Raise ValueError if the tree is impossible once `added` extends the world's state."""
        with suppress(ValueError):
            if self._fits(added):
                return
        # A path that seems to clash may replace the world's. Building the whole tree decides, and raises.
        initial_tree(self._world.with_keys({"state": self._world.state.extended(added)}))

    def _fits(self, added: State) -> bool:
        cwd = _working_folder(self._world, _projects([*self._projects, *added.files]))
        if cwd not in self._shared:
            _add_roots(nodes := _nodes_by_path(self._world.state, cwd), self._world)
            self._shared[cwd] = nodes
        shared = self._shared[cwd]
        return all(shared.get(path, node).kind == node.kind for path, node in _nodes_by_path(added, cwd).items())


def _nodes_by_path(state: State, cwd: str) -> dict[str, Node]:
    """Return everything that the state lists, and the folders that lead there, by absolute path."""
    nodes: dict[str, Node] = {}
    for path, node in _state_entries(state):
        _add(nodes, paths.resolve(cwd, path), node)
    return nodes


def _add_roots(nodes: dict[str, Node], world: World) -> None:
    for server in world.servers.values():
        for root in server.roots:
            if root not in nodes or nodes[root].kind == "file":
                _add(nodes, root, Node("folder"))


def _state_entries(state: State) -> Iterator[tuple[str, Node]]:
    for path in state.unknown:
        yield path, Node("folder" if path.endswith("/") else "file")
    for path, size in state.binary.items():
        yield path, Node("file", whole=True, binary_size=size)
    for path, text in state.files.items():
        if path.endswith("/") and text:
            raise ValueError(f"{path} ends with a slash, so it is a folder and can't have content")
        yield path, Node("folder") if path.endswith("/") else Node("file", whole=True, text=text)


def _parents(path: str) -> Iterator[str]:
    while path != "/":
        yield (path := posixpath.dirname(path))


def _add(nodes: dict[str, Node], path: str, node: Node) -> None:
    if paths.is_too_long(path):
        raise ValueError(f"the path {path[:80]}... is too long or too deep")
    for place, kind in ((path, node.kind), *((folder, "folder") for folder in _parents(path))):
        if nodes.setdefault(place, Node("folder") if place != path or path == "/" else node).kind != kind:
            raise ValueError(f"{place} is both a file and a folder")
    nodes[path] = node


def _assemble(nodes: dict[str, Node], complete: set[str]) -> Node:
    children: dict[str, dict[str, Node]] = {}
    for path in sorted(nodes.keys() - {"/"}, reverse=True):  # a folder comes after everything that it holds
        node = nodes[path]
        if node.kind == "folder":
            node = Node("folder", whole=path in complete, children=children.pop(path, {}))
        children.setdefault(posixpath.dirname(path), {})[posixpath.basename(path)] = node
    return Node("folder", whole="/" in complete, children=children.pop("/", {}))
