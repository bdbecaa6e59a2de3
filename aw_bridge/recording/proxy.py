"""The `proxy` command, which each entry of a recording config starts."""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import psutil

from aw_bridge.mcp_config.entries import Launch, Transport
from aw_bridge.mcp_config.secrets import recording_masker
from aw_bridge.recording import process_proxy
from aw_bridge.recording.recorder import Recorder
from aw_bridge.recording.tap import Tap
from aw_bridge.util.errors import InputError
from aw_bridge.util.secrets.masker import Masker
from aw_bridge_servers.mcp.agent_process import agent_variables

PROXY = ["-E", "-P", "-m", "aw_bridge", "proxy"]
"""Python's arguments for starting the proxy. -E and -P keep the real server's PYTHONPATH and folder out of it."""
URL_VARIABLE = "AW_BRIDGE_URL"
HEADER_VARIABLE = "AW_BRIDGE_HEADER_{}"
"""The variable for the Nth header, from 1. A URL and its headers come in the environment, hidden from other users."""

_REFERENCE = re.compile(r"\$\{(\w+)(?::-)?\}")  # for a client that names a header's variable, and expands none


def is_proxy(launch: Launch) -> bool:
    """Return whether a config entry starts this proxy."""
    return launch.command[1 : len(PROXY) + 1] == PROXY


def proxy(
    command: Sequence[str],
    client_fd: int,
    *,
    server: str,
    origin: str,
    episode: str,
    store: Path,
    masked: Sequence[str],
    headers: Sequence[str],
    transport: str | None,
) -> int:
    """Relay between the client and a real server, record the calls, and return the exit code.

    The server is `command`, or else the one at the URL in the environment. Replies are written to `client_fd`.
    """
    # Python adds to its own environment as it starts, and the server is to get the client's.
    environment = psutil.Process().environ() if sys.platform == "linux" else dict(os.environ)
    launch = _launch(command, transport, headers, environment, masked)
    masker = recording_masker([launch])
    masker.add_all_of(Masker.of_environment(launch.command[1:]))
    masker.add_variables(agent_variables().items())
    tap = Tap(Recorder(store, origin, episode, server, masker))
    if command:
        return process_proxy.relay(process_proxy.start(launch.command, environment), tap, client_fd)

    import anyio

    from aw_bridge.recording.url_proxy import UrlProxy

    anyio.run(UrlProxy(tap, client_fd).relay, server, launch, masker)
    return 0


def _launch(
    command: Sequence[str],
    transport: str | None,
    headers: Sequence[str],
    environment: Mapping[str, str],
    masked: Sequence[str],
) -> Launch:
    env, url = dict(environment), environment.get(URL_VARIABLE, "").strip()
    inherited = frozenset(env.keys() - set(masked))
    if command:
        first, *rest = command
        words = [first] if " " not in first or shutil.which(first) else shlex.split(first, posix=os.name != "nt")
        if os.name == "nt":  # npx is npx.cmd there
            words[0] = shutil.which(words[0]) or words[0]
        return Launch("stdio", False, [*words, *rest], "", env, {}, None, None, inherited)
    if not url.lower().startswith(("http://", "https://")):
        raise InputError(f"Give the real server's command after `--`, or its URL in {URL_VARIABLE}.")
    given = {name: env.get(HEADER_VARIABLE.format(number), "") for number, name in enumerate(headers, 1)}
    sent = {name: _REFERENCE.sub(lambda found: env.get(found[1], ""), value) for name, value in given.items()}
    protocol: Transport = (
        "sse" if transport == "sse" or (not transport and url.rstrip("/").endswith("/sse")) else "http"
    )
    return Launch(protocol, transport is None, [], url, {}, {k: v for k, v in sent.items() if v}, None, None)
