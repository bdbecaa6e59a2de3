"""The state that a turn shows the model along with its action. Its size is bounded for any tree or episode."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from aw_bridge.engine.domain import agentworld
from aw_bridge.engine.log.steps import Turn
from aw_bridge.engine.state.files import File, Files
from aw_bridge.util.errors import UnknownError
from aw_bridge.util.paths import is_within
from aw_bridge.util.values import digest, shorten

_OTHER_TURNS_HEADING = "Meanwhile, in other parts of this world:"
_MIN_USEFUL_CHARS = 200


class Fact(NamedTuple):
    """A file's content, a folder's list or a tool's definition."""

    key: str
    version: str
    text: str


class ShownState(NamedTuple):
    """A `StateContext` as the texts that one turn shows."""

    notes: str
    shown: dict[str, str]
    """The version of each fact that the notes hold."""
    rows: str = ""
    """The relevant rows. The transcript does not keep them, since they may change."""
    screen: str = ""

    @property
    def chars(self) -> int:
        return len(self.notes) + len(self.rows) + len(self.screen)

    def added_to(self, action: str) -> str:
        """Return the user turn as the transcript keeps it: the action with the screen and the notes."""
        return agentworld.with_notes(agentworld.with_screen(action, self.screen), self.notes)


@dataclass(frozen=True)
class StateContext:
    """The state that a turn could show, before it is cut to fit."""

    other_turns: Sequence[Turn]
    """The turns of other domains since this domain's last turn."""
    budget: int
    """The characters available for `other_turns`, `rows` and `facts`."""
    facts: Sequence[Fact] = ()
    screen: str = ""
    rows: Sequence[str] = ()
    remark: str = ""
    """Any further text, such as a fault's condition."""

    def render(self, seen: Mapping[str, str], limit: int | None = None) -> ShownState:
        """Write the state as text, without the facts in `seen`. `limit` is the room in the context, in characters."""
        remark, screen, room = self.remark, self.screen, self.budget
        if limit is not None:
            remark = shorten(remark, max(limit // 2 if screen else limit, _MIN_USEFUL_CHARS))
            screen = shorten(screen, max(limit - len(remark), _MIN_USEFUL_CHARS))
            room = min(room, limit - len(remark) - len(screen))
        rows = "\n".join(self.rows)
        if len(rows) > (rows_room := max(room // 2, _MIN_USEFUL_CHARS)):
            rows = f"{rows[:rows_room]}..."  # the row that the call names comes first
        room -= len(rows)
        parts = [summarise(self.other_turns, _OTHER_TURNS_HEADING, room // 3, 3000)]
        room -= len(parts[0])
        shown = {}
        for fact in self.facts:
            # A fact uses up room even if it is not repeated. Otherwise repeated calls would add the whole tree.
            text = shorten(fact.text, max(room, _MIN_USEFUL_CHARS))
            if room >= min(len(fact.text), _MIN_USEFUL_CHARS) and seen.get(fact.key) != fact.version:
                parts.append(text)
                shown[fact.key] = fact.version if text == fact.text else f"part of {fact.version}"
            room -= len(text)
        return ShownState("\n".join(part for part in (*parts, remark) if part), shown, rows, screen)


def summarise(turns: Sequence[Turn], heading: str, chars: int, line_chars: int) -> str:
    """Summarise as many turns as fit, one to a line. Calls that may have written are preferred, then the latest."""
    room = chars - len(heading)
    line_chars = min(line_chars, max(room // max(len(turns), 1) - 1, 160))
    lines: dict[int, str] = {}
    for index in sorted(range(len(turns)), key=lambda index: (turns[index].may_write, index), reverse=True):
        line = shorten(turns[index].brief, line_chars)
        if (room := room - len(line) - 1) < 0:
            break
        lines[index] = line
    return "\n".join([heading, *(lines[index] for index in sorted(lines))]) if lines else ""


def file_fact(file: File, since: Sequence[str], *, fenced: bool) -> Fact:
    """Describe a file. `since` has the steps that may have changed it after it was last known."""
    if file.text is None:
        what = "is not text" if file.binary_size is not None else "was there, but nobody has seen its content"
        return Fact(file.path, what, f"File {file.path} {what}.")
    content = agentworld.fence(file.text.removesuffix("\n")) if fenced else file.text.removesuffix("\n")
    version = digest(file.text)[:12]
    if file.is_current:
        return Fact(file.path, version, f"File {file.path}:\n{content}")
    # An earlier turn may have shown this version, and then the model has also seen what came after it.
    later = ["These came later, and may have changed it:", *since] if since else []
    lines = [f"File {file.path}, as it was last known:", content, *later]
    return Fact(file.path, version, "\n".join(lines))


def original_fact(file: File, *, fenced: bool) -> Fact:
    """Describe a file as it was at the start of the episode."""
    fact = file_fact(file, (), fenced=fenced)
    return Fact(f"{file.path}\0", fact.version, f"At the start of the episode, before any change:\n{fact.text}")


def folder_fact(folder: str, now: Files, initial: Files, max_paths: int) -> Fact:
    """List at most `max_paths` paths below a folder: those that this episode changed, and then the nearest."""
    below = list(now.last_known_below(folder))
    marks = {file.path: mark for file in below if (mark := _change_mark(file, initial))}
    gone = (file.path for file in initial.last_known_below(folder) if now.last_known(file.path) is None)
    marks |= dict.fromkeys(gone, " (removed)")
    leaves = (
        f"{file.path}/" if file.is_folder else file.path for file in below if file.is_folder or file.path not in marks
    )
    chosen = sorted(islice((*marks, *leaves), max_paths))
    lines = [path + marks.get(path, "") for path in _without_implied(chosen)]
    if len(chosen) == max_paths:
        lines.append("(and more, which are not listed here)")
    top = now.last_known(folder)
    is_current = all(file.is_current for file in (top, *below) if file and file.is_folder)
    heading = f"Below {folder}:" if is_current else f"Below {folder}, as last known (there may be other changes):"
    text = "\n".join([heading, *(lines or ["(nothing)"])])
    return Fact(f"{folder}/", digest(lines)[:12], text if lines or is_current else "")


def _change_mark(file: File, initial: Files) -> str:
    if file.is_folder:
        return ""
    try:
        if not initial.exists(file.path):
            return " (new)"
    except UnknownError:
        return ""
    before = initial.stat(file.path).text
    return " (changed)" if before is not None and file.text not in (None, before) else ""


def _without_implied(paths: Sequence[str]) -> Iterable[str]:
    """Leave out a folder that the next path already shows."""
    following = [*paths[1:], ""]
    return (path for path, after in zip(paths, following, strict=False) if not is_within(after, path) or not after)
