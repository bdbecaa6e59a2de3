"""Images, audio and binary resources, which the store keeps once however many steps show them."""

import re
from collections.abc import Mapping

from aw_bridge.engine.log.blocks import block_data
from aw_bridge.engine.log.steps import Step
from aw_bridge.util.values import digest

_BASE64 = re.compile(r"[A-Za-z0-9+/=_-]{256,}")
"""JSON writes such a text as it is. A shorter one is not worth a row."""


def media_in(step: Step) -> dict[str, str]:
    """The base64 texts of a step's results, by their hashes."""
    blocks = (*step.result["content"], *(step.true_result["content"] if step.true_result else ()))
    return {digest(data): data for block in blocks if _BASE64.fullmatch(data := block_data(block) or "")}


def without_media(body: str, media: Mapping[str, str]) -> str:
    """A step's JSON with a mark in place of each, also where its structured content repeats one."""
    for name, data in media.items():
        body = body.replace(f'"{data}"', _mark(name))
    return body


def with_media(body: str, media: Mapping[str, str]) -> str:
    for name, data in media.items():
        body = body.replace(_mark(name), f'"{data}"')
    return body


def _mark(name: str) -> str:
    return f'"aw-bridge media {name}"'
