"""Parsing a screen's text into a tree. Lines nest by their indentation, or in a flat list by their bounding boxes."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

_CORNERS = re.compile(r"\[(-?\d{1,6}),\s*(-?\d{1,6})\]\[(-?\d{1,6}),\s*(-?\d{1,6})\]")
_PLACE_AND_SIZE = re.compile(r"\((-?\d{1,6}), (-?\d{1,6})\)\s+\((\d{1,6}), (\d{1,6})\)")
_MAX_DEPTH = 40


class _Box(NamedTuple):
    left: int
    top: int
    right: int
    bottom: int

    def contains(self, other: "_Box") -> bool:
        is_within = self.left <= other.left <= other.right <= self.right
        return self != other and is_within and self.top <= other.top <= other.bottom <= self.bottom


@dataclass
class ScreenNode:
    """One line of a screen, with the lines that are nested in it."""

    text: str
    is_new: bool
    indent: int
    box: _Box | None
    children: list["ScreenNode"] = field(default_factory=list)

    def contains(self, other: "ScreenNode") -> bool:
        if self.indent == other.indent and self.box and other.box:
            return self.box.contains(other.box)
        return self.indent < other.indent


def tree(screen: str, before: str) -> list[ScreenNode]:
    """Parse a screen into nodes, and mark the lines that the screen `before` did not have as new."""
    old, root = set(before.splitlines()), ScreenNode("", False, -1, None)
    path = [root]
    for line in screen.splitlines():
        if not line.strip() or line.startswith("```"):
            continue
        text = line.strip().removeprefix("- ").removesuffix(":")
        node = ScreenNode(text, line not in old, len(line) - len(line.lstrip()), _box(line))
        while len(path) > _MAX_DEPTH or not path[-1].contains(node):
            path.pop()
        path[-1].children.append(node)
        path.append(node)
    return root.children


def _box(line: str) -> _Box | None:
    if match := _CORNERS.search(line):
        return _Box(*map(int, match.groups()))
    if match := _PLACE_AND_SIZE.search(line):
        left, top, width, height = map(int, match.groups())
        return _Box(left, top, left + width, top + height)
    return None
