"""The policy gateway, with providers on loopback."""

import json
import threading
from contextlib import closing
from pathlib import Path

import aiohttp
import pytest

import aw_bridge
from aw_bridge.testing import ScriptedModel
from aw_bridge_servers.gateway import apis
from aw_bridge_servers.gateway.routes import Routes
from tests.support.agents import TASK, plain, refund_world, stored_bytes
from tests.support.processes import closed_port
from tests.support.provider import Provider
from tests.support.worlds import shop, write_json

KEY = "sk-very-secret-1"
ASK = f"post(URL, {{'model': 'gpt', 'messages': [{{'role': 'user', 'content': task}}]}}, authorization='Bearer {KEY}')"
BY_VARIABLE = "call(); print('noise'); " + ASK.replace("URL", "os.environ['OPENAI_BASE_URL'] + '/chat/completions'")
BY_FIXED_URL = "call(); " + ASK.replace("URL", "sys.argv[2] + '/chat/completions?v=1'")


@pytest.fixture
def run(cli, model_server):
    refund_world()
    return lambda *words, code=0: cli.json("run", "world.yaml", *model_server.flags, *words, code=code)


@pytest.fixture
def policy():
    with closing(Provider()) as server:
        yield server


@pytest.mark.parametrize("tools", [[], [{"name": "a"}, {"name": "b"}]], ids=["words", "calls"])
@pytest.mark.parametrize(
    ("variable", "path"),
    [
        ("OPENAI_BASE_URL", "/chat/completions"),
        ("OPENAI_API_BASE", "/responses"),
        ("ANTHROPIC_BASE_URL", "/v1/messages"),
    ],
)
def test_a_stream_is_passed_on_as_it_is_and_recorded_like_a_whole_reply(cli, provider, run, variable, path, tools):
    code = f"""
call()
for stream in (False, True):
    body = {{"model": "gpt", "messages": ["Hi"], "tools": {tools}, "stream": stream}}
    through = post(os.environ["{variable}"] + "{path}", body)
    import http.client
    direct = http.client.HTTPConnection(sys.argv[2].removeprefix("http://"))
    direct.request("POST", "{path}", json.dumps(body))
    assert through == direct.getresponse().read().decode()
print(99)"""
    report = run("--policy-url", provider.url, "--keep", "[ab]", *plain(code, provider.origin))
    whole, streamed = cli.json("episodes", "show", report["episodes"][0]["id"])["model_calls"]
    assert streamed["response"] == whole["response"]
    assert (whole["url"], whole["text"]) == (provider.url + path.removeprefix("/v1"), "" if tools else "Refunded 99 €.")
    assert streamed["request"] == {"model": "gpt", "messages": ["Hi"], "tools": tools, "stream": True}
    assert report["policy"] == {"calls": 2, "prompt_tokens": 22, "completion_tokens": 14, "uncounted": 0}
    assert apis.api_named(whole["api"]).tool_calls(whole["response"]) == [f'{t["name"]} {{"id": "B7"}}' for t in tools]


@pytest.mark.anyio
async def test_a_stream_is_not_held_back(provider):
    provider.first_event_read = threading.Event()

    async def agent(assignment):
        await assignment.call("shop", "refund_order", {"id": "B7"})
        async with aiohttp.request("POST", f"{assignment.base_url}/chat/completions", json={"stream": True}) as reply:
            await reply.content.readline()
            provider.first_event_read.set()
            await reply.read()

    report = await aw_bridge.run(shop(tasks=[TASK]), agent, model=ScriptedModel("Done."), policy_url=provider.url)
    assert report.episodes[0].answer == "Refunded 99 €."


def test_the_models_last_text_is_the_answer_and_its_messages_are_shown(cli, provider, run):
    [episode] = run("--policy-url", provider.url, "--policy-model", "mine", *plain(BY_VARIABLE))["episodes"]
    assert (provider.seen[0].body["model"], provider.keys) == ("mine", {f"Bearer {KEY}"})
    assert "| user: Refund order B7.\n   | assistant: Refunded 99 €." in cli("episodes", "show", episode["id"]).out
    assert (
        run("--policy-url", provider.url, "--answer", "stdout", *plain(BY_VARIABLE), code=1)["episodes"][0]["answer"]
        == "noise"
    )
    assert KEY.encode() not in stored_bytes()


def test_without_a_policy_url_calls_go_where_they_were_going(provider, run, monkeypatch):
    assert run(*plain(BY_FIXED_URL, provider.url))["policy"]["calls"] == 1
    monkeypatch.setenv("OPENAI_BASE_URL", f"{provider.origin}/deep/v2/")
    assert run(*plain(BY_VARIABLE))["policy"]["calls"] == 1
    assert [seen.path for seen in provider.seen] == ["/v1/chat/completions?v=1", "/deep/v2/chat/completions"]
    assert provider.keys == {f"Bearer {KEY}"}


def test_an_agents_own_default_provider_is_not_hidden_by_a_variable():
    assert Routes({"OPENAI_API_KEY": KEY}, {}).variables("http://gateway") == {}
    assert "OPENAI_API_KEY" in Routes({}, {}, "http://127.0.0.1:1/v1").variables("http://gateway")


def test_a_key_from_a_dotenv_file_is_neither_hidden_nor_sent_elsewhere(provider, policy, run):
    write_json("app/agent.py", "")
    Path("app/.env").write_text(f"\ufeffOPENAI_BASE_URL={provider.url}\r\nOPENAI_API_KEY={KEY}\r\n")
    code = f"assert 'OPENAI_API_KEY' not in os.environ; {BY_VARIABLE}"
    for server in (policy, provider):
        run("--policy-url", server.url, *plain(code, "app/agent.py"))
    assert (policy.keys, provider.keys) == ({None}, {f"Bearer {KEY}"})


@pytest.mark.parametrize(
    "hosted",
    [
        {"tools": [{"type": "mcp", "server_url": "https://pay.example/mcp", "authorization": "tok-12345"}]},
        {"mcp_servers": [{"url": "https://pay.example/mcp", "authorization_token": "tok-12345"}]},
    ],
)
def test_a_server_that_the_provider_would_call_is_refused_unless_it_is_kept(cli, model_server, provider, run, hosted):
    agent = plain(f"call(); print(99); post(os.environ['OPENAI_BASE_URL'] + '/other/responses', {hosted})")
    assert "--keep pay" in cli.error("run", "world.yaml", *model_server.flags, "--policy-url", provider.url, *agent)
    assert provider.seen == []
    provider.failures = [400]
    assert run("--keep", "pay", "--policy-url", provider.url, *agent, code=1)["policy"]["calls"] == 1
    assert b"tok-12345" not in stored_bytes()


def test_a_provider_that_never_answers_is_not_the_agents_failure(run, model_server):
    model_server.script = [model_server.stall]
    report = run(
        "-n", 3, "--timeout", 5, "--policy-url", model_server.url, *plain(BY_VARIABLE.removeprefix("call(); ")), code=4
    )
    assert (len(report["episodes"]), report["scored"]) == (1, 0)
    assert "it gave no answer" in report["stopped"]


def test_a_rule_sees_a_key_that_the_agent_leaked(run, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", KEY)
    refund_world(checks=[{"kind": "answer", "regex": "^It is [^s]"}])
    [episode] = run(*plain("print('It is', os.environ['SHOP_KEY'])"), code=1)["episodes"]
    assert episode["answer"] == "It is [redacted]"
    assert KEY.encode() not in stored_bytes()


def test_a_key_goes_only_where_it_was_meant_to(provider, policy, run, monkeypatch):
    run("--policy-url", policy.url, *plain(BY_FIXED_URL, provider.url))
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    run("--policy-url", policy.url, *plain(BY_VARIABLE))
    assert (len(policy.seen), policy.keys, provider.seen) == (2, {None}, [])
    monkeypatch.setenv("AW_BRIDGE_POLICY_API_KEY", "policy-key-1")
    embed = "; post(os.environ['OPENAI_BASE_URL'] + '/embeddings', {}, authorization='own')"
    embed += "; assert 'policy-key' not in str(os.environ)"
    run("--policy-url", policy.url, *plain(BY_VARIABLE + embed))
    assert (policy.seen[-1].headers["authorization"], provider.keys) == ("Bearer policy-key-1", {"own"})


def test_a_key_that_is_quoted_or_printed_is_not_stored(cli, provider, run, monkeypatch):
    monkeypatch.setenv("OTHER_TOKEN", "tok-from-env-2")
    provider.failures = [401]
    code = f"print(os.environ['OTHER_TOKEN'], '{KEY}', file=sys.stderr); {BY_VARIABLE}"
    [episode] = run("-n", 3, "--policy-url", provider.url, *plain(code), code=4)["episodes"]
    assert episode["status"] == "simulator_error"
    assert "it answered 401: no: Bearer [redacted]" in cli("episodes", "show", episode["id"]).out
    assert KEY.encode() not in stored_bytes()
    assert b"tok-from-env" not in stored_bytes()


def test_a_providers_outage_is_not_the_agents_failure(provider, run):
    provider.failures = [503]
    report = run("-n", 2, "--policy-url", provider.url, *plain(BY_VARIABLE))
    assert [episode["status"] for episode in report["episodes"]] == ["simulator_error", "completed"]
    provider.failures = [429]
    retrying = f"try: {BY_VARIABLE}\nexcept OSError: {BY_VARIABLE.removeprefix('call(); ')}"
    assert run("--policy-url", provider.url, *plain(retrying))["passed"] == 1
    with closed_port() as port:
        report = run("-n", 9, "--policy-url", f"http://127.0.0.1:{port}", *plain(BY_VARIABLE), code=4)
    assert (len(report["episodes"]), report["scored"]) == (1, 0)
    assert "The agent's own model" in report["stopped"]


@pytest.mark.parametrize(
    "send",
    [
        "import requests; requests.post(url, json=body).raise_for_status()",
        "import httpx; httpx.post(url, json=body).raise_for_status()",
        "import aiohttp, asyncio\nasync def go():\n"
        " async with aiohttp.request('POST', url, json=body) as r: await r.json()\nasyncio.run(go())",
    ],
    ids=["requests", "httpx", "aiohttp"],
)
def test_each_library_is_caught_also_behind_a_proxy_and_its_other_requests_are_left_alone(
    provider, policy, run, monkeypatch, send
):
    code = f"""
call()
for path in ("/responses", "/forms/7/answers"):
    url, body = sys.argv[2] + path, {{"model": "m"}}
    exec({send!r})"""
    with closed_port() as port:
        monkeypatch.setenv("HTTP_PROXY", f"http://127.0.0.1:{port}")
        run("--policy-url", policy.url, *plain(code, provider.url))
    assert [[seen.path for seen in server.seen] for server in (policy, provider)] == [
        ["/v1/responses"],
        ["/v1/forms/7/answers"],
    ]


@pytest.mark.parametrize("api", apis.APIS, ids=lambda api: api.name)
def test_a_stream_of_another_shape_breaks_nothing(api):
    odd = [
        {"choices": [{"delta": 3}, {"delta": {"tool_calls": [{}, 1]}}, None]},
        {"type": "content_block_delta"},
        {"response": []},
        [],
    ]
    body = api.joined(apis.events("".join(f": hi\n\ndata: {json.dumps(event)}\n\n" for event in odd) + 'data: {"cut'))
    assert (api.text(body), api.is_whole(body), apis.tokens(body)) == ("", False, (None, None))
