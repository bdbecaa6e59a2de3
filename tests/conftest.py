import gc
import json
import logging
import os
import signal
from contextlib import closing
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings

from aw_bridge.cli import run
from tests.support import policy
from tests.support.agents import remote_server, tripwire
from tests.support.model_server import ModelServer
from tests.support.provider import Provider
from tests.support.worlds import shop, write_json

os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", HF_UPDATE_DOWNLOAD_COUNTS="0")  # these are read on import
gc.set_threshold(100_000)  # as the command does
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it, and so would its children
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
SLOW = ("test_embedded", "test_install", "test_world_training", "test_training", "test_cluster", "test_stress")
# Our own pytest plugin would collect the replay files there, which test_released.py plays with their agent.
collect_ignore = ["released"]


def pytest_collection_modifyitems(items):
    """Slow tests go first, so that no worker is left alone with one at the end."""
    items.sort(key=lambda item: item.path.stem not in SLOW)


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Each test has a folder of its own, none of the user's settings, and no library that calls home."""
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith(("AW_BRIDGE_", "OPENAI_", "ANTHROPIC_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AW_BRIDGE_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("FASTMCP_CHECK_FOR_UPDATES", "off")
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    monkeypatch.setenv("OTEL_SDK_DISABLED", "true")
    monkeypatch.setenv("NO_GCE_CHECK", "true")


@pytest.fixture
def model_server():
    server = ModelServer()
    yield server
    server.close()


@pytest.fixture
def provider():
    with closing(Provider()) as server:
        yield server


@pytest.fixture(scope="session")
def tiny_policy(tmp_path_factory):
    return policy.make(tmp_path_factory.mktemp("policy"))


@pytest.fixture
def tiny_server(tiny_policy, monkeypatch):
    """As arguments of `run` and `rollout`."""
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # other tests run beside this one
    with policy.served(tiny_policy) as url:
        yield {"policy_url": url, "policy_model": str(tiny_policy)}


@pytest.fixture(scope="session")
def remote_servers(tmp_path_factory):
    """Tests share them, since they are slow to start. They note calls in the folder that `link` leads to."""
    link = tmp_path_factory.mktemp("remote") / "link"
    with remote_server("http", link) as http, remote_server("sse", link) as sse:
        yield link, {"HTTP_SERVER": http, "SSE_SERVER": sse}


@pytest.fixture
def real_world(remote_servers, provider, monkeypatch, tmp_path):
    """What an agent with servers in its source would reach: three real servers, and its model."""
    tripwire()
    link, urls = remote_servers
    link.unlink(missing_ok=True)
    link.symlink_to(tmp_path)
    models = {"OPENAI_BASE_URL": provider.url, "ANTHROPIC_BASE_URL": provider.origin, "FIXED_URL": provider.url}
    keys = {"OPENAI_API_KEY": "sk-openai-123", "ANTHROPIC_API_KEY": "sk-anthropic-123"}
    for name, value in (urls | models | keys).items():
        monkeypatch.setenv(name, value)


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
        at = arguments.index("--") if "--" in arguments else len(arguments)
        return json.loads(self(*arguments[:at], "--json", *arguments[at:], code=code).out)

    def error(self, *arguments):
        outcome = self(*arguments, code=2)
        assert outcome.out == ""
        return outcome.err


@pytest.fixture
def cli(capfd):
    return Cli(capfd)
