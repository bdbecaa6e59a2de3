"""Git's ignore rules, for a real folder or a simulated one."""

import posixpath
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple, Self

from aw_bridge.util.values import clean_text

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

_MAX_RULES = 2000
_MAX_RULE_CHARS = 300


class IgnoreRules(NamedTuple):
    """The rules in force in a folder: those of its own ignore files, and of the folders above it."""

    layers: tuple[tuple[str, "GitIgnoreSpec"], ...] = ()

    def extended(self, folder: str, text: str) -> Self:
        """Return these rules plus those of an ignore file in `folder`, which take precedence."""
        return self._replace(layers=(*self.layers, *((folder, spec) for spec in _specs_of(text))))

    def ignores(self, path: str, is_folder: bool) -> bool:
        suffix = "/" if is_folder else ""
        for folder, spec in reversed(self.layers):
            verdict = spec.check_file(clean_text(posixpath.relpath(path, folder)) + suffix).include
            if verdict is not None:
                return verdict
        return False


@lru_cache(maxsize=256)
def _specs_of(text: str) -> list["GitIgnoreSpec"]:
    lines = [line for line in text.removeprefix("\ufeff").splitlines() if line.strip() and not line.startswith("#")]
    return _compile([line for line in lines[:_MAX_RULES] if len(line) <= _MAX_RULE_CHARS])


def _compile(lines: list[str]) -> list["GitIgnoreSpec"]:
    """Compile ignore rules, in parts if RE2 can't take all at once. Like git, this skips a line that is invalid."""
    if not lines:
        return []
    from pathspec import GitIgnoreSpec  # slow to import, and many clients start a server for each call

    try:
        # An agent can write an ignore file, and RE2 takes linear time whatever the pattern.
        return [GitIgnoreSpec.from_lines(lines, backend="re2")]
    except Exception:  # pathspec, re and RE2 each raise their own
        half = len(lines) // 2
        return _compile(lines[:half]) + _compile(lines[half:]) if half else []
