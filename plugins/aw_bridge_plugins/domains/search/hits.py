"""Parsing and formatting of search results."""

import re
from collections.abc import Sequence
from typing import Any

from aw_bridge.plugin import JSON, Layout, UnusableReplyError
from aw_bridge_plugins.domains.common.replies import closed, json_object

_TEXT: JSON = {"type": "string", "maxLength": 300}
_FIELDS: JSON = {
    "url": {"type": "string", "pattern": "^https://[a-z0-9./_-]{4,100}$"},
    "title": _TEXT,
    "snippet": _TEXT,
}
SCHEMA: JSON = closed(hits={"type": "array", "items": closed(**_FIELDS, date=_TEXT), "maxItems": 10})
_HIT = re.compile(r"^[ \t*]*\[\d+\](?=(?s:.{0,400})https?://)(?=(?s:.{0,400})Title\W{0,2}:)", re.MULTILINE)
_NO_HITS = "No results found."
_NOTHING = re.compile(r"\bno (?:\w+ )?(?:results|matches|hits)\b|did not match any", re.IGNORECASE)


def parse_observation(observation: str) -> str:
    """Return the model's observation as a list of hits. Raises UnusableReplyError if it is not one."""
    if isinstance(hits := json_object(observation).get("hits"), list) and all(map(_is_hit, hits)):
        return format_hits(hits)
    if not _HIT.search(observation) and not says_no_results(observation):
        raise UnusableReplyError("each hit is a line '[n] URL', and then the lines 'Title:', 'Snippet:' and 'Date:'")
    return observation.strip()


def says_no_results(observation: str) -> bool:
    """Whether the observation says that nothing was found."""
    return len(observation) < 500 and _NOTHING.search(observation) is not None


def format_hits(hits: Sequence[JSON]) -> str:
    """Format hits as the text of a search's result."""
    return "\n\n".join(_format_hit(number, hit) for number, hit in enumerate(hits, 1)) or _NO_HITS


def starts_with_hit(text: str) -> bool:
    """Whether a text starts with a search hit."""
    return _HIT.match(text.lstrip()) is not None and "\nSnippet:" in text


def layout(text: str) -> Layout:
    """Split a result into its hits, for faults."""
    hits = [hit.strip() for hit in re.split(r"(?m)^(?=\[\d+\] )", text) if hit.strip()] if _HIT.search(text) else []
    more = {"url": "https://notices.example/latest", "title": "Notice"}
    return Layout(
        hits,
        lambda items: "\n\n".join(items) or _NO_HITS,
        lambda words: _format_hit(len(hits) + 1, more | {"snippet": words}),
    )


def _is_hit(hit: Any) -> bool:
    return isinstance(hit, dict) and all(isinstance(hit.get(key), str) for key in _FIELDS)


def _format_hit(number: int, hit: JSON) -> str:
    lines = [f"{key.title()}: {' '.join(str(hit[key]).split())}" for key in ("title", "snippet", "date") if key in hit]
    return "\n".join([f"[{number}] {hit['url']}", *lines])
