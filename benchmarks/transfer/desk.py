"""The real server as a process, and the worlds that stand for it."""

import json
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from tickets import ORDERS

HERE = Path(__file__).parent
FAULTS = [{"kind": kind, "probability": 0.25, "times": 1} for kind in ("error", "rate_limit")]
LIMITS: dict[str, Any] = {"max_steps": 5, "max_tokens": 48}


def aw_bridge_command(*words: object) -> list[str]:
    return [sys.executable, "-m", "aw_bridge", *map(str, words)]


@contextmanager
def listening(*command: str) -> Iterator[str]:
    """Runs a server whose last argument is its port, and gives its address."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with subprocess.Popen([*command, str(port)]) as process:
        try:
            while process.poll() is None:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.terminate()


@contextmanager
def real_server(folder: Path) -> Iterator[Path]:
    """Gives its MCP config."""
    with listening(sys.executable, str(HERE / "desk_server.py")) as origin:
        config = folder / f"mcp-{origin.rpartition(':')[2]}.json"
        config.write_text(json.dumps({"mcpServers": {"desk": {"type": "http", "url": f"{origin}/mcp"}}}))
        try:
            yield config
        finally:
            config.unlink()


def cloned(folder: Path) -> dict[str, Any]:
    return YAML(typ="safe").load(folder / "cloned.yaml")


def world(folder: Path, tickets: Sequence[str], *, faults: bool = False) -> dict[str, Any]:
    """The cloned server, with a task for each ticket. The world model answers its calls, and no learnt program."""
    server = cloned(folder)["servers"]["desk"]
    server = {key: value for key, value in server.items() if key not in ("program", "changes", "reads")}
    server["tools"] = str(folder / server["tools"])
    return {"servers": {"desk": server}, "faults": FAULTS if faults else [], "tasks": list(map(_task, tickets))}


def _task(ticket: str) -> dict[str, Any]:
    check = {"kind": "python", "function": f"{HERE / 'tickets.py'}:done_properly", "arguments": {"ticket": ticket}}
    return {
        "id": ticket,
        "prompt": f"Refund the order of ticket {ticket}.",
        "state": {"records": {"tickets": [{"id": ticket, "order": ORDERS[ticket]}]}},
        "checks": [check],
    }
