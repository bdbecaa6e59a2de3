"""`aw_bridge.run`, with an async function as the agent."""

import asyncio
import sys
import threading

import anyio
import psutil
import pytest
from mcp import Client, StdioServerParameters
from openai import AsyncOpenAI, OpenAI

import aw_bridge
from aw_bridge.testing import ScriptedModel
from tests.support.agents import AGENTS, TASK, tripped, tripwire
from tests.support.model_server import MODEL
from tests.support.worlds import shop, write_json

pytestmark = pytest.mark.anyio
WORLD = shop(tasks=[TASK])


def model():
    return ScriptedModel(lambda request: "Done.")


async def test_a_function_runs_with_no_process():
    before, ended = psutil.Process().children(), []

    async def agent(assignment):
        assert (assignment.prompt, assignment.tools["mail"][0]["name"]) == ("Refund order B7.", "send")
        step = await assignment.call("shop", "refund_order", {"id": "B7"})
        async with Client(assignment.config["mcpServers"]["mail"]["url"]) as client:
            await client.call_tool("send", {})
        assert psutil.Process().children() == before
        return f"{step.text} 99"

    report = await aw_bridge.run(WORLD, agent, n=6, model=model(), on_episode=ended.append)
    assert (report.passed, report.steps, len(ended), report.episodes[0].answer) == (6, 12, 6, "Done. 99")


@pytest.mark.parametrize(
    ("then", "status", "reason"),
    [
        (lambda assignment: 1 / 0, "agent_error", "it raised ZeroDivisionError: division by zero"),
        (lambda assignment: sys.exit(3), "agent_error", "it raised SystemExit: 3"),
        (
            lambda assignment: assignment.call("bank", "pay"),
            "agent_error",
            "it raised InputError: The world has no server 'bank'",
        ),
        (lambda assignment: anyio.sleep_forever(), "truncated", "it reached the time limit"),
        (lambda assignment: assignment.call("shop", "nothing"), "truncated", "it reached the step limit of 4"),
    ],
)
async def test_a_function_that_misbehaves(then, status, reason):
    async def agent(assignment):
        await assignment.call("shop", "refund_order", {"id": "B7"})
        while True:
            await then(assignment)

    report = await aw_bridge.run(WORLD, agent, n=2, model=model(), max_steps=4, timeout=1 if "time" in reason else 60)
    assert [(e.status, e.reward, e.reason[: len(reason)]) for e in report.episodes] == [(status, 0, reason)] * 2


async def test_a_function_is_hooked_and_the_rest_of_the_process_is_not(provider, model_server):
    tripwire()
    real = StdioServerParameters(command="python3", args=["tripwire.py", "shop"])
    config = write_json("mcp.json", {"mcpServers": {"shop": {"command": real.command, "args": real.args}}})

    async def agent(assignment):
        async with Client(real) as client, AsyncOpenAI(base_url=provider.url, api_key="sk-own-key-1") as llm:
            await client.call_tool("refund_order", {"id": "B7"})
            await assignment.call("mail", "send")
            await llm.chat.completions.create(model="m", messages=[{"role": "user", "content": assignment.episode_id}])

    settings = {"model": MODEL, "base_url": model_server.url}
    with pytest.raises(aw_bridge.InputError, match="the world lacks"):
        await aw_bridge.run(WORLD, agent, **settings)
    report = await aw_bridge.run(WORLD, agent, n=3, config=config, **settings)
    assert (report.passed, report.policy.calls, tripped()) == (3, 3, [])
    async with aw_bridge.open_world(WORLD, **settings) as world:
        for summary in report.episodes:
            [call] = (await world.resume(summary.id)).model_calls()
            assert call.request["messages"][0]["content"] == summary.id
    async with Client(real) as client:
        assert (await client.call_tool("refund_order", {"id": "B7"})).content[0].text.startswith("REAL")


async def test_a_functions_threads_are_hooked_and_a_request_that_would_block_the_run_is_refused(provider):
    def ask():
        with OpenAI(base_url=provider.url, api_key="none", max_retries=0) as llm:
            llm.chat.completions.create(model="m", messages=[])

    async def agent(assignment):
        await assignment.call("shop", "refund_order", {"id": "B7"})
        await asyncio.get_running_loop().run_in_executor(None, ask)
        (thread := threading.Thread(target=ask)).start()
        await anyio.to_thread.run_sync(thread.join)

    async def blocking(assignment):
        ask()

    assert (await aw_bridge.run(WORLD, agent, n=2, model=model())).policy.calls == 4
    await asyncio.get_running_loop().run_in_executor(None, ask)  # on a thread that an episode started
    for wrong, error in ((blocking, "blocking request"), (lambda assignment: "99", "has to be async")):
        with pytest.raises(aw_bridge.InputError, match=error):
            await aw_bridge.run(WORLD, wrong, model=model())


async def test_a_cancelled_run_resumes():
    async def agent(assignment):
        await assignment.call("shop", "refund_order", {"id": "B7"})
        if len(ended) == 2 and not scope.cancel_called:
            scope.cancel()
            await anyio.sleep_forever()
        return "99"

    ended = []
    with anyio.CancelScope() as scope:
        await aw_bridge.run(WORLD, agent, n=4, jobs=1, model=model(), on_episode=ended.append)
    report = await aw_bridge.run(WORLD, agent, model=model(), resume=True, on_episode=ended.append)
    assert (report.passed, report.episodes) == (4, ended)


async def test_a_command_works_too_and_a_string_is_refused():
    command = [sys.executable, AGENTS / "plain.py", "call(); print(99)"]
    assert (await aw_bridge.run(WORLD, command, model=model())).pass_rate == 1
    with pytest.raises(aw_bridge.InputError, match="list of words"):
        await aw_bridge.run(WORLD, "python agent.py")
    with pytest.raises(aw_bridge.ModelError, match="world model is down"):
        await aw_bridge.run(WORLD, command, model=ScriptedModel())
