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
from aw_bridge_plugins.domains.common.replies import closed, in_role, json_object, unfenced
from aw_bridge_plugins.domains.common.tools import tool

GET_SCREEN = tool("get_screen", "Return what is on the screen now. This changes nothing.", {}, reads=True)
_FIRST_SCREEN = "(first screen)"
_FAILURE = re.compile(r"\s*(?:[\w.]*(?:Error|Exception)\b:|Traceback \(most|Invalid element index)")


def last_screen(known: Known) -> str:
    return str(known.recall("screen", known.server.screen)).strip("\r\n").replace("\r\n", "\n")


def current_screen(known: Known) -> str:
    if known.recall("stale"):
        raise UnknownError("the screen")
    return last_screen(known)


def show(screen: str | None, known: Known) -> None:
    """None says that the screen may have changed, in a way that nobody has seen."""
    if screen is not None:
        known.remember("screen", screen)
    known.remember("stale", True if screen is None else None)


def opening(primer: Primer, place: str, data: Sequence[str]) -> Primer:
    """For an action that leads somewhere else. A small model that saw the old screen would copy it."""
    return replace(primer, question="\n".join([f"Open {place}", *data]))


def changing(primer: Primer, action: str, known: Known, line: str = "", typed: str = "") -> Primer:
    """For an action that stays on the screen. `typed` is how a field's `line` reads with the agent's text in it.

    A small model can't find the place for that text. It may also list elements without end, so its room is short.
    """
    screen = last_screen(known)
    screen = screen.replace(line, typed, 1) if line else screen
    return replace(primer, question=f"{screen}\n{action}", max_tokens=len(screen) + 100)


def leaving(action: str) -> Primer:
    """For an action that goes back. A small model garbles a screen that it copies, so it may name the first one."""
    turns = [("go_home()", _FIRST_SCREEN), ("close_window()", _FIRST_SCREEN), ("back()", _FIRST_SCREEN)]
    return Primer(f"Reply {_FIRST_SCREEN} if the action leads to where the user started.", turns, action, max_tokens=16)


@dataclass(frozen=True)
class Listing:
    """A kind of screen that has a line for each element. The model copies the format of the first screen, so a world
    may use another kind: its screens are then taken as they come, and no action is refused."""

    element: re.Pattern[str]
    """Matches the start of an element's line. Its group `id`, if it has one, is what an action names."""
    line: str
    """The JSON Schema pattern of a line, for a second attempt."""

    def fits(self, screen: str | None) -> bool:
        return self.element.search(screen or "") is not None

    def elements(self, screen: str) -> dict[str, str]:
        found = ((self.element.match(line), line) for line in screen.split("\n"))
        return {match["id"]: line.strip() for match, line in found if match and match["id"]}

    def missing(self, wanted: str, known: Known) -> bool:
        return self.fits(known.server.screen) and wanted not in self.elements(current_screen(known))

    def schema(self, known: Known) -> JSON | None:
        lines = {"type": "array", "items": {"type": "string", "pattern": self.line}, "minItems": 1}
        return closed(lines=lines) if self.fits(known.server.screen) else None

    def read(self, call: Call, observation: str, known: Known) -> JSON | Answer:
        lines = json_object(observation).get("lines")
        text = "\n".join(map(str, lines)) if isinstance(lines, list) else in_role(unfenced(observation), call, known)
        text = re.sub(r"\n# (?:On|Data): .*", "", text)  # a small model's echo of its prompt
        if _FAILURE.match(text) and not self.fits(text):
            return error_result(text.strip())
        if not text.strip() or (self.fits(known.server.screen) and not self.fits(text)):
            raise UnusableReplyError("it is not a screen. List every element, in the format of the Current State")
        show(screen := self._with_unique_ids(text.strip("\r\n")), known)
        return Answer(text_result(screen), screen)

    def _with_unique_ids(self, screen: str) -> str:
        if "id" not in self.element.groupindex:
            return screen
        taken, seen = set(self.elements(screen)), set()
        fresh = (str(number) for number in count() if str(number) not in taken)

        def unique(found: re.Match[str]) -> str:
            is_repeat = found["id"] is not None and found["id"] in seen
            seen.add(found["id"])
            return found[0].replace(found["id"], next(fresh), 1) if is_repeat else found[0]

        return self.element.sub(unique, screen)


class ScreenDomain(BuiltIn, ABC):
    has_screen = True

    @abstractmethod
    def example(self, server: Server) -> str:
        """A short screen, for an error message."""

    @abstractmethod
    def screen_in(self, observation: str, known: Known) -> str | None:
        """The screen that the result of one of a server's own tools shows, if it shows one."""

    @abstractmethod
    def display(self, server: Server) -> Display | None:
        """None if the server's screens have a format of their own."""

    def layout_native(self, call: Call, text: str, server: Server) -> Layout | None:
        return display.layout(text) if (display := self.display(server)) else None

    def problem_in(self, server: Server) -> str | None:
        return None if (server.screen or "").strip() else self.asking_for_screen("the server needs `screen`", server)

    def asking_for_screen(self, problem: str, server: Server) -> str:
        example = textwrap.indent(self.example(server), "      ")
        return f"{problem}: what it shows at the start. For example:\n\n    screen: |\n{example}"

    def needs(self, call: Call, known: Known) -> Needs:
        note = "This was the screen before the latest actions, which may have changed it:\n"
        return replace(super().needs(call, known), screen=note * bool(known.recall("stale")) + last_screen(known))

    def read(self, call: Call, observation: str, known: Known) -> JSON | Answer:
        if observation.strip() == _FIRST_SCREEN:
            observation = (known.server.screen or "").replace("\r\n", "\n")
        answer = super().read(call, observation, known)
        if isinstance(answer, dict) and not answer["isError"] and not self.as_native(call, known.server):
            screen = self.screen_in(observation, known)
            if screen is not None or not call.tool.is_read_only:
                show(screen, known)
        return answer


def display_of(scene: Scene) -> Display | None:
    if isinstance(domain := scene.domain, ScreenDomain) and domain.as_native(scene.call, scene.server):
        return domain.display(scene.server)
    return None
