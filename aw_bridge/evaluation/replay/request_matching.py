"""Whether what an agent sends now is what it sent then, apart from the time and from ids that it makes up."""

import difflib
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import groupby
from typing import Any, TypeVar

from pydantic import BaseModel

from aw_bridge.evaluation.replay.recorded_episode import RecordedEpisode
from aw_bridge.util.values import JSON, as_mapping, shorten, sorted_json
from aw_bridge_servers.gateway import gemini

_UUID = r"H{8}-H{4}-[1467]H{3}-[89ab]H{3}-H{12}|H{12}4H{3}[89ab]H{15}".replace("H", "[0-9a-f]")
_TIME = r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:\d\d)?)?|[12]\d{9}(?:\d{3})?(?:\.\d+)?"
_VOLATILE = re.compile(rf"(?<![0-9a-z])({_UUID}|{_TIME})(?![0-9a-z])", re.IGNORECASE)
_SLACK = timedelta(seconds=60)
_NOT_COMPARED = {"stream", "stream_options", "user", "metadata", "safety_identifier", "prompt_cache_key", "seed"}
_GEMINI_CALL_PARTS = ("functionCall", "functionResponse")
_MAX_DIFF_LINES = 60
_Record = TypeVar("_Record", bound=BaseModel)


class RequestMatcher:
    """Compares requests with recorded ones, and learns which new ids and times stand for the recorded ones."""

    def __init__(self, recording: RecordedEpisode) -> None:
        self.renamed: dict[str, str] = {}
        """What the agent now sends in place of each recorded id and time."""
        self._recorded_span = recording.recorded, recording.recorded + timedelta(seconds=recording.seconds)
        self._started = datetime.now().astimezone()
        self._is_from_agent: dict[str, bool] = {}
        """For each id of the recording, whether the agent was the first to use it."""
        for is_from_agent, value in _in_order(recording):
            for token in _VOLATILE.findall(sorted_json(value)):
                self._is_from_agent.setdefault(token, is_from_agent)

    def same(self, recorded: Any, now: Any) -> bool:
        """Whether two values match. If they do, the ids and times that differ are added to `renamed`."""
        renamed = dict(self.renamed)
        if is_same := self._same(recorded, now, renamed):
            self.renamed = renamed
        return is_same

    def _same(self, old: Any, new: Any, renamed: dict[str, str]) -> bool:
        if isinstance(old, dict) and isinstance(new, dict):
            return old.keys() == new.keys() and all(self._same(old[key], new[key], renamed) for key in old)
        if isinstance(old, list) and isinstance(new, list):
            return len(old) == len(new) and all(self._same(a, b, renamed) for a, b in zip(old, new, strict=True))
        if old == new or isinstance(old, str) != isinstance(new, str):
            return bool(old == new) and isinstance(old, bool) == isinstance(new, bool)
        olds, news = _VOLATILE.split(str(old)), _VOLATILE.split(str(new))
        tokens = zip(olds[1::2], news[1::2], strict=False)
        return olds[::2] == news[::2] and all(a == b or self._stands_for(a, b, renamed) for a, b in tokens)

    def _stands_for(self, old: str, new: str, renamed: dict[str, str]) -> bool:
        if not self._is_from_agent.get(old) or self._is_from_agent.get(new) is False:
            return False
        if re.fullmatch(_UUID, old, re.IGNORECASE) and re.fullmatch(_UUID, new, re.IGNORECASE):
            # One for one: a retry that keeps its idempotency key differs from one that makes a new key.
            return renamed.setdefault(old, new) == new and list(renamed.values()).count(new) == 1
        renamed[old] = new
        return _is_time_between(old, *self._recorded_span) and _is_time_between(new, self._started, datetime.now(UTC))

    def updated(self, record: _Record) -> _Record:
        """Return the record with the ids and times that the agent uses now, since results and replies echo them."""
        if not self.renamed:
            return record
        pattern = "|".join(map(re.escape, sorted(self.renamed, key=len, reverse=True)))
        text = re.sub(pattern, lambda old: self.renamed[old[0]], record.model_dump_json())
        return record.model_validate_json(text)


def _in_order(recording: RecordedEpisode) -> Iterator[tuple[bool, Any]]:
    """Yield the recording's values in order of time, each after a flag that says whether the agent sent it."""
    yield False, recording.world.stored
    for number in range(len(recording.steps) + 1):
        for call in recording.model_calls:
            if call.after_step == number:
                yield from ((True, call.request), (False, call.response))
        for step in recording.steps[number : number + 1]:
            yield from ((True, step.arguments), (False, step.result))


def _is_time_between(token: str, start: datetime, end: datetime) -> bool:
    """Whether a clock could have shown this token between two moments, in UTC or in the time zone of `start`."""
    with suppress(ValueError, OverflowError):
        if "-" not in token:
            return any(
                (start - _SLACK).timestamp() < float(token) / unit < (end + _SLACK).timestamp() for unit in (1, 1000)
            )
        shown, zones = datetime.fromisoformat(token), (UTC, start.tzinfo)
        if ":" not in token:
            return shown.date() in [moment.astimezone(zone).date() for moment in (start, end) for zone in zones]
        return any(start - _SLACK < shown.replace(tzinfo=shown.tzinfo or zone) < end + _SLACK for zone in zones)
    return False


def comparable(request: JSON) -> JSON:
    """Return a model request without the keys that can't change the reply, and with its unordered lists sorted."""
    if "contents" in request:
        request = _comparable_gemini(gemini.fields(request))
    return {key: _sorted(key, value) for key, value in request.items() if key not in _NOT_COMPARED}


def _comparable_gemini(request: JSON) -> JSON:
    """Do the same for Gemini, and undo the split of earlier replies into chunks, since a replay sends only one."""
    contents = [
        content | {"parts": list(map(_comparable_part, gemini.parts(content)))}
        for content in gemini.items(request.get("contents"))
    ]
    turns = [turn | {"parts": sorted(turn["parts"], key=_answered_function)} for turn in gemini.turns(contents)]
    config = _without(gemini.fields(request.get("generationConfig")), "seed")
    tools = [{kind: tool} for kind, tool in gemini.tools(request)]
    return _without(request, "labels") | {"contents": turns, "generationConfig": config, "tools": tools}


def _comparable_part(part: JSON) -> JSON:
    """Gemini's calls may have no id, and clients then make one up."""
    calls = {kind: _without(gemini.fields(part[kind]), "id") for kind in _GEMINI_CALL_PARTS if kind in part}
    return _without(part, "thoughtSignature") | calls


def _without(fields: JSON, name: str) -> JSON:
    return {key: value for key, value in fields.items() if key != name}


def _answered_function(part: JSON) -> str:
    return str(as_mapping(part.get("functionResponse")).get("name", ""))


def _sorted(key: str, value: Any) -> Any:
    if not isinstance(value, list):
        return value
    if key == "tools":
        return sorted(value, key=sorted_json)
    items = [{k: _sorted(k, v) for k, v in item.items()} if isinstance(item, dict) else item for item in value]
    groups = groupby(items, key=lambda item: bool(_answered_call_id(item)))
    return [item for _, group in groups for item in sorted(group, key=_answered_call_id)]


def _answered_call_id(item: Any) -> str:
    """Return the id of the tool call that this item is the result of, or an empty string."""
    fields = as_mapping(item)
    is_output = fields.get("type") == "function_call_output"
    return str(fields.get("tool_call_id") or fields.get("tool_use_id") or (is_output and fields.get("call_id")) or "")


def diff(recorded: Any, now: Any) -> str:
    """Return a unified diff of two JSON values, cut to a readable length."""
    lines = list(difflib.unified_diff(_lines(recorded), _lines(now), "recorded", "now", lineterm=""))
    if (left_out := len(lines) - _MAX_DIFF_LINES) > 0:
        lines[_MAX_DIFF_LINES:] = [f"({left_out} more lines)"]
    return "\n".join(shorten(line, 500) for line in lines)


def _lines(value: Any) -> list[str]:
    """Split a value's JSON into lines, also inside strings, so that one changed word in a long prompt stands out."""
    text = "" if value is None else json.dumps(value, indent=2, ensure_ascii=False)
    return [part for line in text.split("\n") for part in re.split(r"(?<=\\n)(?!\",?$)", line) if part]
