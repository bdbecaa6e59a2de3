import json
import logging
import os
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings

from aw_bridge.cli import run
from tests.support.model_server import ModelServer
from tests.support.worlds import shop, write_json

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Each test has a folder of its own, none of the user's settings, and no library that calls home."""
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("AW_BRIDGE_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AW_BRIDGE_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("FASTMCP_CHECK_FOR_UPDATES", "off")
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")


@pytest.fixture
def model_server():
    server = ModelServer()
    yield server
    server.close()


@pytest.fixture
def world_file():
    return write_json("world.yaml", shop())


class Outcome(NamedTuple):
    code: int
    out: str
    err: str


class Cli:
    """The command, in this process. It insists on the exit code, and on there being no traceback."""

    def __init__(self, capfd):
        self._capfd = capfd

    def __call__(self, *arguments, code=0):
        self._capfd.readouterr()
        handlers = list(logging.getLogger().handlers)
        try:
            outcome = Outcome(run(list(map(str, arguments))), *self._capfd.readouterr())
        finally:
            logging.getLogger().handlers[:] = handlers
        assert outcome.code == code, outcome
        assert "aw_bridge/" not in outcome.err, outcome.err
        return outcome

    def json(self, *arguments, code=0):
        return json.loads(self(*arguments, "--json", code=code).out)

    def error(self, *arguments):
        outcome = self(*arguments, code=2)
        assert outcome.out == ""
        return outcome.err


@pytest.fixture
def cli(capfd):
    return Cli(capfd)
