"""What faults need to know of a kind of screen."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

from aw_bridge.plugin import JSON, Call, Layout


class Dialog(NamedTuple):
    text: str
    button: str


COOKIE_WALL = Dialog("We use cookies. Accept them to go on using this site.", "Accept all")


class Display(ABC):
    dialog: ClassVar[Dialog] = Dialog("A system update is ready to be installed.", "Remind me later")
    refuses_old_ids: ClassVar[bool] = False
    """After a shift. Otherwise an action lands on the wrong element, which no agent can foresee."""

    @abstractmethod
    def layout(self, text: str) -> Layout | None:
        """Of a result. None if it shows no screen."""

    @abstractmethod
    def covered(self, screen: str, dialog: Dialog) -> str:
        """A modal dialog hides the rest from an accessibility tree."""

    @abstractmethod
    def dismisses(self, call: Call) -> bool:
        """Whether a call closes the dialog of `covered`."""

    @abstractmethod
    def blocked(self, call: Call, covered: str) -> JSON | None:
        """The result of a call while the dialog is up. None if the dialog is not in its way."""

    @abstractmethod
    def shifted(self, screen: str) -> str:
        """The same elements, with other ids or in other places."""

    def showing(self, text: str, screen: str) -> str | None:
        """A result with this screen in place of its own. None if it shows none."""
        return screen if self.layout(text) else None


def below_heading(text: str, is_heading: bool, saying: str) -> Layout:
    """A screen with a line for each element. `saying` is such a line, with {} for its text."""
    lines = text.split("\n")
    heading = lines[:is_heading]
    return Layout(
        lines[is_heading:],
        lambda items: "\n".join([*heading, *items]),
        lambda words: saying.format(" ".join(words.split())),
    )
