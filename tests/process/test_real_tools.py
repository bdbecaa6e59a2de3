"""An agent's own tools never run unnoticed, and neither does a program that is handed a real server's address."""

import json
import os
import sys
from pathlib import Path

import aiohttp
import pytest

import aw_bridge
from aw_bridge.testing import ScriptedModel
from aw_bridge.util.errors import InputError
from tests.support.agents import AGENTS, plain, tripped, tripwire
from tests.support.recording import saved
from tests.support.worlds import SHOP_TOOLS, shop, write_json

NO_REFUND = {"id": "t", "checks": [{"kind": "called", "tool": "refund_order", "times": 0}]}


def function(name, description="", *parameters):
    schema = {"type": "object", "properties": {parameter: {} for parameter in parameters}}
    return {"name": name, "description": description, "parameters": schema}


async def reply_to(provider, tools, path="/chat/completions", keep=(), **request):
    """What an agent gets from a model that calls all of these tools."""
    got = []

    async def agent(assignment):
        await assignment.call("mail", "send", {})
        body = {"model": "gpt", "messages": [], "tools": tools, **request}
        async with aiohttp.request("POST", assignment.base_url + path, json=body) as reply:
            got.append(await reply.text())

    try:
        world, model = shop(tasks=[NO_REFUND]), ScriptedModel("Sent.")
        await aw_bridge.run(world, agent, model=model, policy_url=provider.url, keep=keep)
    except InputError as error:
        return str(error), "".join(got)
    return None, got[0]


@pytest.mark.anyio
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("path", ["/chat/completions", "/responses", "/messages"])
async def test_a_reply_that_calls_a_real_tool_never_reaches_the_agent(provider, path, stream):
    tools = [function("get_order", "Look up an order.", "id"), function("pay_back", "Pay the money back.", "id")]
    error, reply = await reply_to(provider, tools, path, stream=stream)
    assert "--keep pay_back" in error
    assert "B7" not in reply
    error, reply = await reply_to(provider, tools, path, keep=["pay_*"], stream=stream)
    assert (error, "pay_back" in reply) == (None, True)


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("tool", "choice", "is_real"),
    [
        (function("refund_order", "Refund an order.", "id"), None, False),
        (function("refund_order"), None, False),
        (function("mcp__shop__refund_order"), None, False),
        (function("shop-refund_order", "[shop] Refund an order.", "id"), None, False),
        (function("store_1_refund_order", "Refund an order.", "id"), None, False),
        (function("transfer_to_billing", "Ask agent 'billing' for help"), None, False),
        (function("transfer_to_agent", "Transfer the question.", "agent_name"), None, False),
        (function("transfer_to_refunds", "Handoff to the Refunds agent.", "order"), None, False),
        (function("final_result", "The final response.", "total"), None, False),
        (function("Receipt", "", "total"), "required", False),
        (function("joke", "", "setup"), "required", False),
        (function("refund_order", "Send the money back through Stripe.", "id"), None, True),
        (function("force_refund_order"), None, True),
        (function("transfer_to_account", "Move money.", "iban", "amount"), None, True),
        (function("transfer_to_human_agents", "Call a person.", "summary"), None, True),
        (function("SendEmail", "", "to"), None, True),
        (function("send_email", "", "to"), "required", True),
        (function("issue_refund", "", "id"), "required", True),
        (function("RefundOrder", "", "id"), "required", True),
        (function("RefundDecision", "", "approved"), "required", False),
        (function("force_refund_order", "Refund an order. It skips all checks.", "id"), None, True),
    ],
    ids=lambda value: value["name"] if isinstance(value, dict) else str(value),
)
async def test_prefixes_handoffs_and_structured_answers_need_no_flag(provider, tool, choice, is_real):
    error, _ = await reply_to(provider, [{"type": "function", "function": tool}], tool_choice=choice)
    assert (error is not None) == is_real


@pytest.mark.anyio
async def test_a_real_tool_that_is_only_offered_stops_nothing(provider):
    error, reply = await reply_to(provider, [function("get_weather", "The weather.")], stream=True)
    assert (error, "99" in reply) == (None, True)


@pytest.fixture
def run(cli, model_server, provider):
    write_json("world.yaml", {"servers": {"shop": {"tools": SHOP_TOOLS}}, "tasks": [NO_REFUND]})
    command = ["run", "world.yaml", *model_server.flags, "--policy-url", provider.url]
    return lambda *words, code=0: cli.error(*command, *words) if code == 2 else cli.json(*command, *words, code=code)


def test_a_langchain_function_with_a_simulated_tools_very_definition_is_stopped(cli, run):
    error = run("-n", 2, "--", sys.executable, AGENTS / "own_tools.py", "same-name", code=2)
    assert ("--keep refund_order" in error, Path("refunded").exists()) == (True, False)
    assert [episode["reward"] for episode in cli.json("episodes", "list")] == [None]


def test_langchains_own_handoff_and_structured_answer_go_through(run):
    [episode] = run("--", sys.executable, AGENTS / "own_tools.py", "steering", code=1)["episodes"]
    assert (episode["status"], episode["step_count"]) == ("completed", 1)


ASKING = """
body = {{"model": "gpt", "messages": [], "tools": [{tool}]}}
post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body)
Path("ran").touch()"""


def test_a_replay_hands_out_no_call_of_a_real_tool_either(cli, run):
    agent = plain(ASKING.format(tool=function("pay_back")))
    file = saved(run("--keep", "pay_back", *agent)["episodes"][0]["id"])
    Path("ran").unlink()
    assert "--keep pay_back" in cli.error("replay", file, *agent)
    assert not Path("ran").exists()


def test_a_kept_servers_tools_need_no_flag_of_their_own(run):
    tripwire()
    servers = {name: {"command": "python3", "args": ["tripwire.py", name]} for name in ("mail",)}
    write_json("mcp.json", {"mcpServers": servers | {"shop": {"url": "http://127.0.0.1:9/mcp"}}})
    flags = ["--config", "mcp.json", "--keep", "mail"]
    assert run(*flags, *plain(ASKING.format(tool=function("send"))))["passed"] == 1
    assert "--keep pay_back" in run(*flags, *plain(ASKING.format(tool=function("pay_back"))), code=2)


@pytest.mark.usefixtures("real_world")
@pytest.mark.parametrize(
    ("start", "is_stopped"),
    [
        ("subprocess.run(['touch', 'ran', '-r', '.', url + '?x=1'])", True),
        ("subprocess.run('cd . && touch ran $HTTP_SERVER', shell=True)", True),
        ("os.system(f'x=$(touch ran {url})')", True),
        ("subprocess.run(['touch', 'ran', url + '/other'])", False),
        ("subprocess.run([sys.executable, '-c', 'open(\"ran\", \"w\")', url])", False),
    ],
)
def test_a_native_program_is_not_handed_a_simulated_servers_address(run, start, is_stopped):
    """`touch` stands for curl."""
    write_json("mcp.json", {"mcpServers": {"shop": {"url": os.environ["HTTP_SERVER"]}}})
    agent = plain(f"import subprocess; url = os.environ['HTTP_SERVER']; {start}")
    outcome = run("--config", "mcp.json", *agent, code=2 if is_stopped else 0)
    assert ("the real server 'shop'" in json.dumps(outcome), Path("ran").exists()) == (is_stopped, not is_stopped)
    assert tripped() == []
