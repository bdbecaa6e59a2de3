"""`train agent` on a graph and on a service, with function tools and real weights."""

import shutil
import sys
from pathlib import Path

import pytest

from tests.support import policy
from tests.support.agents import AGENTS
from tests.support.worlds import write_json

GRAPH = "--graph", "agent.py:graph", "--", sys.executable
UVICORN = "--", sys.executable, "-m", "uvicorn", "agent:app", "--port", "{port}"
SERVICE = "--url", "http://127.0.0.1:{port}/v1/chat/completions", *UVICORN


@pytest.mark.parametrize("agent", [GRAPH, SERVICE], ids=["graph", "service"])
def test_it_is_trained_and_no_function_runs(cli, tiny_policy, model_server, monkeypatch, agent):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # other tests run beside this one
    shutil.copy(AGENTS / "graph_and_service.py", "agent.py")
    write_json("world.yaml", policy.world(servers={"tools": {"tools": policy.TOOLS}}))
    model_server.script = [policy.RESULT] * 99
    sizes = "--steps", 1, "--groups", 1, "--group-size", 4, "--max-tokens", 40, "--jobs", 1, "--seed", 1
    cli("train", "agent", "world.yaml", "--policy", tiny_policy, "-o", "out", *sizes, *model_server.flags, *agent)
    episodes = [cli.json("episodes", "show", each["id"]) for each in cli.json("episodes", "list")]
    assert len(episodes) >= 4
    assert all(episode["model_calls"] and episode["reward"] is not None for episode in episodes)
    assert any(episode["steps"] for episode in episodes)
    assert (Path("out/model.safetensors").exists(), Path("ran").exists()) == (True, False)
