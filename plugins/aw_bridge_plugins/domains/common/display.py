"""The interface through which faults read and change a screen."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

from aw_bridge.plugin import JSON, Call, Layout


class Dialog(NamedTuple):
    """The message of a modal dialog, and the label of the button that closes it."""

    text: str
    button: str


COOKIE_WALL = Dialog("We use cookies. Accept them to go on using this site.", "Accept all")


class Display(ABC):
    """One format of screen, with the operations that faults perform on it."""

    dialog: ClassVar[Dialog] = Dialog("A system update is ready to be installed.", "Remind me later")
    """The dialog that the `popup` fault shows by default."""
    refuses_old_ids: ClassVar[bool] = False
    """Whether an id from before a shift is refused. If not, it hits the wrong element, which no agent can foresee."""

    @abstractmethod
    def layout(self, text: str) -> Layout | None:
        """Split a result into its elements. Return None if it shows no screen."""

    @abstractmethod
    def covered(self, screen: str, dialog: Dialog) -> str:
        """Return the screen with a modal dialog over it, which hides the rest from an accessibility tree."""

    @abstractmethod
    def dismisses(self, call: Call) -> bool:
        """Whether a call closes the dialog that `covered` shows."""

    @abstractmethod
    def blocked(self, call: Call, covered: str) -> JSON | None:
        """Return the result of a call while the dialog is up, or None if the dialog is not in its way."""

    @abstractmethod
    def shifted(self, screen: str) -> str:
        """Return the screen with the same elements, but with other ids or in other places."""

    def with_screen(self, text: str, screen: str) -> str | None:
        """Return the result `text` with `screen` in place of its own screen, or None if it shows none."""
        return screen if self.layout(text) else None


def line_layout(text: str, has_heading: bool, line_template: str) -> Layout:
    """Split a screen that has a line for each element. `line_template` is such a line, with {} for its text."""
    lines = text.split("\n")
    heading = lines[:1] if has_heading else []
    return Layout(
        lines[len(heading) :],
        lambda items: "\n".join([*heading, *items]),
        lambda words: line_template.format(" ".join(words.split())),
    )
