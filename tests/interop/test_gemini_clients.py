"""Gemini's own client, ADK on top of it, and Node's ways to reach a model."""

import json
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.agents import AGENTS, add_task, refund_world, stored_bytes, tripped, tripwire
from tests.support.gemini import KEY, WORDS, Gemini
from tests.support.processes import FRAMEWORKS
from tests.support.recording import saved

pytestmark = pytest.mark.interop


@pytest.fixture
def google(monkeypatch):
    with closing(Gemini()) as server:
        monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", server.origin)
        monkeypatch.setenv("GEMINI_API_KEY", KEY)
        yield server


@pytest.mark.parametrize(("framework", "manner"), [("genai", "stream"), ("adk", "whole")])
def test_an_agent_on_gemini(cli, model_server, provider, google, monkeypatch, framework, manner):
    tripwire()
    agent = ["--", FRAMEWORKS / "python", AGENTS / "gemini_agents.py", framework, manner, "{task}"]
    cli("clone", "-o", "world.yaml", *agent)
    assert (set(tripped()), google.seen) == ({"started shop"}, [])
    add_task()

    [episode] = cli.json("run", "world.yaml", *model_server.flags, *agent)["episodes"]
    assert (episode["answer"], [seen.headers["x-goog-api-key"] for seen in google.seen]) == (WORDS, [KEY, KEY])
    cli("export", "--format", "chat", "-o", "chat.jsonl")
    roles = [message["role"] for message in json.loads(Path("chat.jsonl").read_text())["messages"]]
    assert roles == ["system", "user", "assistant", "tool", "assistant"]

    monkeypatch.delenv("GEMINI_API_KEY")
    assert cli.json("replay", saved(episode["id"]), *agent)["as_recorded"]
    assert cli.json("run", "world.yaml", *model_server.flags, "--policy-url", provider.url, *agent)["passed"] == 1
    assert (len(google.seen), len(provider.seen), tripped()) == (2, 2, [])
    assert KEY.encode() not in stored_bytes()


def test_nodes_gemini_calls_are_recorded(cli, model_server, google, node):
    refund_world(checks=[{"kind": "answer", "contains": "99"}])
    code = """
const { shop } = JSON.parse(require("fs").readFileSync(process.env.AW_BRIDGE_CONFIG)).mcpServers;
const headers = { "content-type": "application/json", accept: "application/json, text/event-stream" };
fetch(shop.url, { method: "POST", headers, body: '{"jsonrpc": "2.0", "id": 1, "method": "tools/list"}' });
const [url, body] = [process.argv[2], JSON.stringify({ contents: [{ parts: [{ text: "Hi" }] }] })];
const doubled = url.replace("/v1beta", "//v1beta");
fetch(`${url}:streamGenerateContent?alt=sse`, { method: "POST", body }).then((reply) => reply.text());
require("http").request(`${doubled}:generateContent`, { method: "POST" }, (reply) => reply.resume()).end(body);"""
    Path("agent.cjs").write_text(code)
    report = cli.json("run", "world.yaml", *model_server.flags, "--", node, "agent.cjs", google.model_url)
    assert (report["policy"]["calls"], len(google.seen), report["episodes"][0]["answer"]) == (2, 2, WORDS)


@pytest.mark.parametrize(
    ("code", "api"),
    [
        ("fetch(`http://${host}/api/chat`, { method: 'POST', body: '{\"model\": \"m\"}' })", "Ollama's own API"),
        (
            "require('http2').connect(`http://${host}`).request({ ':method': 'POST', ':path': '/model/m/converse' })",
            "Amazon Bedrock",
        ),
        ("new WebSocket(`ws://${host}/v1/realtime?model=m`)", "OpenAI's Realtime API"),
        (
            f"require({json.dumps(str(Path(__file__).with_name('node_modules') / 'undici'))})"
            ".fetch(`http://${host}/v1/chat/completions`, { method: 'POST', body: '{}' })",
            "its model with a `fetch` of its own",
        ),
    ],
    ids=["fetch", "http2", "WebSocket", "undici"],
)
def test_nodes_unrouted_calls_stop_a_run_with_a_policy(cli, model_server, provider, google, node, code, api):
    Path("agent.cjs").write_text(f"const host = '127.0.0.1:{google.server_port}'; {code}")
    flags = [*model_server.flags, "--policy-url", provider.url]
    assert f"before it called {api} (" in cli.error("run", refund_world(), *flags, "--", node, "agent.cjs")
    assert google.seen == provider.seen == []
