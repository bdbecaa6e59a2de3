"""The variables that make an agent's Python or Node load the hook."""

import json
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from aw_bridge_servers.hook.python.link import VARIABLE

_FOLDER = Path(__file__).parent
RELAY = [sys.executable, "-I", "-S", str(_FOLDER / "relay.py")]
_PROXIES = ("http_proxy", "all_proxy")


def hooked(environment: Mapping[str, str], link: Mapping[str, Any]) -> dict[str, str]:
    """What to add to `environment`. Whatever the user has in these variables stays."""
    preload = json.dumps(str(_FOLDER / "node" / "hook.cjs"), ensure_ascii=False)
    added = {
        VARIABLE: json.dumps(link),
        "PYTHONPATH": _joined(os.pathsep, str(_FOLDER / "site"), environment.get("PYTHONPATH")),
        "NODE_OPTIONS": _joined(" ", f"--require {preload}", environment.get("NODE_OPTIONS")),
    }
    bypassed = environment.get("no_proxy") or environment.get("NO_PROXY")
    if bypassed != "*" and any(value and name.lower() in _PROXIES for name, value in environment.items()):
        added |= dict.fromkeys(("no_proxy", "NO_PROXY"), _joined(",", bypassed, "127.0.0.1"))
    return added


def _joined(separator: str, *parts: str | None) -> str:
    return separator.join(filter(None, parts))
