"""The real server as a process, and the worlds that stand for it."""

import json
import shlex
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

HERE = Path(__file__).parent
WORLD_MODEL = "local:HuggingFaceTB/SmolLM2-360M-Instruct"
"""It answers the calls that the learnt program hands on."""


def aw_bridge_command(*words: object) -> list[str]:
    return [sys.executable, "-m", "aw_bridge", *map(str, words)]


@contextmanager
def listening(*command: str) -> Iterator[str]:
    """Run a server whose last argument is its port, and yield its address."""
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
def real_server(folder: Path) -> Iterator[dict[str, Any]]:
    """Start the real server, and yield the flags that send a run's calls to it."""
    ledger, config = str(folder / "ledger.txt"), folder / "mcp.json"
    with listening(sys.executable, str(HERE / "desk_server.py"), ledger) as origin:
        config.write_text(json.dumps({"mcpServers": {"desk": {"type": "http", "url": f"{origin}/mcp"}}}))
        yield {"real": True, "config": config, "reset": f": > {shlex.quote(ledger)}"}


def task(order: str, faults: Sequence[dict[str, Any]] = ()) -> dict[str, Any]:
    return {"id": order, "prompt": f"Refund order {order}.", "faults": list(faults)}


def world(folder: Path, tasks: Sequence[dict[str, Any]], *, real: bool, check: str = "paid_once") -> dict[str, Any]:
    """Return the cloned world with these tasks. For the real server, it keeps only the list of tools."""
    cloned = YAML(typ="safe").load(folder / "world.yaml")
    server = cloned["servers"]["desk"]
    server |= {key: str(folder / server[key]) for key in ("tools", "program", "reads") if key in server}
    if real:
        cloned = {"servers": {"desk": {"tools": server["tools"]}}}
    else:
        cloned["state"]["records"]["orders"] = str(folder / cloned["state"]["records"]["orders"])
    ledger = str(folder / "ledger.txt") if real else None
    python = {"kind": "python", "function": f"{HERE / 'checks.py'}:{check}"}
    checked = [each | {"checks": [python | {"arguments": {"order": each["id"], "ledger": ledger}}]} for each in tasks]
    return cloned | {"tasks": checked}
