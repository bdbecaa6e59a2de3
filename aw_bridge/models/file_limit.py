"""Raising the open file limit, since each of thousands of episodes may need a connection or two."""

import sys
from contextlib import suppress

_WANTED = 65_536


def allow_many_connections() -> None:
    """Raise this process's soft limit on open files, which is 1,024 on most systems."""
    if sys.platform == "win32":
        return
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _WANTED if hard == resource.RLIM_INFINITY else min(hard, _WANTED)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        with suppress(ValueError, OSError):  # macOS has a second limit
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
