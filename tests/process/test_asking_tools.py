"""Function tools that ask the user before their work: they go as the real ones do, or they stop the run."""

import asyncio
import functools
import importlib
import logging
import sys
from pathlib import Path

import pytest
from langchain.tools import ToolRuntime
from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, StructuredTool, ToolException
from langgraph.types import Command, interrupt

from aw_bridge.util.errors import InputError
from tests.support.agents import AGENTS
from tests.support.function_tools import (
    graph_of,
    play,
    turn,
    world_with,
)

ORDERS = {"B7": {"status": "delivered"}}
PAID = []
PROGRAM = 'def refund(order):\n    return "Paid " + order'


@pytest.fixture(autouse=True)
def _nothing_is_paid():
    PAID.clear()


def pay(order):
    PAID.append(order)
    return f"Paid {order}"


def agrees(question):
    return interrupt(question).strip().lower() in ("y", "yes")


def returns_early(order: str):
    answer = interrupt(f"Refund {order}?")
    if answer != "yes":
        return f"Declined: {answer}"
    return pay(order)


async def branches(order: str, runtime: ToolRuntime):
    if interrupt({"order": order, "call": runtime.tool_call_id}) == "yes":
        await asyncio.sleep(0)
        result = pay(order)
    else:
        result = "Declined."
    return result


def raises(order: str):
    if not agrees("Sure?"):
        raise ToolException("Declined.")
    return pay(order)


def asks_twice(order: str):
    while (answer := interrupt("Yes or no?")) not in ("yes", "no"):
        print("Again.")
    if answer == "no" or not agrees("Really?"):
        return Command(update={"messages": [ToolMessage("Declined.", tool_call_id="call-refund")]})
    return pay(order)


def asks_only_sometimes(order: str):
    if order == "B7":
        return pay(order)
    return pay(order) if agrees("Sure?") else "Declined."


def with_approval(function):
    @functools.wraps(function)
    def asking(*arguments, **keywords):
        if not agrees(f"Call {function.__name__} with {keywords}?"):
            return "Declined."
        return function(*arguments, **keywords)

    return asking


def logged(function):
    @functools.wraps(function)
    def logging(*arguments, **keywords):
        print("Called.")
        return function(*arguments, **keywords)

    return logging


@with_approval
def decorated(order: str):
    return pay(order)


class Refund(BaseTool):
    name: str = "refund"
    description: str = "Refund."

    def _run(self, order: str):
        if not agrees(f"May I {self.name} {order}?"):
            return "Declined."
        return pay(order)


def edits(order: str):
    answer = interrupt("Sure?")
    if answer == "no":
        return "Declined."
    chosen = order if answer == "yes" else answer
    return pay(chosen)


def decides_in_one_line(order: str):
    answer = interrupt("Sure?")
    return pay(order) if answer == "yes" else "Declined."


def matches(order: str, config: RunnableConfig):
    match interrupt(f"Sure, {config['configurable'].get('thread_id')}?"):
        case "yes":
            return pay(order)
        case other:
            logging.info("The user said %s.", other)
    return "Declined."


def tries(order: str):
    answer = interrupt("Sure?")
    try:
        if answer != "yes":
            raise ValueError("Declined.")
        result = pay(order)
    except ValueError as error:
        return str(error)
    print("It was approved with", answer)
    return result


def as_tool(code):
    if isinstance(code, BaseTool):
        return code
    kind = "coroutine" if asyncio.iscoroutinefunction(code) else "func"
    return StructuredTool.from_function(**{kind: code}, name="refund", description="Refund.")


async def conversation(code, answer):
    """Call a tool and give each question the same answer. Return the questions, and then the tool's message."""
    graph, (state, config) = graph_of([as_tool(code)], handle_tool_errors=repr), turn({"refund": {"order": "B7"}})
    state, questions = await graph.ainvoke(state, config), []
    while "__interrupt__" in state:
        questions.append(state["__interrupt__"][0].value)
        state = await graph.ainvoke(Command(resume=answer), config)
    return [*questions, state["messages"][-1].content]


ASKING = [returns_early, branches, raises, asks_twice, asks_only_sometimes, decorated, Refund(), edits]
ASKING += [decides_in_one_line, matches, tries]


@pytest.mark.anyio
@pytest.mark.parametrize("code", ASKING, ids=lambda code: getattr(code, "__name__", "class"))
@pytest.mark.parametrize("answer", ["yes", "no"])
async def test_a_tool_that_asks_first_goes_as_it_does_with_no_simulator(code, answer):
    expected, payments = await conversation(code, answer), list(PAID)
    assert payments == (["B7"] if answer == "yes" or code is asks_only_sometimes else [])
    for options in ({}, {"real": True}, {"keep": ["refund"]}):
        PAID.clear()
        said, steps = await play(world_with(["refund"], PROGRAM), lambda: conversation(code, answer), **options)
        assert said == expected
        assert [step.arguments["order"] for step in steps] == ([] if "keep" in options else payments)
        assert (payments if options else []) == PAID


def looks_up_first(order: str):
    if not agrees(f"It is {ORDERS[order]['status']}. Sure?"):
        return "Declined."
    return pay(order)


def decides_in_its_work(order: str):
    answer = interrupt("Sure?")
    return answer == "yes" and pay(order)


def works_when_declined(order: str):
    if not agrees("Sure?"):
        pay("the audit log")
        return "Declined."
    return pay(order)


def asks_in_an_inner_function(order: str):
    def ask():
        return interrupt("Sure?") == "yes"

    return pay(order) if ask() else "Declined."


async def asks_in_a_thread(order: str):
    return await asyncio.to_thread(returns_early, order)


ASKING_TOOL = as_tool(returns_early)


def asks_in_another_tool(order: str):
    return ASKING_TOOL.invoke({"order": order})


class Desk:
    def refund(self, order):
        return returns_early(order)


def asks_in_an_object(order: str):
    return Desk().refund(order)


def changes_its_request(order: str):
    request = {"order": order}
    if not agrees("Sure?"):
        request["order"] = "none"
    return pay(request["order"])


def decides_by_a_flag(order: str):
    approved = False
    if agrees("Sure?"):
        approved = True
    return approved and pay(order)


def decides_through_a_dict(order: str):
    notes = {}
    notes["answer"] = interrupt("Sure?")
    return notes["answer"] == "yes" and pay(order)


def hands_over(order: str):
    return Command(goto=[], update={"messages": [ToolMessage(pay(order), tool_call_id="call-refund")]})


def hands_over_in_a_helper(order: str):
    return hands_over(order)


MIXING = [looks_up_first, decides_in_its_work, decides_by_a_flag, decides_through_a_dict, edits, logged(raises)]
MIXING += [works_when_declined, asks_in_an_inner_function, asks_in_a_thread, asks_in_another_tool, changes_its_request]
MIXING += [asks_in_an_object, lambda order: returns_early(order)]


@pytest.mark.anyio
@pytest.mark.parametrize("code", [*MIXING, hands_over, hands_over_in_a_helper])
async def test_a_tool_whose_steering_would_be_lost_stops_the_run(code):
    def work():
        return conversation(code, "B8")

    with pytest.raises(
        InputError, match="refund may not steer .*(`interrupt`|answer)" if code in MIXING else "`Command`"
    ):
        await play(world_with(["refund"], PROGRAM), work)
    said, _ = await play(world_with(["refund"], PROGRAM, {"ignore_steering": ["refund"]}), work)
    assert (said[-1], PAID) == ("Paid B7", [])
    assert (await play(world_with(["refund"]), work, real=True))[0] == await work()


class Client:
    def get(self, path):
        PAID.append(path)


def fetch(order, client=Client()):  # noqa: B008
    return client.get(order)


def uses_a_default_client(order: str):
    return fetch(order) if agrees("Sure?") else "Declined."


def uses_a_configured_client(order: str, config: RunnableConfig):
    if not agrees("Sure?"):
        return "Declined."
    for client in [config["configurable"].get("client")]:
        client.get(order)
    return "Done."


class RefundByProperty(Refund):
    @property
    def receipt(self):
        return pay("B7")

    def _run(self, order: str):
        return self.receipt if agrees("Sure?") else "Declined."


@pytest.mark.anyio
@pytest.mark.parametrize("code", [uses_a_default_client, uses_a_configured_client, RefundByProperty()], ids=range(3))
async def test_work_that_looks_like_reading_is_simulated(code):
    said, _ = await play(world_with(["refund"], PROGRAM), lambda: conversation(code, "yes"))
    assert (said, PAID) == (["Sure?", "Paid B7"], [])


@pytest.mark.anyio
async def test_the_question_may_use_what_the_function_imports_from_its_own_package(monkeypatch):
    Path("desk").mkdir()
    Path("desk/__init__.py").write_text('QUESTION = "Sure?"')
    Path("desk/tools.py").write_text(
        "from langgraph.types import interrupt\n"
        "def refund(order: str):\n"
        "    from . import QUESTION\n"
        "    from .not_loaded import pay\n"
        "    return pay(order) if interrupt(QUESTION) == 'yes' else 'Declined.'\n"
    )
    monkeypatch.syspath_prepend(Path.cwd())
    refund = importlib.import_module("desk.tools").refund
    said, _ = await play(world_with(["refund"], PROGRAM), lambda: conversation(refund, "yes"))
    assert said == ["Sure?", "Paid B7"]


@pytest.mark.anyio
async def test_the_question_leaves_the_real_functions_arguments_alone():
    def refund(orders: list[str]):
        """Refund."""
        batch = orders
        batch.append("fee")
        return pay(orders) if agrees("Sure?") else "Declined."

    async def work():
        graph, (state, config) = graph_of([refund]), turn({"refund": {"orders": ["B7"]}})
        await graph.ainvoke(state, config)
        await graph.ainvoke(Command(resume="yes"), config)

    await play(world_with(["refund"]), work, real=True)
    assert PAID == [["B7", "fee"]]


def test_a_graph_whose_tool_asks_is_cloned_run_and_replayed(cli):
    Path("agent.py").write_text((AGENTS / "asking_tool.py").read_text())
    agent = "--graph", "agent.py:graph", "--", sys.executable
    assert "steer" not in cli("clone", "-o", "world.json", *agent).err
    called = {"kind": "called", "tool": "refund"}
    tasks = [
        {"id": "no", "user": {"turns": ["no"]}, "checks": [called | {"times": 0}]},
        {
            "id": "yes",
            "user": {"turns": ["yes"]},
            "checks": [{"kind": "said", "contains": "Refund", "before": "refund"}],
        },
    ]
    world_with(["refund"], PROGRAM, tasks=[task | {"prompt": "B7"} for task in tasks])
    report = cli.json("run", "world.json", "--save", "saved", *agent)
    assert {each["task"]: each["answer"] for each in report["episodes"]} == {"no": "Declined.", "yes": "Paid B7"}
    assert [each["problem"] for each in report["replays"]] == [None, None]
    assert not Path("tripped").exists()
