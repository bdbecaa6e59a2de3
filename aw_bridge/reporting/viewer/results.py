"""Preparing a call's arguments and result for display, with marks where they differ from those of another."""

import re
from typing import Any, NamedTuple

from aw_bridge.engine.log.blocks import block_data, block_label, block_text, items_in
from aw_bridge.engine.log.steps import result_text
from aw_bridge.reporting.viewer.differences import Piece, marked
from aw_bridge.reporting.viewer.texts import cut, indented, is_json, is_long_json, readable
from aw_bridge.util.values import JSON, parse_container, to_json, visible

_MAX_BLOCKS = 20
_IMAGE = re.compile(r"data:image/(?:png|jpeg|gif|webp);base64,[A-Za-z0-9+/=]{1,4000000}")


class Block(NamedTuple):
    """A content block of a result, or several that are shown as one text."""

    label: str = ""
    pieces: list[Piece] | None = None
    image: str = ""
    """The image as a data URL."""


class Structured(NamedTuple):
    """A result's `structuredContent`."""

    pieces: list[Piece]
    is_repeat: bool
    """Whether it says no more than the result's text."""


def blocks(result: JSON, other: JSON | None = None) -> list[Block]:
    """Prepare a result's content blocks. They become one text if they are very many, or differ from `other` in part."""
    content = result["content"]
    if other and (pieces := _marked(_texts(result), _texts(other))):
        images = [Block(image=image) for block in content[:_MAX_BLOCKS] if (image := _image(block))]
        return [Block(pieces=pieces), *images]
    if not 0 < len(content) <= _MAX_BLOCKS:
        return [Block(pieces=[Piece(cut("\n".join(map(readable, _texts(result)))))])]
    return [
        Block(
            "" if block["type"] == "text" else block_label(block),
            None if (text := block_text(block)) is None else [Piece(cut(readable(text)))],
            _image(block),
        )
        for block in content
    ]


def structured(result: JSON, other: JSON | None = None) -> Structured | None:
    """Prepare a result's `structuredContent`, if it has any."""
    if (value := result.get("structuredContent")) is None:
        return None
    return Structured(value_pieces(value, (other or {}).get("structuredContent")), not adds_structured_content(result))


def adds_structured_content(result: JSON) -> bool:
    """Whether a result has `structuredContent` that is more than its text over again."""
    if (value := result.get("structuredContent")) is None:
        return False
    text = result_text(result)
    said = [each for each in (text, parse_container(text), items_in(result)) if each is not None]
    # The Python SDK wraps whatever is not an object.
    return value not in said and not any(value == {"result": each} for each in said)


def value_pieces(value: Any, other: Any = None) -> list[Piece]:
    """Prepare a JSON value, such as a call's arguments."""
    text = to_json(value)
    pieces = None if other is None else _marked([text], [to_json(other)])
    return pieces or [Piece(cut(readable(text)))]


def _marked(own: list[str], others: list[str]) -> list[Piece] | None:
    """Mark how some texts differ from others. They are indented only if that leaves both sides comparable."""
    if own == others:
        return None
    # JSON that a fault has cut off can't be indented, and so the whole one is not either.
    if any(map(is_json, own)) and any(map(is_json, others)) and any(map(is_long_json, (*own, *others))):
        laid_out = [[indented(text) if is_json(text) else text for text in side] for side in (own, others)]
        own, others = (own, others) if laid_out[0] == laid_out[1] else (laid_out[0], laid_out[1])
    return marked(visible("\n".join(own)), visible("\n".join(others)))


def _texts(result: JSON) -> list[str]:
    texts = []
    for block in result["content"]:
        texts += [] if block["type"] == "text" else [block_label(block)]
        texts += [] if (text := block_text(block)) is None else [text]
    return texts


def _image(block: JSON) -> str:
    url = f"data:{block.get('mimeType')};base64,{block_data(block)}"
    return url if _IMAGE.fullmatch(url) else ""
