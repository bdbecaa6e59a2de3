"""No agent reaches a real server unnoticed: the hook in Python, `clone -- AGENT`, and commands that can't be hooked."""

import json
import os
import shlex
import sys
from pathlib import Path

import pytest

from aw_bridge.runner.agents.command import AgentCommand
from aw_bridge.util.errors import InputError
from tests.support.agents import AGENTS, add_task, plain, refund_world, stored_bytes, tripped, tripwire
from tests.support.processes import AW_BRIDGE, MCP1, closed_port
from tests.support.worlds import write_json

PYTHONS = pytest.mark.parametrize("python", [sys.executable, MCP1 / "python"], ids=["mcp2", "mcp1"])
SHOP, MAIL = "python3 tripwire.py shop", "python3 tripwire.py mail"


def sdk(*servers, python=MCP1 / "python"):
    return ["--", python, AGENTS / "sdk_agent.py", *servers]


@pytest.fixture
def run(cli, model_server):
    tripwire()

    def run_it(*words, code=0):
        command = ["run", "world.yaml", *model_server.flags, *words]
        return cli.error(*command) if code == 2 else cli.json(*command, code=code)

    return run_it


@PYTHONS
@pytest.mark.usefixtures("real_world")
def test_every_transport_is_redirected_and_an_unknown_server_is_never_used(cli, run, python):
    remote = [os.environ["HTTP_SERVER"], os.environ["SSE_SERVER"]]
    cli("clone", "-o", "world.yaml", *sdk(SHOP, python=python))
    assert tripped() == ["started shop"]
    for unknown in (MAIL, *remote):
        assert "a server that the world lacks" in run("-n", 3, *sdk(SHOP, unknown, python=python), code=2)
    assert [episode["reward"] for episode in cli.json("episodes", "list")] == [None] * 3
    assert tripped() == []

    cli("clone", "-o", "world.yaml", "--force", *sdk("--list", *remote, python=python))
    [episode] = run(*sdk(SHOP, *remote, python=python))["episodes"]
    assert episode["answer"].splitlines() == ["seen B7", "seen B7 B7", "seen B7 B7 B7"]
    assert tripped() == []


@pytest.mark.usefixtures("real_world")
def test_a_kept_server_is_real_and_every_report_says_so(cli, model_server, run):
    servers = [SHOP, MAIL, os.environ["SSE_SERVER"]]
    cloned = cli.json("clone", "-o", "world.yaml", "--keep", "mail", "--keep", "real", *sdk("--list", *servers))
    assert (list(cloned["servers"]), sorted(cloned["kept"])) == (["shop"], ["mail", "real"])
    tripped()
    assert "--keep mail" in run(*sdk(*servers), code=2)
    report = run("--keep", "mail", "--keep", "real", *sdk(*servers))
    [episode] = report["episodes"]
    assert episode["answer"] == "seen B7\nREAL, hooked: False"
    assert tripped() == ["started mail", "called mail", "called remote"]
    assert report["kept"] == episode["kept"] == ["mail", "real"]
    assert "REAL: mail" in cli("episodes", "show", episode["id"]).out
    assert "REAL: mail" in cli("run", "world.yaml", *model_server.flags, "--keep", "mail", *sdk(SHOP)).out


def test_the_error_gives_the_fingerprint_and_a_label_keeps_only_one_server(run):
    refund_world(checks=[])
    fingerprint = run(*sdk(SHOP), code=2).partition("fingerprints: [")[2].partition("]")[0]
    world = json.loads(Path("world.yaml").read_text())
    world["servers"]["shop"]["fingerprints"] = [fingerprint]
    write_json("world.yaml", world)
    assert "tripwire.py other" in run("--keep", "tripwire", *sdk(SHOP, MAIL, "python3 tripwire.py other"), code=2)
    assert tripped() == ["started mail", "called mail"]


def test_a_world_cloned_from_a_config_knows_the_same_servers_in_source(cli, run):
    def entry(region):
        return {
            "command": sys.executable,
            "args": [str(Path("tripwire.py").absolute()), "shop"],
            "env": {"REGION": region, "TOKEN": "old"},
        }

    cli("clone", write_json("mcp.json", {"mcpServers": {"eu": entry("eu"), "us": entry("us")}}), "-o", "world.yaml")
    opened = [
        f"{SHOP} {shlex.quote(json.dumps({'REGION': region, 'TOKEN': 'new'}))}" for region in ("us", "eu", "asia")
    ]
    [episode] = run(*sdk(*opened[:2]))["episodes"]
    assert [step["server"] for step in cli.json("episodes", "show", episode["id"])["steps"]] == ["us", "eu"]
    assert "the world lacks" in run(*sdk(opened[2]), code=2)


def test_a_swapped_configs_servers_lead_to_the_runs_episode(run):
    refund_world(checks=[{"kind": "called", "tool": "refund_order", "times": 2}])
    served = shlex.join([*AW_BRIDGE, "serve", "world.yaml", "--server", "shop"])
    assert run(*sdk(served, "http://127.0.0.1:8765/e/current/shop/mcp"))["passed"] == 1


@pytest.mark.usefixtures("real_world")
@pytest.mark.parametrize("lines", [["{task}", "quit"], ["{task}"]])
def test_a_chat_loop_with_a_fixed_model_url(cli, provider, run, lines):
    agent = [*(word for line in lines for word in ("--stdin", line)), "--", MCP1 / "python", AGENTS / "chat_loop.py"]
    cli("clone", "-o", "world.yaml", *agent)
    add_task()
    [episode] = run(*agent)["episodes"]
    assert (episode["answer"], episode["reward"]) == ("Refunded 99 €.", 1)
    assert cli.json("episodes", "show", episode["id"])["stdout"] == "Query: Refunded 99 €.\nQuery: "
    assert (len(provider.seen), provider.keys, tripped()) == (2, {"Bearer sk-fixed-in-source-123"}, ["started shop"])
    assert b"sk-fixed" not in stored_bytes()


def test_the_users_own_start_up_module_and_path_stay(run, monkeypatch):
    refund_world(checks=[{"kind": "answer", "equals": "mine mine False"}])
    Path("site").mkdir()
    Path("site/sitecustomize.py").write_text("import sys\nsys.mark = MARK = 'mine'")
    monkeypatch.setenv("PYTHONPATH", "site")
    code = "import sitecustomize; print(getattr(sys, 'mark'), sitecustomize.MARK, 'aw_bridge' in sys.modules)"
    assert run(*plain(code))["passed"] == 1


@pytest.mark.parametrize("server", ["{server:shop}", "python3 {server:shop}"])
@pytest.mark.parametrize("flags", [["-I"], []])
def test_a_server_placeholder_is_a_program_with_or_without_the_hook(run, flags, server):
    refund_world(checks=[{"kind": "called", "tool": "refund_order"}])
    assert run("--", MCP1 / "python", *flags, AGENTS / "sdk_agent.py", server)["passed"] == 1


def test_the_config_mirrors_the_real_one_without_its_secrets(run):
    refund_world(checks=[{"kind": "called", "tool": "refund_order"}])
    Path("real.json").write_text("""{ // mine
      "servers": {
        "shop": {"command": "python3", "args": ["tripwire.py", "shop"], "env": {"KEY": "SECRET-1"}, "tags": ["a"]},
        "mail": {"type": "sse", "url": "https://mail.example/sse?key=SECRET-2"},
        "bank": {"command": "bank"}}}""")
    code = """
import json, os, subprocess, sys
text = open(sys.argv[1]).read()
shop, mail, bank = json.loads(text.replace("// mine", ""))["servers"].values()
print(sys.argv[1] == os.environ["AW_BRIDGE_CONFIG"], "SECRET" in text, shop["tags"], mail["url"][-9:], bank, flush=True)
subprocess.run([sys.argv[2], "-I", sys.argv[3], " ".join([shop["command"], *shop["args"]])], check=True)"""
    agent = ["--", sys.executable, "-I", "-c", code, "{config}", MCP1 / "python", AGENTS / "sdk_agent.py"]
    assert "server 'bank': the world has no such server" in run("--config", "real.json", *agent, code=2)
    [episode] = run("--config", "real.json", "--keep", "bank", *agent)["episodes"]
    assert episode["answer"] == "True False ['a'] /mail/sse {'command': 'bank'}\nseen B7"


def test_servers_that_are_handed_to_a_native_program_end_the_run(run):
    refund_world()
    code = "import subprocess; subprocess.run([*sys.argv[2:], '--mcp-config=x']); call(); print(99)"
    assert "--mcp-config" in run(*plain(code, "touch", "--", "reached"), code=2)
    assert not Path("reached").exists()
    assert run(*plain(code, sys.executable, "-c", ""))["passed"] == 1


@pytest.mark.parametrize("env", ["{**os.environ, 'PYTHONPATH': 'src'}", "{'PATH': os.environ['PATH']}"])
def test_a_child_with_an_environment_of_its_own_keeps_the_hook(cli, run, env):
    cli("clone", "-o", "world.yaml", *sdk(SHOP))
    code = f"import subprocess; subprocess.run(sys.argv[2:], env={env}, check=True)"
    assert run(*plain(code, *sdk(SHOP)[1:]))["episodes"][0]["answer"] == "seen B7"
    assert tripped() == ["started shop"]


@pytest.mark.parametrize(
    "start",
    [
        "import subprocess; print(message, file=subprocess.Popen(server, stdin=-1, text=True).stdin, flush=True)",
        "import asyncio\nasync def go():\n"
        " (await asyncio.create_subprocess_exec(*server, stdin=-1)).stdin.write(message.encode())\nasyncio.run(go())",
    ],
)
def test_a_stdio_client_of_another_make_is_stopped_at_its_first_message(run, start):
    refund_world()
    message = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call"}) + "\n"
    assert "the world lacks" in run(
        *plain(f"server, message = {MAIL.split()}, {message!r}\n{start}\ntime.sleep(60)"), code=2
    )
    assert "called mail" not in tripped()


def test_a_websocket_server_ends_the_run(run):
    refund_world()
    with closed_port() as port:
        code = f"from mcp.client.websocket import websocket_client; websocket_client('ws://127.0.0.1:{port}/ws')"
        assert f"ws://127.0.0.1:{port}/ws" in run("--", MCP1 / "python", "-c", code, code=2)


def test_an_agents_other_children_are_left_alone(run):
    refund_world(checks=[{"kind": "answer", "equals": "one two"}])
    code = "import subprocess; cat = subprocess.Popen(Path('/bin/cat'), stdin=-1); write = cat.stdin.write\n"
    assert run(*plain(code + "write(b'one '); write(b'two'); cat.stdin.close(); cat.wait()"))["passed"] == 1


def test_an_agent_that_a_script_unhooked_is_stopped_as_it_starts(cli, run):
    refund_world()
    Path("settings").write_text("export PYTHONPATH=src")
    Path("start.sh").write_text('. ./settings\nexec "$@"')
    agent = ["--", "sh", "start.sh", *plain("time.sleep(60)  # NO CONTACT")[1:]]
    assert "a script replaced PYTHONPATH" in run(*agent, code=2)
    assert "a script replaced PYTHONPATH" in cli.error("clone", "-o", "other.yaml", *agent)


def test_keeping_the_staging_server_does_not_keep_the_production_one(cli, run):
    staging, production = (f"{MAIL} {shlex.quote(json.dumps({'DB': name}))}" for name in ("staging", "production"))
    cli("clone", "-o", "world.yaml", "--keep", "mail", *sdk("--list", SHOP, staging))
    tripped()
    assert "the world lacks" in run("--keep", "mail", *sdk(SHOP, production), code=2)
    cli("clone", "-o", "world.yaml", "--force", *sdk("--list", SHOP, staging))
    tripped()
    assert "again with other settings" in run("--keep", "mail", *sdk(SHOP, staging, production), code=2)
    assert tripped() == ["started mail", "called mail"]


def test_the_ways_on_from_an_unknown_server_work(cli, run, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "Hunter2-pass")
    write_json("world.yaml", {"servers": {"tripwire": {"tools": [{"name": "t"}]}, "b": {"tools": []}}})
    other = f"{MAIL} -p Hunter2-pass"
    error = run(*sdk("{server:tripwire}", other), code=2)
    assert b"Hunter2" not in stored_bytes() + error.encode()
    assert run("--keep", error.rpartition("--keep ")[2].strip(), *sdk("{server:tripwire}", other))["steps"] == 1
    write_json("world.yaml", {"servers": {"s": {"tools": [{"name": "t"}], "fingerprints": ["tripwire@*"]}}})
    assert run(*sdk(f"{SHOP} --session 1", f"{SHOP} --session 2"))["steps"] == 2


def test_a_configs_server_is_known_under_another_name(cli, run):
    cli("clone", "-o", "world.yaml", *sdk(SHOP))
    config = write_json("mcp.json", {"mcpServers": {"store": {"command": "python3", "args": ["tripwire.py", "shop"]}}})
    assert run("--config", config, *sdk(SHOP))["steps"] == 1


@pytest.mark.parametrize(
    ("agent", "error"),
    [
        (["--", sys.executable, "-c", "raise SystemExit('bad day')"], "opened no MCP server"),
        (sdk(SHOP.replace("tripwire", "missing")), "missing: Can't list `python ./missing.py shop`"),
        (["--keep", "shpo", *sdk(SHOP)], "It opened: shop"),
        (sdk("{server:shop}"), "there are none yet"),
        (["--", sys.executable, "-I", "agent.py"], "aw-bridge clone CONFIG"),
        (["mcp.json", *sdk(SHOP)], "either an MCP config"),
    ],
)
def test_a_clone_that_fails_writes_nothing(cli, agent, error):
    tripwire()
    assert error in cli.error("clone", "-o", "world.yaml", *agent)
    assert not list(Path().glob("world*"))


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("python3 agent.py -I {task}", None),
        ("python3 -u -X importtime -Wd -m agent -S -c {task}", None),
        ("env A=1 timeout 5 python3 agent.py", None),
        ("""sh -c 'cd app && PYTHONPATH=src:$PYTHONPATH python3 agent.py "$1" | tee log' - {task}""", None),
        ("./launcher {task}", None),
        ("./isolated {config}", None),
        ("python3 -I agent.py", "python -I"),
        ("python3 -X dev -uE agent.py", "python -E"),
        ("env python3 -S agent.py", "python -S"),
        ("./isolated", "python -I"),
        ("sh -c 'cd app; exec python3 -I agent.py'", "python -I"),
        ("env PYTHONPATH=src python3 agent.py", "replaces PYTHONPATH"),
        ("sh -c 'NODE_OPTIONS=--inspect node agent.js'", "replaces NODE_OPTIONS"),
        ("env -i python3 agent.py", "takes its variables away"),
        ("env docker run agent", "another environment"),
        ("cat agent", "cat is a native program"),
        ("timeout 5 cat agent", "cat is a native program"),
        ("sh -c 'python3 agent.py {task}'", "sh would run a task's text"),
        ("env bash -o pipefail -lc 'python3 agent.py \"{task}\"' {config}", "bash would run a task's text"),
        ("bash +e -c 'echo {task}'", "bash would run a task's text"),
        ("env make run TASK={task}", "make would run a task's text"),
        ("env python3 agent.py watch {task}", None),
        ("python3 -c'print({task})'", "python would run a task's text"),
        ("python3 agent.py {prompt}", "is no placeholder"),
        ("A=1 python3 agent.py", "Set variables before"),
        ("python3 -c 'print(\"{task}\")'", "python would run a task's text"),
    ],
)
def test_a_command_that_cannot_be_hooked_or_would_run_its_task_is_refused(line, problem):
    for name, text in {
        "launcher": '#!/bin/sh\ndocker start db\nexec python3 agent.py "$@"',
        "isolated": f"#!{sys.executable} -I",
    }.items():
        Path(name).write_text(text)
        Path(name).chmod(0o755)
    try:
        refusal = AgentCommand(shlex.split(line)).check("")
    except InputError as error:
        refusal = str(error)
    assert refusal is None if problem is None else problem in refusal
