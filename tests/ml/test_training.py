"""`train agent`, with TRL and real weights."""

import asyncio
import json
import os
import signal
import subprocess
import sys
from collections import Counter
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import AsyncMock, Mock
from xml.etree import ElementTree

import anyio
import pytest
import torch
from safetensors.torch import load_file

import aw_bridge
from aw_bridge.testing import ScriptedModel
from aw_bridge.training.agent.task_schedule import TaskSchedule
from aw_bridge.training.common import packing
from aw_bridge.training.common.config import TrainingConfig
from aw_bridge.training.common.grpo import EpisodeTrainer
from aw_bridge.training.common.policy import model_of, tokenizer_of
from aw_bridge.training.common.samplers import Vllm
from aw_bridge.wiring.opening import read_world
from aw_bridge_servers.embedded.template import WITH_TOOLS
from tests.support import policy
from tests.support.agents import plain
from tests.support.policy import LOOP, RESULT
from tests.support.processes import AW_BRIDGE, closed_port, started
from tests.support.real import shop_config
from tests.support.worlds import write_json

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUICK = {"groups": 1, "group_size": 6, "max_tokens": 40, "learning_rate": 5e-4, "seed": 1, "max_steps": 3}


@pytest.fixture(autouse=True)
def one_thread(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # other tests run beside this one


@pytest.fixture
def train(tiny_policy):
    def train(world=None, agent=policy.agent, output="out", **more):
        how = QUICK | {"model": ScriptedModel(lambda request: RESULT), "policy": tiny_policy, "output": output} | more
        return anyio.run(partial(aw_bridge.train_agent, world or policy.world(), agent, **how))

    return train


@pytest.fixture
def command(tiny_policy, model_server):
    write_json("world.yaml", policy.world())
    model_server.script = [RESULT] * 99
    flags = [word for name, value in QUICK.items() for word in (f"--{name.replace('_', '-')}", value)]
    return ["train", "agent", "world.yaml", "--policy", tiny_policy, "-o", "out", *flags, *model_server.flags]


def weights(folder):
    return load_file(Path(folder, "model.safetensors"))


def test_one_real_step_on_smollm2(cli, model_server):
    Path("checks.py").write_text("def varied(evidence):\n    return sum(map(ord, evidence.answer or '')) % 97 / 97\n")
    task = {"id": "t", "prompt": "Name a fruit.", "checks": [{"kind": "python", "function": "checks.py:varied"}]}
    write_json("world.yaml", policy.world() | {"tasks": [task]})
    words = ["train", "agent", "world.yaml", "--policy", SMOLLM, "-o", "out", *model_server.flags, "--seed", 1]
    words += ["--steps", 1, "--groups", 1, "--group-size", 3, "--max-tokens", 5]
    refusal = cli.error(*words, *plain(LOOP))
    assert "drops tool definitions and tool calls" in refusal
    assert "--chat-template builtin" in refusal

    [step] = cli.json(*words, "--chat-template", "builtin", *plain(LOOP))["steps"]
    assert (step["scored"], step["equal_groups"]) == (3, 0)
    assert step["logprob_gap"] < 1e-4
    adapter = load_file("out/checkpoint-1/adapter_model.safetensors")
    assert all(tensor.any() for name, tensor in adapter.items() if "lora_B" in name)
    assert Path("out/chat_template.jinja").read_text() == WITH_TOOLS.read_text()


def test_the_policy_learns_and_is_evaluated_on_tasks_that_it_never_trained_on(cli, train):
    report = train(policy.world(5), steps=8, eval_n=12, eval_every=4)
    assert [evaluation.step for evaluation in report.evaluations] == [0, 4, 8]
    assert report.evaluations[0].pass_rate < 0.8 < report.evaluations[-1].pass_rate
    assert max(step.logprob_gap or 0 for step in report.steps) < 1e-4

    def tasks(run):
        return {episode["task"] for episode in cli.json("episodes", "list", "--run", run)}

    assert tasks(f"{report.run}-eval") == set(report.held_out)
    assert (len(report.held_out), len(tasks(report.run) - set(report.held_out)), len(tasks(report.run))) == (1, 4, 4)
    assert len(ElementTree.parse("out/rewards.svg").findall("{*}circle")) == 8 + 3
    logged = json.loads(Path("out/checkpoint-8/trainer_state.json").read_text())["log_history"]
    assert [entry["reward"] for entry in logged if "reward" in entry] == pytest.approx(
        [step.mean_reward for step in report.steps]
    )
    assert [entry["step"] for entry in logged if "eval_reward" in entry] == [0, 4]
    served = train(policy.world(), policy=Path("out"), output="again", steps=1)
    assert served.steps[0].pass_rate > 0.8


@pytest.fixture
def trainer(tiny_policy):
    recipe, coach = TrainingConfig(str(tiny_policy)), SimpleNamespace(check_stop=lambda: None)
    tokenizer = tokenizer_of(recipe.policy, None, reads_calls=True)
    trainer = EpisodeTrainer(model_of(recipe.policy), tokenizer, recipe, Path("out"), 0, coach)
    trainer.current_gradient_accumulation_steps = 1
    trainer.model.train()
    return trainer


@pytest.fixture
def rows(tiny_server):
    how = {"group_size": 6, "seed": 1, "max_tokens": 40, "model": ScriptedModel(lambda request: RESULT), **tiny_server}
    rollouts = anyio.run(partial(aw_bridge.rollout, policy.world(), policy.agent, **how))
    return [(row, rollout.reward - 0.4) for rollout in rollouts for row in rollout.rows]


def test_only_sampled_tokens_have_a_gradient_and_their_logprobs_are_the_trainers(trainer, rows):
    gradients = []

    def watch(module, given, states):
        states.register_hook(gradients.append)

    trainer.model.get_base_model().model.norm.register_forward_hook(watch)
    row = next(row for row, _ in rows if row.turns == 2)
    trainer.backward_through([(row, 1.0)])
    assert (gradients[0][0].abs().sum(-1) > 0).tolist() == [bool(mask) for mask in [*row.loss_mask[1:], 0]]
    assert torch.cat(trainer._gaps).max() < 1e-4


def test_rows_packed_as_a_tree_have_the_gradient_that_trl_gives_them(trainer, rows, monkeypatch):
    def gradient():
        trainer.model.zero_grad()
        trainer.backward_through(rows)
        return torch.cat([weight.grad.flatten() for weight in trainer.model.parameters() if weight.requires_grad])

    assert trainer.packs
    packed = gradient()
    monkeypatch.setattr(packing, "_MAX_ADDED_TOKENS", 0)
    in_small_batches = gradient()
    monkeypatch.undo()
    trainer.packs = False
    assert packed.abs().max() > 1e-4
    torch.testing.assert_close(packed, gradient(), atol=1e-6, rtol=1e-3)
    torch.testing.assert_close(packed, in_small_batches, atol=1e-6, rtol=1e-3)


def test_every_row_of_a_split_episode_is_trained_on(train, monkeypatch):
    given, original = [], EpisodeTrainer.backward_through
    monkeypatch.setattr(
        EpisodeTrainer, "backward_through", lambda self, rows: original(self, given.extend(rows) or rows)
    )
    [step] = train(agent=policy.forgetful_agent, steps=1).steps
    assert step.split == step.later_turns == len(given) - 6 > 0
    assert len({round(gain, 3) for _, gain in given}) == 2


def test_a_simulator_error_is_left_out_of_the_baseline(train, tiny_policy):
    def down_for_lookups(request):
        if '"name": "get_order"' in request.messages[-1]["content"]:
            raise aw_bridge.ModelError("it choked")
        return RESULT

    [step] = train(model=ScriptedModel(down_for_lookups), steps=1, jobs=1, group_size=4).steps
    assert 0 < step.left_out < 4
    assert (step.mean_reward, step.equal_groups, step.logprob_gap) == (1, 1, None)
    torch.testing.assert_close(weights("out"), weights(tiny_policy))


def test_ctrl_c_leaves_a_checkpoint_that_resumes_to_the_same_weights(cli, command):
    words = [*command, "--steps", 3, "--save-every", 99]
    agent = plain(f"time.sleep(60 * os.path.exists('out/rewards.svg') * ('SLOW' in os.environ))\n{LOOP}")
    with started(*AW_BRIDGE, *words, *agent, stderr=subprocess.PIPE, env=os.environ | {"SLOW": "1"}) as process:
        assert any(line.startswith("[1/3]") for line in process.stderr)
        process.send_signal(signal.SIGINT)
        assert "Step 1 is saved" in process.stderr.read()
        assert process.wait() == 130
    assert not Path("out/model.safetensors").exists()
    assert "Pass --resume" in cli.error(*words, *agent)
    assert "`group_size` 6, not 3" in cli.error(*words, "--resume", "--group-size", 3, *agent)
    assert "another agent command" in cli.error(*words, "--resume", *plain(LOOP))

    Path("out/checkpoint-2").mkdir()  # as a kill while saving leaves one
    resumed = cli(*words, "--resume", *agent)
    assert "[1/3]" not in resumed.err
    assert "\r" not in resumed.err
    assert "Reward over 3 steps" in resumed.out
    cli(*words, "-o", "straight", *agent)
    torch.testing.assert_close(weights("out"), weights("straight"), atol=1e-4, rtol=0)


@pytest.mark.anyio
async def test_a_cancelled_training_has_its_checkpoint_when_it_returns(tiny_policy):
    how = QUICK | {"model": ScriptedModel(lambda request: RESULT), "policy": tiny_policy, "output": "out", "steps": 99}
    loop = asyncio.get_running_loop()
    how["on_progress"] = lambda step: loop.call_soon_threadsafe(training.cancel)
    training = asyncio.create_task(aw_bridge.train_agent(policy.world(), policy.agent, **how))
    with pytest.raises(asyncio.CancelledError):
        await training
    assert Path("out/checkpoint-1/trainer_state.json").exists()


def test_a_finished_training_can_be_given_more_steps(train):
    first = train(steps=1)
    once = weights("out")["model.layers.0.mlp.up_proj.weight"].clone()
    assert train(steps=1, resume=True) == first
    torch.testing.assert_close(weights("out")["model.layers.0.mlp.up_proj.weight"], once)
    assert train(steps=3, resume=True, save_every=2).steps[0] == first.steps[0]
    assert Path("out/checkpoint-2").exists()
    with pytest.raises(aw_bridge.InputError, match="already at step 3"):
        train(steps=1, resume=True)


def test_equal_rewards_are_pointed_out(cli, command):
    write_json("world.yaml", policy.world() | {"tasks": [{"id": "t", "checks": [{"kind": "answer", "equals": "?"}]}]})
    assert "Every group had equal rewards" in cli(*command, "--steps", 1, "--group-size", 2, *plain(LOOP)).err


def test_rows_that_are_too_long_are_counted(train, rows):
    [step] = train(steps=1, agent=policy.forgetful_agent, max_length=rows[0][0].loss_mask.index(1) + 30).steps
    assert 0 < step.too_long < 12


def test_bad_input(cli, command, provider):
    def refusal(*more, code=LOOP):
        return cli.error(*command, *more, *plain(code))

    assert "no model call through the gateway" in refusal(code="call()")
    assert "ZeroDivisionError" in refusal(code="1 / 0")
    assert "No row fits in --max-length 9" in refusal("--max-length", 9)
    assert "`group_size` must be at least 2" in refusal("--group-size", 1)
    assert "`learning_rate` must be above 0" in refusal("--learning-rate", "nan")
    assert "Did you mean 'wandb'?" in refusal("--report-to", "wandbb")
    assert "holds out every task" in refusal("--eval-task", "t*")
    assert "matches no task" in refusal("--eval-task", "x")
    assert "it has none" in refusal("--curriculum")
    assert "nothing to resume" in refusal("--resume", "-o", "new")
    assert "not an empty folder" in refusal("-o", ".")
    assert "not a model folder" in refusal("--policy", ".")
    assert "can't read it" in refusal("--chat-template", "missing.jinja")
    Path("broken.jinja").write_text("{% for %}")
    assert "can't show a conversation" in refusal("--chat-template", "broken.jinja")
    provider.failures = [404]
    assert "VLLM_ALLOW_RUNTIME_LORA_UPDATING=True vllm serve" in refusal("--policy-url", provider.url)
    with closed_port() as port:
        assert "server is down" in cli(*command, "--policy-url", f"http://127.0.0.1:{port}", *plain(LOOP), code=4).err
    write_json("world.yaml", policy.world() | {"tasks": [{"id": "t"}]})
    assert "no task has `checks`" in refusal()


def test_a_sampler_with_other_weights_stops_the_training(train, monkeypatch):
    from aw_bridge_servers.embedded.kv_cache import KVCache

    original = KVCache.logits_after
    monkeypatch.setattr(KVCache, "logits_after", lambda *given: None if (row := original(*given)) is None else row / 9)
    Path("checks.py").write_text("def varied(evidence):\n    return len(evidence.answer or '') % 7 / 7\n")
    task = {"id": "t", "prompt": "Hi", "checks": [{"kind": "python", "function": "checks.py:varied"}]}
    with pytest.raises(aw_bridge.InputError, match="has other weights"):
        train(policy.world() | {"tasks": [task]}, steps=1)


def test_training_on_real_servers(train):
    [step] = train(steps=1, real=True, config=shop_config(), group_size=2).steps
    assert step.sources.keys() == {"real"}


def test_the_curriculum_turns_to_the_fault_that_is_still_failed(train):
    faults = [policy.ERROR, {"kind": "latency", "seconds": 0.001}]
    world = policy.world(faults=faults)
    steps = train(world, steps=2, groups=8, group_size=2, curriculum=True).steps
    names = {json.loads(name)["kind"] if name != "none" else name for step in steps for name in step.failures}
    assert names == {"none", "error", "latency"}
    [error] = {name for step in steps for name in step.failures if "error" in name}
    assert {failed == met for step in steps for name, (failed, met) in step.failures.items() if name == error} == {True}

    schedule = TaskSchedule(read_world(world)[0], ["t0"], TrainingConfig("m", groups=300, curriculum=True), 1)
    learnt = SimpleNamespace(failures={name: (30 * (name == error), 30) for s in steps for name in s.failures})

    def shares(earlier):
        return Counter(group[0].faults[0]["kind"] if group[0].faults else None for group in schedule.groups(earlier))

    assert 70 < shares([])["error"] < 130
    assert shares([learnt])["error"] > 220
    assert min(shares([learnt])[kind] for kind in (None, "latency")) > 10


@pytest.mark.parametrize(("encoding", "end"), [("utf-8-sig", "\r\n"), ("utf-16", "\n")])
def test_a_template_reads_the_same_however_it_was_saved(tiny_policy, encoding, end):
    Path("saved.jinja").write_text(WITH_TOOLS.read_text(), encoding, newline=end)
    assert tokenizer_of(str(tiny_policy), "saved.jinja", reads_calls=True).chat_template == WITH_TOOLS.read_text()


def test_the_missing_extra_is_named(cli, command, monkeypatch):
    monkeypatch.setitem(sys.modules, "trl", None)
    assert "aw-bridge[train]" in cli.error(*command, *plain(LOOP))


@pytest.mark.anyio
async def test_a_vllm_that_would_ignore_the_adapter_is_refused():
    def check(model_type, version):
        sampler = Mock(**{"_model.config.model_type": model_type})
        return Vllm._check_version(sampler, AsyncMock(**{"send.return_value.data": {"version": version}}))

    await check("qwen3_5_moe", "0.36.0")
    await check("llama", "0.32.0")
    with pytest.raises(aw_bridge.InputError, match="would silently ignore"):
        await check("qwen3_5_moe", "0.35.1")
