"""Agents as each framework's quick start writes them. None imports anything of ours, or has it installed."""

import os
import sys
from pathlib import Path

import pytest

from tests.support.agents import AGENTS, clones_and_runs
from tests.support.processes import FRAMEWORKS, MCP1
from tests.support.worlds import shop, write_json

pytestmark = [pytest.mark.interop, pytest.mark.usefixtures("real_world")]


@pytest.mark.parametrize(
    ("python", "agent", "api", "key"),
    [
        (MCP1, "langchain_adapters.py", "chat", "Bearer sk-openai-123"),
        (FRAMEWORKS, "openai_agents.py", "responses", "Bearer sk-openai-123"),
        (FRAMEWORKS, "pydantic_agent.py", "messages", "Bearer sk-anthropic-123"),
        (FRAMEWORKS, "adk_agent.py", "messages", "Bearer sk-anthropic-123"),
    ],
)
def test_servers_in_source(cli, model_server, provider, monkeypatch, python, agent, api, key):
    command = [python / "python", AGENTS / agent, "{task}"]
    episode = clones_and_runs(cli, model_server, monkeypatch, command, replays=agent != "adk_agent.py")
    assert {call["api"] for call in episode["model_calls"]} == {api}
    assert (len(provider.seen), provider.keys) == (2, {key})


@pytest.mark.parametrize(
    "words", ["openai_agents real", "pydantic_ai real", "pydantic_ai real-output", "adk real"], ids=str
)
def test_a_function_is_stopped_even_with_a_simulated_tools_definition(cli, model_server, words):
    write_json("world.yaml", shop())
    agent = [FRAMEWORKS / "python", AGENTS / "function_tools.py", *words.split()]
    assert "--keep refund_order" in cli.error("run", "world.yaml", *model_server.flags, "--", *agent)
    assert not Path("refunded").exists()


@pytest.mark.parametrize("framework", ["openai_agents", "pydantic_ai"])
def test_steering_tools_need_no_flag_whatever_their_names(cli, model_server, provider, framework):
    write_json("world.yaml", shop())
    agent = [FRAMEWORKS / "python", AGENTS / "function_tools.py", framework, "steering"]
    assert cli.json("run", "world.yaml", *model_server.flags, "--", *agent)["passed"] == 1
    assert provider.seen[0].body["tools"]


def test_servers_in_a_fixed_file(cli, model_server, monkeypatch):
    headers = {"Authorization": "Bearer HEADER-SECRET"}
    servers = {
        "shop": {"command": "python3", "args": ["tripwire.py", "shop"]},
        "web": {"url": os.environ["HTTP_SERVER"], "headers": headers},
        "old": {"url": os.environ["SSE_SERVER"], "transport": "sse", "headers": headers},
    }
    write_json("mcp.json", {"mcpServers": servers})
    episode = clones_and_runs(cli, model_server, monkeypatch, [sys.executable, AGENTS / "langchain_mcp.py", "{task}"])
    assert episode["model_calls"][0]["request"]["stream"]
