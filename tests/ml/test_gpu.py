"""Training and the embedded server on a CUDA GPU, with tiny models. Without a GPU, all of this is skipped."""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
import pytest
import torch
import transformers
from safetensors.torch import load_file

from tests.support import policy
from tests.support.agents import plain
from tests.support.lessons import record_refunds
from tests.support.processes import AW_BRIDGE, free_port, listening, run
from tests.support.real import shop_world
from tests.support.worlds import write_json

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")

SIZES = {"hidden_size": 64, "num_hidden_layers": 4, "num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 32}
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 64}
EXPERTS |= {"shared_expert_intermediate_size": 64, "linear_num_key_heads": 2, "linear_num_value_heads": 4}
MODELS = {
    "qwen3-bfloat16": ("qwen3", {"intermediate_size": 128}, torch.bfloat16),
    "llama-float16": ("llama", {"intermediate_size": 128}, torch.float16),
    "llama-float32": ("llama", {"intermediate_size": 128}, torch.float32),
    "qwen3.5-moe-bfloat16": ("qwen3_5_moe_text", EXPERTS, torch.bfloat16),  # linear attention and experts
}
LARGEST_GAP = 0.05
VARIED = "def varied(evidence):\n    return sum(map(ord, evidence.answer or '')) % 97 / 97\n"


@pytest.fixture(scope="module", params=MODELS)
def model(request, tiny_policy, tmp_path_factory):
    """The folder of a model with random weights."""
    family, sizes, dtype = MODELS[request.param]
    torch.manual_seed(0)
    folder, tokenizer = tmp_path_factory.mktemp("model"), transformers.AutoTokenizer.from_pretrained(tiny_policy)
    size = len(tokenizer) + 1  # beside a Qwen config, the tokenizer is loaded with one more special token
    tokens = {"vocab_size": size, "eos_token_id": tokenizer.eos_token_id, "bos_token_id": None}
    config = transformers.AutoConfig.for_model(family, max_position_embeddings=8192, **SIZES, **sizes, **tokens)
    made = transformers.AutoModelForCausalLM.from_config(config)
    # A reply that never ends earns nothing, and equal rewards would move no weight.
    made.get_input_embeddings().weight.data += 0.1
    made.lm_head.weight.data[tokenizer.eos_token_id] = 0.1
    made.to(dtype).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def reported(*command):
    return json.loads(run(*command, env=os.environ | {"NCCL_SOCKET_IFNAME": "lo"}).stdout)


def adapter(checkpoint):
    """The adapter's weights in one row, after checking that they were trained on the GPU."""
    assert "cuda" in torch.load(next(Path(checkpoint).glob("rng_state*.pth")), weights_only=False)
    tensors = load_file(Path(checkpoint, "adapter_model.safetensors"))
    weights = torch.cat([tensor.float().flatten() for name, tensor in sorted(tensors.items()) if "lora_B" in name])
    assert weights.isfinite().all()
    assert weights.any()
    return weights


def test_train_agent_and_resume(model, model_server):
    Path("checks.py").write_text(VARIED)
    task = {"id": "t", "prompt": "Hi", "checks": [{"kind": "python", "function": "checks.py:varied"}]}
    write_json("world.yaml", policy.world() | {"tasks": [task]})
    words = [*AW_BRIDGE, "train", "agent", "world.yaml", "--policy", model, "-o", "out", *model_server.flags, "--json"]
    words += ["--seed", 1, "--groups", 1, "--group-size", 6, "--max-tokens", 40, "--save-every", 1]
    reported(*words, "--steps", 1, *plain(policy.LOOP))
    steps = reported(*words, "--steps", 2, "--resume", *plain(policy.LOOP))["steps"]
    print(steps)
    assert [(step["scored"], step["logprob_gap"] < LARGEST_GAP) for step in steps] == [(6, True)] * 2
    assert not adapter("out/checkpoint-1").equal(adapter("out/checkpoint-2"))
    assert Path("out/model.safetensors").exists()


def test_a_policy_in_bfloat16_learns_which_tool_to_call(tiny_policy, model_server):
    transformers.AutoModelForCausalLM.from_pretrained(tiny_policy, dtype=torch.bfloat16).save_pretrained("policy")
    transformers.AutoTokenizer.from_pretrained(tiny_policy).save_pretrained("policy")
    write_json("world.yaml", policy.world(5))
    model_server.script = [policy.RESULT] * 999
    words = [*AW_BRIDGE, "train", "agent", "world.yaml", "--policy", "policy", "-o", "out", *model_server.flags]
    words += ["--seed", 1, "--groups", 1, "--group-size", 8, "--max-tokens", 40, "--learning-rate", 5e-4]
    report = reported(*words, "--steps", 10, "--eval-n", 12, "--json", *plain(policy.LOOP))
    print(report["evaluations"], [step["logprob_gap"] for step in report["steps"]])
    assert report["evaluations"][0]["pass_rate"] < 0.8 < report["evaluations"][-1]["pass_rate"]
    adapter("out/checkpoint-10")


@pytest.mark.parametrize("launcher", ["python", "accelerate", "torchrun"])
def test_train_world_and_resume(model, launcher):
    record_refunds()
    example = {"tool": "refund_order", "arguments": {"id": "A1"}, "observation": "Done.", "given": []}
    world = json.loads(Path(shop_world()).read_text())
    world["servers"]["shop"]["examples"] = [example]
    write_json("world.yaml", world)
    launch = {
        "python": [],
        "accelerate": ["-m", "accelerate.commands.launch", "--num_processes", 1, "--mixed_precision", "bf16"],
        # This starts a process group on NCCL and wraps the model, as several GPUs would.
        "torchrun": ["-m", "torch.distributed.run", "--master-addr", "127.0.0.1", "--master-port", free_port()],
    }[launcher]
    words = [sys.executable, *launch, "-m", "aw_bridge", "train", "world", "--base", model, "-o", "out", "--json"]
    words += ["--batch-size", 2, "--group-size", 8, "--learning-rate", 3e-3, "--seed", 1, "--sample", 2]
    words += ["--save-every", 1]
    reported(*words, "--steps", 2)
    report = reported(*words, "--steps", 3, "--stage", "rl", "--resume")
    print(report["steps"])
    assert report["finished"] == {"cpt": 2, "sft": 2, "rl": 3}
    assert max(step["logprob_gap"] for step in report["steps"] if step["stage"] == "rl") < LARGEST_GAP
    ends = [adapter(f"out/{stage}/checkpoint-{step}") for stage, step in [("cpt", 2), ("sft", 2), ("rl", 2), ("rl", 3)]]
    assert len({tuple(weights.tolist()) for weights in ends}) == 4


def test_the_embedded_server(model):
    with listening(*AW_BRIDGE, "model", "serve", "--model", f"local:{model}", "--port", 0) as server:

        def ask(text, **fields):
            body = {"model": str(model), "messages": [{"role": "user", "content": text}], "max_tokens": 20, **fields}
            return httpx2.post(f"{server.url}/v1/chat/completions", json=body, timeout=200).raise_for_status().json()

        def sample(seed):
            return ask(policy.PROMPT * (seed % 3 + 1), seed=seed, logprobs=True, return_token_ids=True)

        with ThreadPoolExecutor(8) as pool:
            replies = list(pool.map(sample, range(8)))
        for reply in replies:
            [choice] = reply["choices"]
            on_a_cpu = policy.logprobs_of(model, reply["prompt_token_ids"] + choice["token_ids"])
            given = [token["logprob"] for token in choice["logprobs"]["content"]]
            assert given == pytest.approx(on_a_cpu[-len(given) :], abs=0.1)
        form = {"type": "json_schema", "json_schema": {"name": "x", "schema": {"enum": ["B7"]}}}
        [choice] = ask("Hi", response_format=form, top_p=0.9, top_k=20)["choices"]
        assert json.loads(choice["message"]["content"]) == "B7"
