"""Finding a list that no episode read before writing to it, by undoing those writes.

A queue is often shown only after a push or a pop. If undoing them gives the same list in every episode, that is the
list at the start.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any, Literal, NamedTuple, TypeAlias

from aw_bridge.authoring.induction.names import is_scalar
from aw_bridge.authoring.induction.recordings.calls import Episode, RecordedCall
from aw_bridge.authoring.induction.recordings.views import View

Action: TypeAlias = Literal["nothing", "count", "append", "prepend", "take first", "take last"]
_LEAST_EPISODES, _MAX_TOOLS = 5, 4


class Rewound(NamedTuple):
    """A list as it was at the start, and after each call that changed it."""

    key: str
    first: list[Any]
    after: dict[RecordedCall, list[Any]]


def rewound_lists(view: View, episodes: Sequence[Episode]) -> Iterator[Rewound]:
    """Yield the lists that a view shows, for each key that has just one best account of all its calls."""
    if not all(isinstance(items[0], list) and all(map(is_scalar, items[0])) for items in view.shown.values()):
        return
    keys = {value for call in view.shown for value in call.arguments.values() if isinstance(value, str)}
    if len(keys) <= len(view.shown) / _LEAST_EPISODES:
        yield from filter(None, (_best_account(key, view, episodes) for key in sorted(keys)))


def _best_account(key: str, view: View, episodes: Sequence[Episode]) -> Rewound | None:
    """Try every action for every tool that names a key. The best account leaves the fewest tools with no part in it."""
    histories = [[call for call in episode if key in call.named and not call.seems_refused] for episode in episodes]
    histories = [calls for calls in histories if any(call in view.shown for call in calls)]
    calls = [call for history in histories for call in history]
    tools = sorted({call.tool.name for call in calls} - {view.tool})
    if len(histories) < _LEAST_EPISODES or len(tools) > _MAX_TOOLS:
        return None
    choices = [_possible_actions([call for call in calls if call.tool.name == tool], key) for tool in tools]
    by_idle_tools = defaultdict(list)
    for actions in product(*choices):
        if found := _rewound(key, histories, view, dict(zip(tools, actions, strict=True))):
            by_idle_tools[actions.count("nothing")].append(found)
    best = by_idle_tools[min(by_idle_tools, default=0)]
    return best[0] if len({repr(found.after.values()) for found in best}) == 1 else None


def _item(call: RecordedCall, key: str) -> Any:
    """Return the only argument of a call beside the key, or None."""
    others = [value for value in call.arguments.values() if value != key]
    return others[0] if len(others) == 1 else None


def _possible_actions(calls: Sequence[RecordedCall], key: str) -> list[Action]:
    """Return what a tool may do to a list, judging by its arguments and its replies."""
    if all(_item(call, key) is not None for call in calls):
        return ["nothing", "append", "prepend"]
    if all(call.text.isdecimal() for call in calls):
        return ["nothing", "count"]
    return ["nothing", "take first", "take last"] if all(len(call.arguments) == 1 for call in calls) else ["nothing"]


def _rewound(key: str, histories: Sequence[Episode], view: View, actions: Mapping[str, Action]) -> Rewound | None:
    """Undo each episode's calls from its last read, and return the list if they all lead back to the same one."""
    firsts, after = [], {}
    for calls in histories:
        last = max(at for at, call in enumerate(calls) if call in view.shown)
        items: list[Any] | None = view.shown[calls[last]][0]
        for call in reversed(calls[:last]):
            if items is None or (call in view.shown and view.shown[call][0] != items):
                return None
            if (before := _undone(items, actions.get(call.tool.name, "nothing"), call, key)) != items:
                after[call] = items
            items = before
        firsts.append(items)
    is_agreed = firsts[0] is not None and all(each == firsts[0] for each in firsts)
    return Rewound(key, firsts[0] or [], after) if is_agreed and after else None


def _undone(items: list[Any], action: Action, call: RecordedCall, key: str) -> list[Any] | None:
    """Return a list as it was before a call, or None if the call can't have led to it."""
    match action:
        case "count":
            return items if call.text == str(len(items)) else None
        case "append":
            return items[:-1] if items[-1:] == [_item(call, key)] else None
        case "prepend":
            return items[1:] if items[:1] == [_item(call, key)] else None
        case "take first":
            return [call.text, *items]
        case "take last":
            return [*items, call.text]
    return items
