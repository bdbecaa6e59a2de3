"""What an exporter plugin provides."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import ClassVar

from aw_bridge.engine.steps import Step, Summary


class Exporter(ABC):
    """A file format for recorded episodes."""

    name: ClassVar[str]

    @abstractmethod
    def write(self, episodes: Iterable[tuple[Summary, Sequence[Step]]], path: Path) -> None:
        """Write the episodes to `path`. They can be read only once, since they may not all fit in memory."""
