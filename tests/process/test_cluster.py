"""`--ray`, on a real Ray with two nodes that stays on loopback."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from tests.support import policy
from tests.support.agents import refund_world
from tests.support.processes import AW_BRIDGE, PROGRAMS, closed_port, eventually, run, started
from tests.support.worlds import write_json

AGENT = """\
import json, os, sys, time, urllib.request

def post(url, body):
    headers = {"content-type": "application/json", "accept": "application/json, text/event-stream"}
    return urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers)).read().decode()

def call(tool):
    url = json.load(open(os.environ["AW_BRIDGE_CONFIG"]))["mcpServers"]["shop"]["url"]
    post(url, {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": {"id": "B7"}}})

call("refund_order")
notes = os.environ.get("NOTES")
if notes and os.path.exists(f"{notes}/hold"):
    with open(f"{notes}/{os.getpid()}.at", "w") as note:
        note.write(os.environ["RAY_RAYLET_PID"])
    while os.path.exists(f"{notes}/hold"):
        time.sleep(0.05)
if "OPENAI_BASE_URL" in os.environ:
    chat = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
    post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", chat)
print("99", os.getcwd(), os.path.exists("own.db"), os.environ.get("KEPT_BACK"))
print(os.path.exists(".env") or os.path.exists("id.pem"), os.environ.get("REGION"))
"""


@contextmanager
def on_loopback():
    with tempfile.TemporaryDirectory(prefix="ray") as home:  # short, for the names of sockets
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        quiet = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
        yield {"HOME": home, "RAY_TMPDIR": home, "OMP_NUM_THREADS": "1", "RAY_worker_niceness": "0", **quiet}


@pytest.fixture
def cluster(monkeypatch):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with on_loopback() as variables:
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        with started(sys.executable, PROGRAMS / "ray_cluster.py", cwd=variables["HOME"], **pipes) as process:
            vars(process).update(json.loads(process.stdout.readline()))
            yield process
            process.stdin.close()
            process.wait(60)


def test_on_two_nodes(cli, cluster, model_server, provider, tiny_policy, monkeypatch, tmp_path):
    """One test, since a cluster is slow to start."""
    functions_are_stressed_and_trained_and_one_that_kills_its_worker_is_given_up(cluster, tiny_policy)
    a_node_is_killed_and_every_episode_lands_once(cli, cluster, model_server, provider, monkeypatch, tmp_path)
    a_graph_holds_conversations(cluster, model_server)


GRAPH = """
import os
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt

def ask(state):
    return {"messages": [("ai", f"{interrupt('Sure?')} {os.environ['TEAM']} {os.getpid()} {__file__}")]}

graph = StateGraph(MessagesState).add_node(ask).add_edge(START, "ask")
"""


def a_graph_holds_conversations(cluster, model_server):
    Path("app").mkdir()
    Path("app/graph.py").write_text(GRAPH)
    Path("app/.env").write_text("TEAM=billing")
    config = write_json("app/langgraph.json", {"graphs": {"agent": "./graph.py:graph"}, "env": ".env"}).absolute()
    task = {"id": "ask", "prompt": "Hi.", "user": {"turns": ["yes"]}}
    world = write_json("talk.json", {"servers": {"shell": {"domain": "terminal"}}, "tasks": [task]})
    flags = "--ray", cluster.address, "-n", 3, "--jobs", 1, "--json", "--graph", f"{config}:agent", *model_server.flags
    report = json.loads(run(*AW_BRIDGE, "run", world, *flags, "--", sys.executable).stdout)
    answers = [episode["answer"] for episode in report["episodes"]]
    assert all(answer.startswith("yes billing ") and str(Path.cwd()) not in answer for answer in answers)
    assert len(set(answers)) < len(answers) == 3  # a node keeps its process


def a_node_is_killed_and_every_episode_lands_once(cli, cluster, model_server, provider, monkeypatch, tmp_path):
    Path("project").mkdir()
    monkeypatch.chdir("project")
    Path("agent.py").write_text(AGENT)
    Path(".env").write_text("REGION=north\n")
    Path("id.pem").write_text("a key")
    refund_world()
    monkeypatch.setenv("NOTES", str(tmp_path))
    monkeypatch.setenv("KEPT_BACK", "secret")
    hold = tmp_path / "hold"
    model_server.script = [model_server.stall]
    flags = ["--ray", cluster.address, "--ray-env", "NOTES", "--store", "own.db", "--answer", "stdout", "--json"]
    flags += ["-n", 12, "--jobs", 4, "--policy-url", provider.url, *model_server.flags]
    command = [*AW_BRIDGE, "run", "world.yaml", *flags, "--", sys.executable, Path("agent.py").absolute()]
    with started(*command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as driver:
        for _ in cluster.nodes:
            assert any("is ready" in line for line in driver.stderr), driver.stdout.read()
        assert model_server.asked.wait(120)
        hold.touch()
        model_server.released.set()
        first = eventually(lambda: list(tmp_path.glob("*.at")))[0]  # the first episode plays alone
        model_server.released.clear()
        model_server.script = [model_server.stall] * 4
        hold.unlink()
        eventually(lambda: len(model_server.requests) == 5)
        first.unlink()
        hold.touch()
        model_server.released.set()
        eventually(lambda: len([note for note in tmp_path.glob("*.at") if note.read_text()]) == 4)
        agents = {int(note.stem): note.read_text() for note in tmp_path.glob("*.at")}
        assert sorted(map(list(agents.values()).count, set(agents.values()))) == [2, 2]
        print(cluster.nodes[0], file=cluster.stdin, flush=True)
        assert cluster.stdout.readline() == "killed\n"
        eventually(lambda: sum(map(psutil.pid_exists, agents)) == 2)
        hold.unlink()
        printed, warned = driver.stdout.read(), driver.stderr.read()
        assert driver.wait() == 0, warned
    assert "Its episodes are played again" in warned
    report, stored = json.loads(printed), cli.json("episodes", "list", "--store", "own.db")
    assert (report["passed"], report["policy"]["calls"]) == (12, 12)
    assert sorted(episode["id"] for episode in stored) == sorted(episode["id"] for episode in report["episodes"])
    assert [episode["step_count"] for episode in stored] == [1] * 12
    assert len({episode["seed"] for episode in stored}) == len(model_server.requests) == 12  # none was asked twice
    _, folder, *rest = stored[0]["answer"].split()
    assert (Path(folder) != Path.cwd(), rest) == (True, ["False", "None", "False", "north"])


PROGRAM = """\
import contextlib
import asyncio, json, os, sys, ray, aw_bridge
from aw_bridge.testing import ScriptedModel
from tests.support import policy

async def fatal(assignment):
    await assignment.call("shop", "refund_order", {"id": "B7"})
    os._exit(1)

async def twice(assignment):
    with contextlib.suppress(TypeError):  # it can't be sent to the driver, which must not cost the node its worker
        await assignment.call("shop", "get_order", {"id": (c for c in "B7")})
    while (await assignment.call("shop", "refund_order", {"id": "B7"})).is_error:
        pass
    return "Done."

async def main():
    how = {"model": ScriptedModel(lambda request: policy.RESULT), "ray": True, "seed": 1}
    stress = await aw_bridge.stress(policy.world(), twice, faults=["lost_reply"], **how)
    recipe = {"steps": 1, "groups": 1, "group_size": 4, "max_tokens": 40, "chat_template": "builtin"}
    recipe |= {"policy": sys.argv[2], "output": "out"}
    talk, user = policy.world(), ScriptedModel(lambda request: "Once more.")
    talk["tasks"][0]["user"] = {"goal": "Get B7 refunded.", "max_turns": 2}
    training = await aw_bridge.train_agent(talk, policy.agent, user_model=user, **recipe | how)
    assert "Agent: " in user.requests[0].messages[-1]["content"]
    [lost] = (await aw_bridge.run(policy.world(), fatal, **how)).episodes
    program = {"source": "def refund_order(id):\\n    db.put('refunds', id, {'id': id})"}
    live = {"servers": {"shop": {"tools": policy.TOOLS, "program": program}}}
    live["tasks"] = [{"id": "t", "checks": [{"kind": "state", "table": "refunds", "key": "B7"}]}]
    [kept] = (await aw_bridge.run(live, twice, **how)).episodes
    print(json.dumps([stress.faults[0].verdict, training.steps[0].scored, lost.status, lost.error, kept.reward]))

ray.init(sys.argv[1], runtime_env={"env_vars": {"PYTHONPATH": os.environ["PYTHONPATH"]}}, log_to_driver=False)
asyncio.run(main())
"""


def functions_are_stressed_and_trained_and_one_that_kills_its_worker_is_given_up(cluster, tiny_policy):
    root = {"PYTHONPATH": str(PROGRAMS.parents[1])}
    printed = run(sys.executable, "-c", PROGRAM, cluster.address, tiny_policy, env=os.environ | root).stdout
    [line] = [line for line in printed.splitlines() if line.startswith('["')]  # Ray may print that a worker died
    verdict, scored, status, error, reward = json.loads(line)
    assert (verdict, scored, status, reward) == ("blamed", 4, "simulator_error", 1)
    assert "Its node was lost 3 times" in error


def test_what_does_not_go_with_ray(cli):
    write_json("world.yaml", policy.world())
    agent = ["--model", "m", "--base-url", "http://127.0.0.1:1", "--", sys.executable, "-c", "0"]
    with closed_port() as port:
        assert "No Ray answers at" in cli.error("run", "world.yaml", "--ray", f"127.0.0.1:{port}", *agent)
    assert "goes with --ray" in cli.error("run", "world.yaml", "--ray-env", "A", *agent)
    assert "does not go with it" in cli.error("run", "world.yaml", "--real", "--ray", *agent)
