"""The size of the full prompt in a world with 300 tools, and how much of it is a reusable prefix.

    python benchmarks/many_tools.py WORLD

WORLD is cloned from real servers. Its servers are repeated under other names until there are 300 tools. An episode
then calls 30 different tools, chosen with a fixed seed. The model is scripted, since only the prompts are measured.
"""

import argparse
import os
import random
import tempfile
from itertools import count, pairwise
from pathlib import Path

import anyio
from transformers import AutoTokenizer

import aw_bridge
from aw_bridge.engine.domain.agentworld import tagged
from aw_bridge.testing import ScriptedModel
from aw_bridge.wiring.opening import read_world

TOOLS, CALLS = 300, 30
TOKENIZER = "HuggingFaceTB/SmolLM2-360M-Instruct"


def with_more_servers(path: Path) -> dict:
    """No argument is required, so that a call needs none."""
    real, servers = read_world(path)[0].servers, {}
    for copy in count(1):
        for name, server in real.items():
            left = TOOLS - sum(len(each["tools"]) for each in servers.values())
            if not left:
                return {"servers": servers, "exact": False, "model": {"prompt": "full"}}
            tools = [tool.as_listed() for tool in server.tools[:left]]
            for tool in tools:
                tool["inputSchema"].pop("required", None)
            servers[f"{name}{copy}"] = {"tools": tools, "instructions": server.instructions}
    raise AssertionError


async def measure(path: Path) -> None:
    world, model = with_more_servers(path), ScriptedModel(lambda _: tagged("Error: there is no such thing."))
    tools = [(name, tool["name"]) for name, server in world["servers"].items() for tool in server["tools"]]
    with tempfile.TemporaryDirectory() as folder:
        async with aw_bridge.open_world(world, model=model, store=f"{folder}/store.db") as simulator:
            episode = await simulator.start(seed=0)
            for server, tool in random.Random(0).sample(tools, CALLS):
                await episode.call(server, tool)
    encode = AutoTokenizer.from_pretrained(TOKENIZER).encode
    own = [request.messages for request in model.requests if request.episode is not None]
    prompts = [encode("\n".join(message["content"] for message in messages)) for messages in own]
    reused = sum(len(os.path.commonprefix(pair)) for pair in pairwise(prompts))  # noqa: RUF071
    print(f"{len(tools)} tools of {len(world['servers'])} servers, {len(prompts)} prompts")
    print(f"tokens: {len(prompts[0]):,} in the first, {len(prompts[-1]):,} in the last")
    print(f"reusable as a prefix: {reused / sum(map(len, prompts)):.1%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("world", type=Path)
    anyio.run(measure, parser.parse_args().world)
