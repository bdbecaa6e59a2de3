"""Whole episodes against a real vLLM at VLLM_URL, directly and through litellm. Any chat model will do."""

import json
import os
import sys
from pathlib import Path

import httpx2
import jsonschema
import openai
import pytest

import aw_bridge
from aw_bridge.testing import ScriptedModel
from tests.support import policy
from tests.support.lessons import record_refunds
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


@pytest.fixture
def as_policy(served, key, monkeypatch):
    if key:
        monkeypatch.setenv("AW_BRIDGE_POLICY_API_KEY", key)
    return {"policy_url": served["url"], "model": ScriptedModel(lambda request: policy.RESULT)}


@pytest.mark.anyio
@pytest.mark.parametrize("stream", [False, True])
async def test_token_ids_and_logprobs_are_captured(served, key, as_policy, stream):
    asked = {"model": served["id"], "messages": [{"role": "user", "content": "Name a fruit."}], "max_tokens": 8}

    async def agent(assignment):
        await assignment.call("shop", "refund_order", {"id": "B7"})
        async with openai.AsyncOpenAI(base_url=assignment.base_url, api_key="none") as client:
            reply = await client.chat.completions.create(**asked, temperature=0.7, stream=stream)
            if stream:
                return "".join([chunk.choices[0].delta.content or "" async for chunk in reply])
            return reply.choices[0].message.content

    def vllm(path, **body):
        url, headers = served["url"].removesuffix("/v1") + path, {"authorization": f"Bearer {key}"}
        return httpx2.post(url, json={"model": served["id"], **body}, headers=headers, timeout=600).json()

    [episode] = (await aw_bridge.run(policy.world(), agent, **as_policy)).episodes
    async with aw_bridge.open_world(policy.world(), model=as_policy["model"]) as world:
        tokens = (await world.resume(episode.id)).model_calls()[0].tokens
    assert tokens.prompt == vllm("/tokenize", messages=asked["messages"])["tokens"]
    assert episode.answer.strip()
    assert episode.answer.strip() in vllm("/detokenize", tokens=tokens.sampled)["prompt"]
    scored = vllm("/v1/completions", prompt=tokens.prompt + tokens.sampled, max_tokens=1, echo=True, logprobs=0)
    again = scored["choices"][0]["logprobs"]["token_logprobs"][len(tokens.prompt) : -1]
    assert tokens.logprobs == pytest.approx(again, abs=0.1)


@pytest.fixture
def loads_adapters(served):
    description = httpx2.get(served["url"].removesuffix("/v1") + "/openapi.json", timeout=600).json()
    if "/v1/load_lora_adapter" not in description["paths"]:
        pytest.skip("this vLLM does not load adapters")


@pytest.mark.anyio
@pytest.mark.usefixtures("loads_adapters")
async def test_training_samples_with_the_current_weights(served, as_policy):
    Path("checks.py").write_text("def varied(evidence):\n    return sum(map(ord, evidence.answer or '')) % 97 / 97\n")
    task = {"id": "t", "prompt": "Name a fruit.", "checks": [{"kind": "python", "function": "checks.py:varied"}]}
    recipe = {"steps": 2, "groups": 1, "group_size": 4, "max_tokens": 8, "learning_rate": 1e-3, "seed": 1}
    report = await aw_bridge.train_agent(
        policy.world() | {"tasks": [task]},
        policy.agent,
        policy=served["root"],
        chat_template="builtin",
        output="out",
        **recipe | as_policy,
    )
    # After so large a step, the weights from before it would be much further off.
    assert [step.logprob_gap < 0.05 for step in report.steps] == [True, True]


@pytest.mark.anyio
@pytest.mark.usefixtures("loads_adapters", "as_policy")
async def test_a_world_model_is_sampled_with_what_its_earlier_stages_taught(served):
    record_refunds()
    recipe = {"steps": 3, "batch_size": 2, "group_size": 4, "max_tokens": 8, "learning_rate": 1e-3, "sample": 0}
    how = {"stages": ["sft", "rl"], "prompt": "compact", "chat_template": "builtin", "seed": 1}
    report = await aw_bridge.train_world(base=served["root"], output="out", sampler_url=served["url"], **recipe | how)
    # A step whose groups have equal rewards measures no gap.
    assert max(step.logprob_gap for step in report.steps_of("rl") if step.equal_groups < step.groups) < 0.05
