"""`clone` and `run` of a command whose tools are functions."""

import json
import sys
from pathlib import Path

import pytest

from tests.support.agents import AGENTS, tripped, tripwire
from tests.support.function_tools import use_provider, world_with
from tests.support.worlds import BY_ID


def script(code):
    """The end of a command line, for an agent with this code."""
    Path("agent.py").write_text("import json, os, urllib.request\nfrom pathlib import Path\n" + code)
    return ["--", sys.executable, "agent.py"]


REFUND = """
from langchain_core.tools import tool
@tool
def refund_order(id: str) -> str:
    "Refund an order."
    Path("refunded").touch()
"""


def test_simulate_joins_the_episode_of_a_command(cli):
    code = REFUND + "from aw_bridge.langgraph import simulate\nprint(simulate([refund_order])[0].invoke('B7'))"
    cli("run", world_with(["refund_order"], 'def refund_order(id):\n    return "Paid " + id'), *script(code))
    [episode] = cli.json("episodes", "list")
    assert (episode["status"], episode["answer"], episode["step_count"]) == ("completed", "Paid B7", 1)


def test_clone_lists_functions_beside_servers_and_leaves_out_what_stays_real(cli, provider, monkeypatch):
    use_provider(provider, monkeypatch)
    tripwire()
    outcome = cli(
        "clone", "-o", "world.json", "--json", "--keep", "calc*", "--", sys.executable, AGENTS / "mixed_tools.py"
    )
    cloned = json.loads(outcome.out)
    assert cloned["servers"] == {"shop": ["get_order", "refund_order"], "tools": ["send_mail", "close_ticket"]}
    assert (cloned["kept"], set(tripped()), provider.seen) == (["calculator"], {"started shop"}, [])
    assert "A run may stop at close_ticket" in outcome.err


def test_clone_stops_at_a_function_that_the_agents_code_calls(cli):
    cloned = cli.json("clone", "-o", "world.json", *script(REFUND + "refund_order.invoke('B7')"))
    assert (cloned["servers"], Path("refunded").exists()) == ({"tools": ["refund_order"]}, False)


OFFERING = f"""
tool = {{"name": "refund_order", "description": "A tool.", "parameters": {BY_ID}}}
body = json.dumps({{"model": "gpt", "messages": [], "tools": [tool]}})
urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body.encode())
Path("refunded").touch()"""


def test_clone_names_the_tools_of_a_cached_list(cli, provider, monkeypatch):
    use_provider(provider, monkeypatch)
    error = cli.error("clone", "-o", "world.json", *script(OFFERING))
    assert ("refund_order" in error, "cached" in error, Path("world.json").exists()) == (True, True, False)


def test_a_function_of_no_known_framework_is_stopped_although_the_world_has_it(cli, provider, monkeypatch):
    use_provider(provider, monkeypatch)
    error = cli.error("run", world_with(["refund_order"]), *script(OFFERING))
    assert ("The world has refund_order" in error, Path("refunded").exists()) == (True, False)


@pytest.mark.parametrize("command", [["clone", "-o", "new.json"], ["run", "world.json"]], ids=lambda words: words[0])
def test_an_unknown_version_of_a_framework_is_refused(cli, command):
    world_with(["refund_order"])
    code = "import langchain_core; langchain_core.__version__ = '2.0.1'" + REFUND + "refund_order.invoke('B7')"
    error = cli.error(*command, *script(code))
    assert "langchain-core 2.0.1. The hook knows langchain-core>=0.3,<2" in error
    assert not Path("refunded").exists()


def test_a_framework_that_lacks_what_the_hook_needs_is_refused(cli):
    Path("agents").mkdir()
    Path("agents/__init__.py").write_text("__version__ = '0.99.0'")
    Path("agents/tool.py").write_text("class FunctionTool: pass")
    error = cli.error("run", world_with(["refund_order"]), *script("import agents.tool"))
    assert "openai-agents 0.99.0. It has no `_invoke_function_tool_with_metadata`" in error
