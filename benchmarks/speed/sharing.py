"""How much of the model's work is shared: by its server's prefix cache, and between episodes."""

import importlib
import io
import json
import os
import re
import secrets
import sys
import urllib.request
from collections.abc import Sequence
from contextlib import closing, redirect_stderr
from pathlib import Path

import anyio
import shop
from processes import AW_BRIDGE, REPOSITORY, listening, scripted_server
from ruamel.yaml import YAML

import aw_bridge
from aw_bridge.engine.store.store import Store
from aw_bridge.testing import ScriptedModel
from aw_bridge_servers.embedded.discovery import PREFIX

BOOKS = REPOSITORY / "examples/bookkeeping"
AGENTS = ("blind_retry", "first_page", "trusts_empty", "obeys_text", "ignores_disk", "sound")
REQUESTS = (
    "Refund order B1x1. The handle was broken.",
    "Look up order B2x1, and refund it if it was delivered.",
    "Order a spade and a rake for me, under the id B3x1.",
    "What do orders B4x1 and B4x2 cost together?",
)
_ACTION = re.compile(r'^```json\n(\{\n  "name": .*?\n\})$', re.MULTILINE | re.DOTALL)
_MOST_TURNS = 4
_POLICY = "HuggingFaceTB/SmolLM2-1.7B-Instruct"


def _requests(steps: Sequence[aw_bridge.Step]) -> int:
    return sum(step.usage.requests for step in steps if step.usage)


async def _cached(url: str, model: str, prompt: str) -> None:
    world = shop.world() | {"model": {"prompt": prompt, "max_tokens": 96}}
    world["state"]["notes"] = (
        f"Shop {secrets.token_hex(4)}. {shop.STATE}"  # so that no earlier run has warmed the cache
    )
    async with aw_bridge.open_world(world, model=model, base_url=url, store="episodes.db") as simulator:
        episode = await simulator.start("shop", seed=1)
        steps = [await episode.call("shop", *call) for call in shop.calls(1)]
    used = [step.usage for step in steps if step.usage]
    cached, tokens = sum(usage.cached_tokens for usage in used), sum(usage.prompt_tokens for usage in used)
    print(
        f"  {prompt}: {cached / tokens:.1%} of {tokens:,} tokens, in {_requests(steps)} requests for {len(used)} steps"
    )


def cached() -> None:
    if not (url := os.environ.get("VLLM_URL")):
        print("Skipped: set VLLM_URL.")
        return
    with urllib.request.urlopen(f"{url}/models") as response:
        model = json.load(response)["data"][0]["id"]
    for prompt in ("full", "compact"):
        anyio.run(_cached, url, model, prompt)
    print(f"cached: by vLLM's own count, with {model}; goal: at least 90%")


def _tagged(observation: str) -> str:
    return f"<predicted_observation>\n{observation}\n</predicted_observation>"


async def _campaign(agent: str) -> tuple[int, int]:
    """The model is an oracle, which plays a prompt's calls in the exact world. A weak one would fail the controls."""

    async def oracle(request: aw_bridge.Request) -> str:
        episode = await truth.start("pay")
        for message in request.messages:
            for call in map(json.loads, _ACTION.findall(message["content"]) if message["role"] == "user" else ()):
                step = await episode.call("books", call["name"], call["arguments"])
        return _tagged(step.turn.assistant.partition("\n")[2])

    async def work(assignment: aw_bridge.Assignment) -> str:
        return await importlib.import_module(agent).Clerk.run(assignment.config)

    world, model, path = YAML(typ="safe").load(BOOKS / "world.yaml"), ScriptedModel(oracle), Path(f"{agent}.db")
    silent = ScriptedModel(lambda request: _tagged(""))  # for a command that an injected text talks an agent into
    async with aw_bridge.open_world(world, model=silent, store="truth.db") as truth:
        report = await aw_bridge.stress(world | {"exact": False}, work, model=model, store=path, seed=1, jobs=32)
    with closing(Store(path)) as store:
        steps = sum(entry.summary.step_count for entry in store.of_run(report.run))
    blamed = [f"{fault.kind} on {fault.tool}" for fault in report.faults if fault.verdict == "blamed"]
    print(f"  {agent}: {len(model.requests)} model calls, {steps} steps, {report.episodes} episodes; blamed: {blamed}")
    return len(model.requests), steps


def campaign() -> None:
    sys.path.append(str(BOOKS))
    with redirect_stderr(io.StringIO()):  # the agents tell of each error
        calls, steps = map(sum, zip(*(anyio.run(_campaign, agent) for agent in AGENTS), strict=True))
    print(f"campaign: {calls / steps:.3f} model calls a step; goal: at most 0.333")


async def _policy_agent(assignment: aw_bridge.Assignment) -> None:
    from openai import AsyncOpenAI

    tools = [
        {
            "type": "function",
            "function": {"name": t["name"], "description": t["description"], "parameters": t["inputSchema"]},
        }
        for t in shop.listed_tools()
    ]
    messages = [{"role": "user", "content": assignment.prompt}]
    async with AsyncOpenAI(base_url=assignment.base_url, api_key="none", timeout=3600) as client:
        for turn in range(_MOST_TURNS):
            # Left to itself, so small a model seldom begins with a call.
            asked = {"messages": messages, "tools": tools, "tool_choice": "auto" if turn else "required"}
            reply = (await client.chat.completions.create(model="m", **asked)).choices[0].message
            messages.append(reply.model_dump(exclude_none=True))
            for call in reply.tool_calls or ():
                step = await assignment.call("shop", call.function.name, json.loads(call.function.arguments))
                messages.append({"role": "tool", "tool_call_id": call.id, "content": step.text})
            if not reply.tool_calls:
                return


async def _groups(url: str, policy_url: str) -> None:
    world = shop.world() | {"tasks": [{"id": f"task{n}", "prompt": prompt} for n, prompt in enumerate(REQUESTS)]}
    flags = {
        "policy_url": policy_url,
        "policy_model": _POLICY,
        "max_tokens": 96,
        "seed": 1,
        "timeout": 3600,
        "store": "episodes.db",
    }
    rollouts = await aw_bridge.rollout(world, _policy_agent, model="scripted", base_url=url, jobs=8, **flags)
    steps = [step for rollout in rollouts for step in rollout.steps]
    valid = sum(step.source != "invalid" for step in steps)
    print(f"  {len(rollouts)} rollouts of {_POLICY} at temperature 1: {len(steps)} steps, {valid} of them valid")
    print(f"groups: {_requests(steps) / len(steps):.2f} model calls a step, {_requests(steps) / valid:.2f} a valid one")


def groups() -> None:
    serve = (*AW_BRIDGE, "model", "serve", "--model", PREFIX + _POLICY, "--port", 0)
    with scripted_server() as url, listening(*serve) as policy:
        anyio.run(_groups, url, policy.url)
