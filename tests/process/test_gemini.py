"""Gemini's calls through the gateway, and the model APIs that it can't route."""

import json
from contextlib import closing
from pathlib import Path

import aiohttp
import pytest

import aw_bridge
from aw_bridge.testing import ScriptedModel
from aw_bridge.util.errors import InputError
from tests.support.agents import TASK, plain, refund_world, stored_bytes
from tests.support.gemini import KEY, OVERLOADED, WORDS, WRONG_KEY, Gemini
from tests.support.recording import saved
from tests.support.worlds import shop

WHOLE, EVENTS, ARRAY = ":generateContent?", ":streamGenerateContent?alt=sse&", ":streamGenerateContent?"
LOOP = f"""
contents = [{{"role": "user", "parts": [{{"text": task}}]}}]
tools = [{{"functionDeclarations": [{{"name": "refund_order", "parameters": {{"type": "OBJECT"}}}}]}}]
body = {{"contents": contents, "tools": tools, "system_instruction": {{"parts": {{"text": "Be brief."}}}}}}
while True:
    text = post(sys.argv[2] + "key={KEY}", body | json.loads(sys.argv[3]))
    if "alt=sse" in sys.argv[2]:
        chunks = [json.loads(event.removeprefix("data: ")) for event in text.strip().split("\\r\\n\\r\\n")]
    else:
        chunks = json.loads(text) if "stream" in sys.argv[2] else [json.loads(text)]
    contents += [chunk["candidates"][0]["content"] for chunk in chunks]
    if not (made := contents[-1]["parts"][-1].get("functionCall")):
        break
    Path("called").touch()
    result = {{"name": made["name"], "response": {{"result": call()}}}}
    contents.append({{"role": "user", "parts": [{{"functionResponse": result}}]}})
"""
BEDROCK = """
import boto3
call(); print(99)
keys = {"aws_access_key_id": "dummy", "aws_secret_access_key": "dummy"}
client = boto3.client("bedrock-runtime", "us-east-1", endpoint_url=sys.argv[2], **keys)
client.converse(modelId="anthropic.claude-v2:1", messages=[{"role": "user", "content": [{"text": task}]}])
"""


@pytest.fixture
def google():
    with closing(Gemini()) as server:
        yield server


@pytest.fixture
def agent(google):
    return lambda method=WHOLE, **more: plain(LOOP, google.model_url + method, json.dumps(more))


@pytest.fixture
def command(model_server):
    return ["run", refund_world(), *model_server.flags]


@pytest.mark.parametrize("method", [WHOLE, EVENTS, ARRAY])
def test_a_call_is_recorded_and_replayed(cli, command, google, agent, method):
    report = cli.json(*command, *agent(method))
    [episode] = report["episodes"]
    assert report["policy"] == {"calls": 2, "prompt_tokens": 22, "completion_tokens": 14, "uncounted": 0}
    assert (episode["answer"], google.seen[0].path) == (WORDS, f"/v1beta/models/gemini-test{method}key={KEY}")
    assert google.seen[0].body.keys() == {"contents", "tools", "system_instruction"}
    shown = cli("episodes", "show", episode["id"]).out
    for line in ("gemini-test", "system: Be brief.", "assistant: Let me see."):
        assert line in shown

    file = saved(episode["id"])
    assert cli.json("replay", file, *agent(method))["as_recorded"]
    other_model = plain(LOOP, f"{google.model_url}-pro{method}", "{}")
    assert '+  "model": "gemini-test-pro"' in cli("replay", file, *other_model, code=3).out
    assert len(google.seen) == 2
    assert KEY.encode() not in stored_bytes() + Path(file).read_bytes()


def test_an_export_has_the_conversation_with_each_result_under_its_call(cli, command, agent):
    cli(*command, *agent(EVENTS))
    cli("export", "--format", "chat", "-o", "chat.jsonl")
    system, user, asked, result, answer = json.loads(Path("chat.jsonl").read_text())["messages"]
    assert [each["content"] for each in (system, user, asked, answer)] == [
        *("Be brief.", TASK["prompt"], "Let me see.", WORDS)
    ]
    assert result["tool_call_id"] == asked["tool_calls"][0]["id"]


def test_vertex_has_the_model_deeper_in_its_path_where_policy_model_replaces_it(cli, command, google):
    path = "/v1/projects/p/locations/global/publishers/google/models/{}:generateContent"
    cli(*command, "--policy-model", "other", *plain(LOOP, google.origin + path.format("m") + "?", "{}"))
    assert google.seen[0].path == f"{path.format('other')}?key={KEY}"
    assert "model" not in google.seen[0].body


@pytest.mark.parametrize("method", [WHOLE, EVENTS, ARRAY])
def test_the_policy_gets_a_chat_completion_and_no_key(cli, command, google, provider, agent, method):
    report = cli.json(*command, "--policy-url", provider.url, "--policy-model", "mine", *agent(method))
    assert (report["episodes"][0]["answer"], report["policy"]["prompt_tokens"], google.seen) == (WORDS, 22, [])
    path, _, body = provider.seen[-1]
    assert (path, body["model"], body["messages"][-1]["tool_call_id"]) == ("/v1/chat/completions", "mine", "c0")
    assert KEY not in str(provider.seen)


def test_what_the_policy_cannot_take_stops_the_run(cli, command, google, provider, agent):
    error = cli.error(*command, "--policy-url", provider.url, *agent(tools=[{"googleSearch": {}}]))
    assert "Google's own tool `googleSearch`" in error
    assert google.seen == provider.seen == []


@pytest.mark.parametrize("method", [WHOLE, EVENTS, ARRAY])
def test_an_outage_is_not_the_agents_failure(cli, command, google, agent, method):
    google.failures = [OVERLOADED]
    failed, passed = cli.json(*command, "-n", 2, *agent(method))["episodes"]
    assert (failed["status"], passed["status"]) == ("simulator_error", "completed")
    assert "The model is overloaded" in failed["error"]


def test_a_wrong_key_ends_the_run_although_gemini_answers_400(cli, command, google, agent):
    google.failures = [WRONG_KEY]
    report = cli.json(*command, "-n", 3, *agent(), code=4)
    assert len(report["episodes"]) == 1
    assert "it answered 400: [redacted] is not valid" in report["stopped"]


def test_the_policys_failure_is_an_outage_too(cli, command, provider, agent):
    for status in (503, 307):
        provider.failures = [status]
        [episode] = cli.json(*command, "--policy-url", provider.url, *agent(), code=4)["episodes"]
        assert f"it answered {status}" in episode["error"]


@pytest.mark.parametrize(
    "more",
    [{"tools": [{"functionDeclarations": [{"name": "wire_money"}]}]}, {"tools": [], "cachedContent": "wire_money"}],
    ids=["declared", "cached"],
)
def test_a_reply_that_calls_a_real_tool_never_reaches_the_agent(cli, command, agent, more):
    assert "--keep wire_money" in cli.error(*command, *agent(ARRAY, **more))
    assert not Path("called").exists()


def test_a_server_that_google_would_call_is_refused(cli, command, google, agent):
    server = {"name": "pay", "streamableHttpTransport": {"url": "https://pay.example/mcp"}}
    assert "--keep pay" in cli.error(*command, *agent(tools=[{"mcpServers": [server]}]))
    assert google.seen == []


def test_bedrock_is_reached_unless_there_is_a_policy_or_a_replay(cli, command, google, provider, monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    bedrock = plain(BEDROCK, google.origin)
    [episode] = cli.json(*command, *bedrock)["episodes"]
    assert [seen.path for seen in google.seen] == ["/model/anthropic.claude-v2%3A1/converse"]
    assert "before it called Amazon Bedrock" in cli.error(*command, "--policy-url", provider.url, *bedrock)
    assert "--live" in cli.error("replay", saved(episode["id"]), *bedrock)
    assert len(google.seen) == 1


def test_a_websocket_to_a_model_is_stopped(cli, command, google, provider):
    url = f"ws://127.0.0.1:{google.server_port}/ws/google.ai.GenerativeService.BidiGenerateContent?key={KEY}"
    live = plain("from websockets.sync.client import connect; connect(sys.argv[2])", url)
    error = cli.error(*command, "--policy-url", provider.url, *live)
    assert "Gemini's Live API" in error
    assert KEY not in error


@pytest.mark.anyio
async def test_an_agent_in_this_process_is_stopped_too(provider):
    async def agent(assignment):
        async with aiohttp.ClientSession() as http:
            await http.post(f"{assignment.base_url}/completions", json={"prompt": "Hi"})

    with pytest.raises(InputError, match="the legacy Completions API"):
        await aw_bridge.run(shop(tasks=[TASK]), agent, model=ScriptedModel("Done."), policy_url=provider.url)
    assert provider.seen == []
