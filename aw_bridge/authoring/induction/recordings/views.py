"""Finding the places in a tool's replies that show rows."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from aw_bridge.authoring.induction.names import is_number, is_scalar
from aw_bridge.authoring.induction.recordings import prose
from aw_bridge.authoring.induction.recordings.calls import RecordedCall
from aw_bridge.authoring.induction.recordings.tables import ANY, Path, values_at
from aw_bridge.engine.world.table import as_key
from aw_bridge.util.values import JSON, as_mapping

_COUNTING = re.compile(r"total|count|page|offset|limit|size|next|more|found|result|showing|^of(_\d)?$", re.IGNORECASE)
_ABSENCE = re.compile(
    r"not[ _]found|no such|does(?: not|n't) exist|unknown|^\W*(?:error\W*)?no\b|: no\b", re.IGNORECASE
)
_NOTHING = re.compile(r"[(<]?(?:null|nil|none|undefined|not set)[)>]?|\{\}", re.IGNORECASE)
_MAX_PATH_LENGTH = 4


@dataclass(eq=False)
class View:
    """The objects at one path of one tool's replies."""

    tool: str
    path: Path
    shown: dict[RecordedCall, list[Any]]
    """The objects of each successful call."""
    calls: Sequence[RecordedCall]
    """All of the tool's calls."""
    replies: Mapping[RecordedCall, Any]
    """The value of each successful call's reply."""
    is_inner: bool
    """Whether the objects are part of a larger row."""

    @property
    def is_list(self) -> bool:
        return ANY in self.path

    @property
    def is_prose(self) -> bool:
        return next(iter(self.shown)).reply.form == "text"

    @cached_property
    def fields(self) -> list[str]:
        return list(dict.fromkeys(name for items in self.shown.values() for item in items for name in as_mapping(item)))

    @cached_property
    def arguments(self) -> list[str]:
        """The arguments that every call gives."""
        return [name for name in self.calls[0].arguments if all(name in call.arguments for call in self.calls)]

    def total(self, call: RecordedCall) -> int | None:
        """Return the largest count that a reply gives beside its list, if any."""
        holder = next(values_at(self.replies[call], self.path[:-2]), None)
        around = {**as_mapping(self.replies[call]), **as_mapping(holder)}
        inner = [item for value in around.values() for item in as_mapping(value).items()]
        counts = [
            value
            for name, value in (*around.items(), *inner)
            if type(value) is int and (self.is_prose or re.search("total|count", name, re.IGNORECASE))
        ]
        return max(counts, default=None)


def views_of(calls: Sequence[RecordedCall]) -> list[View]:
    """Return the views in the replies of one tool."""
    answered = [call for call in calls if not (call.seems_refused or says_absent(call))]
    replies = {call: call.reply.value for call in answered if call.reply.form != "text"}
    if len(replies) < len(answered) / 2:
        replies = _prose_replies([call for call in answered if call.reply.form == "text"])
    return list(_views_under((), calls, replies, is_inner=False)) if replies else []


def _prose_replies(calls: Sequence[RecordedCall]) -> dict[RecordedCall, Any]:
    """Return the fields of each reply in prose, or the plain texts if they have no fixed words."""
    values = prose.structured([call.text for call in calls])
    found = {call: value for call, value in zip(calls, values, strict=True) if value is not None}
    if all(list(value) == [prose.WHOLE] and str(value[prose.WHOLE]) == call.text for call, value in found.items()):
        return {call: call.text for call in found}
    return found


def _views_under(
    path: Path, calls: Sequence[RecordedCall], replies: Mapping[RecordedCall, Any], *, is_inner: bool
) -> Iterator[View]:
    """Yield the views at a path of the replies, and at every path below it that most of them have."""
    shown = {call: list(values_at(reply, path)) for call, reply in replies.items()}
    values = [value for items in shown.values() for value in items]
    objects = [value for value in values if isinstance(value, dict)]
    if not values or len(path) > _MAX_PATH_LENGTH:
        return
    if sum(isinstance(value, list) for value in values) > len(values) / 2:
        if not path:
            yield View(calls[0].tool.name, path, shown, calls, replies, is_inner=True)
        if any(isinstance(item, dict) for value in values if isinstance(value, list) for item in value):
            yield from _views_under((*path, ANY), calls, replies, is_inner=is_inner)
        return
    is_wrapper = bool(objects) and ANY not in path and _is_wrapper(shown)
    if objects or not path:
        yield View(calls[0].tool.name, path, shown, calls, replies, is_inner=is_inner or is_wrapper)
    for name, count in Counter(name for value in objects for name in value).items():
        if count > len(objects) / 2:
            yield from _views_under((*path, name), calls, replies, is_inner=is_inner or not is_wrapper)


def _is_wrapper(shown: Mapping[RecordedCall, list[Any]]) -> bool:
    """Whether some objects only wrap rows, with no data of their own but flags, counts and the call's arguments."""
    objects = {call: items[0] for call, items in shown.items() if items and isinstance(items[0], dict)}
    has_rows = False
    for name in dict.fromkeys(name for each in objects.values() for name in each):
        holders = {call: each for call, each in objects.items() if name in each}
        if any(isinstance(item, dict) for each in holders.values() for item in as_list(each[name])):
            has_rows = True
        elif not _is_metadata(name, holders):
            return False
    return has_rows


def _is_metadata(name: str, holders: Mapping[RecordedCall, JSON]) -> bool:
    """Whether a field of some replies is a count, a constant, or a copy of an argument."""
    is_constant = len({repr(each[name]) for each in holders.values()}) == 1
    is_copy = all(each[name] is None or each[name] in call.arguments.values() for call, each in holders.items())
    is_count = _COUNTING.search(name) is not None or all(_may_be_a_count(name, each) for each in holders.values())
    return is_constant or is_copy or is_count


def _may_be_a_count(name: str, holder: JSON) -> bool:
    return is_number(holder[name]) and prose.LINES in holder and bool(holder[name] >= len(holder[prose.LINES]))


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def says_absent(call: RecordedCall) -> bool:
    """Whether a reply says that what the call asked for does not exist."""
    return bool(_NOTHING.fullmatch(call.text.strip())) or (call.seems_refused and bool(_ABSENCE.search(call.wording)))


def content_key(row: JSON) -> str:
    """Make a key for a row that has none of its own."""
    return "|".join(str(value) for value in row.values() if is_scalar(value))


def naming_argument(view: View, key_field: str | None) -> str | None:
    """Return the argument that names the rows which a view shows, if there is one."""
    if key_field is not None:
        return next((name for name in view.arguments if _holds_the_keys(view, name, key_field)), None)
    varying = [name for name in view.arguments if len({repr(call.arguments[name]) for call in view.calls}) > 1]
    names = varying or view.arguments
    is_key = len(names) == 1 and all(as_key(call.arguments[names[0]]) for call in view.calls)
    return names[0] if is_key and not view.is_list else None


def _holds_the_keys(view: View, argument: str, key_field: str) -> bool:
    """Whether every call's argument has the key of each object that the call shows."""
    for call, items in view.shown.items():
        keys = set(map(as_key, as_list(call.arguments[argument])))
        if any(as_key(as_mapping(item).get(key_field)) not in keys for item in items):
            return False
    return True
