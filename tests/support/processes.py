"""Running aw-bridge and other programs as a user would."""

import json
import re
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from mcp import StdioServerParameters

ROOT = Path(__file__).parents[2]
PROGRAMS = ROOT / "tests" / "programs"
MCP1 = ROOT / ".venv-mcp1" / "bin"
FRAMEWORKS = ROOT / ".venv-agents" / "bin"
AW_BRIDGE = [sys.executable, "-m", "aw_bridge"]


def run(*command, check=True, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=280, **options)
    assert not check or done.returncode == 0, f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
    return done


@contextmanager
def started(*command, **options):
    with subprocess.Popen(list(map(str, command)), text=True, **options) as process:
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(20)
            finally:
                process.kill()


@contextmanager
def listening(*command, **options):
    """Start a server that prints its address on stderr. Yields the process, with that address as `url`."""
    with started(*command, stderr=subprocess.PIPE, **options) as process:
        printed = ""
        while not (address := re.search(r"http://[\w.]+:\d+", printed)):
            line = process.stderr.readline()
            assert line, f"the server did not start:\n{printed}"
            printed += line
        process.url = address[0]
        yield process


def stdio(*arguments):
    return StdioServerParameters(command=sys.executable, args=["-m", "aw_bridge", "serve", *map(str, arguments)])


def entry_parameters(config, name):
    entry = json.loads(Path(config).read_text())["mcpServers"][name]
    return StdioServerParameters(**{key: entry[key] for key in ("command", "args", "env", "cwd") if key in entry})


@contextmanager
def closed_port():
    """A loopback port that is ours, and on which nothing listens."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


def free_port():
    with closed_port() as port:
        return port


def eventually(condition, seconds=60):
    """For what another process does in its own time, with no event to wait on."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return value
