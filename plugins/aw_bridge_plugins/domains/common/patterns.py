"""An agent's regular expressions and globs. They run on RE2, which never backtracks, so none can hang a server."""

import re
import time
from collections.abc import Iterator
from typing import Any

from aw_bridge.plugin import UnknownError

_MAX_SECONDS = 3.0
# RE2 is linear in the text, but at worst also in the size of the pattern, and one search can't be interrupted.
_MAX_WORK = 200_000_000
_MAX_GLOB_CHARS = 4096
_MAX_EXPANSIONS = 256
_BRACES = re.compile(r"(?<!\\)\{((?:[^{}\\]|\\.)*)\}", re.DOTALL)
_RANGE = re.compile(r"(\d{1,9})\.\.(\d{1,9})")
_GLOB_PART = re.compile(r"\\.|\[[!^]?+\]?+(?:\[:\w+:\]|[^\]])*+\]|[?*+@!]\(|\*+(?!\()|.", re.DOTALL)


class PatternError(Exception):
    """A pattern can't be used. The message says why."""


class Regex:
    """A compiled pattern for one search over any number of texts. It raises PatternError once that takes too long."""

    def __init__(self, pattern: str) -> None:
        import re2  # slow to import, and many clients start a server for each call

        options = re2.Options()
        options.log_errors, options.never_capture = False, True
        try:
            self._compiled: Any = re2.compile(pattern.encode(), options)
        except re2.error as error:
            reason = error.args[0]
            raise PatternError(reason.decode(errors="replace") if isinstance(reason, bytes) else reason) from None
        self._size = self._compiled.programsize
        self._deadline = time.thread_time() + _MAX_SECONDS

    def finds(self, text: str) -> bool:
        """Whether the pattern matches anywhere in `text`."""
        if self._size * len(text) > _MAX_WORK or time.thread_time() > self._deadline:
            raise PatternError("the search would take too long")
        return self._compiled.search(text.encode()) is not None

    def lines(self, text: str) -> Iterator[tuple[int, str]]:
        """Yield the number and the text of each line that has a match. The pattern must have the flag `m`."""
        if self._size * len(text) > _MAX_WORK or self.finds(text):
            lines = text.removesuffix("\n").split("\n") if text else []
            yield from ((number, line) for number, line in enumerate(lines, 1) if self.finds(line))


class Glob:
    """A glob as in Node's minimatch, with `*` also matching a name that starts with a dot."""

    def __init__(self, pattern: str, *, ignore_case: bool = False) -> None:
        if len(pattern) > _MAX_GLOB_CHARS:
            raise PatternError("pattern is too long")
        plain = pattern.lstrip("!")
        self._negated = (len(pattern) - len(plain)) % 2 == 1
        either = "|".join(map(_glob_to_regex, _expand_braces(plain)))
        flags = "si" if ignore_case else "s"
        try:
            self._regex = Regex(f"(?{flags})^(?:{either})$")
        except PatternError:
            raise UnknownError(pattern) from None  # unbalanced groups and backward ranges have rules of their own

    def matches(self, path: str) -> bool:
        return self._regex.finds(path) != self._negated


def _expand_braces(pattern: str) -> list[str]:
    """Expand braces, so that `a{b,c}` becomes `ab` and `ac`."""
    done: list[str] = []
    queue = [pattern]
    for text in queue:
        if (match := _BRACES.search(text)) is None:
            done.append(text)
            continue
        choices = match[1].split(",") if "," in match[1] else [f"\\{{{match[1]}\\}}"]
        if span := _RANGE.fullmatch(match[1]):
            low, high = sorted(map(int, span.groups()))
            width = max(map(len, span.groups())) if re.search(r"\b0\d", match[1]) else 0
            choices = [str(number).zfill(width) for number in range(low, high + 1)[: _MAX_EXPANSIONS + 1]]
        queue += [text[: match.start()] + choice + text[match.end() :] for choice in choices]
        if len(queue) > _MAX_EXPANSIONS:
            raise UnknownError(pattern)
    return done


def _glob_to_regex(pattern: str) -> str:
    *folders, name = re.split("/+", pattern)
    leading = "".join("(?:[^/]+/)*" if folder == "**" else f"{_segment_to_regex(folder)}/" for folder in folders)
    return leading + (".+" if name == "**" else _segment_to_regex(name))


def _segment_to_regex(pattern: str) -> str:
    parts, closers = [], []
    for part in _GLOB_PART.findall(pattern):
        if part == "!(":
            raise UnknownError(pattern)  # it takes a look-ahead, which RE2 does not have
        if part in ("?(", "*(", "+(", "@("):
            parts.append("(?:")
            closers.append(")" + part[0].strip("@"))
        elif closers and part in ")|":
            parts.append(closers.pop() if part == ")" else "|")
        elif part[0] in "*?":
            parts.append("[^/]*" if part[0] == "*" else "[^/]")
        elif len(part) > 2:
            parts.append(f"[^{part[2:-1]}/]" if part[1] in "!^" else part)
        else:
            parts.append(f"\\x{{{ord(part[-1]):x}}}")
    return "".join(parts)
