"""`model check` and `model serve`."""

import os
import shlex
from pathlib import Path

import pytest

from aw_bridge.engine.domain.agentworld import MODEL_NAME
from tests.support.model_server import MODEL, Raw, completion
from tests.support.processes import AW_BRIDGE, closed_port, run
from tests.support.worlds import shop, write_json

RED = '{"colour": "red"}'


def trouble(cli, *flags, code=4):
    report = cli.json("model", "check", *flags, code=code)
    assert report["ok"] is (code == 0)
    return " | ".join(finding["detail"] for finding in report["findings"] if finding["level"] != "ok")


def test_a_sound_endpoint(cli, model_server):
    model_server.models.body["data"][0]["id"] = MODEL_NAME
    model_server.script = [completion("Red", reasoning="Let me think."), RED]
    assert trouble(cli, "--base-url", model_server.url, code=0) == ""


def test_a_trained_world_model_may_answer_a_question_with_nothing(cli, model_server):
    write_json("mine/world_model.json", {"prompt": "compact"})
    model_server.models.body["data"][0]["id"] = "mine"
    model_server.script = [completion(""), RED]
    assert cli.json("model", "check", "--model", "mine", "--base-url", model_server.url)["ok"]


def test_unreachable(cli):
    with closed_port() as port:
        assert "unreachable" in trouble(cli, "--base-url", f"http://127.0.0.1:{port}")


def test_wrong_model_name(cli, model_server):
    assert f"wrong model name: 'test-modle' is not served. Did you mean '{MODEL}'?" in trouble(
        cli, "--model", "test-modle", "--base-url", model_server.url
    )


@pytest.mark.parametrize("reply", ["<think>hm</think>Red", "hm</think>Red"])
def test_no_reasoning_parser(cli, model_server, reply):
    model_server.script = [reply, RED]
    assert "--reasoning-parser qwen3" in trouble(cli, *model_server.flags)


def test_context_too_short(cli, model_server):
    model_server.script = ["Red", RED] * 2
    world = write_json("world.json", shop(state={"notes": "fact " * 30_000}))
    assert "context too short: 65,536 tokens" in trouble(cli, world, *model_server.flags)
    model_server.models.body["data"][0]["max_model_len"] = 2048
    assert "context too short: 2,048 tokens" in trouble(cli, *model_server.flags)


def test_a_wrong_key_a_wrong_path_and_an_ignored_schema(cli, model_server):
    model_server.script = ["Red", "Red, I say"]
    assert "response_format was ignored" in trouble(cli, *model_server.flags, code=0)
    assert "Should it end in /v1?" in trouble(cli, "--model", MODEL, "--base-url", f"{model_server.url}/more")
    model_server.models = Raw(401)
    assert "AW_BRIDGE_API_KEY" in trouble(cli, *model_server.flags)


def test_vllm_gets_the_flags_that_qwen_agentworld_needs(cli):
    assert shlex.split(cli("model", "serve", "--dry-run").out) == [
        *("vllm", "serve", MODEL_NAME, "--host", "127.0.0.1", "--port", "8000", "--enable-prompt-tokens-details"),
        *("--max-model-len", "262144", "--reasoning-parser", "qwen3", "--language-model-only"),
        *("--tensor-parallel-size", "4", "--trust-remote-code"),
    ]
    changed = cli("model", "serve", "--dry-run", "--", "-tp", "8", "--max_model_len=65536").out
    assert changed.endswith("qwen3 --language-model-only --trust-remote-code -tp 8 --max_model_len=65536\n")
    assert "--trust-remote-code" not in cli("model", "serve", "--dry-run", "--model", "stranger/AgentWorld").out


def test_vllm_is_started_with_the_key_out_of_sight(monkeypatch):
    Path("vllm").write_text('#!/bin/sh\necho "$@" "$VLLM_API_KEY"')
    Path("vllm").chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path.cwd()}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("VLLM_API_KEY", "left over")
    monkeypatch.setenv("AW_BRIDGE_API_KEY", "KEY-1")
    done = run(*AW_BRIDGE, "model", "serve", "--model", "org/other", "--port", 8123)
    assert done.stdout == "serve org/other --host 127.0.0.1 --port 8123 --enable-prompt-tokens-details KEY-1\n"
    assert "KEY-1" not in done.stderr

    Path("vllm").write_text("#!/no/such/python")
    broken = run(*AW_BRIDGE, "model", "serve", "--model", "org/other", check=False)
    assert (broken.returncode, broken.stderr.endswith("vllm: No such file or directory.\n")) == (2, True)
