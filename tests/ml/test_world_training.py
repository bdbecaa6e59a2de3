"""`train world` and `train warmup`, with TRL and real weights."""

import json
import os
import re
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import anyio
import pytest
import torch
from safetensors.torch import load_file

import aw_bridge
from aw_bridge.engine.domain.agentworld import tagged
from aw_bridge.evaluation.bench.rubric import DIMENSIONS
from aw_bridge.testing import ScriptedModel
from aw_bridge.training.common.grpo import EpisodeTrainer
from aw_bridge.util.errors import ModelError
from tests.support import policy
from tests.support.lessons import DONE, make_unsure, record_refunds
from tests.support.processes import AW_BRIDGE, closed_port, free_port, run, started
from tests.support.real import recorded, shop_world

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUICK = {"steps": 2, "batch_size": 2, "group_size": 3, "learning_rate": 3e-3, "seed": 1, "sample": 2}
FLAGS = [word for name, value in QUICK.items() for word in (f"--{name.replace('_', '-')}", str(value))]


@pytest.fixture(autouse=True)
def recordings(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # other tests run beside this one
    record_refunds()
    example = {"tool": "refund_order", "arguments": {"id": "A1"}, "observation": "Done.", "given": []}
    world = json.loads(Path(shop_world()).read_text())
    world["servers"]["shop"]["examples"] = [example]  # which makes the prompts short
    Path("world.yaml").write_text(json.dumps(world))


@pytest.fixture(scope="module")
def unsure(tiny_policy, tmp_path_factory):
    return make_unsure(tiny_policy, tmp_path_factory.mktemp("unsure"))


@pytest.fixture
def train(unsure):
    def train(output="out", **more):
        return anyio.run(partial(aw_bridge.train_world, **QUICK | {"base": unsure, "output": output} | more))

    return train


def adapter(stage, step, folder="out"):
    return load_file(f"{folder}/{stage}/checkpoint-{step}/adapter_model.safetensors")


def are_equal(ours, theirs):
    return all(torch.allclose(ours[name], theirs[name], atol=1e-6) for name in ours)


def change_in_rl(steps, folder="out"):
    after, before = adapter("rl", steps, folder), adapter("sft", steps, folder)
    return torch.cat([(after[name] - before[name]).flatten() for name in after])


def varied_judge():
    def verdict(request):
        return json.dumps({"scores": dict.fromkeys(DIMENSIONS, 1 + len(request.messages[-1]["content"]) % 5)})

    return ScriptedModel(verdict, name="judge")


def test_one_real_step_of_each_stage_on_smollm2(cli):
    flags = ["--steps", 1, "--batch-size", 1, "--group-size", 4, "--sample", 1, "--seed", 1]
    report = cli.json("train", "world", "--base", SMOLLM, "-o", "out", *flags)
    assert [each["after"] for each in report["fidelity"]] == ["start", "cpt", "sft", "rl"]
    cpt, sft, rl = report["steps"]
    assert (cpt["loss"] > 0, sft["loss"] > 0, rl["equal_groups"], rl["logprob_gap"] < 1e-4) == (True, True, 0, True)
    assert all(tensor.any() for name, tensor in adapter("cpt", 1).items() if "lora_B" in name)
    assert not are_equal(adapter("cpt", 1), adapter("sft", 1))
    assert not are_equal(adapter("sft", 1), adapter("rl", 1))


def test_the_model_learns_and_its_folder_is_served_in_the_format_that_it_learnt(cli, tiny_policy):
    flags = [*FLAGS, "--steps", 40, "--learning-rate", 0.01, "--stage", "sft"]
    printed = cli("train", "world", "--base", tiny_policy, "-o", "big-70B", *flags).out
    assert re.search(r"before +0% +0% .*\nafter sft +100% +100% ", printed)
    assert f"--model local:{Path('big-70B').absolute()}" in printed
    with policy.served(Path("big-70B").absolute()) as url:
        words = ["fidelity", "world.yaml", "--model", Path("big-70B").absolute(), "--base-url", url, "--no-free"]
        assert cli.json(*words)["exact_match"] == 1


@pytest.fixture
def url():
    """Where nothing listens."""
    with closed_port() as port:
        yield f"http://127.0.0.1:{port}"


def test_a_format_file_that_cannot_be_read_is_named(cli, url):
    Path("mine").mkdir()
    Path("mine/world_model.json").write_text('{"version": 2}')
    words = ["fidelity", "world.yaml", "--model", "mine", "--base-url", url]
    assert "world_model.json can't be read: a newer aw-bridge wrote it" in cli.error(*words)


def test_a_teachers_reasoning_is_kept_only_where_it_ends_in_the_truth(train):
    def reply(request):
        number = int(re.findall(r"B(\d+)", request.messages[-1]["content"])[0]) if "B" in str(request.messages) else 0
        return f"Order {number} exists.\n{tagged('Refused.' if number % 2 else DONE)}"

    teacher = ScriptedModel(reply, name="teacher")
    report = train(stages=["sft"], teacher=teacher, teacher_tries=2, steps=6, holdout=0)
    traces = [json.loads(line)["reasoning"] for line in next(Path("out/sft").glob("traces-*")).read_text().splitlines()]
    assert sorted(filter(None, traces)) == sorted(f"Order {number} exists." for number in range(0, 12, 2))
    assert (sum(step.traces for step in report.steps), len(teacher.requests)) == (6, 1 + 6 + 6 * 2)
    assert DONE not in str(teacher.requests)
    assert json.loads(Path("out/world_model.json").read_text())["max_tokens"] > 4096

    train(stages=["sft"], teacher=teacher, teacher_tries=2, steps=7, holdout=0, resume=True)
    assert len(teacher.requests) == 2 + 6 + 6 * 2
    assert not are_equal(adapter("sft", 6), adapter("sft", 7))


def test_a_reply_whose_judge_call_failed_moves_no_weight(train):
    def only_the_ping(request):
        if len(request.messages) > 1:
            raise ModelError("too busy")
        return "Yes."

    report = train(stages=["rl"], judge=ScriptedModel(only_the_ping, name="judge"))
    assert sum(step.unjudged for step in report.steps) > 0
    assert not any(tensor.any() for name, tensor in adapter("rl", 2).items() if "lora_B" in name)


def test_rl_raises_the_reward_and_weighs_each_reply_the_same(train, monkeypatch):
    seen, original = [], EpisodeTrainer._compute_loss

    def watched(self, model, batch):
        seen.append((self.importance_sampling_level, self.loss_type))
        return original(self, model, batch)

    monkeypatch.setattr(EpisodeTrainer, "_compute_loss", watched)
    rewards = [
        step.mean_reward
        for step in train(stages=["rl"], steps=10, batch_size=1, group_size=12, learning_rate=3e-3).steps
    ]
    assert (sum(rewards[-3:]) > sum(rewards[:3]) + 0.3, set(seen)) == (True, {("sequence", "grpo")}), rewards


def test_a_judge_that_is_down_is_found_out_before_any_training(cli, tiny_policy, url):
    Path("world.yaml").write_text(json.dumps(json.loads(Path("world.yaml").read_text()) | {"judge": {"retries": 0}}))
    judge = ["--judge", "j", "--judge-url", url]
    assert "The judge is down" in cli("train", "world", "--base", tiny_policy, "-o", "out", *judge, code=4).err
    assert not Path("out").exists()


def test_a_resumed_training_ends_with_the_weights_of_an_unbroken_one(train):
    def fail(news):
        if getattr(news, "stage", "cpt") != "cpt" and news.step == 2:
            raise ZeroDivisionError

    how = {"steps": 3, "judge": varied_judge(), "jobs": 1}
    whole = train("whole", **how)
    for resume in (False, True):
        with pytest.raises(ZeroDivisionError):
            train(on_progress=fail, resume=resume, **how)
    recorded("later", ("refund_order", {"id": "C1"}, DONE))
    resumed = train(resume=True, **how)
    assert are_equal(adapter("sft", 3), adapter("sft", 3, "whole"))
    assert torch.cosine_similarity(change_in_rl(3), change_in_rl(3, "whole"), 0) > 0.999  # sampling merges and rounds
    assert (resumed.fidelity, len(resumed.steps)) == (whole.fidelity, 9)


def test_stages_can_be_added_one_by_one_and_what_would_spoil_a_folder_is_refused(train):
    train(stages=["sft"])
    for changed, words in [
        ({"resume": False}, "Pass --resume"),
        ({"stages": ["cpt"]}, "cpt comes before sft"),
        ({"stages": ["rl"], "lora_rank": 8}, "`lora_rank` 16, not 8"),
        ({"stages": ["rl"], "world": {"servers": {"shop": {"tools": policy.TOOLS}}}}, "another world"),
        ({"stages": ["sft"], "steps": 3, "learning_rate": 1e-9}, "`learning_rate` 0.003, not 1e-09"),
        ({"jobs": 0}, "`jobs` must be above 0"),
        ({"base": "out"}, "is the model that is to be trained"),
    ]:
        with pytest.raises(aw_bridge.InputError, match=words):
            train(**{"resume": True} | changed)
    assert train(stages=["rl"], steps=1, group_size=2, judge=varied_judge(), resume=True).finished == {
        "sft": 2,
        "rl": 1,
    }
    with pytest.raises(aw_bridge.InputError, match="another `train` command's"):
        anyio.run(partial(aw_bridge.train_agent, policy.world(), policy.agent, policy="out", output="out", resume=True))


def test_a_warmed_up_model_is_a_policy_for_train_agent(cli, tiny_policy):
    report = cli.json("train", "warmup", "--policy", tiny_policy, "-o", "warm", *FLAGS)
    assert (report["command"], report["finished"]) == ("warmup", {"rl": 2})
    how = {"steps": 1, "groups": 1, "group_size": 2, "max_tokens": 40, "model": ScriptedModel(lambda request: DONE)}
    trained = anyio.run(
        partial(aw_bridge.train_agent, policy.world(), policy.agent, policy="warm", output="out", **how)
    )
    assert trained.steps[0].scored == 2


def test_ctrl_c_leaves_a_checkpoint(tiny_policy):
    words = [*AW_BRIDGE, "train", "world", "--base", str(tiny_policy), "-o", "out", *FLAGS, "--steps", "9999"]
    with started(*words, "--save-every", 9999, stderr=subprocess.PIPE) as process:
        next(line for line in process.stderr if line.startswith("[cpt 2/"))
        process.send_signal(signal.SIGINT)
        assert "--resume" in process.stderr.read()
        assert process.wait() == 130
    assert adapter("cpt", len(json.loads(Path("out/training.json").read_text())["steps"]))


def test_two_processes_train_as_one_does_with_twice_the_batch(train, unsure):
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2", "--master-addr", "127.0.0.1"]
    words = [*launch, "--master-port", free_port(), "-m", "aw_bridge", "train", "world", "--base", unsure]
    words += [*FLAGS, "-o", "two", "--stage", "sft", "--stage", "rl", "--json"]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    report = json.loads(run(*words, env=environment).stdout)
    alone = train(stages=["sft", "rl"], batch_size=4)
    assert [step["loss"] for step in report["steps"][:2]] == pytest.approx([s.loss for s in alone.steps[:2]], rel=0.02)
    assert (report["steps"][2]["groups"], report["steps"][2]["mean_reward"]) == (4, alone.steps[2].mean_reward)
    assert torch.cosine_similarity(change_in_rl(2, "two"), change_in_rl(2), 0) > 0.95
