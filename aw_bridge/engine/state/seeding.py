"""The file tree at the start of an episode."""

import posixpath
from collections.abc import Iterator

from aw_bridge.engine.state import paths
from aw_bridge.engine.state.nodes import Node
from aw_bridge.engine.world import World

DEFAULT_CWD = "/app"
# Listing /etc/hosts in a world does not say that there is no /etc/passwd.
_SYSTEM_TOPS = ("/bin", "/dev", "/etc", "/lib", "/proc", "/sbin", "/sys", "/usr", "/var")
_SYSTEM = {"/", *_SYSTEM_TOPS, "/usr/bin", "/usr/lib", "/usr/local", "/usr/local/bin", "/usr/share", "/var/lib"}


def working_folder(world: World) -> str:
    """Where relative paths start: a server's first root, or else the folder that holds the first project's files."""
    for server in world.servers.values():
        if server.roots:
            return server.roots[0]
    folders = [paths.resolve("/", posixpath.dirname(path)) for path in world.state.files if path.startswith("/")]
    tops = ["/" + folder.split("/")[1] for folder in folders]
    top = next((top for top in tops if top not in ("/", *_SYSTEM_TOPS)), next(iter(tops), None))
    return DEFAULT_CWD if top is None else posixpath.commonpath([f for f in folders if paths.is_within(f, top)])


def initial_tree(world: World) -> Node:
    """A folder in which the state lists something holds nothing else. Raises ValueError for an impossible tree."""
    cwd = working_folder(world)
    given: dict[str, Node] = {}
    closed: set[str] = set()
    for path, node in _listed(world):
        path = paths.resolve(cwd, path)
        _add(given, path, node)
        closed.update(set(_leading_to(path)) - _SYSTEM)
    for server in world.servers.values():
        for root in server.roots:
            if root not in given or given[root].kind == "file":
                _add(given, root, Node("folder"))
            if server.empty:
                closed.add(root)
    closed.update(paths.resolve(cwd, path) for path in world.state.files if path.endswith("/"))
    closed.difference_update(paths.resolve(cwd, path) for path in world.state.unknown)
    return _assemble(given, closed)


def _listed(world: World) -> Iterator[tuple[str, Node]]:
    for path in world.state.unknown:
        yield path, Node("folder" if path.endswith("/") else "file")
    for path, size in world.state.binary.items():
        yield path, Node("file", whole=True, binary_size=size)
    for path, text in world.state.files.items():
        if path.endswith("/") and text:
            raise ValueError(f"{path} ends with a slash, so it is a folder and can't have content")
        yield path, Node("folder") if path.endswith("/") else Node("file", whole=True, text=text)


def _leading_to(path: str) -> Iterator[str]:
    while path != "/":
        yield (path := posixpath.dirname(path))


def _add(given: dict[str, Node], path: str, node: Node) -> None:
    if paths.is_too_long(path):
        raise ValueError(f"the path {path[:80]}... is too long or too deep")
    for place, kind in ((path, node.kind), *((folder, "folder") for folder in _leading_to(path))):
        if given.setdefault(place, Node("folder") if place != path or path == "/" else node).kind != kind:
            raise ValueError(f"{place} is both a file and a folder")
    given[path] = node


def _assemble(given: dict[str, Node], closed: set[str]) -> Node:
    children: dict[str, dict[str, Node]] = {}
    for path in sorted(given.keys() - {"/"}, reverse=True):  # a folder comes after all that it holds
        node = given[path]
        if node.kind == "folder":
            node = Node("folder", whole=path in closed, children=children.pop(path, {}))
        children.setdefault(posixpath.dirname(path), {})[posixpath.basename(path)] = node
    return Node("folder", whole="/" in closed, children=children.pop("/", {}))
