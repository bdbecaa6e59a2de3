"""The versions of each framework whose function tools the hook can simulate."""

from __future__ import annotations

import functools
import importlib.metadata
import re
import sys
from typing import Any, NamedTuple

from ..link import current, unknown_frameworks


class Framework(NamedTuple):
    """An agent framework, and how it treats what a tool gives it."""

    distribution: str
    package: str
    oldest: tuple[int, ...]
    first_unknown: tuple[int, ...]
    shows_objects_as_text: bool
    """Whether its model is shown `str(value)` for a value that is not plain JSON data."""

    def has(self, owner: Any, *paths: str) -> bool:
        """Whether `owner` has the attributes that a patch needs. If not, or for an unknown version, tell the run."""
        missing = [path for path in paths if not _has(owner, path)]
        version = self._version()
        numbers = tuple(map(int, re.findall(r"\d+", version)[:2]))
        if not self.oldest <= numbers < self.first_unknown:
            oldest, first_unknown = (".".join(map(str, each)) for each in (self.oldest, self.first_unknown))
            self.report(f"The hook knows {self.distribution}>={oldest},<{first_unknown}")
        elif missing:
            self.report(f"It has no `{missing[0]}`, which the hook needs")
        return not missing

    def report(self, problem: str) -> None:
        """Note that none of this framework's functions can be simulated. The run may stop the agent for that."""
        unknown_frameworks[self.distribution] = f"{self.distribution} {self._version()}. {problem}"
        if link := current():
            link.ask("framework", problem=unknown_frameworks[self.distribution])

    def _version(self) -> str:
        own = getattr(sys.modules.get(self.package), "__version__", None)
        return own if isinstance(own, str) else _installed_version(self.distribution)


@functools.lru_cache(maxsize=None)
def _installed_version(distribution: str) -> str:
    try:
        return importlib.metadata.version(distribution)
    except importlib.metadata.PackageNotFoundError:
        return "of an unknown version"


def _has(owner: Any, path: str) -> bool:
    return functools.reduce(lambda found, name: getattr(found, name, None), path.split("."), owner) is not None


LANGCHAIN = Framework("langchain-core", "langchain_core", (0, 3), (2,), shows_objects_as_text=True)
OPENAI_AGENTS = Framework("openai-agents", "agents", (0, 20), (1,), shows_objects_as_text=True)
PYDANTIC_AI = Framework("pydantic-ai-slim", "pydantic_ai", (1, 0), (3,), shows_objects_as_text=False)
ADK = Framework("google-adk", "google.adk", (2, 0), (3,), shows_objects_as_text=False)
