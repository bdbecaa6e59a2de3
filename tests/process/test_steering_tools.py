"""Telling which function tools steer their agent, and which do nothing else."""

import sys
from pathlib import Path

import pytest
from langchain.tools import ToolRuntime
from langchain_core.messages import ToolMessage
from langgraph.types import Command, interrupt

from aw_bridge_servers.hook.python.tools.source import Source
from aw_bridge_servers.hook.python.tools.steering import only_steers, steering_of
from tests.support.function_tools import (
    graph_of,
    play,
    turn,
    world_with,
)

ORDERS = {"B7": {"status": "delivered"}}


def ask_the_user(question: str) -> str:
    """Ask the user."""
    return str(interrupt({"question": question})).strip()


def escalate(reason: str, runtime: ToolRuntime) -> Command:
    """Escalate."""
    message = ToolMessage(f"Escalated: {reason.lower()}", tool_call_id=runtime.tool_call_id)
    return Command(goto="billing", update={"messages": [*runtime.state.get("messages"), message]})


BILLING = graph_of([])


def ask_billing(question: str) -> str:
    return BILLING.invoke({"messages": [question]})["messages"][-1].content


def writes_a_file():
    Path("refunded").touch()
    return Command(goto="billing")


def changes_a_global(order):
    row = ORDERS[order]
    row["status"] = interrupt("Refund it?")


def uses_a_client(runtime):
    return Command(update={"user": runtime.context.client.get("/user")})


def uses_a_named_client(runtime):
    client = runtime.context.client
    return Command(update={"user": client.get("/user")})


def asks_through_a_helper():
    return ask_the_user("Sure?")


def calls_a_helper():
    return interrupt(writes_a_file())


def calls_an_argument(send):
    return Command(update={"sent": send()})


def test_only_a_body_that_can_do_nothing_else_counts_as_steering():
    steering = [ask_the_user, escalate, ask_billing, asks_through_a_helper]
    working = [
        writes_a_file,
        changes_a_global,
        uses_a_client,
        calls_a_helper,
        calls_an_argument,
        uses_a_named_client,
        print,
    ]
    assert [
        function for function in steering + working if only_steers(Source(function), ["question", "reason", "order"])
    ] == steering


@pytest.mark.anyio
async def test_a_steering_tool_runs_even_if_the_world_has_it():
    async def work():
        graph, (state, config) = graph_of([ask_the_user]), turn({"ask_the_user": {"question": "Sure?"}})
        [question] = (await graph.ainvoke(state, config))["__interrupt__"]
        return question.value, (await graph.ainvoke(Command(resume=" yes "), config))["messages"][-1].content

    assert await play(world_with(["ask_the_user"]), work) == (({"question": "Sure?"}, "yes"), [])


def test_steering_is_lost_only_if_it_reaches_the_agent():
    def returns_its_message(order):
        return Command(update={"messages": [ToolMessage(ORDERS.pop(order), tool_call_id="1")]})

    def resumes_another_graph(order):
        return ORDERS.pop(order), BILLING.invoke(Command(resume=True))

    def has_namesakes(ticket):
        ticket.connection.interrupt()
        ticket.escalate = True
        return ticket.escalate()

    def ends_a_loop(order, tool_context):
        tool_context.actions.escalate = bool(ORDERS.pop(order))

    functions = returns_its_message, resumes_another_graph, has_namesakes, ends_a_loop
    assert [steering_of(function) for function in functions] == [set(), set(), set(), {"escalate"}]


def test_a_name_in_ignore_steering_is_a_tool(cli):
    world = world_with(["refund"], server={"ignore_steering": ["refnud"]})
    assert "there is no tool 'refnud'" in cli.error("run", world, "--", sys.executable)
