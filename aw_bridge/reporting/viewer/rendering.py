"""Rendering the templates. Every value is escaped, and the security policy allows only our own style and script."""

import base64
import hashlib
import json
import re
import time
from collections.abc import Callable
from importlib.resources import files
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from aw_bridge.engine.log.blocks import block_data, block_label, block_text
from aw_bridge.engine.results.comparing import shown
from aw_bridge.util.values import parse_container, visible

_SHOWN_CHARS = 20_000
_SHOWN_BLOCKS = 20
_IMAGE = re.compile(r"data:image/(?:png|jpeg|gif|webp);base64,[A-Za-z0-9+/=]{1,4000000}")
STYLE, SCRIPT = (
    Markup(files(__package__).joinpath("templates", name).read_text("utf-8")) for name in ("style.css", "live.js")
)


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


FILE_POLICY = f"default-src 'none'; base-uri 'none'; img-src data:; style-src {_hash(STYLE)}"
SERVED_POLICY = (
    f"{FILE_POLICY}; script-src {_hash(SCRIPT)}; connect-src 'self'; form-action 'self'; frame-ancestors 'none'"
)


def _truncate(text: str) -> str:
    if (left_out := len(text) - _SHOWN_CHARS) <= 0:
        return text
    half = _SHOWN_CHARS // 2
    return f"{text[:half]}\n[{left_out:,} more characters are in the JSON]\n{text[-half:]}"


def _format_json(value: Any) -> str:
    line = json.dumps(value, ensure_ascii=False)
    return _truncate(line if len(line) <= 100 else json.dumps(value, ensure_ascii=False, indent=2))


class _Block(NamedTuple):
    label: str = ""
    text: str | None = None
    image: str = ""
    """The image as a data URL."""


def _blocks(result: dict[str, Any]) -> list[_Block]:
    """Prepare a result's content blocks for display. A result with very many blocks is shown as one text."""
    if not 0 < len(result["content"]) <= _SHOWN_BLOCKS:
        return [_Block(text=_readable(shown(result)))]
    blocks = []
    for block in result["content"]:
        text, url = block_text(block), f"data:{block.get('mimeType')};base64,{block_data(block)}"
        label = "" if block["type"] == "text" else block_label(block)
        blocks.append(_Block(label, text and _readable(text), url if _IMAGE.fullmatch(url) else ""))
    return blocks


def _readable(text: str) -> str:
    return _truncate(text) if len(text) <= 100 or (value := parse_container(text)) is None else _format_json(value)


def _or_dash(template: str) -> Callable[[Any], str]:
    return lambda value: "-" if value is None else template.format(value)


_environment = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    finalize=lambda value: visible(value) if type(value) is str else value,
)
_environment.filters |= {
    "cut": _truncate,
    "json": _format_json,
    "blocks": _blocks,
    "percent": _or_dash("{:.0%}"),
    "reward": _or_dash("{:.2f}"),
    "number": _or_dash("{:,}"),
    "span": _or_dash("{0[0]:.0%} to {0[1]:.0%}"),
    "when": lambda seconds: time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(seconds)),
}


def render(template: str, /, **values: Any) -> Markup:
    return Markup(_environment.get_template(f"{template}.html").render(values))
