"""The agent's clock, its time zone and its machine, as a run notes them and as a replay gives them back."""

import getpass
import os
import platform
import re
import sys
import tempfile
import time
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from aw_bridge.util.values import JSON

ZONE = r"[A-Za-z<][\w<>+:,./-]{0,99}"
"""Matches an IANA name and a POSIX rule, and not the path of a file."""
_NODE_ARCHITECTURES = {"x86_64": "x64", "aarch64": "arm64"}


class RecordedClock(NamedTuple):
    """The time at which a replayed agent's clock starts, and its time zone."""

    start: datetime
    zone: str | None

    def for_hook(self) -> JSON:
        """Return the hook's settings for an agent that starts now. `zone` is None if this machine's will do."""
        start, zone = self.start.timestamp(), self.zone
        offset = int((self.start.utcoffset() or timedelta()).total_seconds())
        hours, minutes = divmod(abs(offset) // 60, 60)
        sign, opposite = "-+" if offset < 0 else "+-"  # POSIX counts hours to the west
        fixed = f"<{sign}{hours:02}{minutes or ''}>{opposite}{hours}:{minutes:02}"
        if time.localtime(start).tm_gmtoff == offset and zone in (None, local_zone()):
            zone = None
        elif zone is None:
            zone = fixed if minutes else f"Etc/GMT{opposite}{hours}"  # Node reads only names
        return {"start": start, "shift": start - time.time(), "offset": offset, "zone": zone, "fixed_zone": fixed}


def local_zone() -> str | None:
    """Return the name of this process's time zone, or None if the system doesn't tell it."""
    setting = os.environ.get("TZ", "/etc/localtime").removeprefix(":")
    name = os.path.realpath(setting).rpartition("zoneinfo/")[2] if setting.startswith("/") else setting
    return name if re.fullmatch(ZONE, name) else None


def machine_facts() -> dict[str, str]:
    """Return the facts of this machine that agents put into their prompts, as Python and Node spell them."""
    system, folder = platform.uname(), Path.cwd()
    facts = {
        "folder": str(folder),
        "home": str(Path.home()),
        "temp": tempfile.gettempdir(),
        "folder_name": folder.name,
        "host": system.node,
        "system": system.system,
        "system_id": sys.platform,
        "kernel": system.release,
        "kernel_build": system.version,
        "platform": platform.platform(),
        "architecture": system.machine,
        "node_architecture": _NODE_ARCHITECTURES.get(system.machine, system.machine),
        "shell": os.environ.get("SHELL", ""),
    }
    with suppress(KeyError, OSError):  # a container's user may have no name
        facts["user"] = getpass.getuser()
    return {name: value for name, value in facts.items() if len(value) > 1}
