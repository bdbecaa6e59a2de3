"""The embedded model: a real one, the smallest there is."""

import json
import os
import re
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

import anyio
import httpx2
import jsonschema
import psutil
import pytest
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from mcp import Client
from openai import OpenAI

import aw_bridge
from aw_bridge.testing import ScriptedModel
from aw_bridge_servers.embedded import tools as tool_text
from aw_bridge_servers.embedded.discovery import LocalModel
from tests.support.processes import AW_BRIDGE, ROOT, entry_parameters, eventually, listening, run
from tests.support.worlds import ORDER_SCHEMA, shop, write_json

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(autouse=True)
def shared_processes(monkeypatch, tmp_path):
    """The pids of the shared processes that this test started. They end with it."""
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # other tests run beside this one

    def pids():
        return [json.loads(path.read_text())["pid"] for path in (tmp_path / "home").glob("*.json")]

    yield pids
    for pid in pids():
        with suppress(psutil.NoSuchProcess):
            psutil.Process(pid).kill()


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_one_process_starts_on_demand_outlives_its_servers_and_exits_when_idle(cli, shared_processes, monkeypatch):
    monkeypatch.setenv("AW_BRIDGE_IDLE_SECONDS", "20")
    write_json("world.yaml", shop())
    write_json("mcp.json", {"mcpServers": {"shop": {"command": "never-started"}}})
    cli("swap", "mcp.json", "-o", "sim.json", "--model", f"local:{NAME}", "--seed", 1, "--episode", "one")
    assert shared_processes() == []

    async def look_up():
        async with Client(entry_parameters("sim.json", "shop")) as client:
            result = await client.call_tool("get_order", {"id": "B7"})
        jsonschema.validate(result.structured_content, ORDER_SCHEMA)

    async def twice_at_once():
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(look_up)
            tasks.start_soon(look_up)

    anyio.run(twice_at_once)
    [pid] = shared_processes()
    first, second = (step["usage"] for step in cli.json("episodes", "show", "one")["steps"])
    assert second["cached_tokens"] > 0.8 * first["prompt_tokens"] > 0

    local = LocalModel.named(f"local:{NAME}")
    assert b"\r" not in local.file(".log").read_bytes()
    assert httpx2.get(f"{local.address().base_url}/models").status_code == 401
    eventually(lambda: is_gone(pid), 120)
    assert shared_processes() == []


@pytest.mark.anyio
async def test_a_shared_process_that_died_is_replaced(shared_processes):
    async with aw_bridge.open_world(shop(), model=f"local:{NAME}") as world:
        episode = await world.start(seed=1)
        await episode.call("shop", "get_order", {"id": "B7"})
        [pid] = shared_processes()
        os.kill(pid, 9)
        assert (await episode.call("shop", "get_order", {"id": "B7"})).source == "model"
    assert shared_processes() != [pid]


def test_a_model_that_cannot_be_loaded_is_named(cli):
    write_json("weights/config.json", {})
    assert "can't be loaded" in cli("model", "check", "--model", "local:weights", code=4).out


def test_new_weights_in_a_folder_are_another_model():
    write_json("weights/config.json", {})
    Path("weights/model.safetensors").write_bytes(b"old")
    before = LocalModel.named("local:weights")
    assert LocalModel.named("local:./weights/") == before
    Path("weights/model.safetensors").write_bytes(b"newer")
    assert LocalModel.named("local:weights").identity != before.identity


def test_model_serve_speaks_vllms_api(cli):
    with listening(*AW_BRIDGE, "model", "serve", "--model", f"local:{NAME}", "--port", 0) as server:

        def ask(text, **fields):
            body = {"model": NAME, "messages": [{"role": "user", "content": text}], "max_tokens": 12, **fields}
            return httpx2.post(f"{server.url}/v1/chat/completions", json=body, timeout=200)

        def said(response):
            return response.json()["choices"][0]["message"]["content"]

        assert cli.json("model", "check", "--model", NAME, "--base-url", server.url)["ok"]

        question = "What is the capital of France?"
        fresh, again = ask(question, temperature=0), ask(question, temperature=0)
        assert "Paris" in said(fresh)
        assert said(again) == said(fresh)
        usage = again.json()["usage"]
        assert usage["prompt_tokens_details"]["cached_tokens"] == usage["prompt_tokens"] - 1
        assert said(ask(question, temperature=0, stop=["Paris"])) == said(fresh).partition("Paris")[0]

        ask("Tell a story.", max_tokens=1)
        stories = [ask("Tell a story.", seed=seed, temperature=1.5) for seed in (1, 1, 2)]
        assert said(stories[0]) == said(stories[1]) != said(stories[2])
        assert stories[0].json()["choices"][0]["finish_reason"] == "length"

        def held_to(schema):
            return ask(
                question, response_format={"type": "json_schema", "json_schema": {"name": "x", "schema": schema}}
            )

        assert json.loads(said(held_to({"$ref": "#/$defs/a", "$defs": {"a": {"enum": ["Oslo"]}}}))) == "Oslo"
        for response, status, cause in [
            (held_to({"$ref": "#/nowhere"}), 400, "not supported"),
            (ask("word " * 9000), 400, "maximum context length is 8192 tokens"),
            (ask(question, n=2), 400, "support n"),
            (ask(question, model="other"), 404, "not served"),
        ]:
            assert (response.status_code, cause in response.text) == (status, True), response.text


def test_create_agent_runs_on_the_embedded_model_through_the_gateway(cli):
    agent = ["--", sys.executable, ROOT / "examples" / "refunds" / "llm_agent.py", "Say hello."]
    cli("clone", "-o", "world.yaml", *agent)
    with listening(*AW_BRIDGE, "model", "serve", "--model", f"local:{NAME}", "--port", 0) as server:
        tools = [{"type": "function", "function": {"name": "pay", "parameters": {"const": {"cents": 5}}}}]
        with OpenAI(base_url=f"{server.url}/v1", api_key="none") as client:
            asked = {"model": NAME, "messages": [{"role": "user", "content": "Pay."}], "tool_choice": "required"}
            [chunk] = client.chat.completions.create(**asked, tools=tools, stream=True)
        assert chunk.choices[0].delta.tool_calls[0].function.to_dict() == {"name": "pay", "arguments": '{"cents": 5}'}

        async def briefly(assignment):
            await assignment.call("shop", "no_such_tool")
            async with httpx2.AsyncClient(timeout=200) as http:  # the default one is never closed
                reach = {"api_key": "none", "base_url": assignment.base_url, "http_async_client": http}
                model = ChatOpenAI(model="gpt-5-mini", max_tokens=8, **reach)
                await create_agent(model).ainvoke({"messages": "Say hello."})

        policy = {"policy_url": server.url, "policy_model": NAME}
        report = anyio.run(partial(aw_bridge.run, "world.yaml", briefly, model=ScriptedModel(), **policy))
    [call] = cli.json("episodes", "show", report.episodes[0].id)["model_calls"]
    assert call["request"]["messages"] == [{"role": "user", "content": "Say hello."}]
    assert (call["text"].strip(), report.policy.completion_tokens > 0) == (report.episodes[0].answer, True)


@pytest.mark.parametrize(
    ("reply", "words", "names"),
    [
        ('Now. <tool_call>[{"name": "a", "arguments": {}}, {"name": "b"}]</tool_call>', "Now.", ["a", "b"]),
        ('<tool_call>{"name": "a"}</tool_call>\n<tool_call>{"name": "b"}', "", ["a", "b"]),
        ('{"name": "Sam"}', '{"name": "Sam"}', []),
        ("<tool_call>[{broken", "<tool_call>[{broken", []),
    ],
)
def test_tool_calls_are_read_from_text_and_written_back(reply, words, names):
    text, calls = tool_text.read(reply)
    assert (text, [call["function"]["name"] for call in calls]) == (words, names)
    assert [call["function"] for call in tool_text.read(tool_text.as_text(calls))[1]] == [c["function"] for c in calls]


def test_the_demo(monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    example = ROOT / "examples" / "refunds"
    assert "aw_bridge" not in (example / "agent.py").read_text()
    done = run("sh", example / "demo.sh", "demo")
    assert "small stand-in" in done.stderr
    assert not Path("demo/shop.py").exists()
    assert "@learnt\ndef refund_order(order_id):" in done.stdout
    assert re.search(r"(?m)^all +\d+ +\d+ \((9\d|100)%\) .* -$", done.stdout)
    assert '1. shop: get_order {"order_id": "B7"}\n   [source: program' in done.stdout
    assert "lost_reply  refund_order" in done.stdout
    assert "It had the model invent customers sam@example.com" in done.stdout
    assert "FAILED, as recorded" in done.stdout
    assert done.stdout.splitlines()[-2] == "FAILED on the real servers, as recorded"
