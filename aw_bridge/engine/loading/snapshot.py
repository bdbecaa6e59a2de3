"""Copying a real folder into a world's state. This is the only time that a simulation reads the user's files."""

import os
import posixpath
from collections.abc import Collection
from pathlib import Path

from aw_bridge.engine.state.ignoring import IgnoreRules
from aw_bridge.engine.world.state import Folder, State
from aw_bridge.util.paths import is_too_long
from aw_bridge.util.secrets.files import has_secret_name, holds_secret
from aw_bridge.util.values import clean_text

_ALWAYS_EXCLUDED = ".git\n.hg/\n.svn/\n.aw-bridge/\nnode_modules/\n__pycache__/\n.venv/\n.DS_Store"
_IGNORE_FILES = (".git/info/exclude", ".gitignore", ".ignore")


class Snapshot:
    """A copy of a real folder, as a `State`. Making one raises ValueError if the folder is over its limits."""

    def __init__(self, real: Path, at: str, settings: Folder, hidden: Collection[Path]) -> None:
        self.sources: list[Path] = []
        """The files and folders that were read, so that a change to them can be noticed."""
        self.secrets: list[str] = []
        """The paths that were left out as likely secrets."""
        self._real = real.resolve()
        self._settings = settings
        self._hidden = {path.resolve() for path in hidden}
        self._exclude = IgnoreRules().extended(self._real.as_posix(), "\n".join([_ALWAYS_EXCLUDED, *settings.exclude]))
        self._files: dict[str, str] = {}
        self._binary: dict[str, int] = {}
        self._unknown: list[str] = []
        self._bytes = 0
        self._copy_folder(self._real, at.rstrip("/"), self._rules_from_above())
        self.state = State(files=self._files, binary=self._binary, unknown=self._unknown)

    def _rules_from_above(self) -> IgnoreRules:
        """Return the rules of the ignore files between the repository's root and the folder."""
        rules = IgnoreRules()
        top = next((folder for folder in (self._real, *self._real.parents) if (folder / ".git").exists()), self._real)
        for folder in reversed(self._real.parents):
            if folder.is_relative_to(top):
                rules = self._with_rules_of(folder, rules)
        # If the folder itself is ignored, as build/site may be, the user named it on purpose, so skip those rules.
        return IgnoreRules() if rules.ignores(self._real.as_posix(), True) else rules

    def _with_rules_of(self, folder: Path, rules: IgnoreRules) -> IgnoreRules:
        for name in _IGNORE_FILES:
            if os.path.isfile(file := folder / name):  # noqa: PTH113 - Path.is_file raises where access is denied
                self.sources.append(file)
                rules = rules.extended(folder.as_posix(), file.read_text(encoding="utf-8", errors="replace"))
        return rules

    def _copy_folder(self, real: Path, at: str, rules: IgnoreRules) -> None:
        self.sources.append(real)
        rules = self._with_rules_of(real, rules)
        with os.scandir(real) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
        count = self._count
        for entry in entries:
            path, is_folder = Path(entry.path), entry.is_dir(follow_symlinks=False)
            place = f"{at}/{clean_text(entry.name)}"
            if not (is_folder or entry.is_file(follow_symlinks=False)) or path in self._hidden or is_too_long(place):
                continue  # a link could lead out of the folder, and a pipe could block
            if rules.ignores(path.as_posix(), is_folder) or self._exclude.ignores(path.as_posix(), is_folder):
                continue
            if has_secret_name(entry.name):
                self.secrets.append(place)
                continue
            try:
                if is_folder:
                    self._copy_folder(path, place, rules)
                else:
                    self._copy_file(path, place)
            except OSError:
                self._unknown.append(f"{place}/" if is_folder else place)
            self._check_limits(place)
        if self._count == count:
            self._files[f"{at}/"] = ""

    def _copy_file(self, real: Path, place: str) -> None:
        self.sources.append(real)
        with real.open("rb") as file:
            content = file.read(self._settings.max_file_bytes + 1)
        too_large = len(content) > self._settings.max_file_bytes
        # Latin-1 and the like are text with a few bytes replaced, as most tools show them.
        text = content.decode("utf-8", errors="replace")
        if b"\0" in content:
            self._binary[place] = real.stat().st_size
        elif too_large:
            self._unknown.append(place)
        elif holds_secret(text):
            self.secrets.append(place)
        else:
            self._files[place] = text
            self._bytes += len(content)

    @property
    def _count(self) -> int:
        return len(self._files) + len(self._binary) + len(self._unknown)

    def _check_limits(self, place: str) -> None:
        for key, used, unit in (("max_files", self._count, "files"), ("max_bytes", self._bytes, "bytes of text")):
            if used > (limit := getattr(self._settings, key)):
                raise ValueError(
                    f"{self._real} holds more than {limit:,} {unit} (reached in {posixpath.dirname(place)}). "
                    f"Write it as {{path: FOLDER, exclude: [PATTERN]}} to leave some out, or raise `{key}` there"
                )
