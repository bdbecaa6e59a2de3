"""The base of the domains in which an agent acts on a screen."""

import re
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count

from aw_bridge.plugin import (
    JSON,
    Answer,
    Call,
    Known,
    Layout,
    Needs,
    Primer,
    Scene,
    Server,
    UnknownError,
    UnusableReplyError,
    error_result,
    text_result,
)
from aw_bridge_plugins.domains.common.display import Display
from aw_bridge_plugins.domains.common.domain import BuiltIn
from aw_bridge_plugins.domains.common.replies import closed, json_object, require_in_role, unfenced
from aw_bridge_plugins.domains.common.tools import tool

GET_SCREEN = tool("get_screen", "Return what is on the screen now. This changes nothing.", {}, reads=True)
_FIRST_SCREEN = "(first screen)"
_FAILURE = re.compile(r"\s*(?:[\w.]*(?:Error|Exception)\b:|Traceback \(most|Invalid element index)")


def last_screen(known: Known) -> str:
    """Return the screen as it was last seen, even if it may have changed since."""
    return str(known.recall("screen", known.server.screen)).strip("\r\n").replace("\r\n", "\n")


def current_screen(known: Known) -> str:
    """Return the screen. Raises UnknownError if it may have changed since it was last seen."""
    if known.recall("stale"):
        raise UnknownError("the screen")
    return last_screen(known)


def set_screen(screen: str | None, known: Known) -> None:
    """Remember the current screen. None means that the screen may have changed in a way that nobody has seen."""
    if screen is not None:
        known.remember("screen", screen)
    known.remember("stale", True if screen is None else None)


def open_primer(primer: Primer, place: str, data: Sequence[str]) -> Primer:
    """Build the primer for an action that opens another screen.

    It omits the old one, which a small model would copy.
    """
    return replace(primer, question="\n".join([f"Open {place}", *data]))


def change_primer(primer: Primer, action: str, known: Known, line: str = "", typed: str = "") -> Primer:
    """Build the primer for an action that stays on the screen.

    `typed` is how a field's `line` reads with the agent's text in it, since a small model can't find the place for that
    text. Such a model may also list elements without end, so the reply's length is limited.
    """
    screen = last_screen(known)
    screen = screen.replace(line, typed, 1) if line else screen
    return replace(primer, question=f"{screen}\n{action}", max_tokens=len(screen) + 100)


def back_primer(action: str) -> Primer:
    """Build the primer for an action that goes back.

    A small model garbles a screen that it copies, so it may just reply that this is the first screen.
    """
    turns = [("go_home()", _FIRST_SCREEN), ("close_window()", _FIRST_SCREEN), ("back()", _FIRST_SCREEN)]
    return Primer(f"Reply {_FIRST_SCREEN} if the action leads to where the user started.", turns, action, max_tokens=16)


@dataclass(frozen=True)
class Listing:
    """A format of screen that has a line for each element.

    The model copies the format of the first screen, so a world may use some other format. Its screens are then accepted
    as they come, and no action is refused.
    """

    element: re.Pattern[str]
    """Matches the start of an element's line. Its group `id`, if it has one, is the id by which actions refer to it."""
    line: str
    """The JSON Schema pattern of a line, for when the model has to be asked again."""

    def fits(self, screen: str | None) -> bool:
        """Whether a screen is in this format."""
        return self.element.search(screen or "") is not None

    def elements(self, screen: str) -> dict[str, str]:
        """Return each element's line by its id."""
        found = ((self.element.match(line), line) for line in screen.split("\n"))
        return {match["id"]: line.strip() for match, line in found if match and match["id"]}

    def missing(self, wanted: str, known: Known) -> bool:
        """Whether the current screen is known to have no element with this id."""
        return self.fits(known.server.screen) and wanted not in self.elements(current_screen(known))

    def schema(self, known: Known) -> JSON | None:
        """Return the schema for the model's second attempt, or None if the world uses another format."""
        lines = {"type": "array", "items": {"type": "string", "pattern": self.line}, "minItems": 1}
        return closed(lines=lines) if self.fits(known.server.screen) else None

    def read(self, call: Call, observation: str, known: Known) -> JSON | Answer:
        """Turn the model's observation into a result, and remember it as the current screen."""
        lines = json_object(observation).get("lines")
        if isinstance(lines, list):
            text = "\n".join(map(str, lines))
        else:
            text = require_in_role(unfenced(observation), call, known)
        text = re.sub(r"\n# (?:On|Data): .*", "", text)  # a small model's echo of its prompt
        if _FAILURE.match(text) and not self.fits(text):
            return error_result(text.strip())
        if not text.strip() or (self.fits(known.server.screen) and not self.fits(text)):
            raise UnusableReplyError("it is not a screen. List every element, in the format of the Current State")
        set_screen(screen := self._make_ids_unique(text.strip("\r\n")), known)
        return Answer(text_result(screen), screen)

    def _make_ids_unique(self, screen: str) -> str:
        if "id" not in self.element.groupindex:
            return screen
        taken, seen = set(self.elements(screen)), set()
        fresh = (str(number) for number in count() if str(number) not in taken)

        def unique(match: re.Match[str]) -> str:
            is_repeat = match["id"] is not None and match["id"] in seen
            seen.add(match["id"])
            return match[0].replace(match["id"], next(fresh), 1) if is_repeat else match[0]

        return self.element.sub(unique, screen)


class ScreenDomain(BuiltIn, ABC):
    """The base class of the domains in which an agent acts on a screen."""

    has_screen = True

    @abstractmethod
    def example(self, server: Server) -> str:
        """Return a short example of a screen, for an error message."""

    @abstractmethod
    def screen_in(self, observation: str, known: Known) -> str | None:
        """Return the screen in a result of one of the server's own tools, or None if it shows none."""

    @abstractmethod
    def display(self, server: Server) -> Display | None:
        """Return the display that faults work on, or None if the server's screens have a format of their own."""

    def layout_native(self, call: Call, text: str, server: Server) -> Layout | None:
        return display.layout(text) if (display := self.display(server)) else None

    def problem_in(self, server: Server) -> str | None:
        return None if (server.screen or "").strip() else self.screen_error("the server needs `screen`", server)

    def screen_error(self, problem: str, server: Server) -> str:
        """Return an error message that states `problem` and shows an example of a valid `screen`."""
        example = textwrap.indent(self.example(server), "      ")
        return f"{problem}: what it shows at the start. For example:\n\n    screen: |\n{example}"

    def needs(self, call: Call, known: Known) -> Needs:
        screen = last_screen(known)
        if known.recall("stale"):
            screen = f"This was the screen before the latest actions, which may have changed it:\n{screen}"
        return replace(super().needs(call, known), screen=screen)

    def read(self, call: Call, observation: str, known: Known) -> JSON | Answer:
        if observation.strip() == _FIRST_SCREEN:
            observation = (known.server.screen or "").replace("\r\n", "\n")
        answer = super().read(call, observation, known)
        if isinstance(answer, dict) and not answer["isError"] and not self.as_native(call, known.server):
            screen = self.screen_in(observation, known)
            if screen is not None or not call.tool.is_read_only:
                set_screen(screen, known)
        return answer


def display_of(scene: Scene) -> Display | None:
    """Return the display of the scene's server, or None unless the call acts on a screen in a known format."""
    if isinstance(domain := scene.domain, ScreenDomain) and domain.as_native(scene.call, scene.server):
        return domain.display(scene.server)
    return None
