"""An agent's function tools are simulated, recorded or kept, and never run unnoticed."""

import asyncio
import os
import sys
import threading
from typing import Annotated, Any

import pytest
from langchain.tools import InjectedState, InjectedStore, InjectedToolCallId, ToolRuntime
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, StructuredTool, Tool, ToolException, tool
from pydantic import BaseModel

from aw_bridge.langgraph import simulate
from aw_bridge.testing import ScriptedModel
from aw_bridge.util.errors import InputError
from aw_bridge_servers.hook.python.tools.values import ReturnType
from tests.support.function_tools import (
    graph_of,
    is_cloned_run_stressed_and_replayed,
    play,
    turn,
    use_provider,
    world_with,
)

RAN = []
ORDERS = {"B7": {"status": "delivered"}}


class Receipt(BaseModel):
    id: str
    total: float


@tool
def refund_order(
    order: str,
    state: Annotated[dict, InjectedState],
    store: Annotated[object, InjectedStore],
    call_id: Annotated[str, InjectedToolCallId],
    runtime: ToolRuntime,
    config: RunnableConfig,
    times: int = 1,
    reason: str = "none",
) -> Receipt:
    """Refund an order."""
    RAN.append(("refund_order", call_id, len(state["messages"]), config["configurable"]["thread_id"]))
    return Receipt(id=order, total=99)


class CancelOrder(BaseTool):
    name: str = "cancel_order"
    description: str = "Cancel an order."

    def _run(self, order: str, run_manager=None):
        RAN.append("cancel_order")
        raise KeyError(order)


async def _find(orders: list[str]):
    RAN.append(orders)
    return {"found": orders}


find_orders = StructuredTool.from_function(coroutine=_find, name="find_orders", description="Find orders.")
search = Tool("search", lambda text: RAN.append("search") or "real", "Search.")
TOOLS = [refund_order, CancelOrder(), find_orders, search]
CALLS = {
    "refund_order": {"order": "B7", "times": "2"},
    "cancel_order": {"order": "B9"},
    "find_orders": {"orders": ["B7", "B8"]},
    "search": {"__arg1": "shoes"},
}
PROGRAM = """
def refund_order(order, times):
    return {"id": order, "total": times}

def cancel_order(order):
    fail("KeyError: " + order)

def find_orders(orders):
    return {"simulated": orders}

def search(**arguments):
    fail("nothing found")
"""


@pytest.fixture(autouse=True)
def _nothing_has_run():
    RAN.clear()


def world_of(*names, program=PROGRAM, **more):
    return world_with(names or CALLS, program, **more)


async def messages_for(calls, tools=TOOLS):
    state = await graph_of(tools, handle_tool_errors=repr).ainvoke(*turn(calls))
    return {message.name: (message.status, message.content) for message in state["messages"][1:]}


def test_langgraphs_quick_start(cli, provider, monkeypatch):
    use_provider(provider, monkeypatch)
    is_cloned_run_stressed_and_replayed(cli, provider, sys.executable, "with_langgraph.py", survives_errors=False)


@pytest.mark.anyio
async def test_each_kind_of_tool_is_simulated_without_its_injected_arguments():
    messages, steps = await play(world_of(), lambda: messages_for(CALLS))
    assert {step.tool: step.arguments for step in steps} == CALLS | {"refund_order": {"order": "B7", "times": 2}}
    assert messages == {
        "refund_order": ("success", "id='B7' total=2.0"),
        "cancel_order": ("error", "KeyError('B9')"),
        "find_orders": ("success", '{"simulated": ["B7", "B8"]}'),
        "search": ("error", "ToolException('nothing found')"),
    }
    assert RAN == []
    assert search.invoke("shoes") == "real"  # outside a run


@pytest.mark.anyio
async def test_a_body_that_the_agent_calls_directly_is_simulated_too():
    async def work():
        @tool
        def find_orders(orders: list[str]) -> dict:
            """Find orders."""
            RAN.append(orders)

        return await asyncio.to_thread(find_orders.func, ["B7"])

    assert ((await play(world_of(), work))[0], RAN) == ({"simulated": ["B7"]}, [])


@pytest.mark.anyio
async def test_real_functions_are_recorded_and_the_agent_gets_their_own_values():
    messages, steps = await play(world_of(), lambda: messages_for(CALLS), real=True)
    assert {step.tool: (step.source, step.is_error, step.text) for step in steps} == {
        "refund_order": ("real", False, '{"id": "B7", "total": 99.0}'),
        "cancel_order": ("real", True, "KeyError: B9"),
        "find_orders": ("real", False, '{"found": ["B7", "B8"]}'),
        "search": ("real", False, "real"),
    }
    assert ("refund_order", "call-refund_order", 1, "t") in RAN
    assert messages == await messages_for(CALLS)


@pytest.mark.anyio
async def test_faults_strike_real_functions():
    faults = [
        {"kind": "error", "tool": "search"},
        {"kind": "lost_reply", "tool": "refund_order"},
        {"kind": "partial_batch", "tool": "find_orders", "silent": True},
    ]
    calls = {name: CALLS[name] for name in ("search", "refund_order", "find_orders")}
    messages, _ = await play(world_of(faults=faults), lambda: messages_for(calls), real=True, real_faults=True)
    assert [status for status, _ in messages.values()] == ["error", "error", "success"]
    assert sorted(RAN, key=str) == [("refund_order", "call-refund_order", 1, "t"), ["B7"]]


@pytest.mark.anyio
async def test_a_tool_that_a_real_function_calls_is_part_of_its_step():
    outer = Tool("cancel_order", lambda text: search.invoke(text), "Cancel.")
    value, steps = await play(world_of(), lambda: outer.ainvoke("B7"), real=True)
    assert (value, [step.tool for step in steps]) == ("real", ["cancel_order"])


@pytest.mark.parametrize(
    "value", [{"id": "é"}, [1], 42, None, "Done.", "42", '{"id": 1}', '{"id":1}', '"quoted"'], ids=repr
)
def test_a_recorded_value_of_a_function_with_no_annotation_comes_back_as_it_was(value):
    result = ReturnType(Any).result_of(value, shows_objects_as_text=True)
    assert ReturnType(Any).value_of(result) == value
    # No program is learnt for a tool whose results have structured content only some of the time.
    assert ("structuredContent" in result) == (value in ("42", '{"id": 1}'))


def returns_errors(order: str) -> str:
    return ORDERS.get(order, "There is no such order.")


def catches_errors(order: str) -> dict:
    try:
        return ORDERS[order]
    except Exception as error:
        return {"error": str(error)}


def raises_errors(order: str) -> str:
    raise ToolException(order)


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("function", "refused", "struck"),
    [
        (returns_errors, ("success", "no"), ("error", "ToolException('down')")),
        (catches_errors, ("success", '{"error": "no"}'), ("success", '{"error": "down"}')),
        (raises_errors, ("error", "ToolException('no')"), ("error", "ToolException('down')")),
    ],
)
async def test_an_error_arrives_as_the_function_would_report_it(function, refused, struck):
    tools = [StructuredTool.from_function(function, name="cancel", description="Cancel.")]

    async def twice():
        return [(await messages_for({"cancel": {"order": "B9"}}, tools))["cancel"] for _ in range(2)]

    faults = [{"kind": "error", "tool": "cancel", "on_call": 2, "message": "down"}]
    world = world_of("cancel", program='def cancel(order):\n    fail("no")', faults=faults)
    assert (await play(world, twice))[0] == [refused, struck]


@pytest.mark.anyio
async def test_waiting_tools_leave_the_simulator_its_loop_and_its_threads():
    class NeedsAThread(ScriptedModel):
        async def complete(self, request):
            await asyncio.get_running_loop().getaddrinfo("127.0.0.1", 0)
            return await super().complete(request)

    count = (os.cpu_count() or 1) + 6
    all_started = threading.Barrier(count)

    def look_up(number):
        all_started.wait(60)
        return search.invoke(str(number))

    async def work():
        return await asyncio.gather(*(asyncio.to_thread(look_up, number) for number in range(count)))

    model = NeedsAThread(*["Shoes."] * count)
    assert (await play(world_of("search", program=""), work, model=model, max_steps=count))[0] == ["Shoes."] * count


@pytest.mark.anyio
async def test_a_sync_call_on_the_runs_own_loop_is_refused():
    async def work():
        return search.invoke("shoes")

    with pytest.raises(InputError, match="ainvoke"):
        await play(world_of(), work)
    assert RAN == []


@pytest.mark.anyio
async def test_a_function_that_the_world_lacks_runs_only_if_it_is_kept():
    world, calls = world_of("refund_order"), {name: CALLS[name] for name in ("refund_order", "search")}
    with pytest.raises(InputError, match=r"(?s)clone -o WORLD --force.*--keep search"):
        await play(world, lambda: messages_for(calls))
    assert RAN == []
    _, steps = await play(world, lambda: messages_for(calls), keep=["search"])
    assert ([step.tool for step in steps], RAN) == (["refund_order"], ["search"])


@pytest.mark.anyio
async def test_no_subclass_gets_past_the_hook():
    class Logged(StructuredTool):
        def _run(self, *arguments, config: RunnableConfig, **keywords):
            return super()._run(*arguments, config=config, **keywords)

    class Static(CancelOrder):
        _run = staticmethod(lambda order: RAN.append(order))

    logged = Logged.from_function(coroutine=_find, name="find_orders", description="Find orders.")
    assert (await play(world_of(), lambda: logged.ainvoke({"orders": []})))[0] == {"simulated": []}
    with pytest.raises(InputError, match="cancel_order can't be simulated: its `_run` is not an ordinary method"):
        await play(world_of(), lambda: Static().ainvoke({"order": "B7"}))
    assert RAN == []


@pytest.mark.anyio
async def test_simulate_joins_the_episode_of_an_agent_in_this_process():
    tools = simulate([CancelOrder()], model=ScriptedModel())
    messages, steps = await play(world_of(), lambda: messages_for({"cancel_order": {"order": "B9"}}, tools))
    assert (messages, len(steps)) == ({"cancel_order": ("error", "KeyError: B9")}, 1)
    with pytest.raises(InputError, match="--real can't run cancel_order"):
        await play(world_of(), lambda: messages_for({"cancel_order": {"order": "B9"}}, tools), real=True)
    assert RAN == []
