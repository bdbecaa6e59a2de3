"""A list that comes in pages. Later pages are cut from the result that really came, so no item is lost or invented."""

import base64
import hashlib
import json
import math
import re
from typing import Any, Literal, NamedTuple

from pydantic import Field

from aw_bridge.plugin import JSON, Fault, Scene, Step, Tool
from aw_bridge_plugins.faults.content import Content, Place

_STYLES: dict[Literal["cursor", "offset", "page"], re.Pattern[str]] = {
    "cursor": re.compile(r"(?:next|start|page)?cursor|(?:next)?pagetoken|(?:next|continuation)token|marker"),
    "offset": re.compile(r"offset|skip|start(?:index|at)"),
    "page": re.compile(r"page(?:number|num|no)?"),
}
_SIZE = re.compile(r"limit|count|perpage|pagesize|max(?:results|items)")
_NEXT = re.compile(r"next(?:page)?(?:cursor|token|page|offset|marker)?|(?:end)?cursor|continuationtoken")
_MORE = re.compile(r"(?:has)?more(?:results)?|hasnext(?:page)?|istruncated")
_CURSOR = {"type": "string", "description": "Where to go on, as the previous page gave it."}


class Pager(NamedTuple):
    """The argument by which a tool is asked for a later page."""

    name: str
    style: Literal["cursor", "offset", "page"]
    first: int

    @classmethod
    def of(cls, tool: Tool) -> "Pager | None":
        for style, names in _STYLES.items():
            for name, schema in (tool.input_schema.get("properties") or {}).items():
                if names.fullmatch(_plain(name)):
                    from_zero = isinstance(schema, dict) and 0 in (schema.get("default"), schema.get("minimum"))
                    return cls(name, style, int(style == "page" and not from_zero))
        return None

    def number_in(self, arguments: JSON) -> int | None:
        given = str(self.first if arguments.get(self.name) is None else arguments[self.name])
        return int(float(given)) if re.fullmatch(r"\d{1,9}(\.0)?", given) else None

    def query(self, arguments: JSON) -> JSON:
        return {key: value for key, value in arguments.items() if key != self.name and not _SIZE.fullmatch(_plain(key))}


class Paginate(Fault):
    """A tool that has no paging argument is listed with a `cursor`."""

    kind: str = "paginate"
    page_size: int | None = Field(default=None, ge=1)
    """By default, half of the items."""

    def tool_as_listed(self, tool: Tool) -> Tool:
        if Pager.of(tool) or not (tool.seems_to_read or tool.name == self.tool):
            return tool
        properties = (tool.input_schema.get("properties") or {}) | {"cursor": _CURSOR}
        return Tool.model_validate(tool.as_listed() | {"inputSchema": tool.input_schema | {"properties": properties}})

    def applies(self, scene: Scene) -> bool:
        return scene.is_due or bool(scene.earlier)

    def before(self, scene: Scene) -> JSON | None:
        if (pager := Pager.of(scene.call.tool)) is None:
            return None
        for step, note in reversed(scene.earlier):
            if "whole" in note and (step.server, step.tool) == (scene.call.server, scene.call.tool.name):
                content = Content(scene, note["whole"])
                if start := _start(pager, scene, step, note["size"], len(content.items)):
                    return _page(scene, pager, content, step.number, step.arguments, start, note["size"])
        return None

    async def after(self, scene: Scene, result: JSON) -> JSON | None:
        return self._first_page(scene, result) if scene.is_due else None

    def fits(self, scene: Scene, step: Step) -> bool:
        return self._first_page(scene, step.result) is not None

    def is_fair(self, scene: Scene, step: Step) -> bool:
        return True

    def _first_page(self, scene: Scene, result: JSON) -> JSON | None:
        pager, content, given = Pager.of(scene.call.tool), Content.of(scene, result), scene.call.arguments
        if pager is None or content is None:
            return None
        count = len(content.items)
        size = self.page_size or math.ceil(count / 2)
        if count <= size or (pager.style == "offset" and pager.number_in(given) is None):
            return None
        # Our page numbers would hide the server's own later pages.
        if pager.style == "page" and (pager.number_in(given) != pager.first or any(_signs(content).values())):
            return None
        scene.note |= {"whole": result, "size": size}
        return _page(scene, pager, content, len(scene.steps) + 1, given, 0, size)


def _start(pager: Pager, scene: Scene, first: Step, size: int, count: int) -> int | None:
    """The item that a call asks for, if it goes on from this first page."""
    given = scene.call.arguments
    if pager.style == "cursor":
        tokens = {_token(scene, first.number, start): start for start in range(size, count, size)}
        return tokens.get(str(given.get(pager.name)))
    if pager.query(given) != pager.query(first.arguments) or (number := pager.number_in(given)) is None:
        return None
    if pager.style == "page":
        return max(number - pager.first, 0) * size
    # An offset means the same to the server, which knows better once something has changed, or if it has a limit.
    start = number - (pager.number_in(first.arguments) or 0)
    is_left_to_it = any(step.turn and step.turn.may_write for step in scene.steps[first.number :])
    is_left_to_it |= any(_SIZE.fullmatch(_plain(key)) for key in given.keys() - first.arguments.keys())
    return start if 0 < start < count and not is_left_to_it else None


def _page(scene: Scene, pager: Pager, content: Content, step: int, asked: JSON, start: int, size: int) -> JSON | None:
    items, end = content.items[start : start + size], start + size
    if pager.style == "offset" and content.layout.page:
        return content.with_text(content.layout.page(start, start + len(items)))
    if end >= len(content.items):
        return content.with_items(items)  # with the server's own word on whether there is more
    following: Any = _token(scene, step, end)
    if pager.style != "cursor":
        following = (pager.number_in(asked) or 0) + (end if pager.style == "offset" else end // size)
    if content.place:
        declared = (scene.call.tool.output_schema or {}).get("properties") or {}
        signs = list(_signs(content)) or [(name,) for name in declared if _is_sign(name)]
        fields = {at: True if _MORE.fullmatch(_plain(at[-1])) else following for at in signs}
        usual: dict[Place, Any] = {(f"next_{pager.name.removeprefix('next_')}",): following}
        if result := content.with_items(
            items, fields if any(v is not True for v in fields.values()) else fields | usual
        ):
            return result
    remark = f"More results are available. To get them, call again with {pager.name}={json.dumps(following)}."
    return (result := content.with_items(items)) and content.with_remark(result, remark)


def _signs(content: Content) -> dict[Place, Any]:
    """The fields by which a result tells of further pages."""
    return {at: value for at, value in content.fields.items() if _is_sign(at[-1])}


def _is_sign(name: str) -> bool:
    return bool(_NEXT.fullmatch(_plain(name)) or _MORE.fullmatch(_plain(name)))


def _token(scene: Scene, step: int, start: int) -> str:
    return base64.b32encode(hashlib.sha256(f"{scene.seed} {step} {start}".encode()).digest()[:10]).decode().lower()


def _plain(name: str) -> str:
    return re.sub(r"[_-]", "", name).lower()
