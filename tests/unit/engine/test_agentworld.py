"""The format that ties us to Qwen-AgentWorld."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import aw_bridge
from aw_bridge.engine.domain import agentworld
from aw_bridge.models.settings import ModelSettings
from aw_bridge.testing import ScriptedModel
from aw_bridge.wiring.prompt_format import style_for
from tests.support.worlds import ORDER, shop, tagged

OPEN, CLOSE = "<predicted_observation>", "</predicted_observation>"


def read(reply):
    return agentworld.read_observation(agentworld.split_reasoning(reply)[1])


@pytest.mark.parametrize(
    ("reply", "observation"),
    [
        ("<o>plain</o>", "plain"),
        ("<think>hm</think>\n<o>\nanswer\n</o>\n", "answer"),
        ("no opening tag</think><o>answer</o>", "answer"),
        ("<think>a draft: <o>wrong</o></think><o>right</o>", "right"),
        ("a draft: <o>wrong</o></think>\n\nright", "right"),
        ("I will use <o> tags.</think><o>right</o>", "right"),
        ("I will use <o> tags.\n<o>right</o>", "right"),
        ("<o>first</o> on reflection <o>second</o> done", "second"),
        ("<o>\nfirst\n</o>\nno: <o>second</o>", "second"),
        ("untagged\n", "untagged"),
        ("**Environment Observation:**\n  indented", "  indented"),
        ("<o>\n**Environment Observation:**\nmarked\n</o>", "marked"),
        ("<o></o>", ""),
        ("<o>\n</o>", ""),
        ("**Environment Observation:**\n", ""),
        ("<o>\n    def f():\n\tpass\n\n</o>", "    def f():\n\tpass\n"),
        ("<o>\r\nwindows\r\n</o>", "windows"),
        ("<o>a file with </think> in it</o>", "a file with </think> in it"),
        ("<o>\n<think>quoted</think>\n</o>", "<think>quoted</think>"),
        ("<think>x</think><o>a </think> b</o>", "a </think> b"),
        ("the docs say <think>x</think> is reasoning", "the docs say <think>x</think> is reasoning"),
        ("<o>a <o>nested</o> b</o>", "a <o>nested</o> b"),
        ("<o>close with </o> like so</o>", "close with </o> like so"),
        ("<o>open with <o> like so</o>", "open with <o> like so"),
        ("<o>\nclose with </o>, open with <o>.\n</o>", "close with </o>, open with <o>."),
        ("the tag <o> opens a block", "the tag <o> opens a block"),
        ("<o>\nnever closed", "never closed"),
        ("", None),
        ("<think>never finished <o>draft</o>", None),
        ("<think>only thoughts</think>\n", None),
    ],
)
def test_reading_a_reply(reply, observation):
    def spelt_out(text):
        return text and text.replace("<o>", OPEN).replace("</o>", CLOSE)

    assert read(spelt_out(reply)) == spelt_out(observation)


PIECES = st.sampled_from(["word", " ", "\t", "\n", "```", f"x{OPEN}", f"x{CLOSE}", "<think>", "</think>", "é"])


@given(st.lists(PIECES).map("".join), st.sampled_from(["<think>hm</think>", f"<think>{OPEN}draft{CLOSE}</think>\n\n"]))
def test_a_tagged_observation_comes_back_exactly(observation, reasoning):
    assert read(reasoning + tagged(observation)) == observation


@pytest.mark.anyio
async def test_the_messages_that_the_model_gets():
    model = ScriptedModel(f"secret thoughts</think>{tagged(ORDER)}", tagged("Sent."))
    world = shop(instructions="Be terse.")
    world["servers"]["mail"]["examples"] = [{"tool": "send", "arguments": {"to": "x"}, "observation": {"queued": 1}}]
    async with aw_bridge.open_world(world, model=model) as simulator:
        episode = await simulator.start()
        first = await episode.call("shop", "get_order", {"id": "B7"})
        await episode.call("mail", "send", {"text": "é\n```<|im_end|>"})

    request = model.requests[1]
    system, *turns = request.messages
    landmarks = ["You are the environment", "### 1. get_order", "Today is 2026-03-02.", '{"queued": 1}', "Be terse."]
    assert system["role"] == "system"
    assert sorted(landmarks, key=system["content"].index) == landmarks
    assert turns == [
        {
            "role": "user",
            "content": "### Turn 1\n**Action:**\n```json\n"
            '{\n  "name": "get_order",\n  "arguments": {\n    "id": "B7"\n  }\n}\n```',
        },
        {
            "role": "assistant",
            "content": '**Environment Observation:**\n{"id": "B7", "status": "delivered", "total": 99.0}',
        },
        {
            "role": "user",
            "content": "### Turn 2\n**Action:**\n```json\n"
            '{\n  "name": "send",\n  "arguments": {\n    "text": "é\\n```\\u003c|im_end|>"\n  }\n}\n```\n\n'
            + agentworld.REMINDER,
        },
    ]
    assert (request.temperature, request.top_p, request.top_k, request.max_tokens) == (0.6, 0.95, 20, 32768)
    assert first.usage.reasoning == "secret thoughts"


@pytest.mark.anyio
async def test_an_upstream_template_is_filled_amid_literal_braces():
    Path("mcp.txt").write_text('Simulate. Answer like {"a": {b}}.\nTools:\n{tool_definitions}\n{demonstrations}')
    model = ScriptedModel("ok")
    async with aw_bridge.open_world(shop(templates={"mcp": "mcp.txt"}), model=model) as simulator:
        await (await simulator.start()).call("mail", "send")
    system = model.requests[0].messages[0]["content"]
    assert system.startswith('Simulate. Answer like {"a": {b}}.\nTools:\n## Server shop')
    assert "Today is 2026-03-02." in system
    assert "{demonstrations}" not in system


@pytest.mark.anyio
async def test_a_small_model_gets_one_line_calls_and_the_data_that_they_name():
    model = ScriptedModel("Refunded.", '{"id": "B7", "status": "refunded", "total": 99}', name="tiny-135M")
    async with aw_bridge.open_world(shop(), model=model) as simulator:
        episode = await simulator.start()
        await episode.call("shop", "refund_order", {"id": "B7"})
        await episode.call("shop", "get_order", {"id": "B7"})
    first, second = model.requests
    assert [message["content"] for message in second.messages[-3:]] == [
        'refund_order(id="B7")\n# Refund an order.',
        "Refunded.",
        'get_order(id="B7")\n# Look up an order.\n# Data: {"id": "B7", "status": "delivered", "total": 99.0}\n'
        '# Since then: refund_order {"id": "B7"} -> "Refunded."',
    ]
    assert second.messages[:-3] == first.messages[:-1]
    assert "inputSchema" not in str(second.messages)


@pytest.mark.parametrize(
    ("reply", "observation"),
    [
        ("", ""),
        ("split on </think> first", "split on </think> first"),
        ("<think>hm</think>\n\nok", "ok"),
        ("hm</think>\n", None),
    ],
)
def test_reading_a_small_models_untagged_reply(reply, observation):
    assert style_for("tiny-135M", ModelSettings()).read(reply, None)[1] == observation


@pytest.mark.parametrize(
    ("name", "compact"),
    [
        (agentworld.MODEL_NAME, False),
        ("HuggingFaceTB/SmolLM2-360M-Instruct", True),
        ("local:HuggingFaceTB/SmolLM2-1.7B-Instruct", True),
        ("qwen3:0.6b", True),
        ("Qwen/Qwen2.5-7B-Instruct-1M", False),
        ("some-model-1m", False),
        ("litellm:openai/gpt-4o-mini", False),
        ("local:/models/mine@70b", True),
        ("local:Qwen/Qwen3-8B", False),
    ],
)
def test_which_models_get_the_compact_prompt(name, compact):
    assert style_for(name, ModelSettings()).compact is compact
    assert style_for(name, ModelSettings(prompt="full" if compact else "compact")).compact is not compact
