"""Finding the agent process that spawned this stdio server. Siblings and respawns must all find the same one."""

import os
import re
import sys
from pathlib import Path, PurePath

import psutil

_SHELLS = {"sh", "bash", "dash", "zsh", "ksh", "ash", "fish", "cmd", "powershell", "pwsh"}
_RUNS_A_STRING = re.compile(r"-[a-z]*c|/c|-command", re.IGNORECASE)
_LAUNCHERS = {
    *("uv", "uvx", "pipx", "poetry", "pdm", "hatch", "pipenv", "conda", "mamba", "micromamba", "pixi", "py"),
    *("npx", "npm", "env", "timeout", "nice", "nohup", "stdbuf", "time", "sudo", "aw-bridge"),
}


def agent_identity() -> str:
    """Return a text that identifies the agent's process, made of its pid and its start time."""
    agent = _agent()
    return f"{agent.pid}@{_start_time(agent)}"


def agent_variables() -> dict[str, str]:
    """Return the agent's environment, of which MCP clients pass on little. It has the keys that have to be masked."""
    try:
        return _agent().environ()
    except psutil.Error:
        return {}


def _agent() -> psutil.Process:
    """Return the nearest ancestor that is more than a launcher."""
    me = psutil.Process()
    parents = me.parents()
    return next((parent for parent in parents if not _is_launcher(parent, me)), parents[-1] if parents else me)


def _is_launcher(process: psutil.Process, me: psutil.Process) -> bool:
    # Whatever its name, a process that reads our own input pipe only passed it on. The client holds the other end.
    ours = _stdin(me.pid)
    if ours and ours.startswith(("pipe:", "socket:")) and _stdin(process.pid) == ours:
        return True
    try:
        words = process.cmdline() or [process.name()]
        # On Windows, a virtual environment's python.exe starts the real one with the same arguments.
        if sys.platform == "win32" and words[1:] == me.cmdline()[1:]:
            return True
    except psutil.Error:
        return False
    program = _program(words[0])
    if program.startswith(("python", "node")) and len(words) > 1:
        program = _program(words[1])
    if program in _SHELLS:
        options = [word for word in words[1:3] if _RUNS_A_STRING.fullmatch(word)]
        return bool(options)  # a shell that runs a script, or takes commands from a person, is the agent
    return program in _LAUNCHERS


def _program(word: str) -> str:
    return PurePath(word).name.lower().removesuffix(".exe").partition(" ")[0]


def _stdin(pid: int) -> str | None:
    try:
        return os.readlink(f"/proc/{pid}/fd/0")  # noqa: PTH115
    except OSError:
        return None


def _start_time(process: psutil.Process) -> str:
    if sys.platform != "linux":
        return f"{process.create_time():.3f}"
    # Linux counts from boot, and psutil's date for that moves whenever the clock is set.
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text()[:8]
    except OSError:
        boot = ""
    return f"{boot}+{process.create_time() - psutil.boot_time():.2f}"
