"""Images, audio and binary resources, which the store keeps once however many steps show them."""

import re
from collections.abc import Mapping

from aw_bridge.engine.log.blocks import block_data
from aw_bridge.engine.log.steps import Step
from aw_bridge.util.values import digest

_BASE64 = re.compile(r"[A-Za-z0-9+/=_-]{256,}")
"""Matches base64 that is long enough to be worth a row of its own. JSON writes such a text without escapes."""


def media_in(step: Step) -> dict[str, str]:
    """Return the base64 texts in a step's results, by their hashes."""
    blocks = (*step.result["content"], *(step.true_result["content"] if step.true_result else ()))
    return {digest(data): data for block in blocks if _BASE64.fullmatch(data := block_data(block) or "")}


def without_media(body: str, media: Mapping[str, str]) -> str:
    """Replace each base64 text in a step's JSON with a placeholder, also where its structured content repeats one."""
    for name, data in media.items():
        body = body.replace(f'"{data}"', _placeholder(name))
    return body


def with_media(body: str, media: Mapping[str, str]) -> str:
    """Undo `without_media`."""
    for name, data in media.items():
        body = body.replace(_placeholder(name), f'"{data}"')
    return body


def _placeholder(name: str) -> str:
    return f'"aw-bridge media {name}"'
