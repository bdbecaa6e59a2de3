"""Git's ignore rules, for a real folder or a simulated one."""

import posixpath
from typing import TYPE_CHECKING, NamedTuple, Self

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec


class IgnoreRules(NamedTuple):
    """The rules in force in a folder: those of its own ignore files, and of the folders above it."""

    layers: tuple[tuple[str, "GitIgnoreSpec"], ...] = ()

    def extended(self, folder: str, text: str) -> Self:
        """With the rules of an ignore file in `folder`, which outrank those so far."""
        lines = [line for line in text.removeprefix("\ufeff").splitlines() if _is_pattern(line)]
        return self._replace(layers=(*self.layers, (folder, _spec(lines)))) if lines else self

    def ignores(self, path: str, is_folder: bool) -> bool:
        for folder, spec in reversed(self.layers):
            verdict = spec.check_file(posixpath.relpath(path, folder) + "/" * is_folder).include
            if verdict is not None:
                return verdict
        return False


def _spec(lines: list[str]) -> "GitIgnoreSpec":
    from pathspec import GitIgnoreSpec  # slow to import, and many clients start a server for each call

    # An agent can write an ignore file, and RE2 takes linear time whatever the pattern.
    return GitIgnoreSpec.from_lines(lines, backend="re2")


def _is_pattern(line: str) -> bool:
    """Git passes over a line that it can't read."""
    if not line.strip() or line.startswith("#") or len(line) > 1000:
        return False
    try:
        _spec([line])
    except Exception:  # pathspec, re and RE2 each raise their own
        return False
    return True
