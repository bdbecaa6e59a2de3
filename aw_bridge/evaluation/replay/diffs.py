"""Showing how a call differs from the recorded one."""

import difflib
import json
import re
from typing import Any

from aw_bridge.util.values import shorten

_MAX_DIFF_LINES, _MAX_LINE_CHARS = 60, 500
_CLAUSE_END = re.compile(r"(?<=[.,;] )")


def diff(recorded: Any, now: Any, context: int = 3) -> str:
    """Return a unified diff of two JSON values, cut to a readable length."""
    lines = list(difflib.unified_diff(_lines(recorded), _lines(now), "recorded", "now", n=context, lineterm=""))
    if (left_out := len(lines) - _MAX_DIFF_LINES) > 0:
        lines[_MAX_DIFF_LINES:] = [f"({left_out} more lines)"]
    return "\n".join(shorten(line, _MAX_LINE_CHARS) for line in lines)


def _lines(value: Any) -> list[str]:
    """Split a value's JSON into lines, also inside strings, so that one changed word in a long prompt stands out."""
    text = "" if value is None else json.dumps(value, indent=2, ensure_ascii=False)
    lines = [part for line in text.split("\n") for part in re.split(r"(?<=\\n)(?!\",?$)", line) if part]
    return [part for line in lines for part in (_CLAUSE_END.split(line) if len(line) > _MAX_LINE_CHARS else [line])]
