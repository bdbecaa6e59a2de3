"""A screen's text as a tree. Lines nest by their indentation, or by their boxes where a flat list has those."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

_CORNERS = re.compile(r"\[(-?\d{1,6}),\s*(-?\d{1,6})\]\[(-?\d{1,6}),\s*(-?\d{1,6})\]")
_PLACE_AND_SIZE = re.compile(r"\((-?\d{1,6}), (-?\d{1,6})\)\s+\((\d{1,6}), (\d{1,6})\)")
_DEEPEST = 40


class _Box(NamedTuple):
    left: int
    top: int
    right: int
    bottom: int

    def holds(self, other: "_Box") -> bool:
        is_within = self.left <= other.left <= other.right <= self.right
        return self != other and is_within and self.top <= other.top <= other.bottom <= self.bottom


@dataclass
class ScreenNode:
    text: str
    is_new: bool
    indent: int
    box: _Box | None
    children: list["ScreenNode"] = field(default_factory=list)

    def holds(self, other: "ScreenNode") -> bool:
        if self.indent == other.indent and self.box and other.box:
            return self.box.holds(other.box)
        return self.indent < other.indent


def tree(screen: str, before: str) -> list[ScreenNode]:
    """A line is new if the screen before did not have it."""
    old, root = set(before.splitlines()), ScreenNode("", False, -1, None)
    path = [root]
    for line in screen.splitlines():
        if not line.strip() or line.startswith("```"):
            continue
        text = line.strip().removeprefix("- ").removesuffix(":")
        node = ScreenNode(text, line not in old, len(line) - len(line.lstrip()), _box(line))
        while len(path) > _DEEPEST or not path[-1].holds(node):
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
