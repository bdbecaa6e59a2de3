"""Stand-ins for plain Python tools."""

import gc
import json
from typing import Annotated, Literal

import anyio
import pytest
from langchain_core.messages import AIMessage
from langchain_core.tools import BaseTool, InjectedToolCallId, StructuredTool, Tool, tool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import InjectedState, ToolNode, ToolRuntime
from pydantic import BaseModel, Field

from aw_bridge.langgraph import simulate
from aw_bridge.testing import ScriptedModel
from aw_bridge.util.errors import InputError, ModelError
from tests.support.worlds import ORDER, tagged, text_of, write_json


class Order(BaseModel):
    id: str
    status: Literal["delivered", "refunded"]
    total: float


class Tree(BaseModel):
    children: list["Tree"] = []


def never(*arguments, **keywords):
    raise AssertionError("a real tool ran")


@tool
def refund(id: str, cents: int = 0) -> str:  # noqa: A002
    """Refund an order."""
    never()


@tool
async def get_order(order_id: str) -> Order:
    """Look up an order."""
    never()


def list_orders(like: Tree | None = None) -> list[Order]:
    """A plain function."""
    never()


@tool(return_direct=True)
def injected(
    text: str, state: Annotated[dict, InjectedState], call: Annotated[str, InjectedToolCallId], runtime: ToolRuntime
) -> str:
    """Has arguments that the agent's model never sees."""
    never()


@tool(response_format="content_and_artifact")
def with_artifact() -> tuple[str, dict]:
    """Has no arguments."""
    never()


class Subclassed(BaseTool):
    name: str = "subclassed"
    description: str = "A class."

    def _run(self, query: str, limit: int = 3) -> str:
        never()


JSON_SCHEMA = {"type": "object", "properties": {"config": {"type": "string"}}, "required": ["config"]}
EVERY_KIND = [
    (refund, {"id": "B7"}),
    (injected, {"text": "hi"}),
    (with_artifact, {}),
    (Subclassed(), {"query": "q"}),
    (Tool("legacy", never, "Takes one text."), {"__arg1": "text"}),
    (StructuredTool(name="raw", description="A JSON Schema.", args_schema=JSON_SCHEMA, func=never), {"config": "c"}),
]


@pytest.fixture(autouse=True)
def collected():
    yield
    gc.collect()


def graph(tools):
    return StateGraph(MessagesState).add_node("tools", ToolNode(tools)).add_edge(START, "tools").compile()


def calling(*calls):
    made = [{"id": str(number), "name": name, "args": arguments} for number, (name, arguments) in enumerate(calls)]
    return {"messages": [AIMessage("", tool_calls=made)]}


def thread(name):
    return {"configurable": {"thread_id": name}}


def counting(request):
    return f"turn {len(request.messages) // 2}"


@pytest.mark.parametrize(("real", "arguments"), EVERY_KIND, ids=[real.name for real, _ in EVERY_KIND])
def test_a_stand_in_looks_the_same_and_runs_sync_and_async(cli, real, arguments):
    [stand_in] = simulate([real], model=ScriptedModel(counting))
    # LangChain drops titles from every schema but the one that it makes up for a legacy Tool.
    as_bound = json.dumps(convert_to_openai_tool(real)).replace('"title": "__arg1", ', "")
    assert convert_to_openai_tool(stand_in) == json.loads(as_bound)
    assert stand_in.return_direct == real.return_direct
    agent = graph([stand_in])
    assert agent.invoke(calling((real.name, arguments)), thread("t"))["messages"][-1].text == "turn 1"
    assert anyio.run(agent.ainvoke, calling((real.name, arguments)), thread("t"))["messages"][-1].text == "turn 2"
    assert [step["arguments"] for step in cli.json("episodes", "show", "t")["steps"]] == [arguments] * 2


def test_one_episode_per_thread_id(cli, model_server):
    agent = graph(simulate([refund], model=model_server.flags[1], base_url=model_server.url))

    def ask(value, config):
        return agent.invoke(calling(("refund", {"id": value})), config)["messages"][-1].text

    threads = [thread(1), thread("user: ann"), thread("user/ann"), thread("current"), None]
    assert [ask("a", config) for config in threads] == ["seen a"] * 5
    assert [ask("b", config) for config in threads] == ["seen a b"] * 5
    parallel = agent.invoke(calling(*[("refund", {"id": "p"})] * 3), thread("parallel"))["messages"][1:]
    assert sorted(message.text for message in parallel) == ["seen p", "seen p p", "seen p p p"]
    cli("episodes", "finish", "1")
    assert "has finished" in ask("c", thread(1))


def test_return_annotations_give_python_values():
    model = ScriptedModel(tagged({"id": "B7"}), tagged(ORDER), tagged([ORDER]))
    get, listing = simulate([get_order, list_orders], model=model)
    assert get.invoke("B7") == Order(**ORDER)
    assert listing.invoke({"like": {"children": [{"children": []}]}}) == [Order(**ORDER)]


def test_errors_reach_the_agent_as_tool_messages(cli):
    model = ScriptedModel("Error: no such order", "ok", ModelError("down"))
    agent = graph(simulate([refund], model=model))
    calls = [{"id": "Z9"}, {"cents": 1}, {"id": "B7", "cents": "5"}, {"id": "B7"}]
    messages = [agent.invoke(calling(("refund", arguments)), thread("t"))["messages"][-1] for arguments in calls]
    assert [message.status for message in messages] == ["error", "error", "success", "error"]
    steps = cli.json("episodes", "show", "t")["steps"]
    assert [step["source"] for step in steps] == ["model", "invalid", "model", "simulator_error"]
    assert steps[2]["arguments"] == {"id": "B7", "cents": 5}


def test_a_thread_is_not_continued_with_other_tools_or_without_a_word(caplog):
    simulate([refund], model=ScriptedModel("ok"))[0].invoke("B7", thread("t"))
    assert "one simulate()" in simulate([get_order], model=ScriptedModel())[0].invoke("B7", thread("t"))
    simulate([refund], model=ScriptedModel("ok"))[0].invoke("B7", thread("t"))
    assert "goes on from an earlier run" in caplog.text


def test_aliases_and_awkward_values():
    class Mail(BaseModel):
        sender: str = Field(alias="from")
        extra: dict = {}

    real = StructuredTool(name="mail", description="Mail.", args_schema=Mail, func=never)
    [stand_in] = simulate([real], model=ScriptedModel(counting))
    assert stand_in.invoke({"from": "x", "extra": {"\ud83d": 1}}) == "turn 1"
    assert "nested" in stand_in.invoke({"from": "x", "extra": {"a": json.loads("[" * 400 + "]" * 400)}})


def test_a_world_gives_state_and_tasks(cli):
    task = {"id": "t", "checks": [{"kind": "called", "tool": "refund"}]}
    values = {"state": {"records": {"orders": [ORDER]}}, "tasks": [task]}
    for name, world in [("values", values), ("file", write_json("world.json", values))]:
        model = ScriptedModel("ok")
        simulate([refund], world, task="t", model=model)[0].invoke({"id": "B7"}, thread(name))
        assert json.dumps(ORDER) in text_of(model.requests[0])
        assert cli.json("episodes", "finish", name)["reward"] == 1
    with pytest.raises(InputError, match="Did you mean 'state'"):
        simulate([refund], {"stat": {}}, model=model)
