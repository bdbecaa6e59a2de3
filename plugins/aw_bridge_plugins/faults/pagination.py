"""Splitting of a result into pages, in the style of its tool's paging argument."""

import base64
import hashlib
import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from aw_bridge.plugin import JSON, Scene, Tool
from aw_bridge_plugins.faults.content import Content, KeyPath

MORE = "More results are available."
_STYLES: dict[Literal["cursor", "offset", "page"], re.Pattern[str]] = {
    "cursor": re.compile(r"(?:next|start|page)?cursor|(?:next)?pagetoken|(?:next|continuation)token|marker"),
    "offset": re.compile(r"offset|skip|start(?:index|at)"),
    "page": re.compile(r"page(?:number|num|no)?"),
}
_SIZE = re.compile(r"limit|count|perpage|pagesize|max(?:results|items)")
_NEXT = re.compile(r"next(?:page)?(?:cursor|token|page|offset|marker)?|(?:end)?cursor|continuationtoken")
_MORE = re.compile(r"(?:has)?more(?:results)?|hasnext(?:page)?|istruncated")
_PAGES = re.compile(r"(?:total|num)?pages|pagecount|lastpage")


class Pager(NamedTuple):
    """The argument by which a tool is asked for a later page."""

    name: str
    style: Literal["cursor", "offset", "page"]
    first: int
    """The argument's value for the first page or item."""
    is_text: bool
    """Whether the argument is a string."""

    @classmethod
    def of(cls, tool: Tool) -> "Pager | None":
        """Find a tool's paging argument by its name, or return None if it has none."""
        for style, names in _STYLES.items():
            for name, schema in (tool.input_schema.get("properties") or {}).items():
                if names.fullmatch(_normalise(name)):
                    from_zero = isinstance(schema, dict) and 0 in (schema.get("default"), schema.get("minimum"))
                    types = re.findall(r'"(string|integer|number)"', json.dumps(schema))
                    is_text = types[0] == "string" if types else style == "cursor"
                    return cls(name, style, int(style == "page" and not from_zero), is_text)
        return None

    def number_in(self, arguments: JSON) -> int | None:
        """Return the page number or the offset that a call asks for, or None if its value is not a whole number."""
        given = str(self.first if arguments.get(self.name) is None else arguments[self.name])
        return int(float(given)) if re.fullmatch(r"\d{1,9}(\.0)?", given) else None

    def typed(self, number: int) -> int | str:
        """Return a number as the type that the argument takes."""
        return str(number) if self.is_text else number

    def query(self, arguments: JSON) -> JSON:
        """Return the arguments without those for paging and for the page's size."""
        return {
            key: value for key, value in arguments.items() if key != self.name and not _SIZE.fullmatch(_normalise(key))
        }


@dataclass(frozen=True)
class Pages:
    """One result, split into pages of `size` items. `step` and `arguments` are those of the call that returned it."""

    scene: Scene
    pager: Pager
    content: Content
    size: int
    step: int
    arguments: JSON

    @property
    def count(self) -> int:
        return math.ceil(len(self.content.items) / self.size)

    @property
    def _filled_its_limit(self) -> bool:
        return len(self.content.items) in [n for key, n in self.arguments.items() if _SIZE.fullmatch(_normalise(key))]

    def pointer(self, start: int) -> int | str:
        """Return the value of the paging argument that asks for the items from `start` on."""
        if self.pager.style != "cursor":
            further = start if self.pager.style == "offset" else start // self.size
            return self.pager.typed((self.pager.number_in(self.arguments) or 0) + further)
        digest = hashlib.sha256(f"{self.scene.seed} {self.step} {start}".encode()).digest()
        return base64.b32encode(digest[:10]).decode().lower() if self.pager.is_text else int.from_bytes(digest[:3]) + 1

    def start_for(self, arguments: JSON) -> int | None:
        """Return the index of the item that a call asks for, or None unless it continues this result."""
        pager, length = self.pager, len(self.content.items)
        if pager.style == "cursor":
            starts = range(self.size, length, self.size)
            return next((start for start in starts if self.pointer(start) == arguments.get(pager.name)), None)
        if pager.query(arguments) != pager.query(self.arguments) or (number := pager.number_in(arguments)) is None:
            return None
        if pager.style == "page":
            return max(number - pager.first, 0) * self.size
        # The server understands an offset too, and answers better after a write or under a new limit.
        start = number - (pager.number_in(self.arguments) or 0)
        leave_to_server = any(step.turn and step.turn.may_write for step in self.scene.steps[self.step :])
        leave_to_server |= has_size(arguments) and not has_size(self.arguments)
        # Our last page would end where the first call's limit did, and so look like the end of the list.
        leave_to_server |= start + self.size >= length and not self.content.layout.page and self._filled_its_limit
        return start if 0 < start < length and not leave_to_server else None

    def page(self, start: int) -> JSON | None:
        """Return the result with the page that begins at item `start`, or None if it can't be made."""
        pager, content, end = self.pager, self.content, start + self.size
        if not (items := content.items[start:end]):
            return None
        if pager.style == "offset" and content.layout.page:
            return content.with_text(content.layout.page(start, start + len(items)))
        own = self._position_fields(start)
        if end >= len(content.items):
            return content.with_items(items, own)  # this keeps the server's own sign of whether there is more
        following, call = self.pointer(end), self.scene.call
        if call.tool.input_validator.problem(call.arguments | {pager.name: following}):
            return None
        if content.items_path and (result := content.with_items(items, own | self._next_page_fields(following))):
            return result
        remark = f"{MORE} To get them, call again with {pager.name}={json.dumps(following)}."
        return (result := content.with_items(items, own)) and content.with_remark(result, remark)

    def _position_fields(self, start: int) -> dict[KeyPath, Any]:
        """Return new values for the fields in which the result says which page it is, and of how many."""
        numbers = [path for path, value in self.content.fields.items() if type(value) is int]
        fields: dict[KeyPath, Any] = {path: self.count for path in numbers if _PAGES.fullmatch(_normalise(path[-1]))}
        if self.pager.style != "cursor":
            names = (_normalise(self.pager.name), f"current{self.pager.style}")
            fields |= {path: int(self.pointer(start)) for path in numbers if _normalise(path[-1]) in names}
        return fields

    def _next_page_fields(self, following: int | str) -> dict[KeyPath, Any]:
        """Return the fields that point the agent to the next page."""
        declared = (self.scene.call.tool.output_schema or {}).get("properties") or {}
        signs = list(_signs(self.content)) or [(name,) for name in declared if _is_sign(name)]
        fields: dict[KeyPath, Any] = {
            path: True if _MORE.fullmatch(_normalise(path[-1])) else following for path in signs
        }
        if all(value is True for value in fields.values()):
            name = re.sub("^next_?", "", self.pager.name)
            fields[f"next_{name}" if name.islower() else f"next{name[0].upper()}{name[1:]}",] = following
        return fields


def continued_results(scene: Scene) -> Iterator[tuple[Pages, int]]:
    """Yield the earlier results that a call continues, the latest first, each with the index that it asks for."""
    call = scene.call
    for step, note in reversed(scene.earlier):
        is_same_tool = (step.server, step.tool) == (call.server, call.tool.name)
        if "whole" in note and is_same_tool and (pager := Pager.of(call.tool)):
            pages = Pages(scene, pager, Content(scene, note["whole"]), note["size"], step.number, step.arguments)
            if start := pages.start_for(call.arguments):
                yield pages, start


def has_size(arguments: JSON) -> bool:
    """Whether a call limits the size of the page."""
    return any(_SIZE.fullmatch(_normalise(key)) for key in arguments)


def has_more(content: Content) -> bool:
    """Whether a result itself says that the server has more pages."""
    numbers = {_normalise(path[-1]): value for path, value in content.fields.items() if type(value) is int}
    return any(_signs(content).values()) or any(
        (_PAGES.fullmatch(name) and number > 1) or (name.startswith("total") and number > len(content.items))
        for name, number in numbers.items()
    )


def _signs(content: Content) -> dict[KeyPath, Any]:
    """Return the fields by which a result tells of further pages."""
    return {path: value for path, value in content.fields.items() if _is_sign(path[-1])}


def _is_sign(name: str) -> bool:
    return bool(_NEXT.fullmatch(_normalise(name)) or _MORE.fullmatch(_normalise(name)))


def _normalise(name: str) -> str:
    return re.sub(r"[_-]", "", name).lower()
