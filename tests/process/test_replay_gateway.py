"""An agent's own model calls, recorded and replayed."""

import json
import sys
from pathlib import Path

import pytest

from aw_bridge_servers.gateway import apis, streams
from tests.support import provider as replies
from tests.support.agents import plain, refund_world
from tests.support.recording import FILE, saved

LOOP = """
def ask():
    body = {"model": "m", "messages": messages, "tools": [{"name": "refund_order"}]}
    return json.loads(send(body))["choices"][0]["message"]
def send(body):
    if "BYPASS" not in sys.argv:
        return post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, authorization="sk-secret-123")
    import http.client
    connection = http.client.HTTPConnection(sys.argv[-1])
    connection.request("POST", "/v1/chat/completions", json.dumps(body))
    return connection.getresponse().read()
messages = [{"role": "system", "content": sys.argv[2]}, {"role": "user", "content": task}]
while (reply := ask()).get("tool_calls"):
    messages += [reply, {"role": "tool", "tool_call_id": "c0", "content": call()}]
"""


@pytest.fixture
def recorded(cli, model_server, provider):
    flags = [*model_server.flags, "--policy-url", provider.url]
    [episode] = cli.json("run", refund_world(), *flags, *plain(LOOP, "Be brief.\nBe kind."))["episodes"]
    provider.seen.clear()
    model_server.requests.clear()
    return saved(episode["id"])


def test_no_model_is_asked_and_a_new_prompt_shows_as_a_diff(cli, model_server, provider, recorded):
    report = cli.json("replay", recorded, *plain(LOOP, "Be brief.\nBe kind."))
    assert (report["as_recorded"], report["episode"]["answer"]) == (True, "Refunded 99 €.")
    assert json.loads(Path(FILE).read_text())["model_calls"][1]["request"]["messages"]["as_before"] == 2
    changed = plain(LOOP, "Be brief.\nBe rude.")
    printed = cli("replay", recorded, *changed, code=3).out
    assert "Model call 1 differs" in printed
    assert '\n-Be kind."\n+Be rude."\n' in printed
    assert provider.seen == []

    cli("replay", recorded, "--live", "-o", "new.json", "--policy-url", provider.url, *model_server.flags, *changed)
    assert cli.json("replay", "new.json", *changed)["as_recorded"]
    assert (len(provider.seen), model_server.requests) == (2, [])


def test_an_agent_that_goes_past_the_gateway_is_refused(cli, provider, recorded):
    address = provider.origin.removeprefix("http://")
    assert "bypassed the gateway" in cli.error("replay", recorded, *plain(LOOP, "Be brief.", "BYPASS", address))
    provider.close()
    assert "bypassed the gateway" in cli.error("replay", recorded, *plain(LOOP, "Be brief.", "BYPASS", address))


def test_other_requests_never_reach_the_provider_and_a_crash_is_named(cli, provider, recorded, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    upload = plain("post(os.environ['OPENAI_BASE_URL'] + '/files', {})")
    assert "provider for /v1/files" in cli.error("replay", recorded, *upload)
    crashed = cli.error("replay", recorded, *plain("import missing"))
    assert crashed.startswith("error: The agent failed before a recorded model call")
    assert ("No module named 'missing'" in crashed, provider.seen) == (True, [])


def test_a_time_limit_that_struck_during_a_model_call_strikes_there_again(cli, recorded):
    data = json.loads(Path(recorded).read_text())
    data["outcome"] = {"passed": False, "status": "truncated", "problems": ["it reached the time limit of 600 s"]}
    data["model_calls"][-1] |= {"status": None, "response": None, "error": "the agent did not wait for the reply"}
    Path(recorded).write_text(json.dumps(data))
    printed = cli("replay", recorded, *plain(LOOP, "Be brief.\nBe kind."), code=1).out
    assert printed.endswith("FAILED, as recorded\n  it reached the time limit of 600 s\n")


def test_another_policy_model_is_really_asked(cli, model_server, provider, recorded):
    flags = ["--live", "--policy-url", provider.url, "--policy-model", "other", *model_server.flags]
    assert not cli.json("replay", recorded, *flags, *plain(LOOP, "Be brief.\nBe kind."))["as_recorded"]
    assert [seen.body["model"] for seen in provider.seen] == ["other"] * 2


def test_a_reasoning_summary_is_streamed_too():
    item = {"type": "reasoning", "id": "r", "summary": [{"type": "summary_text", "text": "Hm."}]}
    events = apis.events(streams.written("responses", {"output": [item]}))
    assert [(e["type"], e["summary_index"], e["delta"]) for e in events if "delta" in e] == [
        ("response.reasoning_summary_text.delta", 0, "Hm.")
    ]


def test_a_real_client_takes_a_replayed_stream_with_no_key(cli, model_server, provider):
    Path("agent.py").write_text(
        "import asyncio, json, sys\nfrom mcp import Client\nfrom openai import OpenAI\n"
        "async def main():\n"
        "    tools = [{'type': 'function', 'function': {'name': 'refund_order'}}]\n"
        "    with OpenAI().chat.completions.stream(model='m', messages=[], tools=tools) as stream:\n"
        "        [call] = stream.get_final_completion().choices[0].message.tool_calls\n"
        "    async with Client(json.load(open(sys.argv[1]))['mcpServers']['shop']['url']) as shop:\n"
        "        await shop.call_tool(call.function.name, json.loads(call.function.arguments))\n"
        "    with OpenAI().responses.stream(model='m', input='Report.') as stream:\n"
        "        print(*(e.delta for e in stream if e.type == 'response.output_text.delta'), file=sys.stderr)\n"
        "asyncio.run(main())"
    )
    agent = ["--", sys.executable, "agent.py", "{config}"]
    [episode] = cli.json("run", refund_world(), *model_server.flags, "--policy-url", provider.url, *agent)["episodes"]
    provider.close()
    report = cli.json("replay", saved(episode["id"]), "--answer", "stderr", *agent)
    assert (report["as_recorded"], report["episode"]["answer"]) == (True, "Refunded 99 €.")


@pytest.mark.parametrize("reply", [(["a", "b"], ""), ([], "Hi\u2028 €.")])
@pytest.mark.parametrize("name", ["chat", "responses", "messages"])
def test_a_reply_written_as_a_stream_is_put_together_as_it_was(name, reply):
    whole, _ = getattr(replies, f"_{name}")(*reply)
    text = streams.written(name, whole)
    joined = apis.api_named(name).joined(apis.events(text))
    assert {key: joined[key] for key in whole} == whole
    assert len(text.splitlines()) == text.count("\n")
