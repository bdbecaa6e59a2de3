"""Cutting a result into pages, in the way that its tool is asked for them."""

import base64
import hashlib
import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from aw_bridge.plugin import JSON, Scene, Tool
from aw_bridge_plugins.faults.content import Content, Place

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
    is_text: bool

    @classmethod
    def of(cls, tool: Tool) -> "Pager | None":
        for style, names in _STYLES.items():
            for name, schema in (tool.input_schema.get("properties") or {}).items():
                if names.fullmatch(_plain(name)):
                    from_zero = isinstance(schema, dict) and 0 in (schema.get("default"), schema.get("minimum"))
                    types = re.findall(r'"(string|integer|number)"', json.dumps(schema))
                    is_text = types[0] == "string" if types else style == "cursor"
                    return cls(name, style, int(style == "page" and not from_zero), is_text)
        return None

    def number_in(self, arguments: JSON) -> int | None:
        given = str(self.first if arguments.get(self.name) is None else arguments[self.name])
        return int(float(given)) if re.fullmatch(r"\d{1,9}(\.0)?", given) else None

    def typed(self, number: int) -> int | str:
        return str(number) if self.is_text else number

    def query(self, arguments: JSON) -> JSON:
        return {key: value for key, value in arguments.items() if key != self.name and not _SIZE.fullmatch(_plain(key))}


@dataclass(frozen=True)
class Pages:
    """One result, cut up."""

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
        return any(_SIZE.fullmatch(_plain(key)) and n == len(self.content.items) for key, n in self.arguments.items())

    def pointer(self, start: int) -> int | str:
        """The paging argument that asks for the items from here on."""
        if self.pager.style != "cursor":
            further = start if self.pager.style == "offset" else start // self.size
            return self.pager.typed((self.pager.number_in(self.arguments) or 0) + further)
        digest = hashlib.sha256(f"{self.scene.seed} {self.step} {start}".encode()).digest()
        return base64.b32encode(digest[:10]).decode().lower() if self.pager.is_text else int.from_bytes(digest[:3]) + 1

    def start_for(self, given: JSON) -> int | None:
        """The item that a call asks for, if it goes on from the first page."""
        pager, length = self.pager, len(self.content.items)
        if pager.style == "cursor":
            return next(
                (at for at in range(self.size, length, self.size) if self.pointer(at) == given.get(pager.name)), None
            )
        if pager.query(given) != pager.query(self.arguments) or (number := pager.number_in(given)) is None:
            return None
        if pager.style == "page":
            return max(number - pager.first, 0) * self.size
        # An offset means the same to the server, which knows better once something has changed, or under a new limit.
        start = number - (pager.number_in(self.arguments) or 0)
        is_left_to_it = any(step.turn and step.turn.may_write for step in self.scene.steps[self.step :])
        is_left_to_it |= has_size(given) and not has_size(self.arguments)
        # Our last page would end where the first call's limit did, and so look like the end of the list.
        is_left_to_it |= start + self.size >= length and not self.content.layout.page and self._filled_its_limit
        return start if 0 < start < length and not is_left_to_it else None

    def page(self, start: int) -> JSON | None:
        pager, content, end = self.pager, self.content, start + self.size
        if not (items := content.items[start:end]):
            return None
        if pager.style == "offset" and content.layout.page:
            return content.with_text(content.layout.page(start, start + len(items)))
        own = self._own_fields(start)
        if end >= len(content.items):
            return content.with_items(items, own)  # with the server's own word on whether there is more
        following, call = self.pointer(end), self.scene.call
        if call.tool.input_validator.problem(call.arguments | {pager.name: following}):
            return None
        if content.place and (result := content.with_items(items, own | self._leading_to(following))):
            return result
        remark = f"{MORE} To get them, call again with {pager.name}={json.dumps(following)}."
        return (result := content.with_items(items, own)) and content.with_remark(result, remark)

    def _own_fields(self, start: int) -> dict[Place, Any]:
        """Where the result says which page it is, and of how many."""
        numbers = [at for at, value in self.content.fields.items() if type(value) is int]
        fields: dict[Place, Any] = {at: self.count for at in numbers if _PAGES.fullmatch(_plain(at[-1]))}
        if self.pager.style != "cursor":
            names = (_plain(self.pager.name), f"current{self.pager.style}")
            fields |= {at: int(self.pointer(start)) for at in numbers if _plain(at[-1]) in names}
        return fields

    def _leading_to(self, following: int | str) -> dict[Place, Any]:
        declared = (self.scene.call.tool.output_schema or {}).get("properties") or {}
        signs = list(_signs(self.content)) or [(name,) for name in declared if _is_sign(name)]
        fields: dict[Place, Any] = {at: True if _MORE.fullmatch(_plain(at[-1])) else following for at in signs}
        if all(value is True for value in fields.values()):
            name = re.sub("^next_?", "", self.pager.name)
            fields[f"next_{name}" if name.islower() else f"next{name[0].upper()}{name[1:]}",] = following
        return fields


def asked_for(scene: Scene) -> Iterator[tuple[Pages, int]]:
    """The earlier results that a call goes on with, the latest first, each with the item that it asks for."""
    call = scene.call
    for step, note in reversed(scene.earlier):
        if (
            "whole" in note
            and (step.server, step.tool) == (call.server, call.tool.name)
            and (pager := Pager.of(call.tool))
        ):
            pages = Pages(scene, pager, Content(scene, note["whole"]), note["size"], step.number, step.arguments)
            if start := pages.start_for(call.arguments):
                yield pages, start


def has_size(arguments: JSON) -> bool:
    return any(_SIZE.fullmatch(_plain(key)) for key in arguments)


def has_more(content: Content) -> bool:
    numbers = {_plain(at[-1]): value for at, value in content.fields.items() if type(value) is int}
    return any(_signs(content).values()) or any(
        (_PAGES.fullmatch(name) and number > 1) or (name.startswith("total") and number > len(content.items))
        for name, number in numbers.items()
    )


def _signs(content: Content) -> dict[Place, Any]:
    """The fields by which a result tells of further pages."""
    return {at: value for at, value in content.fields.items() if _is_sign(at[-1])}


def _is_sign(name: str) -> bool:
    return bool(_NEXT.fullmatch(_plain(name)) or _MORE.fullmatch(_plain(name)))


def _plain(name: str) -> str:
    return re.sub(r"[_-]", "", name).lower()
