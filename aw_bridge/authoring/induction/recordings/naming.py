"""Choosing the name and the key of a new table."""

import re

from aw_bridge.authoring.induction.names import are_alike, names_an_id, plural
from aw_bridge.authoring.induction.recordings.tables import ANY
from aw_bridge.authoring.induction.recordings.views import View, naming_argument
from aw_bridge.engine.world.table import as_key
from aw_bridge.util.tool_names import words_of
from aw_bridge.util.values import as_mapping

NAMING_FIELDS = {"name", "email", "username", "title", "path", "url", "symbol"}
"""The fields that can identify a row which has no id."""
_VERBS = {*"get list read search find fetch lookup look up describe show view retrieve open check all".split()}
_VAGUE = {*"result results item items data row rows record records entries details info lines".split()}


def table_name(view: View, argument: str | None) -> str:
    """Name a table after the list that holds its rows, the prefix of its keys, or its tool."""
    keys = [str(call.arguments[argument]) for call in view.shown] if argument else []
    prefixes = {match[1] if (match := re.match(r"([a-z]+):", key)) else "" for key in keys}
    holder = next((name for name in reversed(view.path) if name != ANY and name not in _VAGUE), "")
    words = [word for word in words_of(view.tool.split("_by_")[0]) if word not in _VERBS | _VAGUE]
    words = words or [word for word in words_of(view.tool) if word not in _VERBS]
    noun = holder or (prefixes.pop() if len(prefixes) == 1 else "") or "_".join(words) or "row"
    return plural(noun) if view.fields or view.is_list else "_".join(words_of(view.tool)[1:]) or plural(noun)


def key_field_of(view: View) -> str | None:
    """Choose the field that identifies a view's objects."""
    unique = [name for name in view.fields if _is_unique(view, name)]
    if not view.is_list:
        return next((name for name in unique if naming_argument(view, name) and len(view.arguments) == 1), None)
    if view.is_prose:
        return next(iter(unique), None)
    ids = [name for name in unique if names_an_id(name) or (name == view.fields[0] and are_alike(name, view.tool))]
    return next(iter([*ids, *(name for name in unique if name in NAMING_FIELDS)]), None)


def _is_unique(view: View, name: str) -> bool:
    """Whether every object has a key in this field, and no reply shows the same one twice."""
    for items in view.shown.values():
        keys = [as_key(as_mapping(item).get(name)) for item in items if item is not None]
        if None in keys or len(set(keys)) < len(keys):
            return False
    return True
