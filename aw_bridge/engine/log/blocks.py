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


def _block_schema(required: JSON, **optional: Any) -> Schema:
    shared = {"type": _TEXT, "annotations": {"type": "object", "properties": _ANNOTATIONS}, "_meta": {"type": "object"}}
    return Schema({"properties": shared | required | optional, "required": [*required], "additionalProperties": False})


@cache
def _block_schemas() -> dict[str, Schema]:
    media = _block_schema({"data": _TEXT, "mimeType": _TEXT})
    descriptive: JSON = dict.fromkeys(("title", "description", "mimeType"), _TEXT)
    link = _block_schema({"uri": _TEXT, "name": _TEXT}, **descriptive, size={"type": "integer"}, icons=_ICONS)
    text, resource = _block_schema({"text": _TEXT}), _block_schema({"resource": _RESOURCE})
    return {"text": text, "image": media, "audio": media, "resource": resource, "resource_link": link}


def is_block(value: Any) -> bool:
    """Whether a value is a valid MCP content block with no extra fields, which would show it to be something else."""
    kind = as_mapping(value).get("type")
    return isinstance(kind, str) and kind in _block_schemas() and _block_schemas()[kind].problem(value) is None


def broken_block(value: Any) -> int | None:
    """Return the index of the first invalid non-text block in a list of blocks or a whole result, or None."""
    blocks = value["content"] if as_mapping(value).keys() - {"isError", "structuredContent"} == {"content"} else value
    kinds = [str(as_mapping(block).get("type")) for block in blocks] if isinstance(blocks, list) else []
    if not kinds or not _block_schemas().keys() >= set(kinds):
        return None
    return next((at for at, kind in enumerate(kinds) if kind != "text" and not is_block(blocks[at])), None)


def text_blocks(texts: Iterable[str]) -> list[JSON]:
    return [{"type": "text", "text": text} for text in texts]


def block_text(block: JSON) -> str | None:
    """Return the text of a text block or of an embedded resource, or None for any other block."""
    text = block.get("text") if block["type"] == "text" else as_mapping(block.get("resource")).get("text")
    return text if isinstance(text, str) else None


def block_data(block: JSON) -> str | None:
    """Return the base64 data of an image, audio or a binary resource, or None for any other block."""
    data = block.get("data") or as_mapping(block.get("resource")).get("blob")
    return data if isinstance(data, str) else None


def block_label(block: JSON) -> str:
    """Return a placeholder for a block that has no text, such as `[image]` or `[resource_link file:///a.txt]`."""
    uri = block.get("uri") or as_mapping(block.get("resource")).get("uri")
    return f"[{block['type']} {uri}]" if uri else f"[{block['type']}]"


def items_in(result: JSON) -> list[Any] | None:
    """Return the list that a result holds as one text block for each item, or None if it isn't such a result.

    Servers on the Python SDK send lists that way.
    """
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
    """Return a text block for each item. `layout` is passed to `json.dumps`."""
    return text_blocks(item if isinstance(item, str) else json.dumps(item, **layout) for item in items)


def _is_written_as(item: Any, text: str) -> bool:
    if isinstance(item, str):
        return item == text
    return bool(parse_container(text) == item) if isinstance(item, dict | list) else json.dumps(item) == text
