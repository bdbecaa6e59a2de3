"""What an agent printed, as text."""

import re

_ESCAPE = re.compile(
    r"\x1b[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)|(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]|\x1b[ -/]*[0-~]"
    r"|[\x00-\x08\x0e-\x1f\x7f]"
)
_FIRST_LINES, _LAST_LINES = 6, 10


def plain(printed: str) -> str:
    """Return text as a terminal would show it: with no escape codes, and only the last version of a redrawn line."""
    lines = _ESCAPE.sub("", printed).split("\n")
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines)


def excerpt(printed: str) -> str:
    """Quote the first and last lines of some output. Node puts an error's message first, and Python puts it last."""
    lines = [line[:500] for line in printed.splitlines() if line.strip()]
    if len(lines) > _FIRST_LINES + _LAST_LINES + 1:
        lines[_FIRST_LINES:-_LAST_LINES] = ["..."]
    return "\n".join(f"  | {line}" for line in lines)
