"""The variables that make an agent's Python or Node load the hook."""

import json
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from aw_bridge_servers.hook.python.link import LAUNCH, VARIABLE, with_hook

_FOLDER = Path(__file__).parent
RELAY = [sys.executable, "-I", "-S", str(_FOLDER / "relay.py")]
VARIABLES = {
    "PYTHONPATH": (str(_FOLDER / "site"), os.pathsep),
    "NODE_OPTIONS": (f"--require {json.dumps(str(_FOLDER / 'node' / 'hook.cjs'), ensure_ascii=False)}", " "),
}
"""For each variable, the hook's part of its value and the separator between that and the user's part."""
_PROXIES = ("http_proxy", "all_proxy")


def hooked(environment: Mapping[str, str], link: Mapping[str, Any]) -> dict[str, str]:
    """Return the variables to add to an agent's environment so that it loads the hook."""
    added = with_hook({**environment, VARIABLE: ""}, link)
    if zone := link.get("clock", {}).get("zone"):
        added["TZ"] = zone
    bypassed = environment.get("no_proxy") or environment.get("NO_PROXY")
    if bypassed != "*" and any(value and name.lower() in _PROXIES for name, value in environment.items()):
        added |= dict.fromkeys(("no_proxy", "NO_PROXY"), f"{bypassed},127.0.0.1" if bypassed else "127.0.0.1")
    return added


def lost_variable(program: str, environment: Mapping[str, str]) -> str | None:
    """Return the hook's variable that was overwritten on the way to this Python or Node process, if any."""
    if VARIABLE not in environment or LAUNCH in environment:  # a kept server, or the relay
        return None
    name = "PYTHONPATH" if program.startswith("python") else "NODE_OPTIONS" if program.startswith("node") else None
    return name if name and VARIABLES[name][0] not in environment.get(name, "") else None
