"""The links between pages: URLs when they are served, and anchors when they are in one file."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from urllib.parse import quote, urlencode

STEPS = 200
"""How many steps a page shows."""


def anchor(view: str, name: str, other: str | int | None = None) -> str:
    """Return the id of a page or a step in HTML. No episode's id has the `~` that sets `other` apart."""
    return f"{view}-{name}" if other is None else f"{view}-{name}~{other}"


class Links(ABC):
    """Makes the links between pages."""

    is_served: bool

    @abstractmethod
    def to(self, view: str, name: str, other: str | None = None) -> str | None:
        """Return the URL of a page, or None if it is not available. `other` is a comparison's second episode."""

    @abstractmethod
    def step(self, episode: str, number: int) -> str | None:
        """Return the URL of a step on its episode's page, or None if that page is not available."""


class UrlLinks(Links):
    """The links of a served page, whose own URL has this query."""

    is_served = True

    def __init__(self, query: Mapping[str, str]) -> None:
        self.query = {name: value for name, value in query.items() if value}

    def to(self, view: str, name: str, other: str | None = None) -> str:
        return f"/{view}/{quote(name, safe='')}" + (f"?{urlencode({'with': other})}" if other else "")

    def step(self, episode: str, number: int) -> str:
        first = number - (number - 1) % STEPS
        query = f"?from={first}" if first > 1 else ""
        return f"{self.to('episode', episode)}{query}#{anchor('step', episode, number)}"

    def here(self, **changes: object) -> str:
        """Return the URL of this page with a changed query. A value of None drops its key."""
        return "?" + urlencode({name: value for name, value in {**self.query, **changes}.items() if value is not None})


class AnchorLinks(Links):
    """The links in a file, which has only the pages whose anchors are in `pages`."""

    is_served = False

    def __init__(self) -> None:
        self.pages: set[str] = set()

    def to(self, view: str, name: str, other: str | None = None) -> str | None:
        return f"#{page}" if (page := anchor(view, name, other)) in self.pages else None

    def step(self, episode: str, number: int) -> str | None:
        return self.to("episode", episode) and f"#{anchor('step', episode, number)}"
