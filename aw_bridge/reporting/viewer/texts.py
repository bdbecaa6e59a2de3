"""Laying out long texts for reading, without changing what they say."""

import json
import re

MAX_CHARS = 20_000
_MAX_LINE = 100
_MAX_INDENT = 40
_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|\{\s*+\}|\[\s*+\]|[{}\[\],:]|[^\s"{}\[\],:]+')


def cut(text: str, most: int = MAX_CHARS) -> str:
    """Leave out the middle of a text that has more than `most` characters."""
    if (left_out := len(text) - most) <= 0:
        return text
    return f"{text[: most // 2]}\n[{left_out:,} characters are left out]\n{text[len(text) - most // 2 :]}"


def is_json(text: str) -> bool:
    """Whether a text is a JSON object or list."""
    if text.lstrip()[:1] not in ("{", "["):
        return False
    try:
        json.loads(text, parse_int=str, parse_float=str)
    except (ValueError, RecursionError):
        return False
    return True


def is_long_json(text: str) -> bool:
    """Whether a text is JSON, and too long for a line."""
    return len(text) > _MAX_LINE and is_json(text)


def readable(text: str) -> str:
    return indented(text) if is_long_json(text) else text


def indented(text: str) -> str:
    """Indent valid JSON. Only the space between its tokens changes, so numbers, escapes and repeated keys stay."""
    parts, depth = [], 0
    for token in _TOKEN.findall(text):
        if token in ("}", "]"):
            depth -= 1
            parts += [_new_line(depth), token]
        elif token in ("{", "[", ","):
            depth += token != ","
            parts += [token, _new_line(depth)]
        else:
            parts.append(": " if token == ":" else token)
    return "".join(parts)


def _new_line(depth: int) -> str:
    return "\n" + "  " * min(depth, _MAX_INDENT)
