"""What is promised of an agent whose tools are plain functions."""

import json
from pathlib import Path

from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.store.memory import InMemoryStore

import aw_bridge
from aw_bridge.testing import ScriptedModel
from tests.support.agents import AGENTS, TASK
from tests.support.recording import saved
from tests.support.worlds import write_json

QUICK_STARTS = AGENTS / "quick_starts"


def world_with(names, program="", server=None, **more):
    Path("program.py").write_text(program)
    tools = [{"name": name, "description": "A tool."} for name in names]
    servers = {"tools": {"tools": tools, "program": "program.py", **(server or {})}}
    return write_json("world.json", {"servers": servers, **more})


def graph_of(tools, **options):
    builder = StateGraph(MessagesState).add_node("tools", ToolNode(tools, **options)).add_edge(START, "tools")
    return builder.compile(store=InMemoryStore(), checkpointer=InMemorySaver())


def turn(calls):
    made = [{"name": name, "args": arguments, "id": f"call-{name}"} for name, arguments in calls.items()]
    return {"messages": [AIMessage("", tool_calls=made)]}, {"configurable": {"thread_id": "t"}}


async def play(world, work, **options):
    """Run `work` as an agent in this process, and return what it returned and the episode's steps."""
    got = []

    async def agent(assignment):
        got.append(await work())

    options.setdefault("model", ScriptedModel())
    [summary] = (await aw_bridge.run(world, agent, **options)).episodes
    assert summary.status == "completed", summary
    async with aw_bridge.open_world(world, model=ScriptedModel()) as opened:
        return got[0], (await opened.resume(summary.id)).steps()


def give_program(source, **task):
    """Give the cloned world a program and a task."""
    Path("program.py").write_text(source)
    world = json.loads(Path("world.json").read_text())
    world["servers"]["tools"]["program"] = "program.py"
    Path("world.json").write_text(json.dumps(world | {"tasks": [TASK | task]}))


def use_provider(provider, monkeypatch):
    for name, value in {"OPENAI_BASE_URL": provider.url, "ANTHROPIC_BASE_URL": provider.origin}.items():
        monkeypatch.setenv(name, value)
        monkeypatch.setenv(name.replace("BASE_URL", "API_KEY"), "sk-test-123")


def is_cloned_run_stressed_and_replayed(cli, provider, python, file, *, survives_errors):
    agent = ["--", python, QUICK_STARTS / file, "{task}"]
    assert "aw_bridge" not in (QUICK_STARTS / file).read_text()

    assert cli.json("clone", "-o", "world.json", *agent)["servers"] == {"tools": ["refund_order"]}
    [listed] = json.loads(Path("world.tools.tools.json").read_text())["tools"]
    assert (listed["description"], list(listed["inputSchema"]["properties"])) == ("Refund an order.", ["id"])
    give_program('def refund_order(id):\n    return {"simulated": id}')

    [summary] = cli.json("run", "world.json", *agent)["episodes"]
    episode = cli.json("episodes", "show", summary["id"])
    [step] = episode["steps"]
    assert (step["server"], step["tool"], step["arguments"]) == ("tools", "refund_order", {"id": "B7"})
    assert (episode["reward"], step["source"]) == (1, "program")
    assert "simulated" in json.dumps(provider.seen[-1].body)

    cli("stress", "world.json", "-n", 1, "--faults", "error", "--budget", 0, *agent)
    struck = cli.json("episodes", "show", cli.json("episodes", "list")[-1]["id"])
    assert [step["fault"] for step in struck["steps"]] == ["error"]
    assert struck["status"] == ("completed" if survives_errors else "agent_error")

    asked = len(provider.seen)
    assert cli.json("replay", saved(summary["id"]), *agent)["as_recorded"]
    assert len(provider.seen) == asked
    assert not Path("refunded").exists()
