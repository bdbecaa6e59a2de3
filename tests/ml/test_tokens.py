"""Exact tokens: from the model's server through the gateway to a trainer's rows."""

import json
import threading
from collections import deque
from contextlib import asynccontextmanager
from pathlib import Path

import aiohttp
import anyio
import openai
import pytest
import torch
import transformers
import trl
from hypothesis import given
from hypothesis import strategies as st
from starlette.requests import Request
from starlette.responses import JSONResponse
from trl.chat_template_utils import add_response_schema

import aw_bridge
from aw_bridge.engine.log.masking import masked_call
from aw_bridge.engine.log.model_calls import Tokens
from aw_bridge.engine.log.token_rows import Splits, token_rows
from aw_bridge.testing import ScriptedModel
from aw_bridge.util.secrets.masker import Masker
from aw_bridge_servers.embedded.generator import Generator, Job, load_model, load_tokenizer
from aw_bridge_servers.embedded.protocol import ChatRequest
from aw_bridge_servers.embedded.template import Template
from aw_bridge_servers.gateway import apis, translation
from aw_bridge_servers.listening import listen, serving
from tests.support import policy
from tests.support.agents import plain
from tests.support.policy import FUNCTIONS, PROMPT, RESULT, in_float32, logprobs_of, sampled_only
from tests.support.worlds import BY_ID, write_json


def turn(prompt, sampled, **more):
    tokens = Tokens(prompt=prompt, sampled=sampled, logprobs=[-token / 10 for token in sampled])
    return aw_bridge.ModelCall(after_step=0, api="chat", url="u", request={}, tokens=tokens, **more)


def world_model():
    return ScriptedModel(lambda request: RESULT)


def test_turns_are_joined_only_by_an_exact_prefix():
    subagent, retokenized = turn([9], [8]), turn([1, 2, 3, 4, 56, 7], [8])
    unseen = turn([1, 2, 3], [7], error="the agent did not wait for the reply")
    rows = token_rows([turn([1, 2], [3]), subagent, unseen, turn([1, 2, 3, 4], [5, 6]), retokenized])
    assert [(row.input_ids, row.loss_mask, row.turns) for row in rows] == [
        ([1, 2, 3, 4, 5, 6], [0, 0, 1, 0, 1, 1], 2),
        ([9, 8], [0, 1], 1),
        ([1, 2, 3, 4, 56, 7, 8], [0, 0, 0, 0, 0, 0, 1], 1),
    ]
    assert rows[0].logprobs == [0, 0, -0.3, 0, -0.5, -0.6]
    assert Splits().plus(rows) == (2, 3)


@given(st.lists(st.tuples(*[st.lists(st.integers(1, 2), min_size=1, max_size=4)] * 2), max_size=8))
def test_each_sampled_token_carries_loss_once_and_after_what_it_was_sampled_after(turns):
    wanted = [(prompt + sampled)[: len(prompt) + at + 1] for prompt, sampled in turns for at in range(len(sampled))]
    rows = token_rows(turn(*each) for each in turns)
    found = [row.input_ids[: at + 1] for row in rows for at, mask in enumerate(row.loss_mask) if mask]
    assert sorted(found) == sorted(wanted)


def test_guessing_ahead_and_remembering_change_no_sample(tiny_policy):
    def generate(generator, seed):
        messages = [{"role": "user", "content": PROMPT}]
        request = ChatRequest(model="m", messages=messages, tools=FUNCTIONS, seed=seed, temperature=1.5, max_tokens=40)
        return generator.generate(request, threading.Event())

    warm, passes = in_float32(tiny_policy), []
    warm.reader._passes._model.register_forward_hook(lambda *given: passes.append(1))
    replies = [generate(warm, seed) for seed in range(6)]
    assert len({tuple(reply.output) for reply in replies}) > 1
    assert len(passes) < sum(len(reply.output) for reply in replies) / 2
    for seed, reply in enumerate(replies):
        cold = in_float32(tiny_policy)
        cold.reader._guess = lambda tokens: []
        assert generate(cold, seed).output == reply.output
        true = logprobs_of(tiny_policy, reply.prompt + reply.output)[-len(reply.output) :]
        assert reply.logprobs == pytest.approx(true, abs=1e-4)


def test_requests_side_by_side_get_what_they_get_alone_in_fewer_passes(tiny_policy):
    def job(seed, text, **more):
        messages = [{"role": "user", "content": text}]
        return Job(ChatRequest(model="m", messages=messages, seed=seed, temperature=3, max_tokens=20 + seed, **more))

    def worked_off(*batches):
        model, passes = load_model(str(tiny_policy), torch.float32), []
        model.register_forward_hook(lambda *_: passes.append(1))
        generator = Generator(model, load_tokenizer(str(tiny_policy)))
        for batch in batches:
            generator.work_off(deque(batch))
        return [each.result.result() for batch in batches for each in batch if each not in odd], len(passes)

    def jobs():
        return [job(seed % 7, PROMPT * (1 + seed % 3) ** 3) for seed in range(9)] + [job(1, PROMPT)]

    odd = [
        job(1, "Left."),
        job(1, "Wrong.", response_format={"type": "json_schema", "json_schema": {"schema": {"type": 1}}}),
    ]
    odd[0].cancelled.set()
    (alone, many), (together, few) = worked_off(*([each] for each in jobs())), worked_off([*odd, *jobs()])
    assert [reply.output for reply in together] == [reply.output for reply in alone]
    for reply in together:
        true = logprobs_of(tiny_policy, reply.prompt + reply.output)[-len(reply.output) :]
        assert reply.logprobs == pytest.approx(true, abs=1e-4)
    assert few < many * 2 / 3
    assert (odd[0].result.result().output, "not supported" in str(odd[1].result.exception())) == ([], True)


def test_a_model_with_a_sliding_window_is_never_rewound(tiny_policy):
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_policy)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.MistralConfig(vocab_size=len(tokenizer), sliding_window=4, num_key_value_heads=2, **sizes)
    torch.manual_seed(0)
    (model := transformers.MistralForCausalLM(config).eval()).save_pretrained("sliding")
    generator = Generator(model, tokenizer)
    for seed in range(2):
        request = ChatRequest(model="m", messages=[{"role": "user", "content": "a b " * 9}], seed=seed, max_tokens=9)
        reply = generator.generate(request, threading.Event())
        true = logprobs_of("sliding", reply.prompt + reply.output)[-len(reply.output) :]
        assert reply.logprobs == pytest.approx(true, abs=1e-4)


@pytest.mark.parametrize("family", ["qwen2_5", "qwen3", "qwen3_5_nothink", "llama3_1", "smollm2"])
def test_a_familys_own_template_is_used_if_it_has_tools(tiny_policy, family):
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_policy)
    tokenizer.chat_template = (Path(trl.__file__).parent / "chat_templates" / f"{family}.jinja").read_text()
    if family == "smollm2":
        assert Template(tokenizer).drops == ["tool definitions", "tool calls"]
    else:
        add_response_schema(tokenizer)
    assert Template(tokenizer).has_tools == (family != "smollm2")


async def chat(client, stream):
    asked = {"model": "gpt-5", "messages": [{"role": "user", "content": PROMPT}], "tools": FUNCTIONS, "temperature": 0}
    if not stream:
        reply = await client.chat.completions.create(**asked)
        assert not {"token_ids", "prompt_token_ids", "logprobs"} & {*reply.to_dict(), *reply.choices[0].to_dict()}
        return reply.choices[0].message.tool_calls[0].function.arguments
    chunks = await client.chat.completions.create(**asked, stream=True, stream_options={"include_usage": True})
    return "".join([chunk.choices[0].delta.tool_calls[0].function.arguments async for chunk in chunks])


async def responses(client, stream):
    tools = [{"type": "function", **tool["function"]} for tool in FUNCTIONS]
    asked = {"model": "gpt-5", "input": PROMPT, "tools": tools, "temperature": 0}
    if not stream:
        return (await client.responses.create(**asked)).output[0].arguments
    async with client.responses.stream(**asked) as events:
        return (await events.get_final_response()).output[0].arguments


@pytest.mark.anyio
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(("ask", "tokens"), [(chat, None), (responses, True)])
async def test_the_gateway_keeps_the_ids_and_logprobs(tiny_policy, tiny_server, ask, tokens, stream):
    async def agent(assignment):
        await assignment.call("shop", "refund_order", {"id": "B7"})
        async with openai.AsyncOpenAI(base_url=assignment.base_url, api_key="none") as client:
            return await ask(client, stream)

    report = await aw_bridge.run(policy.world(), agent, model=world_model(), tokens=tokens, **tiny_server)
    assert (report.episodes[0].reason, report.episodes[0].answer) == (None, '{"id": "B7"}')
    async with aw_bridge.open_world(policy.world(), model=world_model()) as world:
        [call] = (await world.resume(report.episodes[0].id)).model_calls()
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_policy)
    shown = tokenizer.apply_chat_template([{"role": "user", "content": PROMPT}], FUNCTIONS, add_generation_prompt=True)
    assert call.tokens.prompt == shown["input_ids"]
    assert tokenizer.decode(call.tokens.sampled).endswith('{"id": "B7"}}</tool_call><|im_end|>')
    true = logprobs_of(tiny_policy, call.tokens.prompt + call.tokens.sampled)[-len(call.tokens.sampled) :]
    assert call.tokens.logprobs == pytest.approx(true, abs=1e-4)
    assert "return_token_ids" not in call.request


@pytest.mark.anyio
async def test_an_agent_on_anthropics_api_gets_one_row(tiny_server):
    async def agent(assignment):
        messages = [{"role": "user", "content": [{"type": "text", "text": PROMPT}]}]
        tools = [{"name": tool["name"], "input_schema": BY_ID} for tool in policy.TOOLS]
        async with aiohttp.ClientSession() as http:
            for _ in range(2):
                request = {"model": "claude", "max_tokens": 99, "messages": messages, "tools": tools}
                async with http.post(f"{assignment.base_url}/messages", json=request) as response:
                    [block] = (await response.json())["content"]
                if block["type"] == "tool_use":
                    step = await assignment.call("shop", block["name"], block["input"])
                    result = {"type": "tool_result", "tool_use_id": block["id"], "content": step.text}
                    messages += [{"role": "assistant", "content": [block]}, {"role": "user", "content": [result]}]

    [one] = await aw_bridge.rollout(policy.world(), agent, group_size=1, seed=1, model=world_model(), **tiny_server)
    assert (one.answer, [row.turns for row in one.rows]) == ("Refunded 99.", [2])


def test_a_hosted_api_is_never_asked_for_ids(cli, provider, model_server):
    write_json("world.yaml", policy.world())
    cli("run", "world.yaml", *model_server.flags, "--policy-url", provider.url, *plain(policy.LOOP))
    assert [sorted(seen.body) for seen in provider.seen] == [["messages", "model", "seed", "temperature", "tools"]] * 2


@pytest.mark.anyio
async def test_ids_that_would_spell_a_key_are_not_kept(tiny_server, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "sk-very-secret-1")
    world = policy.world()
    world["tasks"][0]["prompt"] = "Use sk-very-secret-1."
    with pytest.raises(aw_bridge.ModelError, match="held a key"):
        await aw_bridge.rollout(world, policy.agent, max_tokens=4, model=world_model(), **tiny_server)


@pytest.mark.anyio
async def test_a_group_shares_its_world_and_differs_by_the_policy_alone(tiny_policy, tiny_server):
    model, world = world_model(), policy.world(2, faults=[policy.ERROR | {"probability": 0.5}])
    how = {"tasks": ["t1", "t0", "t1"], "group_size": 6, "seed": 5, "model": model, **tiny_server}
    rollouts = await aw_bridge.rollout(world, policy.agent, **how)
    groups = [rollouts[at : at + 6] for at in (0, 6, 12)]
    assert [{(r.task, r.seed, r.group) for r in g} for g in groups] == [
        {(g[0].task, g[0].seed, g[0].group)} for g in groups
    ]
    assert [group[0].task for group in groups] == how["tasks"]
    assert len({group[0].seed for group in groups}) == len({group[0].group for group in groups}) == 3
    for group in groups:
        firsts = {(r.steps[0].tool, r.steps[0].fault) for r in group if r.steps}
        assert len(firsts) == len({tool for tool, _ in firsts})
    assert {rollout.reward for rollout in rollouts} == {0, 1}
    assert 0 < len(model.requests) <= 6
    for rollout in rollouts[:2]:
        [row] = rollout.rows
        true = sampled_only(logprobs_of(tiny_policy, row.input_ids), row.loss_mask[1:])
        assert sampled_only(row.logprobs, row.loss_mask) == pytest.approx(true, abs=1e-4)
        given = [token for token, mask in zip(row.input_ids, row.loss_mask, strict=True) if not mask]
        assert rollout.steps[0].text in transformers.AutoTokenizer.from_pretrained(tiny_policy).decode(given)
    again = await aw_bridge.rollout(world, policy.agent, **how)
    assert [r.rows[0].input_ids for r in again] == [r.rows[0].input_ids for r in rollouts]


@pytest.mark.anyio
async def test_rollouts_that_cannot_be_trained_on_are_refused(provider, tiny_server):
    async def modelless(assignment):
        await assignment.call("shop", "refund_order", {"id": "B7"})

    async def stateful(assignment):
        async with openai.AsyncOpenAI(base_url=assignment.base_url, api_key="none") as client:
            await client.responses.create(model="m", input="Go on.", previous_response_id="resp_1")

    for agent, how, message in [
        (modelless, tiny_server, "no model call through the gateway"),
        (stateful, tiny_server, "previous_response_id"),
        (policy.agent, {"policy_url": provider.url}, "gave no token ids"),
        (policy.agent, tiny_server | {"group_size": 0}, "group_size"),
        (policy.agent, tiny_server | {"resume": True}, "no argument 'resume'"),
    ]:
        with pytest.raises(aw_bridge.InputError, match=message):
            await aw_bridge.rollout(policy.world(), agent, model=world_model(), **how)
    assert json.dumps(provider.seen[0].body).count('"return_token_ids": true') == 1


def test_ids_that_the_agent_asked_for_go_with_the_key_too(monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "sk-very-secret-1")
    response = {"prompt_token_ids": [1], "choices": [{"token_ids": [2], "logprobs": {}, "index": 0}]}
    call = turn([1], [2], response=response).model_copy(update={"request": {"messages": ["sk-very-secret-1"]}})
    stored = masked_call(call, Masker.of_environment().mask_known)
    assert (stored.tokens, stored.response) == (None, {"choices": [{"index": 0}]})


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("<think>99?</think>\n\nNo.", "No."),
        ("<think>It is 99", ""),
        ("99?\n</think>\nNo.", "No."),
        ("A <think> tag",) * 2,
    ],
)
def test_thoughts_are_no_answer(text, said):
    assert apis.without_thoughts(text) == said


@pytest.mark.parametrize("api", ["responses", "messages"])
def test_a_translated_reply_comes_back_whole(api):
    calls = [{"id": n, "type": "function", "function": {"name": "f", "arguments": f'{{"a": "{n}"}}'}} for n in "xy"]
    message = {"role": "assistant", "content": "First these.", "reasoning_content": "Hm.", "tool_calls": calls}
    assert translation.chat_message(api, translation.reply_in(api, {"choices": [{"message": message}]})) == message


@pytest.mark.parametrize(
    ("api", "request_"),
    [
        ("responses", {"input": [{"type": "item_reference", "id": "msg_1"}]}),
        ("responses", {"input": "Hi", "tools": [{"type": "web_search"}]}),
        ("messages", {"messages": [{"role": "user", "content": [{"type": "image"}]}]}),
        ("messages", {"messages": [], "tools": [{"type": "bash_20250124", "name": "bash"}]}),
    ],
)
def test_a_request_is_never_translated_in_part(api, request_):
    with pytest.raises(translation.UntranslatableError):
        translation.chat_request(api, request_, strict=True)


@asynccontextmanager
async def seeming_vllm(complete):
    async def app(scope, receive, send):
        request = Request(scope, receive)
        reply = (
            ({"data": [{"max_model_len": 9}]}, 200) if request.method == "GET" else await complete(await request.json())
        )
        await JSONResponse(*reply)(scope, receive, send)

    with listen("127.0.0.1", 0) as listener:
        async with serving(app, listener):
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/v1"


@pytest.mark.anyio
async def test_a_server_that_refuses_to_give_ids_still_answers():
    asked = []

    async def complete(body):
        asked.append("return_token_ids" in body)
        reply = {"choices": [{"message": {"role": "assistant", "content": "Hi."}}]}
        return ({"error": "unknown field return_token_ids"}, 400) if asked[-1] else (reply, 200)

    async def agent(assignment):
        await assignment.call("shop", "refund_order", {"id": "B7"})
        await policy.agent(assignment)

    async with seeming_vllm(complete) as url:
        report = await aw_bridge.run(policy.world(), agent, n=2, policy_url=url, model=world_model())
    assert ([episode.answer for episode in report.episodes], asked) == (["Hi."] * 2, [True, False, False])


async def greeting(body):
    message = {"role": "assistant", "content": "Hi."}
    choice = {"message": message, "token_ids": [2], "logprobs": {"content": [{"logprob": -1}]}}
    return {"prompt_token_ids": [1], "choices": [choice]}, 200


@pytest.mark.anyio
async def test_a_slow_policy_is_not_held_against_its_rollout():
    async def complete(body):
        await anyio.sleep(0.2)
        return await greeting(body)

    async def agent(assignment):
        while True:
            await policy.agent(assignment)

    async with seeming_vllm(complete) as url:
        [one] = await aw_bridge.rollout(
            policy.world(), agent, group_size=1, timeout=1, policy_url=url, model=world_model()
        )
    assert (one.status, one.reward) == ("simulator_error", None)


@pytest.mark.anyio
@pytest.mark.parametrize(("max_steps", "turns"), [(2, 15 + 20), (25, 15 + 25)])
async def test_a_policy_that_goes_in_circles_without_a_step_earns_nothing(max_steps, turns):
    async def agent(assignment):
        async with openai.AsyncOpenAI(base_url=assignment.base_url, api_key="none") as client:
            for turn in range(99):
                if turn == 15:
                    await assignment.call("shop", "refund_order", {"id": "B7"})
                await client.chat.completions.create(model="m", messages=[{"role": "user", "content": "Go on."}])

    async with seeming_vllm(greeting) as url:
        how = {"max_steps": max_steps, "policy_url": url, "model": world_model()}
        [one] = await aw_bridge.rollout(policy.world(), agent, group_size=1, **how)
        [unlimited] = (await aw_bridge.run(policy.world(), agent, tasks=[one.task], **how)).episodes
    assert (one.status, one.reward, sum(row.turns for row in one.rows)) == ("truncated", 0, turns)
    assert (one.reason, unlimited.status) == (
        f"it asked its model {turns - 15} times with no tool call between",
        "completed",
    )
