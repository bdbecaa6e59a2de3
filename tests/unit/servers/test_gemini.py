"""Gemini's requests and replies: reading, translating and routing them."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aw_bridge.evaluation.replay.model_requests import comparable
from aw_bridge_servers.gateway import apis, gemini_translation, translation
from aw_bridge_servers.gateway.routes import FIXED, NOWHERE, Routes

HI = {"role": "user", "parts": [{"text": "Hi"}]}
POLICY = "http://127.0.0.1:1/v1"


def model(*parts):
    return {"role": "model", "parts": list(parts)}


def call(name, **more):
    return {"functionCall": {"name": name, "args": {}} | more}


def result(name, text, **more):
    return {"functionResponse": {"name": name, "response": {"result": text}} | more}


def for_policy(**request):
    return translation.chat_request("gemini", {"model": "m", "contents": [HI]} | request, strict=True)


def joined(*parts):
    chunks = [{"candidates": [{"content": model(part)}]} for part in parts]
    return apis.GEMINI.joined(chunks)["candidates"][0]["content"]["parts"]


def test_a_stream_keeps_thoughts_apart_and_signatures_in_place():
    thoughts = [{"text": text, "thought": True} for text in ("Hm", "m.")]
    parts = joined(*thoughts, {"text": "Do"}, {"text": "ne."}, {"text": "", "thoughtSignature": "c2ln"})
    assert parts == [{"text": "Hmm.", "thought": True}, {"text": "Done.", "thoughtSignature": "c2ln"}]
    assert apis.GEMINI.text({"candidates": [{"content": model(*parts)}]}) == "Done."


def test_arguments_that_come_bit_by_bit_become_one_call():
    bits = [("$.to.name", "stringValue", "Sa"), ("$.to.name", "stringValue", "m"), ("$.sums[0]", "numberValue", 9)]
    pieces = [{"partialArgs": [{"jsonPath": path, kind: value}], "willContinue": True} for path, kind, value in bits]
    parts = joined(*({"functionCall": each} for each in ({"name": "pay", "willContinue": True}, *pieces, {})))
    assert parts == [call("pay", args={"to": {"name": "Sam"}, "sums": [9]})]


def test_an_array_that_broke_off_still_shows_its_calls():
    chunk = json.dumps({"candidates": [{"content": model(call("pay"))}]})
    reply = apis.GEMINI.joined(apis.array_items(f"[{chunk},\r\n{chunk[:30]}"))
    assert (apis.GEMINI.tool_calls(reply), apis.GEMINI.is_whole(reply)) == (["pay {}"], False)


def test_results_answer_calls_by_id_and_otherwise_in_order():
    calls = model(call("a"), call("a"), call("b", id="x"), call("b", id="y"))
    results = [result("b", 4, id="y"), result("a", 1), result("a", 2), result("b", 3, id="x")]
    _, asked, *answers = for_policy(contents=[HI, calls, {"role": "user", "parts": results}])["messages"]
    by_id = {answer["tool_call_id"]: json.loads(answer["content"])["result"] for answer in answers}
    assert [by_id[made["id"]] for made in asked["tool_calls"]] == [1, 2, 3, 4]


@pytest.mark.parametrize(("mode", "choice"), [(None, "auto"), ("AUTO", "auto"), ("NONE", "none"), (2, "required")])
def test_the_model_may_call_tools_unless_it_is_told_otherwise(mode, choice):
    tools, config = [{"functionDeclarations": [{"name": "a"}]}], {"functionCallingConfig": {"mode": mode}}
    assert for_policy(tools=tools, toolConfig=config)["tool_choice"] == choice


def test_settings_schemas_and_images_are_translated():
    tags = {"type": "ARRAY", "items": {"type": 1}, "max_items": "3", "nullable": True}
    schema = {"type": "OBJECT", "properties": {"type": {"type": "STRING"}, "my_tags": tags}, "propertyOrdering": []}
    listed = {"anyOf": [{"type": "array", "items": {"type": "string"}, "maxItems": 3}, {"type": "null"}]}
    converted = {"type": "object", "properties": {"type": {"type": "string"}, "my_tags": listed}}
    assert for_policy(
        contents={"parts": {"inline_data": {"mime_type": "image/png", "data": "a-b_"}}},
        tools={"function_declarations": [{"name": "a", "parameters": schema}, {"name": "b"}]},
        toolConfig={"functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": ["a"]}},
        generationConfig={"temperature": 0, "topK": 4.0, "maxOutputTokens": 9, "responseSchema": schema},
    ) == {
        "model": "m",
        "temperature": 0,
        "top_k": 4,
        "max_tokens": 9,
        "messages": [
            {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:image/png;base64,a+b/"}}]}
        ],
        "tools": [{"type": "function", "function": {"name": "a", "description": "", "parameters": converted}}],
        "tool_choice": {"type": "function", "function": {"name": "a"}},
        "response_format": {"type": "json_schema", "json_schema": {"name": "reply", "schema": converted}},
    }


@pytest.mark.parametrize(
    ("more", "named"),
    [
        ({"cached_content": "c"}, "cachedContent"),
        ({"tools": [{"code_execution": {}}]}, "codeExecution"),
        ({"contents": [{"parts": [{"fileData": {"fileUri": "gs://a"}}]}]}, "fileData"),
        ({"contents": [{"parts": [{"inlineData": {"mimeType": "audio/wav"}}]}]}, "inlineData"),
        ({"generationConfig": {"responseModalities": ["TEXT", "IMAGE"]}}, "responseModalities"),
        ({"contents": "Hi"}, "contents"),
    ],
)
def test_what_would_be_lost_is_named(more, named):
    assert named in gemini_translation.untranslatable({"contents": [HI]} | more)


@pytest.mark.parametrize(
    ("choice", "parts", "ending"),
    [
        ({"message": {"content": "Do", "reasoning": "Hm."}, "finish_reason": "length"}, [{"text": "Do"}], "MAX_TOKENS"),
        ({"message": {"tool_calls": [{"function": {"name": "a", "arguments": ""}}]}}, [call("a")], "STOP"),
        (
            {"message": {"tool_calls": [{"function": {"name": "a", "arguments": "{"}}]}},
            [{"text": ""}],
            "MALFORMED_FUNCTION_CALL",
        ),
    ],
)
def test_a_chat_completion_becomes_a_candidate(choice, parts, ending):
    [candidate] = gemini_translation.reply({"choices": [choice]}, {})["candidates"]
    assert (candidate["content"]["parts"], candidate["finishReason"]) == (parts, ending)


_NAMES = """contents parts role text functionCall functionResponse name id args tools functionDeclarations parameters
type properties items toolConfig functionCallingConfig allowedFunctionNames generationConfig topK systemInstruction
inlineData candidates content partialArgs willContinue""".split()
_VALUES = st.recursive(
    st.sampled_from([None, 1, True, "", "model"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(_NAMES), inner, max_size=4),
)


@settings(max_examples=40)
@given(st.dictionaries(st.sampled_from(_NAMES), _VALUES))
def test_a_body_of_another_shape_is_still_read(odd):
    request = odd | {"contents": [model(odd), {"parts": [odd]}], "tools": [{"functionDeclarations": [odd]}]}
    assert for_policy(**request)["messages"][-1]["role"] in ("user", "tool")
    assert comparable(request) == comparable(json.loads(json.dumps(request)))
    assert isinstance(apis.GEMINI.text(apis.GEMINI.joined([odd, {"candidates": [{"content": model(odd)}]}])), str)


def test_a_replay_ignores_chunks_order_and_ids_but_not_words():
    def request(replies, results, tools):
        declared = [{"functionDeclarations": [{"name": name} for name in tools]}]
        return comparable({"contents": [HI, *replies, {"role": "user", "parts": results}], "tools": declared})

    results = [result("a", 1), result("b", 2)]
    streamed = request([model({"text": "O"}), model({"text": "K"}), model(call("a"), {"text": ""})], results, "ab")
    assert streamed == request([model({"text": "OK"}, call("a", id="x7"))], results[::-1], "ba")
    assert streamed != request([model({"text": "No"}, call("a"))], results, "ab")


@pytest.mark.parametrize(("host", "sent"), [("127.0.0.1:1", "Bearer k-1"), ("127.0.0.1:2", None)])
def test_the_key_becomes_a_bearer_token_only_for_the_host_that_it_was_meant_for(host, sent):
    url = f"http://{host}/v1beta/models/m:generateContent"
    for given_headers in ({"x-aw-bridge-url": f"{url}?key=k-1"}, {"x-aw-bridge-url": url, "x-goog-api-key": "k-1"}):
        to = Routes({}, {}, POLICY).destination("POST", FIXED, "", "", given_headers)
        assert (str(to.url), to.headers.get("authorization")) == (f"{POLICY}/chat/completions", sent)
        assert sent or "k-1" not in str(to)


@pytest.mark.parametrize(
    ("has", "recorded", "gets"),
    [
        ("", "", "OPENAI ANTHROPIC GEMINI"),
        ("OPENAI", "", ""),
        ("GOOGLE", "", "OPENAI ANTHROPIC"),
        ("", "chat", "OPENAI ANTHROPIC"),
        ("OPENAI", "gemini", "GEMINI"),
        ("GEMINI", "gemini", ""),
    ],
)
def test_placeholder_keys_follow_what_the_agent_has_and_what_it_used(has, recorded, gets):
    routes = Routes({f"{has}_API_KEY": "k"}, {}, NOWHERE, recorded_apis=frozenset(recorded.split()))
    assert [name.removesuffix("_API_KEY") for name in routes.variables("") if name.endswith("_KEY")] == gets.split()
