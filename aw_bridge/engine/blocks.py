"""The blocks of an MCP result: text, embedded resources, links to resources, images and audio."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from aw_bridge.engine.values import JSON, as_mapping, parse_container

_TEXT_FIELDS = {
    "text": ("text",),
    "image": ("data", "mimeType"),
    "audio": ("data", "mimeType"),
    "resource_link": ("uri", "name"),
    "resource": (),
}
_OTHER_FIELDS = {"type", "annotations", "_meta", "resource", "title", "description", "mimeType", "size", "icons"}


def is_block(value: Any) -> bool:
    """Whether a value is a valid block, and has no field that would show it to be something else."""
    if not isinstance(kind := as_mapping(value).get("type"), str) or kind not in _TEXT_FIELDS:
        return False
    if kind == "resource":
        resource = as_mapping(value.get("resource"))
        if not (isinstance(resource.get("uri"), str) and isinstance(resource.get("text", resource.get("blob")), str)):
            return False
    allowed = _OTHER_FIELDS if kind.startswith("resource") else {"type", "annotations", "_meta"}
    needed = _TEXT_FIELDS[kind]
    return value.keys() <= {*allowed, *needed} and all(isinstance(value.get(name), str) for name in needed)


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
