"""Writing a replay file that people can read, and reading one that can't be trusted."""

import sqlite3
from pathlib import Path
from typing import Any

from mcp_types import CallToolResult

from aw_bridge.engine.extension.plugins import installed_plugins
from aw_bridge.engine.loading.program_checks import check_syntax
from aw_bridge.engine.log.steps import Step
from aw_bridge.engine.sql.tables import definitions
from aw_bridge.engine.state.seeding import TreeCheck
from aw_bridge.engine.world.state import State
from aw_bridge.engine.world.task import Kinded
from aw_bridge.engine.world.world import MODEL_KEYS
from aw_bridge.evaluation.replay.recorded_episode import FORMAT, VERSION, RecordedEpisode, runs_code
from aw_bridge.util.documents.base import Location, dotted
from aw_bridge.util.documents.json_document import JsonDocument
from aw_bridge.util.documents.text import read_text, write_text
from aw_bridge.util.documents.validation import validated
from aw_bridge.util.errors import InputError
from aw_bridge.util.secrets.masker import Masker
from aw_bridge.util.values import JSON, as_mapping, clean, members, to_json

_WIDTH = 120
_PACKED_KEYS = {"as_before", "then"}
_KEY_ORDER = ("number", "server", "tool", "arguments", "fault", "result", "true_result", "source")


def save(recording: RecordedEpisode, path: Path, masker: Masker) -> None:
    """Write a replay file. Steps come masked from the store, but the world may hold one of `masker`'s secrets too."""
    data = recording.model_dump(mode="json", exclude_defaults=True, exclude={"world": set(MODEL_KEYS)})
    data["steps"] = [{key: step[key] for key in _KEY_ORDER if key in step} | step for step in data.get("steps", ())]
    for step in data["steps"]:
        if step.get("exactness") == "exact":
            del step["exactness"]
    data["world"] = {"version": recording.world.version} | data.pop("world")
    before: JSON = {}
    for call in data.get("model_calls", ()):
        request = call["request"]
        call["request"], before = {key: _pack(value, before.get(key)) for key, value in request.items()}, request
    write_text(path, _format_json(masker.mask_known(data), "") + "\n")


def _pack(value: Any, before: Any) -> Any:
    """Replace the start of a list with a count if it repeats `before`, as a request repeats the conversation."""
    if not (isinstance(value, list) and isinstance(before, list)):
        return value
    pairs = list(zip(value, before, strict=False))
    count = next((at for at, (new, old) in enumerate(pairs) if new != old), len(pairs))
    return {"as_before": count, "then": value[count:]} if count else value


def _format_json(value: Any, indent: str, used: int = 0) -> str:
    """Format a value as JSON, with each part on one line if it fits."""
    if len(indent) + used + len(line := to_json(value)) < _WIDTH or not (value and isinstance(value, dict | list)):
        return line
    if isinstance(value, list) and all(type(item) in (int, float) for item in value):  # an embedding
        return line
    inner, is_object = indent + "  ", isinstance(value, dict)
    labelled = [(f"{to_json(key)}: " if is_object else "", item) for key, item in members(value)]
    body = ",\n".join(inner + label + _format_json(item, inner, len(label)) for label, item in labelled)
    return f"{{\n{body}\n{indent}}}" if is_object else f"[\n{body}\n{indent}]"


def load(path: Path) -> RecordedEpisode:
    """Read and check a replay file. Raises InputError, with the place in the file, if it is invalid."""
    text = read_text(path)
    if FORMAT not in text:
        raise InputError(f"{path} is not a replay file. `run --save`, `episodes save` and `stress` write them.")
    return _ReplayParser(JsonDocument(path, text)).recording()


class _ReplayParser:
    def __init__(self, document: JsonDocument) -> None:
        self._document = document

    def recording(self) -> RecordedEpisode:
        data = as_mapping(self._document.data)
        if isinstance(version := data.get("version"), int) and version > VERSION:
            problem = f"this file has format version {version}, and this aw-bridge reads up to {VERSION}."
            raise self._error(("version",), f"{problem} Upgrade aw-bridge.")
        try:
            data = clean(data, depth=-16)  # arguments and results have their own depth limit, and are nested here
        except ValueError as error:
            raise self._error((), f"{error}.") from None
        for models in MODEL_KEYS:  # a file must not choose where requests go, or which weights are loaded
            as_mapping(data.get("world")).pop(models, None)
        self._unpack(data.get("model_calls"))
        recording = validated(RecordedEpisode, data, (), self._error)
        self._check(recording)
        return recording

    def _error(self, location: Location, message: str) -> InputError:
        return self._document.error(location, f"{dotted(location)}: {message}" if location else message)

    def _unpack(self, calls: Any) -> None:
        """Undo `_pack` on the requests of the model calls, in place."""
        before: JSON = {}
        for index, call in members(calls):
            request = as_mapping(as_mapping(call).get("request"))
            for key, value in request.items():
                if as_mapping(value).keys() == _PACKED_KEYS:
                    count, old, new = value["as_before"], before.get(key), value["then"]
                    if not (isinstance(old, list) and isinstance(new, list) and count in range(len(old) + 1)):
                        where = ("model_calls", index, "request", key)
                        raise self._error(where, "the request before this one has no such items.")
                    request[key] = old[: int(count)] + new
            before = request

    def _check(self, recording: RecordedEpisode) -> None:
        world, plugins = recording.world, installed_plugins()
        if recording.task is not None and recording.task not in [task.id for task in world.tasks]:
            raise self._error(("task",), "the file's world has no such task.")
        try:
            trees = TreeCheck(world)
            for added in (State(), *(task.state for task in world.tasks)):
                trees.check(added)
        except ValueError as error:
            raise self._error(("world", "state"), f"{error}.") from None
        for name, server in world.servers.items():
            self._installed(plugins.domains, server.domain, ("world", "servers", name))
        try:
            for program in filter(None, (server.program for server in world.servers.values())):
                check_syntax(program)
            if database := world.for_task(recording.task).state.database:
                definitions(database)
        except (InputError, ValueError, sqlite3.Error) as error:
            raise self._error(("world",), f"its program or its SQL is damaged: {str(error).rstrip('.')}.") from None
        for index, fault in enumerate(recording.faults):
            self._check_kind(plugins.faults, fault, ("faults", index))
        for at, task in enumerate(world.tasks):
            for index, check in enumerate(task.checks):
                if not runs_code(check):
                    self._check_kind(plugins.checks, check, ("world", "tasks", at, "checks", index))
        for index, step in enumerate(recording.steps):
            self._check_step(recording, step, ("steps", index))

    def _installed(self, table: JSON, name: str, location: Location) -> Any:
        if name not in table:
            raise self._error(location, f"no plugin provides {name!r}. Install the one that does.")
        return table[name]

    def _check_kind(self, table: JSON, spec: Kinded, location: Location) -> None:
        validated(self._installed(table, spec.kind, location), spec.model_dump(), location, self._error)

    def _check_step(self, recording: RecordedEpisode, step: Step, location: Location) -> None:
        if step.server not in recording.world.servers:
            raise self._error((*location, "server"), "the file's world has no such server.")
        tables = recording.world.for_task(recording.task).state.records if step.row_changes else {}
        if any(change.table not in (None, *tables) for change in step.row_changes):
            raise self._error((*location, "row_changes"), "it names a table that the file's world does not have.")
        if step.source == "simulator_error":
            raise self._error((*location, "source"), "an episode with a simulator error can't be replayed.")
        for key in ("result", "true_result"):
            if (result := getattr(step, key)) is not None:
                validated(CallToolResult, result, (*location, key), self._error)
                if not all("type" in block for block in result["content"]):
                    raise self._error((*location, key), "each block of `content` needs a `type`.")
                result.setdefault("isError", False)
        kinds = dict(enumerate(fault.kind for fault in recording.faults))
        if any(kinds.get(strike.index) != strike.kind for strike in step.strikes):
            raise self._error((*location, "strikes"), "it names a fault that `faults` does not have at that index.")
        for at, strike in enumerate(step.strikes):
            try:
                installed_plugins().fault(recording.faults[strike.index]).failure(strike.note, [step], "")
            except (ValueError, TypeError, KeyError):
                raise self._error((*location, "strikes", at, "note"), f"{strike.kind} writes no such note.") from None
