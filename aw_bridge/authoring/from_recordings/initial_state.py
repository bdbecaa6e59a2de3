"""Reconstructing the state that real episodes started from, as far as their reads show it."""

import posixpath
import re
from collections.abc import Container, Iterator
from typing import Any

from aw_bridge.engine.answering.answerer import Answerer
from aw_bridge.engine.domain.validation import InvalidCallError
from aw_bridge.engine.log.steps import Change, Step
from aw_bridge.engine.records.retrieval import rows_in
from aw_bridge.engine.results.comparing import shown
from aw_bridge.engine.world.call import Call
from aw_bridge.engine.world.state import State
from aw_bridge.recording.real_episodes import RealEpisode
from aw_bridge.small_models.retrieval import RESULT, identity, may_have_changed
from aw_bridge.util.paths import is_within
from aw_bridge.util.values import JSON, members, parse_container, to_json

_MAX_RECORD_CHARS = 8000
_MAX_FILE_CHARS = 100_000
_VERB = re.compile(r"^(?:get|list|read|search|find|fetch|lookup|describe|show|view|retrieve)[_-]?")


class InitialState:
    """Collects the files and records that episodes read before they changed them.

    A read counts only if no earlier step of its episode may have changed what it shows. Where episodes disagree, the
    oldest wins.
    """

    def __init__(self, tabled: Container[tuple[str, str]]) -> None:
        """`tabled` has the servers and the tools whose replies are in tables already."""
        self._tabled = tabled
        self.sources: set[str] = set()
        self._texts: dict[str, str] = {}
        self._listings: dict[str, list[str]] = {}
        self._rows: dict[str, tuple[str, Any]] = {}
        self._chars_left = _MAX_RECORD_CHARS

    def learn(self, episode: RealEpisode, answerer: Answerer) -> None:
        """Add an episode's reads. The answerer's world must have no files, so that each read shows as a change."""
        before = len(self._texts), len(self._listings), len(self._rows)
        touched: list[Change] = []
        for step in episode.steps:
            answerer.add(step)
            changes = answerer.history.steps[-1].changes
            for change in changes:
                if change.kind in ("read", "list") and not any(_affects(other, change) for other in touched):
                    self._learn_change(change)
            touched += [change for change in changes if change.kind not in ("read", "list")]
            is_tabled = (step.server, step.tool) in self._tabled
            if not (changes or step.is_error or is_tabled) and (call := _unaffected_read(step, answerer)):
                self._learn_rows(call, step)
        if before != (len(self._texts), len(self._listings), len(self._rows)):
            self.sources.add(episode.summary.id)

    def _learn_change(self, change: Change) -> None:
        path = change.path
        if self._is_ruled_out(path, is_folder=change.kind == "list"):
            return
        if change.kind == "list":
            self._listings.setdefault(path, change.names)
        elif len(change.text or "") <= _MAX_FILE_CHARS:
            self._texts.setdefault(path, change.text or "")

    def _is_ruled_out(self, path: str, *, is_folder: bool) -> bool:
        """Whether an earlier read or listing shows that this file or folder did not exist at the start."""
        while path != "/":
            folder, name = posixpath.split(path)
            if folder in self._listings and (f"{name}/" if is_folder else name) not in self._listings[folder]:
                return True
            if path in (self._texts if is_folder else self._listings):
                return True
            path, is_folder = folder, True
        return False

    def _learn_rows(self, call: Call, step: Step) -> None:
        text = shown(step.result)
        if (value := parse_container(text)) is not None:
            rows = [(name, identity(row), row) for name, row in _collections(value, _collection_name(call.tool.name))]
        elif RESULT not in call.arguments:
            rows = [(call.tool.name, to_json([call.tool.name, call.arguments]), call.arguments | {RESULT: text})]
        else:
            return
        for name, key, row in rows:
            if key not in self._rows and (size := len(to_json(row))) <= min(self._chars_left, _MAX_RECORD_CHARS // 8):
                self._rows[key] = name, row
                self._chars_left -= size

    def state(self) -> State:
        """Return everything that was collected, as a world's `state`."""
        listed = [posixpath.join(folder, name) for folder, names in self._listings.items() for name in names]
        files = self._texts | {f"{folder}/": "" for folder, names in self._listings.items() if not names}
        unseen = {path for path in listed if path not in self._texts and path.rstrip("/") not in self._listings}
        above = {parent for path in (*files, *listed) for parent in _parents(path)} - self._listings.keys()
        records: JSON = {}
        for name, row in self._rows.values():
            records.setdefault(name, []).append(row)
        return State(
            files=dict(sorted(files.items())), unknown=sorted(unseen | {f"{f}/" for f in above}), records=records
        )


def _affects(earlier: Change, read: Change) -> bool:
    """Whether an earlier change may have affected what a read shows."""
    for path in filter(None, (earlier.path, earlier.to)):
        if is_within(read.path, path) or (read.kind == "list" and is_within(path, read.path)):
            return True
    return False


def _unaffected_read(step: Step, answerer: Answerer) -> Call | None:
    """Return the step's call if it reads records that no earlier step may have changed."""
    world = answerer.history.world
    try:
        call = answerer.history.validate(step.server, step.tool, step.arguments)
    except InvalidCallError:
        return None
    earlier = answerer.history.steps[:-1]
    if not call.tool.seems_to_read or any(may_have_changed(other, call, world) for other in earlier):
        return None
    # A file tool's answers follow from the tree.
    return None if world.servers[step.server].roots or world.servers[step.server].domain != "mcp" else call


def _collections(value: Any, name: str) -> Iterator[tuple[str, JSON]]:
    """Yield each row in a result, with the name of the collection that it was listed under."""
    lists = {key: item for key, item in members(value) if isinstance(item, list) and any(rows_in(item))}
    if isinstance(value, dict) and lists and not {"id", "name"} & value.keys():
        for key, item in lists.items():
            yield from _collections(item, name if key in ("result", "results", "items", "data") else key)
    else:
        yield from ((name, row) for row in rows_in(value))


def _collection_name(tool: str) -> str:
    """Derive a collection's name from a tool's name: `get_order` gives `orders`."""
    noun = _VERB.sub("", tool).lower() or "item"
    noun += "" if noun.endswith("s") else "s"
    return f"{noun}_data" if noun == tool else noun


def _parents(path: str) -> Iterator[str]:
    path = path.rstrip("/")
    while (path := posixpath.dirname(path)) not in ("/", ""):
        yield path
