"""`export` as chat, tokens and atif, each read by its real consumer."""

import json
from functools import partial
from pathlib import Path

import anyio
import atif
import datasets
import pyarrow.json
import pytest
import torch
import trl

import aw_bridge
from aw_bridge.testing import ScriptedModel
from aw_bridge_plugins.trace_formats import chat
from tests.support import policy
from tests.support.agents import plain
from tests.support.policy import BUSY, PROMPT, RESULT, logprobs_of, sampled_only
from tests.support.worlds import ORDER, shop, write_json

ODD = 'a\u2028b "€" <b>\x1b[2J'
HIDDEN = [
    {"kind": "probe", "tool": "get_order", "arguments": {"id": "SECRET-PROBE"}, "lacks": "SECRET-CHECK"},
    {"kind": "answer", "contains": "99"},
]


def lines(name):
    return [json.loads(line) for line in Path(name).read_text().splitlines()]


def loaded(name):
    kind = "parquet" if name.endswith("parquet") else "json"
    return datasets.load_dataset(kind, data_files=name, split="train", cache_dir="cache")


def sft(model, rows, **more):
    config = trl.SFTConfig("sft", max_steps=1, use_cpu=True, bf16=False, save_strategy="no", report_to="none", **more)
    return trl.SFTTrainer(str(model), config, train_dataset=rows)


@pytest.fixture
def without_gateway():
    """Episodes that passed, failed and could not be scored."""

    def answer(request):
        if "DOWN" in request.messages[-1]["content"]:
            raise aw_bridge.ModelError("down")
        return json.dumps(ORDER)

    async def play():
        task = {"id": "t", "prompt": PROMPT, "checks": HIDDEN, "faults": [{"kind": "lost_reply", "tool": "send"}]}
        async with aw_bridge.open_world(shop(tasks=[task, {"id": "other"}]), model=ScriptedModel(answer)) as world:
            for name, order, said in [("good", "B7", "Refunded 99."), ("bad", "B7", "No."), ("down", "DOWN", "99")]:
                episode = await world.start("t", episode_id=name)
                await episode.call("shop", "refund_order", {"id": order})
                await episode.call("mail", "send", {"text": ODD, "copies": [1]})
                await episode.finish(said)

    anyio.run(play)


@pytest.fixture
def with_tokens(tiny_server):
    model = ScriptedModel(lambda request: RESULT)

    def play(agent=policy.agent, **more):
        world = policy.world(faults=[policy.ERROR | {"tool": "get_order"}])
        how = {"group_size": 6, "seed": 1, "max_tokens": 40, "jobs": 1, "model": model, **tiny_server, **more}
        return anyio.run(partial(aw_bridge.rollout, world, agent, **how))

    return play


@pytest.mark.parametrize("name", ["out.jsonl", "out.parquet"])
def test_chat_without_the_gateway_is_what_the_agent_was_shown(cli, without_gateway, tiny_policy, name):
    assert "Left out 1 episode: the simulator failed in it." in cli("export", "--format", "chat", "-o", name).out
    good, bad = rows = loaded(name)
    assert [(row["episode"], row["reward"], row["task"]) for row in rows] == [("good", 1, "t"), ("bad", 0.5, "t")]
    assert good["group"] == bad["group"]
    send = {"id": "call_2", "type": "function", "function": {"name": "send", "arguments": {"text": ODD, "copies": [1]}}}
    assert [message["role"] for message in good["messages"][:3]] == ["user", "assistant", "tool"]
    assert good["messages"][1]["tool_calls"][0]["function"]["arguments"] == {"id": "B7"}
    assert good["messages"][3:] == [
        {"role": "assistant", "content": "", "tool_calls": [send]},
        {"role": "tool", "content": "Error: the request timed out.", "tool_call_id": "call_2"},
        {"role": "assistant", "content": "Refunded 99."},
    ]
    assert good["tools"][2]["function"] == {
        "name": "send",
        "description": "Send a mail.",
        "parameters": {"type": "object"},
    }

    trainer = sft(tiny_policy, rows, assistant_only_loss=True)
    taught = trainer.processing_class.decode([token for token in trainer.train_dataset[0]["labels"] if token >= 0])
    assert taught.startswith('<tool_call>{"name": "refund_order", "arguments": {"id": "B7"}}</tool_call><|im_end|>')
    assert taught.endswith("</tool_call><|im_end|>Refunded 99.<|im_end|>")
    assert trainer.train().training_loss > 0


def test_dialects_hold_calls_as_text_so_that_a_table_of_structs_adds_nothing(cli, without_gateway):
    def messages(name):
        cli("export", "--format", name, "-o", "out.jsonl", "--force")
        row = pyarrow.json.read_json("out.jsonl").to_pylist()[0]
        assert json.loads(row["tools"])[2]["function"]["parameters"] == {"type": "object"}
        return row["messages"]

    wanted = [{"id": "B7"}, {"text": ODD, "copies": [1]}]
    calls = [call for message in messages("chat-swift") for call in message["tool_calls"] or ()]
    assert [json.loads(call["function"]["arguments"]) for call in calls] == wanted
    texts = [message["content"] for message in messages("chat-llama-factory") if message["role"] == "function_call"]
    assert [json.loads(text)[0]["arguments"] for text in texts] == wanted


@pytest.mark.parametrize("name", ["chat", "atif"])
def test_nothing_hidden_is_exported(cli, without_gateway, name):
    cli("export", "--format", name, "-o", "out.jsonl")
    text = Path("out.jsonl").read_text()
    assert PROMPT in text
    assert "SECRET" not in text
    assert "Today is" not in text


def test_filters(cli, without_gateway):
    def chosen(*filters):
        cli("export", "--format", "chat", "-o", "out.jsonl", "--force", *filters)
        return [row["episode"] for row in lines("out.jsonl")]

    assert chosen("--min-reward", 1) == ["good"]
    assert chosen("--max-reward", 0.5, "--status", "completed", "--task", "t") == ["bad"]
    assert chosen("--episode", "bad") == ["bad"]
    for filters, message in [
        (["--task", "other"], "No episode matches"),
        (["--run", "none"], "No episode matches"),
        (["--episode", "good", "--episode", "typo"], "no episode 'typo'"),
        (["--status", "simulator_error"], "1: the simulator failed"),
        (["--max-length", 20], "2: it has a row of over 20 tokens"),
    ]:
        assert message in cli.error("export", "--format", "chat", "-o", "none.jsonl", *filters)
    assert not Path("none.jsonl").exists()


@pytest.mark.parametrize("name", ["out.jsonl", "out.parquet"])
def test_an_export_that_fails_leaves_what_was_there(cli, without_gateway, monkeypatch, name):
    def about(episode):
        if episode.summary.id == "bad":
            raise OSError(28, "No space left on device")
        return original(episode)

    original = chat.about
    monkeypatch.setattr(chat, "about", about)
    Path("exports").mkdir()
    Path("exports", name).write_text("old")
    assert "No space left" in cli.error("export", "--format", "chat", "-o", f"exports/{name}", "--force")
    assert [(path.name, path.read_text()) for path in Path("exports").iterdir()] == [(name, "old")]


def test_episodes_with_no_ids_are_refused_for_tokens(cli, without_gateway, with_tokens):
    assert "2: no call to the agent's model went through" in cli.error("export", "--format", "tokens", "-o", "t.jsonl")
    assert not Path("t.jsonl").exists()
    with_tokens(group_size=1)
    done = cli("export", "--format", "tokens", "-o", "t.jsonl")
    assert "Left out 2 episodes: no call to the agent's model" in done.out
    assert "Every group has equal rewards" in done.err


@pytest.mark.parametrize("name", ["out.jsonl", "out.parquet"])
def test_tokens_give_a_trainer_no_gradient_from_tool_results(cli, with_tokens, tiny_policy, name):
    rollouts = with_tokens()
    assert cli.json("export", "--format", "tokens", "-o", name)["figures"]["split_rate"] == 0
    rows = loaded(name)
    assert [(row["reward"], row["group"], row["input_ids"]) for row in rows] == [
        (rollout.reward, rollouts[0].group, rollout.rows[0].input_ids) for rollout in rollouts
    ]
    row = rows[0]
    true = sampled_only(logprobs_of(tiny_policy, row["input_ids"]), row["loss_mask"][1:])
    assert sampled_only(row["logprobs"], row["loss_mask"]) == pytest.approx(true, abs=1e-4)

    trainer, hidden = sft(tiny_policy, rows.select([0]), activation_checkpointing=False), []

    def watch(module, given, states):
        states.register_hook(hidden.append)

    trainer.model.model.norm.register_forward_hook(watch)
    trainer.train()
    has_gradient = torch.cat(hidden)[0].abs().sum(-1) > 0
    assert has_gradient.tolist()[: len(row["input_ids"]) - 1] == [bool(mask) for mask in row["loss_mask"][1:]]


def test_a_history_that_the_agent_rewrites_becomes_several_rows(cli, with_tokens):
    [rollout] = with_tokens(policy.forgetful_agent, group_size=1)
    done = cli("export", "--format", "tokens", "-o", "t.jsonl")
    assert "Turns that began a new row: 1 of 1 (100%)" in done.err
    assert [(row["episode"], row["row"]) for row in lines("t.jsonl")] == [(rollout.id, 0), (rollout.id, 1)]
    cli("export", "--format", "chat", "-o", "c.jsonl")
    assert [row["messages"][0]["content"] for row in lines("c.jsonl")] == [PROMPT, "Refund."]


def test_a_long_row_is_whole_and_reported(cli):
    async def play():
        async with aw_bridge.open_world(policy.world(), model=ScriptedModel("word " * 2000)) as world:
            await (await world.start("t0")).call("shop", "refund_order", {"id": "B7"})

    anyio.run(play)
    assert "with a row of over 1,024 tokens: 1" in cli("export", "--format", "chat", "-o", "c.jsonl").err
    assert lines("c.jsonl")[0]["messages"][2]["content"].count("word") == 2000


def test_atif_passes_its_validator(cli, without_gateway, with_tokens):
    rollouts = with_tokens()
    cli("export", "--format", "atif", "-o", "out.jsonl")
    good, _, *others = map(atif.Trajectory.model_validate, lines("out.jsonl"))
    assert [(step.source, step.message) for step in good.steps] == [
        ("user", PROMPT),
        *[("agent", "")] * 2,
        ("agent", "Refunded 99."),
    ]
    assert good.steps[2].observation.results[0].extra == {"is_error": True, "fault": "lost_reply", "source": "model"}
    assert {trajectory.steps[1].observation.results[0].content for trajectory in others} == {RESULT, BUSY}
    for trajectory, rollout in zip(others, rollouts, strict=True):
        _, _, last = trajectory.steps
        assert last.metrics.prompt_token_ids + last.metrics.completion_token_ids == rollout.rows[0].input_ids
        assert trajectory.final_metrics.extra["reward"] == rollout.reward
    assert "JSON lines" in cli.error("export", "--format", "atif", "-o", "out.parquet")


RESPONSES = """
body = {"instructions": "Be brief.", "input": [{"role": "user", "content": task}]}
body["tools"] = [{"type": "function", "name": "refund_order", "parameters": {"type": "object"}}]
url = os.environ["OPENAI_BASE_URL"] + "/responses"
body["input"] += json.loads(post(url, body))["output"]
body["input"].append({"type": "function_call_output", "call_id": "c0", "output": "Got: " + call()})
post(url, body)"""
ON_THE_SERVER = RESPONSES.replace(
    'body["input"] += json.loads(post(url, body))["output"]',
    'body |= {"previous_response_id": json.loads(post(url, body))["id"], "input": []}',
)
MESSAGES = """
body = {"system": [{"type": "text", "text": "Be brief."}], "messages": [{"role": "user", "content": task}]}
body["tools"] = [{"name": "refund_order", "input_schema": {"type": "object"}}]
url = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages"
body["messages"].append({"role": "assistant", "content": json.loads(post(url, body))["content"]})
result = {"type": "tool_result", "tool_use_id": "c0", "content": [{"type": "text", "text": "Got: " + call()}]}
body["messages"].append({"role": "user", "content": [result]})
post(url, body)"""


@pytest.mark.parametrize("code", [RESPONSES, ON_THE_SERVER, MESSAGES], ids=["responses", "stateful", "messages"])
def test_other_apis_are_exported_as_the_model_saw_them(cli, provider, model_server, code):
    model_server.script = [RESULT]
    cli("run", write_json("w.yaml", policy.world()), *model_server.flags, "--policy-url", provider.url, *plain(code))
    cli("export", "--format", "chat", "-o", "c.jsonl")
    call = {"id": "c0", "type": "function", "function": {"name": "refund_order", "arguments": {"id": "B7"}}}
    [row] = lines("c.jsonl")
    assert row["messages"] == [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": PROMPT},
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "content": f"Got: {RESULT}", "tool_call_id": "c0"},
        {"role": "assistant", "content": "Refunded 99 €."},
    ]
    assert [tool["function"]["name"] for tool in row["tools"]] == ["refund_order"]
    cli("export", "--format", "atif", "-o", "a.jsonl")
    steps = atif.Trajectory.model_validate(lines("a.jsonl")[0]).steps
    assert [step.source for step in steps] == ["system", "user", "agent", "agent"]
    assert steps[2].observation.results[0].content == f"Got: {RESULT}"
    assert "gave no token ids" in cli.error("export", "--format", "tokens", "-o", "t.jsonl")


def test_the_calls_of_an_agent_whose_model_only_words_the_answer_are_kept(cli, provider, model_server):
    messages = '[{"role": "system", "content": "Reword."}, {"role": "user", "content": call()}]'
    code = f'post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", {{"messages": {messages}}})'
    cli("run", write_json("w.yaml", policy.world()), *model_server.flags, "--policy-url", provider.url, *plain(code))
    cli("export", "--format", "chat", "-o", "c.jsonl")
    assert [[message["role"] for message in row["messages"]] for row in lines("c.jsonl")] == [
        ["user", "assistant", "tool", "assistant"],
        ["system", "user", "assistant"],
    ]


def test_a_call_that_the_agent_never_made_gets_no_step_in_atif(cli, provider, model_server):
    code = """
url, body = os.environ["OPENAI_BASE_URL"] + "/chat/completions", {"messages": [{"role": "user", "content": task}]}
body["tools"] = [{"name": "refund_order"}]
body["messages"] += [json.loads(post(url, body))["choices"][0]["message"], {"role": "user", "content": "Again."}]
post(url, body)
call()"""
    model_server.script = [RESULT]
    cli("run", write_json("w.yaml", policy.world()), *model_server.flags, "--policy-url", provider.url, *plain(code))
    cli("export", "--format", "atif", "-o", "a.jsonl")
    turns = [step for step in atif.Trajectory.model_validate(lines("a.jsonl")[0]).steps if step.tool_calls]
    assert [[result.content for result in turn.observation.results] for turn in turns] == [[], [RESULT]]
