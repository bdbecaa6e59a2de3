"""Whole episodes against a real vLLM at VLLM_URL, directly and through litellm. Any chat model will do."""

import json
import os
import sys
from pathlib import Path

import httpx2
import jsonschema
import pytest

import aw_bridge
from tests.support.processes import PROGRAMS, run
from tests.support.worlds import ORDER_SCHEMA, shop, write_json

pytestmark = [pytest.mark.vllm, pytest.mark.timeout(1800)]


@pytest.fixture(scope="module")
def key():
    return os.environ.get("AW_BRIDGE_API_KEY")


@pytest.fixture
def served(key, monkeypatch):
    if key:
        Path("key").write_text(key)  # the SDK's client would not pass a variable on
        monkeypatch.setenv("AW_BRIDGE_API_KEY_FILE", "key")
    url = os.environ["VLLM_URL"].rstrip("/").removesuffix("/v1") + "/v1"
    card = httpx2.get(f"{url}/models", headers={"authorization": f"Bearer {key}"}).json()["data"][0]
    return card | {"url": url}


@pytest.fixture(params=["", "litellm:hosted_vllm/"], ids=["direct", "litellm"])
def model(request, served):
    return {"model": request.param + served["id"], "base_url": served["url"]}


def flags(model):
    return ["--model", model["model"], "--base-url", model["base_url"]]


def test_model_check(cli, model):
    assert cli.json("model", "check", *flags(model))["ok"]


def test_a_wrong_model_name_is_named(cli, served):
    assert "wrong model name" in cli("model", "check", "--model", "nope", "--base-url", served["url"], code=4).out


def test_an_episode_through_a_swapped_config(cli, model):
    write_json("world.yaml", shop(tasks=[{"id": "t", "checks": [{"kind": "called", "tool": "get_order"}]}]))
    write_json("mcp.json", {"mcpServers": {name: {"command": "never-started"} for name in ("shop", "mail")}})
    calls = [
        ["shop", "get_order", {"id": "B7"}],
        ["shop", "refund_order", {"id": "B7"}],
        ["mail", "send", {"to": "sam"}],
    ]
    for name, source in [("first", "model"), ("again", "cache")]:
        cli(
            "swap",
            "mcp.json",
            "-o",
            "sim.json",
            "--force",
            "--task",
            "t",
            "--seed",
            1,
            "--episode",
            name,
            *flags(model),
        )
        run(sys.executable, PROGRAMS / "sdk_client.py", "auto", "sim.json", json.dumps(calls))
        assert cli.json("episodes", "finish", name)["reward"] == 1
        assert [step["source"] for step in cli.json("episodes", "show", name)["steps"]] == [source] * 3
    steps = cli.json("episodes", "show", "first")["steps"]
    jsonschema.validate(steps[0]["result"]["structuredContent"], ORDER_SCHEMA)
    assert steps[0]["result"]["structuredContent"]["id"] == "B7"
    # Needs --enable-prompt-tokens-details, which `aw-bridge model serve` passes.
    assert steps[-1]["usage"]["cached_tokens"] > 0


@pytest.mark.anyio
async def test_the_full_prompt_ends_in_valid_structured_content(model, served):
    small = {"max_tokens": 100} if served["max_model_len"] <= 8192 else {}
    async with aw_bridge.open_world(shop(model={"prompt": "full", **small}), **model) as world:
        step = await (await world.start(seed=1)).call("shop", "get_order", {"id": "B7"})
    assert step.source == "model", step.text
    if not step.is_error:
        jsonschema.validate(step.result["structuredContent"], ORDER_SCHEMA)


@pytest.mark.anyio
async def test_a_call_that_overflows_the_context_is_invalid_and_the_episode_goes_on(model, served):
    # Digits take a token each, so our estimate of the size is too low and it is the server that refuses.
    digits = "1234567890" * (served["max_model_len"] // 9)
    async with aw_bridge.open_world(shop(), **model) as world:
        episode = await world.start(seed=1)
        steps = [await episode.call("shop", "get_order", {"id": value}) for value in (digits, "B7")]
    assert [step.source for step in steps] == ["invalid", "model"]
