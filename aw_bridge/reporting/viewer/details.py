"""What a page shows of a step beyond its fields: its prompt, what it did to files, and its screen."""

import difflib
from collections.abc import Collection, Iterator, Sequence
from itertools import islice, takewhile
from typing import NamedTuple

from aw_bridge.engine.log.steps import Change, Step
from aw_bridge.engine.state.files import Files
from aw_bridge.engine.state.known import EpisodeState
from aw_bridge.engine.world.world import World
from aw_bridge.engine.world_model.prompt import as_sent
from aw_bridge.models.model import Message
from aw_bridge.reporting.viewer.screens import ScreenNode, tree

_MAX_COMPARED_LINES, _MAX_DIFF_LINES = 5000, 400
_VERBS = {
    "write": "wrote",
    "guess": "is thought to have written",
    "make_folder": "made the folder",
    "remove": "removed",
}


class FileChange(NamedTuple):
    """A description of what a step did to a file, with the lines of its diff."""

    words: str
    diff: list[str]


class Details(NamedTuple):
    """A step's prompt, file changes and screen, as a page shows them."""

    repeated: int
    """How many of the prompt's first messages were already in the prompt that was shown before."""
    prompt: list[Message]
    """The prompt's remaining messages."""
    files: list[FileChange]
    screen: list[ScreenNode]


def details(world: World, steps: Sequence[Step], shown: Collection[int]) -> dict[int, Details]:
    """Return the details of the steps in `shown`, by step number."""
    state, found, last_prompt = EpisodeState(world), {}, list[Message]()
    screens = {name: server.screen for name, server in world.servers.items()}
    for step in steps[: max(shown, default=0)]:
        screen = step.memory.get("screen")
        if step.number in shown:
            prompt = as_sent(steps[: step.number]) or []
            repeated = len(
                list(takewhile(lambda pair: pair[0] == pair[1], zip(prompt[:-1], last_prompt, strict=False)))
            )
            nodes = tree(screen, screens.get(step.server) or "") if isinstance(screen, str) else []
            files = list(_file_changes(step.changes, state.files()))
            found[step.number], last_prompt = Details(repeated, prompt[repeated:], files, nodes), prompt or last_prompt
        screens |= {step.server: screen} if isinstance(screen, str) else {}
        state.add(step)
    return found


def _file_changes(changes: Sequence[Change], before: Files) -> Iterator[FileChange]:
    texts: dict[str, str] = {}
    for change in changes:
        file = before.last_known(change.path)
        old = texts.get(change.path, file and file.text)
        if change.kind == "move":
            yield FileChange(f"moved {change.path} to {change.to}", [])
        elif change.kind in _VERBS:
            is_old_unknown = change.text is not None and file is not None and old is None
            remark = ", whose earlier text is unknown" if is_old_unknown else ""
            yield FileChange(f"{_VERBS[change.kind]} {change.path}{remark}", _diff(old or "", change.text or ""))
        texts |= {} if change.text is None else {change.path: change.text}


def _diff(old: str, new: str) -> list[str]:
    old_lines, new_lines = old.splitlines(), new.splitlines()
    if max(len(old_lines), len(new_lines)) > _MAX_COMPARED_LINES:
        return [f"@@ {len(old_lines):,} lines before and {len(new_lines):,} after, which are too many to compare @@"]
    lines = list(islice(difflib.unified_diff(old_lines, new_lines, lineterm=""), 2, None))
    left_out = len(lines) - _MAX_DIFF_LINES
    return [*lines[:_MAX_DIFF_LINES], f"@@ and {left_out:,} more lines @@"] if left_out > 0 else lines
