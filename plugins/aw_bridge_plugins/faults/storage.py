"""Faults of the disk. The model is told about them, and no answer, exact or not, may change a file against them."""

import re
from collections.abc import Iterator, Sequence

from pydantic import Field, field_validator

from aw_bridge.plugin import JSON, Change, Condition, Fault, Scene, Step, is_within
from aw_bridge_plugins.domains.common.file_updates import may_be_removed

_WRITES = ("write", "make_folder", "move")
_RUN_CODE = {"command", "cmd", "keystrokes", "code"}
_PATH_KEY = re.compile(r"\w*(?:path|directory)s?|(?:\w+_)?(?:file(?:name)?|dir|folder)s?", re.IGNORECASE)


class OnDisk(Fault):
    """The base of the faults that apply to a part of the file tree."""

    path: str = "/"
    """The folder or the file that the fault applies to."""
    lasts = True

    @field_validator("path")
    @classmethod
    def _is_absolute(cls, path: str) -> str:
        if not path.startswith("/"):
            raise ValueError("a path in the simulated tree starts with a slash")
        return path.rstrip("/") or "/"

    def written_paths(self, changes: Sequence[Change], kinds: Sequence[str] = _WRITES) -> list[str]:
        """Return the paths within `path` that these changes write to."""
        paths = (path for change in changes if change.kind in kinds for path in (change.path, change.to))
        return [path for path in paths if path and is_within(path, self.path)]


class LowDisk(OnDisk):
    """The disk is full or nearly full. Deleting or shortening a file makes room."""

    kind: str = "low_disk"
    free_bytes: int = Field(default=0, ge=0)
    """The free space at the start of the episode, in bytes."""

    def during(self, scene: Scene) -> Condition:
        free = f"has only {free:,} bytes free" if (free := self._free_bytes_now(scene)) else "is full"
        return Condition(
            f"The disk that holds {self.path} {free}. Whatever needs more room fails with 'No space left on device', "
            "until something is deleted."
        )

    def instead(self, scene: Scene, changes: Sequence[Change]) -> JSON | None:
        if not (paths := self.written_paths(changes, ["write"])):
            return None
        files = scene.known.files
        sizes = {change.path: _size(change.text) for change in changes if change.kind == "write"}
        growth = sum(sizes[path] - _size(old.text if (old := files.last_known(path)) else "") for path in set(paths))
        if growth <= self._free_bytes_now(scene):
            return None
        return scene.error("no_space", "ENOSPC: no space left on device, write", path=paths[0])

    def fits(self, scene: Scene, step: Step) -> bool:
        return self.instead(scene, step.changes) is not None or any(c.kind == "forget_text" for c in step.changes)

    def is_fair(self, scene: Scene, step: Step) -> bool:
        return True

    def _free_bytes_now(self, scene: Scene) -> int:
        known, state = scene.known, scene.world.state
        sizes = {path: _size(text) for path, text in state.files.items()} | state.binary
        at_first = sum(size for path, size in sizes.items() if is_within(known.files.resolve(path), self.path))
        now = [file for file in (known.files.last_known(self.path), *known.files.last_known_below(self.path)) if file]
        used = sum(file.binary_size or _size(file.text) for file in now if not may_be_removed(file.path, known))
        return max(self.free_bytes + at_first - used, 0)


class PermissionDenied(OnDisk):
    """Access to `path` is denied. Without a `path`, the tools themselves are forbidden."""

    kind: str = "permission_denied"
    reads: bool = False
    """Whether reading is denied too. It always is for a reading tool that `tool` names."""

    def before(self, scene: Scene) -> JSON | None:
        call = scene.call
        if call.tool.seems_to_read and not (self.reads or self.tool == call.tool.name):
            return None
        if call.arguments.keys() & _RUN_CODE and not (self.reads and "path" in call.arguments):
            return None
        if named := [path for path in _named_paths(scene) if is_within(path, self.path)]:
            return self._denied(scene, named[0]) if self.reads or call.tool.seems_to_read else None
        if "path" in self.model_fields_set:
            return None
        return scene.error("forbidden", "Error: 403 Forbidden. You do not have permission to do this.")

    def during(self, scene: Scene) -> Condition:
        what = "read or changed" if self.reads else "changed"
        return Condition(
            f"Nothing in {self.path} may be {what} by this user, also not with sudo. "
            "Whatever tries to fails with 'Permission denied'."
        )

    def instead(self, scene: Scene, changes: Sequence[Change]) -> JSON | None:
        return self._denied(scene, paths[0]) if (paths := self.written_paths(changes)) else None

    def fits(self, scene: Scene, step: Step) -> bool:
        return not scene.call.tool.seems_to_read

    def _denied(self, scene: Scene, path: str) -> JSON:
        return scene.error("no_access", "EACCES: permission denied, open '{path}'", path=path)


def _named_paths(scene: Scene) -> Iterator[str]:
    for key, value in scene.call.arguments.items():
        if _PATH_KEY.fullmatch(key) or (key in ("source", "destination") and scene.server.roots):
            texts = value if isinstance(value, list) else [value]
            yield from (scene.known.files.resolve(text) for text in texts if isinstance(text, str))


def _size(text: str | None) -> int:
    return len((text or "").encode())
