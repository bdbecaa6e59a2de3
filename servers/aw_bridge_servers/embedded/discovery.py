"""The files through which processes find and share one embedded model."""

import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

from aw_bridge.util.documents.text import user_path, write_text
from aw_bridge.util.errors import InputError, require_extra
from aw_bridge.util.values import digest, parse_seconds

PREFIX = "local:"
DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
LOAD_FAILED = 424
"""The HTTP status for a model that can't be loaded. It is not a 5xx, since trying again will not help."""
MODULES = ("torch", "transformers", "llguidance")


class Address(NamedTuple):
    """Where a shared process listens, and the API key that it wants."""

    pid: int
    base_url: str
    key: str


@dataclass(frozen=True)
class LocalModel:
    """A model that can run on this machine."""

    source: str
    """A hub name, or the absolute path of a folder."""
    identity: str
    """Identifies the weights. For a folder, it changes whenever the folder's files do."""

    @classmethod
    def named(cls, name: str) -> Self:
        """Resolve a name such as `local:OWNER/NAME`. Raises InputError unless it is a model folder or a hub name."""
        require_extra("local", *MODULES)
        source = name.removeprefix(PREFIX)
        folder = user_path(source)
        if source and folder.is_dir():
            folder = folder.resolve()
            if not (folder / "config.json").is_file():
                raise InputError(f"{folder} is not a model folder: it has no config.json.")
            return cls(str(folder), PREFIX + weights_identity(folder))
        if not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", source):
            raise InputError(f"{name!r} names neither a folder nor a model on the hub (OWNER/NAME).")
        return cls(source, f"{PREFIX}{source}")

    def file(self, suffix: str) -> Path:
        """Return the path of this model's lock, log or address file, given its suffix."""
        # Not XDG_CACHE_HOME or TMPDIR: MCP clients pass on HOME and little else, and all must find the same folder.
        folder = Path(os.environ.get("AW_BRIDGE_HOME") or Path.home() / ".cache" / "aw-bridge").absolute()
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"Can't make the folder {folder}: {error.strerror}. Set AW_BRIDGE_HOME.") from None
        return folder / f"{Path(self.source).name}-{digest(self.identity)[:8]}{suffix}"

    def announce(self, address: Address) -> None:
        """Publish the address of the shared process, for other processes to find."""
        write_text(self.file(".json"), json.dumps(address._asdict()), mode=0o600)

    def address(self) -> Address | None:
        """Return the address that the shared process last published, if any. The process may have died since."""
        try:
            return Address(**json.loads(self.file(".json").read_text()))
        except (OSError, ValueError, TypeError):
            return None


def weights_identity(folder: Path) -> str:
    """Return the folder's path with a digest of its files' names, sizes and times."""
    files = [(f.name, f.stat().st_size, f.stat().st_mtime_ns) for f in sorted(folder.iterdir()) if f.is_file()]
    return f"{folder}@{digest(files)[:12]}"


def idle_seconds() -> float:
    """Return how long the shared process stays up after its last request."""
    text = os.environ.get("AW_BRIDGE_IDLE_SECONDS") or "300"
    if (seconds := parse_seconds(text)) is None:
        raise InputError(f"AW_BRIDGE_IDLE_SECONDS is a number of seconds, not {text!r}.")
    return max(seconds, 1)
