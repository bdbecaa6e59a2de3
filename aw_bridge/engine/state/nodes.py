"""The file tree as an immutable value, so that episodes and drafts can share it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple

from aw_bridge.engine.log.steps import Change
from aw_bridge.util.paths import parts


class Node(NamedTuple):
    """A path as it was last known, and how much of that is still certain."""

    kind: Literal["file", "folder", "absent"]
    sure: bool = True
    """Whether `kind` is certain."""
    whole: bool = False
    """Whether a file's content is current, or a folder has no children but these."""
    text: str | None = None
    binary_size: int | None = None
    children: Mapping[str, "Node"] = {}
    step: int = 0
    """The step at which the content was written or first seen."""
    untracked: bool = False
    """Whether the path changes in ways that no step shows, and so can never be known again."""
    blank: bool = False
    """Whether nothing below this node is certain, so that forgetting it again needs no walk."""


ABSENT = Node("absent")
UNSEEN = Node("absent", sure=False)


def child(folder: Node, name: str) -> Node:
    """Return a folder's entry. An unlisted one is ABSENT if it certainly doesn't exist, and otherwise UNSEEN."""
    if name in folder.children:
        return folder.children[name]
    return ABSENT if folder.sure and (folder.whole or folder.kind != "folder") else UNSEEN


def find(root: Node, path: str) -> Node:
    for name in parts(path):
        root = child(root, name)
    return root


def placed(node: Node, names: Sequence[str], change: Callable[[Node], Node]) -> Node:
    """Return the tree with `change` applied to a node that exists afterwards, and with folders that lead to it."""
    if node.untracked:
        return node
    if not names:
        return change(node)
    folder = as_folder(node)
    return _with_child(folder, names[0], placed(child(folder, names[0]), names[1:], change))


def as_folder(node: Node) -> Node:
    """Return a node as a folder that certainly exists."""
    whole = node.whole if node.kind == "folder" else node.sure and node.kind == "absent"
    return Node("folder", whole=whole, children=node.children, untracked=node.untracked)


def applied(root: Node, change: Change, step: int) -> Node:
    """Return the tree after a change. Stored episodes depend on what each kind means, so add kinds and alter none."""
    names = parts(change.path)
    match change.kind:
        case "write":
            return placed(root, names, lambda _: Node("file", whole=True, text=change.text, step=step))
        case "read":
            return placed(root, names, lambda node: _after_read(node, change.text, step))
        case "make_folder":
            return placed(root, names, as_folder)
        case "list":
            return placed(root, names, lambda node: _after_listing(as_folder(node), change.names))
        case "move":
            moved = find(root, change.path)
            return placed(_altered(root, names, lambda _: ABSENT), parts(change.to or ""), lambda _: moved)
        case "remove":
            return _altered(root, names, lambda _: ABSENT)
        case "forget":
            return _altered(root, names, _forgotten, may_create=True)
        case "forget_text":
            return _altered(root, names, _with_text_forgotten, may_create=True)
        case "guess":
            return _altered(root, names, lambda node: node._replace(text=change.text, whole=False))
        case "guess_copy":
            copy = _forgotten(find(root, change.path))
            return _altered(root, parts(change.to or ""), lambda _: copy, may_create=True)
        case "untrack":
            return placed(root, names, lambda node: _forgotten(node)._replace(untracked=True))


def trusted(node: Node) -> Node:
    """Return the tree as if everything that was last known were still certain."""
    children = {name: trusted(below) for name, below in node.children.items()}
    whole = bool(children) or node.whole or node.text is not None or node.binary_size is not None
    whole = whole or (node.kind == "folder" and node.blank)
    return node._replace(sure=True, whole=whole, children=children, blank=False)


def _altered(node: Node, names: Sequence[str], change: Callable[[Node], Node], *, may_create: bool = False) -> Node:
    """Return the tree with `change` applied to a node that need not exist."""
    if not names:
        return node if node.untracked else change(node)
    if node.sure and node.kind != "folder":
        return _forgotten(node) if may_create and node.kind == "absent" else node
    return _with_child(node, names[0], _altered(child(node, names[0]), names[1:], change, may_create=may_create))


def _with_child(folder: Node, name: str, node: Node) -> Node:
    return folder._replace(children={**folder.children, name: node}, blank=False)


def _forgotten(node: Node) -> Node:
    children = node.children if node.blank else {name: _forgotten(below) for name, below in node.children.items()}
    return node._replace(sure=False, whole=False, children=children, blank=True)


def _with_text_forgotten(node: Node) -> Node:
    return node._replace(whole=False) if node.kind == "file" else _forgotten(node)


def _after_read(node: Node, text: str | None, step: int) -> Node:
    return Node("file", whole=True, text=text, step=node.step if node.text == text else step)


def _after_listing(folder: Node, names: Sequence[str]) -> Node:
    """Merge a listing, in which a folder's name ends with a slash, into a folder. Certain entries take precedence."""
    children = {name: node for name, node in folder.children.items() if node.sure or node.untracked}
    for listed in names:
        name = listed.removesuffix("/")
        before = child(folder, name)
        kind: Literal["file", "folder"] = "file" if name == listed else "folder"
        if not (before.sure or before.untracked):
            children[name] = before._replace(sure=True) if before.kind == kind else Node(kind)
    return folder._replace(whole=True, children=children)
