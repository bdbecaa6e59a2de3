"""Finding the arguments whose letter case a server ignores, as when it takes `Ada` for the key `ada`."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from aw_bridge.authoring.induction.recordings.calls import Episode, RecordedCall
from aw_bridge.authoring.induction.recordings.tables import LearntTable
from aw_bridge.authoring.induction.recordings.views import says_absent

_METHODS = ("lower", "upper", "title", "capitalize")


def case_of(texts: Collection[str]) -> str | None:
    """Return the name of a `str` method that leaves all these texts as they are, unless they have no letters."""
    if not any(text.lower() != text.upper() for text in texts):
        return None
    return next((method for method in _METHODS if all(_in_case(method, text) == text for text in texts)), None)


def fold_keys(episodes: Iterable[Episode], tables: Sequence[LearntTable]) -> None:
    """Put each argument whose case was seen to be ignored into the case that the server uses."""
    by_argument: defaultdict[str, defaultdict[str, list[RecordedCall]]] = defaultdict(lambda: defaultdict(list))
    for call in (call for episode in episodes for call in episode):
        for name in (name for name, value in call.arguments.items() if isinstance(value, str)):
            by_argument[name][call.tool.name].append(call)
    cases = {table: method for table in tables if (method := case_of(table.rows))}
    for name, by_tool in by_argument.items():
        found = [call for calls in by_tool.values() for call in calls if not says_absent(call)]
        if method := _case_of_the_keys(name, found, cases) or _case_of_the_replies(name, found):
            for calls in by_tool.values():
                values = (call.arguments[name] for call in calls if not says_absent(call))
                if any(_in_case(method, value) != value for value in values):
                    for call in calls:
                        call.fold(name, method)


def _case_of_the_keys(name: str, calls: Sequence[RecordedCall], cases: dict[LearntTable, str]) -> str | None:
    """Return the case of a table's keys, if an argument mostly names its rows, and did so in another case too."""
    values = {call.arguments[name] for call in calls}
    for table, method in cases.items():
        keys = [value for value in values if _in_case(method, value) in table.rows]
        if len(keys) > len(values) / 2 and any(key not in table.rows for key in keys):
            return method
    return None


def _case_of_the_replies(name: str, calls: Sequence[RecordedCall]) -> str | None:
    """Return the case in which a look-up repeats its argument, if two spellings have got the same reply."""
    spellings = defaultdict(set)
    for call in (call for call in calls if len(call.arguments) == 1 and not call.seems_refused):
        spellings[call.tool.name, call.arguments[name].lower(), call.text].add(call.arguments[name])
    shown = [[value for value in values if value in text] for (_, _, text), values in spellings.items() if values]
    is_ignored = any(len(values) > 1 for values in spellings.values())
    is_a_key = sum(map(bool, shown)) > len(shown) / 2
    return (case_of([value for values in shown for value in values]) or "lower") if is_ignored and is_a_key else None


def _in_case(method: str, text: str) -> str:
    return str(getattr(text, method)())
