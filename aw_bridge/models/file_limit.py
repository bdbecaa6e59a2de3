"""Room for a connection or two for each of thousands of episodes."""

import sys
from contextlib import suppress

_WANTED = 65_536


def allow_many_connections() -> None:
    """Most systems start a process with a limit of 1,024 open files, which it may raise by itself."""
    if sys.platform == "win32":
        return
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _WANTED if hard == resource.RLIM_INFINITY else min(hard, _WANTED)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        with suppress(ValueError, OSError):  # macOS has a second limit
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
