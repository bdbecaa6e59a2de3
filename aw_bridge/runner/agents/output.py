"""What an agent printed, as text."""

import re

_ESCAPE = re.compile(
    r"\x1b[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)|(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]|\x1b[ -/]*[0-~]"
    r"|[\x00-\x08\x0e-\x1f\x7f]"
)
_FIRST_LINES, _LAST_LINES = 6, 10


def plain(printed: str) -> str:
    """As a terminal would leave it: without escapes, and with only the last version of a line that was redrawn."""
    lines = _ESCAPE.sub("", printed).split("\n")
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines)


def excerpt(printed: str) -> str:
    """Node puts an error's message before its stack, and Python after."""
    lines = [line[:500] for line in printed.splitlines() if line.strip()]
    if len(lines) > _FIRST_LINES + _LAST_LINES + 1:
        lines[_FIRST_LINES:-_LAST_LINES] = ["..."]
    return "\n".join(f"  | {line}" for line in lines)
