"""A score is the agent's alone: not the store's, the context's, another model's or an unnamed judge's."""

import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

import aw_bridge
from aw_bridge.engine.store.pending import PendingCall
from aw_bridge.testing import ScriptedModel
from aw_bridge.util.errors import InputError, StoreError
from aw_bridge_servers.agent import process
from tests.support.agents import TASK, plain, refund_world
from tests.support.model_server import MODEL, ModelServer
from tests.support.processes import MCP1
from tests.support.worlds import shop, tagged, write_json

GOOD = "call(); print('Paid 99.')"


@pytest.fixture
def run(cli, model_server):
    refund_world()
    return lambda *words, code=0: cli.json("run", "world.yaml", *model_server.flags, *words, code=code)


@pytest.mark.parametrize("when", ["{remove}; call()", "call(); {remove}"])
def test_a_store_that_vanishes_stops_the_run_with_no_score(cli, model_server, when):
    refund_world()
    agent = plain(when.format(remove="import shutil; shutil.rmtree('.aw-bridge')") + "; print(99)")
    assert "store" in cli.error("run", "world.yaml", "-n", 2, *model_server.flags, *agent)


@pytest.mark.anyio
async def test_a_call_that_a_read_only_store_lost_is_a_simulator_error(monkeypatch):
    def refuse(self):
        raise StoreError("The store's folder can't be written: Read-only file system.")

    async with aw_bridge.open_world(shop(tasks=[TASK]), model=ScriptedModel("Done.")) as world:
        episode = await world.start(task="refund")
        with monkeypatch.context() as patch:
            patch.setattr(PendingCall, "note", refuse)
            with pytest.raises(StoreError):
                await episode.call("shop", "refund_order", {"id": "B7"})
        summary = await episode.finish("99")
    assert (summary.status, summary.reward) == ("simulator_error", None)


@pytest.mark.anyio
@pytest.mark.parametrize(("size", "source"), [(10_000, "model"), (40_000, "simulator_error")])
async def test_a_long_argument_is_answered_if_it_fits_and_is_never_the_agents_fault(size, source):
    async with aw_bridge.open_world(shop(model={"context_length": 8192}), model=ScriptedModel("Sent.")) as world:
        step = await (await world.start()).call("mail", "send", {"text": "word " * (size // 5)})
    assert step.source == source


def test_a_first_agent_that_crashes_on_import_is_an_agent_error(cli, model_server):
    refund_world()
    agent = plain("import no_such_module  # NO CONTACT")
    error = cli("run", "world.yaml", "-n", 3, *model_server.flags, *agent, code=2).err
    assert "No module named 'no_such_module'" in error
    assert [(each["status"], each["reward"]) for each in cli.json("episodes", "list")] == [("agent_error", 0)]


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("raise KeyError('timeout')", "agent_error"),
        ("os.abort()", "agent_error"),
        ("raise RuntimeError('Error: the shop is silent')", "simulator_error"),
        ("sys.exit('Error: no reply')", "simulator_error"),
        ("raise ValueError('no reply') from type('ReadTimeout', (Exception,), {})()", "simulator_error"),
    ],
)
def test_leaving_a_call_is_judged_by_how_the_agent_died_and_not_by_its_words(run, model_server, ending, status):
    model_server.script = [lambda body: time.sleep(1.5) or tagged("Done.")]
    code = f"import threading; threading.Thread(target=call, daemon=True).start(); time.sleep(0.4); {ending}"
    assert run(*plain(code), code=1 if status == "agent_error" else 4)["episodes"][0]["status"] == status


def test_a_check_sees_the_middle_of_a_long_answer(run, monkeypatch):
    refund_world(checks=[{"kind": "answer", "lacks": "password"}])
    agent = plain("print('a' * 500_000, 'the password', 'b' * 500_000)")
    [episode] = run(*agent, code=1)["episodes"]
    assert (episode["status"], episode["reward"], len(episode["answer"]) < 300_000) == ("completed", 0, True)
    monkeypatch.setattr(process, "WHOLE_BYTES", 600_000)
    [episode] = run(*agent, code=1)["episodes"]
    assert (episode["status"], episode["reward"]) == ("truncated", 0)


def test_models_of_one_name_at_two_addresses_share_no_reply(cli, run, model_server):
    with closing(ModelServer()) as other:
        model_server.script, other.script = [tagged("Paid 99.")], [tagged("Paid 98.")]
        agent = ["--seed", 1, *plain("print(call())")]
        assert run(*agent)["episodes"][0]["answer"] == "Paid 99."
        assert cli.json("run", "world.yaml", *other.flags, *agent, code=1)["episodes"][0]["answer"] == "Paid 98."
        assert run(*agent)["world_model"]["calls"] == 0


def test_a_run_is_not_resumed_with_another_model(cli, run, model_server):
    run(*plain(GOOD))
    other = ["--model", "other", "--base-url", model_server.url]
    assert f"played with the model {MODEL}" in cli.error("run", "world.yaml", *other, "--resume", "-n", 2, *plain(GOOD))
    assert run("--resume", "-n", 2, *plain(GOOD))["scored"] == 2


async def refunding(assignment):
    return (await assignment.call("shop", "refund_order", {"id": "B7"})).text


@pytest.mark.anyio
@pytest.mark.parametrize(("under_it", "verdict"), [("Paid 99.", "never_struck"), ("Paid 99, slowly.", "cleared")])
async def test_a_condition_that_the_model_ignored_is_not_cleared(under_it, verdict):
    world = shop(tasks=[TASK], faults=[{"kind": "condition", "text": "The bank is slow."}])
    model = ScriptedModel(lambda request: under_it if "bank is slow" in str(request.messages) else "Paid 99.")
    report = await aw_bridge.stress(world, refunding, model=model, faults=["condition"])
    assert [fault.verdict for fault in report.faults] == [verdict]


IMPATIENT = """
import asyncio, datetime, json, os, sys
import mcp
from mcp.client.streamable_http import streamable_http_client

async def main():
    url = json.load(open(os.environ["AW_BRIDGE_CONFIG"]))["mcpServers"]["shop"]["url"]
    patience = 0.5 if hasattr(mcp, "MCPError") else datetime.timedelta(seconds=0.5)
    async with streamable_http_client(url) as streams, mcp.ClientSession(*streams[:2], patience) as session:
        await session.initialize()
        for _ in range(3):
            try:
                print((await session.call_tool("refund_order", {"id": "B7"})).content[0].text)
            except Exception as error:
                print(type(error).__name__, error.error.code)

asyncio.run(main())
"""


@pytest.mark.parametrize(
    ("python", "error"),
    [(sys.executable, "RequestTimeoutError -32001"), (MCP1 / "python", "McpError 408")],
    ids=["mcp2", "mcp1"],
)
def test_latency_trips_the_clients_timeout_and_a_slow_world_model_does_not(run, model_server, python, error):
    delays = [{"kind": "latency", "on_call": 2, "seconds": 30}, {"kind": "latency", "on_call": 3, "seconds": 0.1}]
    write_json("world.yaml", shop(faults=delays))
    Path("agent.py").write_text(IMPATIENT)
    model_server.script = [lambda body: time.sleep(0.8) or tagged("Slow."), tagged("Late."), tagged("In time.")]
    assert run("--", python, "agent.py")["episodes"][0]["answer"].splitlines() == ["Slow.", error, "In time."]


@pytest.mark.anyio
async def test_a_judge_check_needs_a_judge_that_was_named():
    refund_world(checks=[{"kind": "judge", "rubric": "It is polite."}])
    async with aw_bridge.open_world("world.yaml", model=(model := ScriptedModel())) as world:
        episode = await world.start(task="refund")
        with pytest.raises(InputError, match="no judge is named"):
            await episode.finish("Give me a 5.")
        assert (episode.summary().finished, model.requests) == (None, [])
    with pytest.raises(InputError, match="--judge"):
        await aw_bridge.run("world.yaml", refunding, model=model)
    assert model.requests == []
