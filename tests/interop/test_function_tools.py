"""Function tools in each framework. No agent imports anything of ours, or has it installed."""

import json
import time
from pathlib import Path

import pytest

from tests.support.agents import AGENTS
from tests.support.function_tools import give_program, is_cloned_run_stressed_and_replayed, use_provider
from tests.support.processes import FRAMEWORKS, MCP1
from tests.support.recording import saved
from tests.support.worlds import tagged

pytestmark = pytest.mark.interop


@pytest.fixture(autouse=True)
def _provider(provider, monkeypatch):
    use_provider(provider, monkeypatch)


@pytest.mark.parametrize(
    ("python", "file", "survives_errors"),
    [
        (MCP1, "with_langchain.py", False),
        (FRAMEWORKS, "with_openai_agents.py", True),
        (FRAMEWORKS, "with_pydantic_ai.py", False),
        (FRAMEWORKS, "with_adk.py", False),
    ],
)
def test_a_quick_start(cli, provider, python, file, survives_errors):
    is_cloned_run_stressed_and_replayed(cli, provider, python / "python", file, survives_errors=survives_errors)


@pytest.mark.parametrize("framework", ["openai_agents", "pydantic_ai"])
def test_values_errors_and_timeouts_are_the_frameworks_own(cli, provider, model_server, framework):
    agent = ["--", FRAMEWORKS / "python", AGENTS / "typed_tools.py", framework]
    cli("clone", "-o", "world.json", *agent)

    [real] = cli.json("run", "world.json", "--real", *agent)["episodes"]
    assert sorted(Path("ran").read_text().splitlines()) == ["cancel_order", "find_order", "refund_order for Ada"]
    Path("ran").unlink()
    steps = {step["tool"]: step for step in cli.json("episodes", "show", real["id"])["steps"]}
    assert [step["arguments"] for step in steps.values()] == [{"id": "B7"}] * 3
    assert steps["refund_order"]["result"]["structuredContent"] == {"id": "B7", "total": 99}
    assert (steps["cancel_order"]["result"]["isError"], "Sorry" in json.dumps(provider.seen[-1].body)) == (True, True)
    # The model's requests match only if each value and each exception is as it really was.
    assert cli.json("replay", file := saved(real["id"]), *agent)["as_recorded"]
    assert cli.json("replay", file, "--real", *agent)["as_recorded"]
    Path("ran").unlink()

    def slowly(body):
        time.sleep(0.6)  # longer than the tool's timeout
        return tagged({"id": "B7", "total": 42})

    give_program('def find_order(id):\n    return {}\n\ndef cancel_order(id):\n    fail("too late")')
    model_server.script = [slowly] * 2
    assert cli.json("run", "world.json", *model_server.flags, *agent, 0.2)["passed"] == 1
    told = json.dumps(provider.seen[-1].body)
    assert ("42.0" in told, "too late" in told, "imed out" in told) == (True, True, False)

    give_program(Path("program.py").read_text(), faults=[{"kind": "latency", "tool": "refund_order", "seconds": 600}])
    assert cli.json("run", "world.json", *model_server.flags, *agent, 0.2)["passed"] == 1
    assert "imed out after 0.2 seconds" in json.dumps(provider.seen[-1].body)
    assert not Path("ran").exists()
