"""Removing the parts of a config that are commented out with special keys, since plain JSON has no comments.

No client reads these parts, and they often hold the token of a server that is no longer used.
"""

import re
from collections.abc import Collection
from typing import Any

from aw_bridge.mcp_config.entries import is_launchable
from aw_bridge.util.documents.base import Location
from aw_bridge.util.values import members

_COMMENT = re.compile(r"//|#(?![a-z])|[_$#]+(?:comment|note|todo)", re.IGNORECASE)
_UNUSED_WORDS = {"disabled", "inactive", "off", "unused", "old", "bak", "backup", "archive", "archived", "removed"}


def drop_comments(data: Any) -> None:
    """Delete keys such as `//` and `_comment`, at any depth."""
    for key, value in list(members(data)):
        if isinstance(key, str) and (_COMMENT.match(key) or (key == "comment" and isinstance(value, str))):
            del data[key]
        else:
            drop_comments(value)


def drop_unused_servers(data: Any, entries: Collection[Location], location: Location = ()) -> None:
    """Delete servers under keys such as `_github` and `mcpServers_old`, except those at the `entries` in use."""
    for key, value in list(members(data)):
        if (place := (*location, key)) in entries:
            continue
        is_in_use = any(entry[: len(place)] == place for entry in entries)
        if isinstance(key, str) and _looks_unused(key) and _contains_server(value) and not is_in_use:
            del data[key]
        else:
            drop_unused_servers(value, entries, place)


def _looks_unused(key: str) -> bool:
    words = {word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", key)}
    return key.startswith(("_", "#")) or bool(words & _UNUSED_WORDS)


def _contains_server(value: Any) -> bool:
    return is_launchable(value) or any(_contains_server(item) for _, item in members(value))
