"""Rendering the templates. Every value is escaped, and the security policy allows only our own style and script."""

import base64
import hashlib
import time
from collections.abc import Callable
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from aw_bridge.reporting.viewer import results, texts
from aw_bridge.util.values import visible

STYLE, SCRIPT = (
    Markup(files(__package__).joinpath("templates", name).read_text("utf-8")) for name in ("style.css", "live.js")
)


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


FILE_POLICY = f"default-src 'none'; base-uri 'none'; img-src data:; style-src {_hash(STYLE)}"
SERVED_POLICY = (
    f"{FILE_POLICY}; script-src {_hash(SCRIPT)}; connect-src 'self'; form-action 'self'; frame-ancestors 'none'"
)


def _or_dash(template: str) -> Callable[[Any], str]:
    return lambda value: "-" if value is None else template.format(value)


def _percent(share: float | None) -> str:
    """Format a share. Only all is 100% and only none is 0%, so that rounding never hides a failure."""
    if share is None:
        return "-"
    return ">99%" if 0.995 <= share < 1 else "<1%" if 0 < share <= 0.005 else f"{share:.0%}"


_environment = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    finalize=lambda value: visible(value) if type(value) is str else value,
)
_environment.filters |= {
    "cut": texts.cut,
    "json": results.value_pieces,
    "blocks": results.blocks,
    "structured": results.structured,
    "percent": _percent,
    "counted": lambda number, noun: f"{number:,} {noun}{'' if number == 1 else 's'}",
    "reward": _or_dash("{:.2f}"),
    "number": _or_dash("{:,}"),
    "span": _or_dash("{0[0]:.0%} to {0[1]:.0%}"),
    "when": lambda seconds: time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(seconds)),
}


def render(template: str, /, **values: Any) -> Markup:
    return Markup(_environment.get_template(f"{template}.html").render(values))
