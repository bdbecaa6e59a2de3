"""One simulator in process: python contestants.py NAME URL MODEL EPISODES

After an episode to warm up, it plays that many for each line on stdin, and prints the CPU seconds of a call.
"""

import asyncio
import itertools
import json
import os
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from types import SimpleNamespace
from typing import Any

import shop

Play = Callable[[int], Awaitable[list[Any]]]
"""Plays the episode of that number, and returns its results as values."""


@asynccontextmanager
async def ours(url: str, model: str) -> AsyncIterator[Play]:
    import aw_bridge

    async def play(number: int) -> list[Any]:
        episode = await world.start("shop", seed=number)
        steps = [await episode.call("shop", *call) for call in shop.calls(number)]
        await episode.finish()
        return [step.result["structuredContent"] for step in steps if step.source == "model"]

    async with aw_bridge.open_world(shop.world(), model=model, base_url=url, store=f"{os.getpid()}.db") as world:
        yield play


@asynccontextmanager
async def langchain(url: str, model: str) -> AsyncIterator[Play]:
    from langchain.agents.middleware import LLMToolEmulator
    from langchain.tools.tool_node import ToolCallRequest
    from langchain_core.tools import tool
    from langchain_openai import ChatOpenAI

    emulator = LLMToolEmulator(model=ChatOpenAI(model=model, base_url=url, api_key="none"))
    tools = {function.__name__: tool(function) for function in shop.TOOLS}

    async def play(number: int) -> list[Any]:
        requests = [
            ToolCallRequest({"name": name, "args": arguments, "id": "1"}, tools[name], {}, None)
            for name, arguments in shop.calls(number)
        ]
        return [json.loads((await emulator.awrap_tool_call(request, None)).text) for request in requests]

    yield play


@asynccontextmanager
async def adk(url: str, model: str) -> AsyncIterator[Play]:
    os.environ.update(OPENAI_API_BASE=url, OPENAI_API_KEY="none")
    from google.adk.agents import LlmAgent
    from google.adk.tools import FunctionTool
    from google.adk.tools.environment_simulation import EnvironmentSimulationFactory
    from google.adk.tools.environment_simulation import environment_simulation_config as configs
    from google.genai.types import GenerateContentConfig

    tools = {function.__name__: FunctionTool(function) for function in shop.TOOLS}
    strategy = configs.MockStrategy.MOCK_STRATEGY_TOOL_SPEC
    simulate = EnvironmentSimulationFactory.create_callback(
        configs.EnvironmentSimulationConfig(
            tool_simulation_configs=[
                configs.ToolSimulationConfig(tool_name=n, mock_strategy_type=strategy) for n in tools
            ],
            simulation_model=f"openai/{model}",
            simulation_model_configuration=GenerateContentConfig(),
            environment_data=shop.STATE,
        )
    )
    invocation = SimpleNamespace(agent=LlmAgent(name="clerk", model=f"openai/{model}", tools=list(tools.values())))

    async def play(number: int) -> list[Any]:
        session = SimpleNamespace(app_name="shop", user_id="clerk", id=str(number))
        context = SimpleNamespace(session=session, _invocation_context=invocation)
        return [await simulate(tools[name], arguments, context) for name, arguments in shop.calls(number)]

    yield play


@asynccontextmanager
async def strands(url: str, model: str) -> AsyncIterator[Play]:
    from strands.models.openai import OpenAIModel
    from strands_evals.simulation.tool_simulator import ToolSimulator

    simulator = ToolSimulator(model=OpenAIModel(client_args={"base_url": url, "api_key": "none"}, model_id=model))
    for function in shop.TOOLS:
        simulator.tool(output_schema=shop.Order, share_state_id="shop")(function)
    tools = {name: simulator.get_tool(name) for name in simulator.list_tools()}

    async def play(number: int) -> list[Any]:
        simulator.state_registry.clear_state("shop")
        simulator.state_registry.initialize_state_via_description(shop.STATE, "shop")
        return [tools[name](**arguments) for name, arguments in shop.calls(number)]

    yield play


async def main(name: str, url: str, model: str, episodes: int) -> None:
    numbers = itertools.count()
    async with {"ours": ours, "langchain": langchain, "adk": adk, "strands": strands}[name](url, model) as play:
        await play(next(numbers))
        print("ready", flush=True)
        for _ in sys.stdin:
            started = time.process_time()
            results = [result for _ in range(episodes) for result in await play(next(numbers))]
            seconds = time.process_time() - started
            if len([shop.Order(**result) for result in results]) != episodes * shop.CALLS:
                sys.exit(f"{name} left calls unanswered.")
            print(seconds / len(results), flush=True)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:4], int(sys.argv[4])))
