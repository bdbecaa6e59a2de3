"""`stress --real` and `replay --real`: a bug that the simulator shows is held to the example's real server."""

import json
import os
import shutil
import sys
from functools import partial
from pathlib import Path

import anyio
import pytest
from openai import AsyncOpenAI

import aw_bridge
from aw_bridge.testing import ScriptedModel
from tests.support.processes import ROOT
from tests.support.records import PROGRAM, shop, tool
from tests.support.worlds import tagged, write_json

REPRO = "repros/refund-lost_reply-refund_order.replay.json"
RETRYING = ["--", "python", "retry_agent.py", "B7"]
PAID_TWICE = "check state: customers sam@example.com: credit is 99.0, expected 0.0"


@pytest.fixture
def example(cli, monkeypatch, model_server):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    shutil.copytree(ROOT / "examples" / "refunds", ".", dirs_exist_ok=True)
    cli("clone", "mcp.json", "-o", "world.yaml")
    Path("world.yaml").write_text(Path("world.yaml").read_text() + Path("scenario.yaml").read_text())
    model_server.script = [tagged({"email": "sam@example.com", "name": "Sam", "credit": 0.0})] * 9


async def retrying(assignment):
    await assignment.call("shop", "get_customer", {"email": "sam@example.com"})
    for _ in range(2):
        if not (await assignment.call("shop", "refund_order", {"order_id": "B7"})).is_error:
            return "99"
    await assignment.call("shop", "give_credit", {"email": "sam@example.com", "amount": 99.0})
    return "99"


def test_the_examples_bug_is_real_and_one_that_the_server_prevents_is_not(cli, example, model_server):
    flags = ["--faults", "lost_reply", "--seed", 1, *model_server.flags]
    [fault] = cli.json("stress", "world.yaml", *flags, *RETRYING, code=1)["faults"]
    assert (fault["problems"], fault["exactness"], fault["repro"]) == ([PAID_TWICE], "consistent", REPRO)
    Path("shop.py").unlink()  # the file carries the program

    printed = cli("replay", REPRO, "--real", "--reset", "echo $AW_BRIDGE_TASK_ID >> resets", *RETRYING, code=1).out
    assert f"FAILED on the real servers, as recorded\n  {PAID_TWICE} (read back from the real server)" in printed
    assert ("Sam Okafor" in printed, "differs" in printed, Path("resets").read_text()) == (True, False, "refund\n")

    server = Path("shop_server.py")
    server.write_text(server.read_text().replace("    customer.credit += amount\n", ""))
    printed = cli("replay", REPRO, "--real", *RETRYING).out
    assert "PASSED on the real servers, unlike the recording" in printed

    assert "--reset can only go with --real" in cli.error("replay", REPRO, "--reset", "true", *RETRYING)
    assert "exited with code 3" in cli.error("replay", REPRO, "--real", "--reset", "exit 3", *RETRYING)
    file = json.loads(Path(REPRO).read_text())
    Path(REPRO).write_text(json.dumps(file | {"faults": [*file["faults"], {"kind": "stale"}]}))
    assert "stale needs the simulator" in cli.error("replay", REPRO, "--real", *RETRYING)


def test_stress_on_the_real_server_blames_the_same_fault(cli, example):
    how = {"real": True, "config": "mcp.json", "reset": "echo >> resets", "faults": ["lost_reply"]}
    report = anyio.run(partial(aw_bridge.stress, "world.yaml", retrying, **how))
    [fault] = report.faults
    assert (report.real, fault.verdict, fault.replays, report.world_model.calls) == (True, "blamed", True, 0)
    assert fault.problems == [f"{PAID_TWICE} (read back from the real server)"]
    assert len(Path("resets").read_text()) == report.episodes
    assert "stale needs the simulator" in cli.error("stress", "world.yaml", "--real", "--faults", "stale", *RETRYING)


def test_the_recording_answers_the_agents_model_while_the_real_results_agree(cli, example, provider, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    monkeypatch.setenv("OPENAI_API_KEY", "sk-openai-123")

    async def asking(assignment):
        order = await assignment.call("shop", "get_order", {"order_id": "B7"})
        async with AsyncOpenAI(base_url=assignment.base_url) as client:
            await client.chat.completions.create(model="m", messages=[{"role": "user", "content": order.text}])
        return (await assignment.call("shop", "refund_order", {"order_id": "B7"})).text

    anyio.run(partial(aw_bridge.stress, "world.yaml", asking, faults=["lost_reply"], model=ScriptedModel()))
    asked, replay = len(provider.seen), partial(aw_bridge.replay, REPRO, asking, real=True, config="mcp.json")
    assert (anyio.run(replay).as_recorded, len(provider.seen)) == (True, asked)

    server = Path("shop_server.py")
    server.write_text(server.read_text().replace("total=99.0", "total=98.0"))
    report = anyio.run(replay)
    assert (report.diverged, len(provider.seen)) == (True, asked)
    assert "at step 1 differs" in report.difference.what
    assert (anyio.run(partial(replay, live=True)).diverged, len(provider.seen)) == (False, asked + 1)


DIARY = """
from mcp.server.mcpserver import MCPServer
server, order = MCPServer("shop"), {"id": "B7", "due": "2025-03-01"}
server.tool(name="get_order")(lambda id: order)
server.tool(name="postpone")(lambda id: order.update(due="2025-09-09") or order)
server.run()
"""


def test_a_field_is_judged_by_the_real_servers_value_where_the_program_is_wrong():
    async def agent(assignment):
        await assignment.call("shop", "postpone", {"id": "B7"})

    program = PROGRAM + 'def postpone(id):\n    db.put("orders", id, {"id": id, "due": "2025-03-08"})\n'
    checks = [{"table": "orders", "key": "B7", "fields": {"due": due}} for due in ("2025-03-08", "2025-09-09")]
    shop(
        program + "    return get_order(id)\n",
        [tool("get_order", "id"), tool("postpone", "id")],
        [{"kind": "state", **check} for check in checks],
        {"records": {"orders": [{"id": "B7", "due": "2025-03-01"}], "customers": {}}},
    )
    write_json("mcp.json", {"mcpServers": {"shop": {"command": sys.executable, "args": ["-c", DIARY]}}})
    [episode] = anyio.run(partial(aw_bridge.run, "world.yaml", agent, real=True, config="mcp.json")).episodes
    assert [check.passed for check in episode.checks] == [False, True]
