"""Requests to a provider that only look something up, such as embeddings. They are recorded, so that they replay."""

import re

from aw_bridge_servers.hook.python.routing import side_call_patterns


def service_at(method: str, path: str) -> str | None:
    """Return the name of the service that a request asks for, which is the same under every base URL, or None."""
    for pattern in side_call_patterns().values():
        if found := re.search(pattern, f"{method} {path}"):
            return f"{method} {found[found.lastindex or 0]}"
    return None
