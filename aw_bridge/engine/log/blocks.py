"""The blocks of an MCP result: text, embedded resources, links to resources, images and audio."""

import json
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

from aw_bridge.util.schemas import Schema
from aw_bridge.util.values import JSON, as_mapping, parse_container

_TEXT = {"type": "string"}
_ANNOTATIONS = {
    "audience": {"type": "array", "items": {"enum": ["user", "assistant"]}},
    "priority": {"type": "number", "minimum": 0, "maximum": 1},
    "lastModified": _TEXT,
}
_RESOURCE = {
    "type": "object",
    "properties": dict.fromkeys(("uri", "mimeType", "text", "blob"), _TEXT) | {"_meta": {"type": "object"}},
    "anyOf": [{"required": ["uri", "text"]}, {"required": ["uri", "blob"]}],
}
_ICONS = {"type": "array", "items": {"type": "object", "properties": {"src": _TEXT}, "required": ["src"]}}


def _kind(required: JSON, **optional: Any) -> Schema:
    shared = {"type": _TEXT, "annotations": {"type": "object", "properties": _ANNOTATIONS}, "_meta": {"type": "object"}}
    return Schema({"properties": shared | required | optional, "required": [*required], "additionalProperties": False})


@cache
def _kinds() -> dict[str, Schema]:
    media = _kind({"data": _TEXT, "mimeType": _TEXT})
    about: JSON = dict.fromkeys(("title", "description", "mimeType"), _TEXT)
    link = _kind({"uri": _TEXT, "name": _TEXT}, **about, size={"type": "integer"}, icons=_ICONS)
    text, resource = _kind({"text": _TEXT}), _kind({"resource": _RESOURCE})
    return {"text": text, "image": media, "audio": media, "resource": resource, "resource_link": link}


def is_block(value: Any) -> bool:
    """Whether a value is a valid block, and has no field that would show it to be something else."""
    kind = as_mapping(value).get("type")
    return isinstance(kind, str) and kind in _kinds() and _kinds()[kind].problem(value) is None


def broken_block(value: Any) -> int | None:
    """In a list of blocks or a whole result, the place of one that was meant as a file or an image and is not valid."""
    blocks = value["content"] if as_mapping(value).keys() - {"isError", "structuredContent"} == {"content"} else value
    kinds = [str(as_mapping(block).get("type")) for block in blocks] if isinstance(blocks, list) else []
    if not kinds or not _kinds().keys() >= set(kinds):
        return None
    return next((at for at, kind in enumerate(kinds) if kind != "text" and not is_block(blocks[at])), None)


def text_blocks(texts: Iterable[str]) -> list[JSON]:
    return [{"type": "text", "text": text} for text in texts]


def block_text(block: JSON) -> str | None:
    """The text of a text block or of an embedded resource. Other blocks have none."""
    text = block.get("text") if block["type"] == "text" else as_mapping(block.get("resource")).get("text")
    return text if isinstance(text, str) else None


def block_data(block: JSON) -> str | None:
    """The base64 of an image, a sound or a binary resource."""
    data = block.get("data") or as_mapping(block.get("resource")).get("blob")
    return data if isinstance(data, str) else None


def block_label(block: JSON) -> str:
    """What stands for a block that has no text, such as `[image]` or `[resource_link file:///a.txt]`."""
    uri = block.get("uri") or as_mapping(block.get("resource")).get("uri")
    return f"[{block['type']} {uri}]" if uri else f"[{block['type']}]"


def items_in(result: JSON) -> list[Any] | None:
    """The list that a result is, if it has a text block for each item. Servers on the Python SDK send lists so."""
    blocks, structured = result["content"], as_mapping(result.get("structuredContent"))
    if result.get("isError") or (len(blocks) < 2 and len(structured) != 1):
        return None
    if any(block["type"] != "text" for block in blocks):
        return None
    texts = [block["text"] for block in blocks]
    if len(structured) == 1 and isinstance(items := next(iter(structured.values())), list):
        return items if len(items) == len(texts) and all(map(_is_written_as, items, texts)) else None
    values = list(map(parse_container, texts))
    return values if len(values) > 1 and all(isinstance(value, dict) for value in values) else None


def item_blocks(items: Sequence[Any], **layout: Any) -> list[JSON]:
    """A text block for each item. `layout` is for `json.dumps`."""
    return text_blocks(item if isinstance(item, str) else json.dumps(item, **layout) for item in items)


def _is_written_as(item: Any, text: str) -> bool:
    if isinstance(item, str):
        return item == text
    return bool(parse_container(text) == item) if isinstance(item, dict | list) else json.dumps(item) == text
