import re
import shlex
import subprocess
import sys
from pathlib import Path

from tests.support.agents import AGENTS, plain, refund_world
from tests.support.processes import ROOT
from tests.support.recording import saved

MORE = """

@pytest.fixture
def anyio_backend():
    return "asyncio"

def test_it_fails(aw_episode):
    assert aw_episode.id in aw_episode.config_path.read_text()
    aw_episode.call("shop", "refund_order", {"id": aw_episode.prompt})
    assert aw_episode.finish("no").passed

@pytest.mark.aw_bridge(faults=[{"kind": "error", "tool": "refund"}])
def test_with_a_slip(aw_episode):
    pass
"""


def pytest_says(*arguments):
    command = [sys.executable, "-m", "pytest", "-rA", "-W", "error", "-p", "no:cacheprovider", *arguments]
    return subprocess.run(command, capture_output=True, text=True).stdout


def test_the_fixture_and_replay_files(cli, model_server, monkeypatch):
    monkeypatch.setenv("AW_BRIDGE_MODEL", model_server.flags[1])
    monkeypatch.setenv("AW_BRIDGE_BASE_URL", model_server.url)
    code = "call(); print(99)"
    for name, agent, exit_code in (("good", code, 0), ("old", "call(id='A1')", 1)):
        [episode] = cli.json("run", refund_world(), *plain(agent), code=exit_code)["episodes"]
        Path(saved(episode["id"])).rename(f"{name}.replay.json")
    assert "set aw_bridge_agent" in pytest_says()

    [example] = re.findall(r"```python\n(.*?)```", (ROOT / "docs/guides/replay.md").read_text(), re.DOTALL)
    Path("test_agent.py").write_text(example + MORE)
    agent = shlex.join([sys.executable, str(AGENTS / "plain.py"), code])
    Path("pytest.ini").write_text(f"[pytest]\naw_bridge_agent = {agent}\naw_bridge_world = world.yaml")
    printed = pytest_says()
    assert re.findall(r"(?m)^(PASSED|FAILED|ERROR) (\S+)", printed) == [
        ("PASSED", "good.replay.json::replay"),
        ("PASSED", "test_agent.py::test_a_refund_survives_an_error"),
        ("ERROR", "test_agent.py::test_with_a_slip"),
        ("FAILED", "old.replay.json::replay"),
        ("FAILED", "test_agent.py::test_it_fails"),
    ], printed
    for part in (
        "Step 1 differs",
        "old.replay.json --update -- ",
        '1. shop: refund_order {"id": "Refund order B7."}',
        "no tool matches 'refund'",
    ):
        assert part in printed
