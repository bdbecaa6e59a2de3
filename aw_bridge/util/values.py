"""Helpers that serialize, hash and clean JSON values the same way everywhere."""

import hashlib
import json
import math
import re
from collections.abc import Iterable, Iterator
from itertools import chain, filterfalse
from typing import Any, TypeAlias

from aw_bridge.util.limits import MAX_DEPTH

JSON: TypeAlias = dict[str, Any]

ID_KEY = re.compile(r"(?:^|_)(?:id|uuid|ID)$|[a-z](?:Id|ID)$")
"""Matches the name of a field that holds an id."""
_SURROGATE = re.compile("[\ud800-\udfff]")
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_ENCODER = json.JSONEncoder(ensure_ascii=False)


def to_json(value: Any) -> str:
    return _ENCODER.encode(value)


def sorted_json(value: Any) -> str:
    """Serialize a value with sorted keys, so that the order of its keys makes no difference."""
    return json.dumps(value, sort_keys=True, ensure_ascii=False, default=str)


def digest(*parts: Any) -> str:
    """Return the SHA-256 of some JSON values, in hex."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def derive_seed(*parts: Any) -> int:
    """Derive a random seed from some JSON values. It has 31 bits, since some model servers reject larger seeds."""
    return int(digest(*parts)[:8], 16) >> 1


def clean_text(text: str) -> str:
    """Replace lone surrogates, which UTF-8 can't carry and which kill a stdio server."""
    if text.isascii() or not _SURROGATE.search(text):
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def visible(text: str) -> str:
    """Escape the characters that would control a terminal or reverse the direction of text."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text.replace("\r\n", "\n"))


def clean(value: Any, depth: int = 0) -> Any:
    """Return a copy of `value` with `clean_text` applied to its strings. Raises ValueError if it isn't plain JSON."""
    if depth > MAX_DEPTH:
        raise ValueError(f"it is nested more than {MAX_DEPTH} levels deep")
    if isinstance(value, str):
        return clean_text(value)
    if isinstance(value, dict):
        return {clean_text(str(key)): clean(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [clean(item, depth + 1) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"{value} is not a JSON number")
    if value is None or isinstance(value, int | float):
        return value
    raise ValueError(f"a value of type {type(value).__name__} is not JSON")


def is_clean(parsed: Any) -> bool:
    """Whether `clean` would leave a JSON parser's output unchanged. Unlike `clean`, this copies nothing."""
    level = [parsed]
    for _ in range(MAX_DEPTH + 1):
        mappings = [item for item in level if type(item) is dict]
        texts = chain((item for item in level if type(item) is str), set(chain.from_iterable(mappings)))
        if any(map(_SURROGATE.search, filterfalse(str.isascii, texts))):
            return False
        if not all(math.isfinite(item) for item in level if type(item) is float):
            return False
        lists = (item for item in level if type(item) is list)
        if not (level := [*chain.from_iterable(map(dict.values, mappings)), *chain.from_iterable(lists)]):
            return True
    return False


def as_mapping(value: Any) -> JSON:
    """Return the value if it is a dict, and otherwise an empty dict."""
    return value if isinstance(value, dict) else {}


def members(value: Any) -> Iterable[tuple[Any, Any]]:
    """Return the (key, value) pairs of an object or the (index, item) pairs of a list. Other values have none."""
    return value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()


def leaves(value: Any) -> Iterator[Any]:
    """Yield every scalar in a JSON value."""
    if not isinstance(value, dict | list):
        yield value
    for _, item in members(value):
        yield from leaves(item)


def parse_container(text: str) -> Any:
    """Parse a text as a JSON object or list, or return None if it is neither."""
    if text.lstrip()[:1] not in ("{", "["):
        return None
    try:
        return clean(json.loads(text))
    except (ValueError, RecursionError):
        return None


def as_code(name: str, arguments: JSON) -> str:
    """Format a call for a small model's prompt, as in `refund(id="B7")`."""
    given = ", ".join(f"{to_json(key)[1:-1]}={to_json(value)}" for key, value in arguments.items())
    return f"{name}({given})"


def one_line(text: str) -> str:
    """Put a JSON object or list on one line. Any other text is returned unchanged."""
    return text if (value := parse_container(text)) is None else to_json(value)


def parse_seconds(text: str) -> float | None:
    """Parse a plain decimal number, or return None. `float` would also accept "nan", "inf" and negative numbers."""
    return float(text) if re.fullmatch(r"\d+(\.\d+)?", text) else None


def shorten(text: str, limit: int) -> str:
    """Cut the middle out of a long text: errors tend to say what matters at their ends."""
    if len(text) <= limit:
        return text
    tail = limit // 3
    return f"{text[: limit - tail - 3]}...{text[-tail:]}"
