"""`run --real`: an unchanged agent on its real servers, scored by the world's checks."""

import json
import shlex
import sys
from pathlib import Path

import anyio
import pytest

import aw_bridge
from tests.support.agents import AGENTS, plain, remote_server, stored_bytes
from tests.support.real import SHOP, episodes, shop_config, shop_world
from tests.support.recording import saved

CHECKS = [
    {"kind": "called", "tool": "refund_order", "times": 1},
    {"kind": "probe", "tool": "get_order", "arguments": {"id": "B7"}, "fields": {"status": "refunded"}},
]
# plain.py takes URLs, and here the config's server is on stdio.
OVER_STDIO = """# NO CONTACT
import subprocess
shop = subprocess.Popen([servers["shop"]["command"], *servers["shop"]["args"]], stdin=-1, stdout=-1, text=True)
def ask(method, **params):
    print(json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}), file=shop.stdin, flush=True)
    return shop.stdout.readline()
ask("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo={"name": "a", "version": "1"})
def call(tool="refund_order"):
    return ask("tools/call", name=tool, arguments={"id": "B7"})
"""
CAREFUL = "'delivered' in call('get_order') and call('refund_order')"


def real_run(cli, code, *flags, exits=0):
    return cli.json(
        "run", "world.yaml", "--real", "--config", "mcp.json", *flags, *plain(OVER_STDIO + code), code=exits
    )


def test_tasks_are_scored_on_the_real_server_with_a_reset_before_each(cli):
    on_disk = {"kind": "file", "path": str(Path("orders.json").absolute()), "contains": "refunded"}
    shop_config(), shop_world(tasks=[{"id": "refund", "checks": [*CHECKS, on_disk]}])
    report = real_run(cli, CAREFUL, "-n", "2", "--reset", "rm -f orders.json; echo $AW_BRIDGE_TASK_ID >> resets")
    assert (report["passed"], report["real"], report["world_model"]["calls"]) == (2, True, 0)
    assert Path("resets").read_text() == "refund\nrefund\n"
    first, second = episodes(cli)
    assert first["finished"] <= second["started"]
    assert [(step["tool"], step["source"]) for step in first["steps"]] == [
        ("get_order", "real"),
        ("refund_order", "real"),
    ]

    assert real_run(cli, CAREFUL, exits=1)["passed"] == 0  # the order is still refunded


def test_a_run_that_a_failed_reset_stopped_is_resumed(cli):
    shop_config(), shop_world(tasks=[{"id": "refund", "checks": CHECKS}])
    assert real_run(cli, CAREFUL, "-n", "2", "--reset", "test ! -e orders.json", exits=2)["passed"] == 1
    assert real_run(cli, CAREFUL, "--resume", "--reset", "rm orders.json")["passed"] == 2
    assert len(episodes(cli)) == 2


def test_a_real_run_never_says_that_a_model_answers(cli):
    Path("checks.py").write_text("def check(evidence):\n    return 1")
    shop_config(), shop_world(tasks=[{"id": "a", "checks": [{"kind": "python", "function": "checks.py:check"}]}])
    printed = cli("run", "world.yaml", "--real", "--config", "mcp.json", *plain(OVER_STDIO + "call()")).err
    assert "model" not in printed


def test_a_rule_sees_a_value_that_the_store_masks():
    async def agent(assignment):
        await assignment.call("shop", "refund_order", {"id": "production"})

    never = {"kind": "called", "tool": "refund_order", "arguments": {"id": "production"}, "times": 0}
    Path("orders.json").write_text('{"production": "delivered"}')
    world, config = shop_world(tasks=[{"id": "a", "checks": [never]}]), shop_config(env={"STAGE": "production"})
    [episode] = anyio.run(lambda: aw_bridge.run(world, agent, real=True, config=config)).episodes
    assert (episode.status, episode.reward) == ("completed", 0)
    assert "production" not in episode.checks[0].detail


def test_faults_strike_only_with_real_faults(cli):
    faults = [
        {"kind": "lost_reply", "tool": "refund_order"},
        {"kind": "low_disk"},
        {"kind": "error", "tool": "get_order"},
    ]
    shop_config(), shop_world(faults=faults)
    real_run(cli, "call('get_order'); call()")
    Path("orders.json").unlink()
    outcome = cli(
        "run",
        "world.yaml",
        "--real",
        "--real-faults",
        "--config",
        "mcp.json",
        *plain(OVER_STDIO + "call('get_order'); call()"),
    )
    assert "need the simulator, and are left out: low_disk" in outcome.err
    calm, struck = ([(step["source"], step["fault"]) for step in episode["steps"]] for episode in episodes(cli))
    assert (calm, struck) == ([("real", None)] * 2, [("fault", "error"), ("real", "lost_reply")])
    assert json.loads(Path("orders.json").read_text())["B7"] == "refunded"


def test_servers_in_an_agents_source_are_found_and_their_secrets_masked(cli):
    shop = shlex.join([*SHOP, json.dumps({"SHOP_KEY": "sealed"})])
    with remote_server("http") as url:
        agent = ["--", sys.executable, AGENTS / "sdk_agent.py", url, shop]
        cli("clone", "-o", "world.yaml", *agent, "--list")
        [summary] = cli.json("run", "world.yaml", "--real", *agent, code=1)["episodes"]
    [episode] = episodes(cli)
    assert Path("called").exists()
    assert [(step["tool"], step["error_code"]) for step in episode["steps"]] == [
        ("http_tool", None),
        ("explode", -32050),
    ]
    assert summary["status"] == "agent_error"  # as it would have without us
    assert "MCPError: The vault is [redacted]" in episode["stderr"]
    assert b"sealed" not in stored_bytes()


def test_a_real_server_is_neither_guarded_nor_queued_and_may_die():
    async def agent(assignment):
        assert (await assignment.call("shop", "get_order", {})).text == "Bad call of get_order: id must be given"
        async with anyio.create_task_group() as calls:
            calls.start_soon(assignment.call, "shop", "wait")
            calls.start_soon(assignment.call, "shop", "release")
        return (await assignment.call("shop", "crash")).text

    report = anyio.run(lambda: aw_bridge.run(shop_world(), agent, real=True, config=shop_config()))
    assert [(e.status, e.step_count, e.answer) for e in report.episodes] == [("completed", 4, "Connection closed")]


def test_a_real_server_that_hangs_uses_up_the_agents_time():
    async def agent(assignment):
        await assignment.call("shop", "wait")

    report = anyio.run(lambda: aw_bridge.run(shop_world(), agent, real=True, config=shop_config(), timeout=1))
    assert [episode.status for episode in report.episodes] == ["truncated"]


def test_a_real_episode_replays_with_no_server_and_is_no_second_recording(cli):
    shop_config(), shop_world(tasks=[{"id": "refund", "checks": CHECKS}])
    [summary] = real_run(cli, CAREFUL)["episodes"]
    Path("orders.json").unlink()
    assert cli.json("replay", saved(summary["id"]), *plain(CAREFUL))["as_recorded"]
    assert not Path("orders.json").exists()
    assert len(cli.json("episodes", "list", "--real")) == 1


@pytest.mark.parametrize(
    ("flags", "entry", "message"),
    [
        (["--reset", "true"], {}, "go with --real"),
        (["--real"], {}, "Pass the config that launches it with --config"),
        (["--real", "--config", "mcp.json", "--reset", "echo no database; exit 3"], {}, "printed:\n  | no data"),
        (["--real", "--config", "mcp.json"], {"command": "no-such-program"}, "'no-such-program' was not found"),
        (["--real", "--config", "mcp.json"], {"args": ["-m", "aw_bridge", "serve", "w"]}, "was given a simulated one"),
        (
            ["--real", "--config", "mcp.json"],
            {"args": ["-E", "-P", "-m", "aw_bridge", "proxy"]},
            "which `record` wrote",
        ),
    ],
)
def test_a_run_that_cannot_be_real_says_why(cli, flags, entry, message):
    shop_config(**entry)
    agent = plain(OVER_STDIO * ("--config" in flags) + "call()")
    assert message in cli.error("run", shop_world(), *flags, *agent)
