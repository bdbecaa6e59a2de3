"""Each format that `import` reads gives the same conversation."""

import json
import re
import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

from aw_bridge.engine.extension.plugins import installed_plugins
from aw_bridge.recording.inferred_tools import is_inferred
from tests.support.processes import ROOT
from tests.support.traces import called, opened, reply, span, steps, stored, tool_span, tools, user, write_lines

ASK, ARGUMENTS, RESULT, ANSWER = "Where is B7?", {"id": "B7"}, '{"id":"B7",  "total": 9.50}\r\n', "On its way."
EXPECTED = [("user", ASK), ("get_order", ARGUMENTS, RESULT), ("assistant", ANSWER)]
ID, TEXT = "call_0123456789abcdefghij", json.dumps(ARGUMENTS)
SCHEMA = {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]}
FUNCTION = {"name": "get_order", "description": "Look up.", "parameters": SCHEMA}
TOOLS = [{"type": "function", "function": FUNCTION}]
CHAT = [
    {"role": "system", "content": "Be brief."},
    user(ASK),
    *called("get_order", ARGUMENTS, RESULT, ID),
    reply(ANSWER),
]
USE = {"type": "tool_use", "id": ID, "name": "get_order", "input": ARGUMENTS}
BLOCKS = [
    user([{"type": "text", "text": ASK}]),
    reply([{"type": "thinking", "thinking": "Hm."}, USE]),
    user([{"type": "tool_result", "tool_use_id": ID, "content": [{"type": "text", "text": RESULT}]}]),
    reply([{"type": "text", "text": ANSWER}]),
]


def at(second):
    return f"2023-11-14T22:13:{20 + second}Z"


def chat_log():
    for size in (2, 4):
        response = {"id": f"chatcmpl-{size}", "choices": [{"message": CHAT[size]}]}
        yield {"request": {"model": "m", "messages": CHAT[:size], "tools": TOOLS}, "response": response}


def responses_log():
    call = {"type": "function_call", "id": "fc_1", "call_id": "c1", "name": "get_order", "arguments": TEXT}
    request = {"model": "m", "input": ASK, "tools": [{"type": "function"} | FUNCTION]}
    yield {"request": request, "response": {"id": "resp_1", "output": [{"type": "reasoning", "summary": []}, call]}}
    output = {"type": "function_call_output", "call_id": "c1", "output": RESULT}
    message = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": ANSWER}]}
    request = {"model": "m", "input": [output], "previous_response_id": "resp_1"}
    yield {"request": request, "response": {"id": "resp_2", "output": [message]}}


def anthropic_log():
    for size in (1, 3):
        request = {"system": "Hi", "messages": BLOCKS[:size], "tools": [{"name": "get_order", "input_schema": SCHEMA}]}
        yield {"request": request, "response": {"id": f"msg_{size}", "type": "message"} | BLOCKS[size]}


def gen_ai():
    call = {"type": "tool_call", "id": ID, "name": "get_order", "arguments": ARGUMENTS}
    asked = {"role": "user", "parts": [{"type": "text", "content": ASK}]}
    answered = {"role": "assistant", "parts": [{"type": "text", "content": ANSWER}]}
    shown = {"role": "tool", "parts": [{"type": "tool_call_response", "id": ID, "response": RESULT}]}

    def model(given, output, operation="chat"):
        fields = {"input.messages": given, "output.messages": [output], "tool.definitions": TOOLS}
        return {"gen_ai.operation.name": operation} | {f"gen_ai.{k}": json.dumps(v) for k, v in fields.items()}

    # One real tracer logs the id of the Responses API's item in the history.
    again = {"role": "assistant", "parts": [call | {"id": "fc_0123456789abcdefghij"}]}
    return [
        span("b", model([asked], {"role": "assistant", "parts": [call]}), 0, parent="a"),
        tool_span("c", "get_order", ARGUMENTS, RESULT, 2, parent="a"),
        span("d", model([asked, again, shown], answered), 4, parent="a"),
        span("a", model([asked], answered, "invoke_agent"), 0, 6),
    ]


def otlp_spans():
    return [
        {"traceId": "t1", "spanId": each["span_id"], "parentSpanId": each["parent_span_id"] or "", "name": "x"}
        | {"startTimeUnixNano": str(each["start_time"]), "endTimeUnixNano": str(each["end_time"])}
        | {"attributes": [{"key": k, "value": {"stringValue": v}} for k, v in each["attributes"].items()]}
        for each in gen_ai()
    ]


def jaeger():
    spans = [
        {"traceID": "t1", "spanID": each["span_id"], "operationName": "x", "startTime": each["start_time"] // 1000}
        | {"duration": (each["end_time"] - each["start_time"]) // 1000}
        | {"tags": [{"key": k, "type": "string", "value": v} for k, v in each["attributes"].items()]}
        for each in gen_ai()
    ]
    return [{"data": [{"traceID": "t1", "spans": spans, "processes": {}}], "total": 0}]


def adk():
    schema = SCHEMA | {"type": "OBJECT", "properties": {"id": {"type": "STRING"}}}
    config = {"tools": [{"function_declarations": [FUNCTION | {"parameters": schema}]}]}
    contents = [
        {"role": "user", "parts": [{"text": ASK}]},
        {"role": "model", "parts": [{"function_call": {"name": "get_order", "args": ARGUMENTS}}]},
        {"role": "user", "parts": [{"function_response": {"name": "get_order", "response": {"result": RESULT}}}]},
        {"role": "model", "parts": [{"text": "Hm.", "thought": True}, {"text": ANSWER}]},
    ]

    def named(**fields):
        return {f"gcp.vertex.agent.{key}": json.dumps(value) for key, value in fields.items()}

    for size in (1, 3):
        request = {"config": config, "contents": contents[:size]}
        yield span(f"m{size}", named(llm_request=request, llm_response={"content": contents[size]}), 2 * size - 2)
    yield tool_span(
        "c", "get_order", None, None, 2, attributes=named(tool_call_args=ARGUMENTS, tool_response={"result": RESULT})
    )
    yield tool_span("d", "(merged tools)", None, None, 3)


def open_inference():
    asked = {"openinference.span.kind": "LLM", "llm.tools.0.tool.json_schema": json.dumps(TOOLS[0])}
    asked |= {"llm.input_messages.0.message.role": "user", "llm.input_messages.0.message.content": ASK}
    call = {"role": "assistant", "tool_calls.0.tool_call.id": ID, "tool_calls.0.tool_call.function.name": "get_order"}
    call["tool_calls.0.tool_call.function.arguments"] = TEXT
    yield span("a", asked | {f"llm.output_messages.0.message.{key}": value for key, value in call.items()}, 0)
    nested = {"openinference": {"span": {"kind": "TOOL"}}, "tool": {"name": "get_order"}}
    yield span("b", nested | {"input": {"value": TEXT}, "output": {"value": RESULT}}, 2)
    output = {"role": "assistant", "contents.0.message_content.text": ANSWER}
    history = {f"llm.input_messages.1.message.{key}": value for key, value in call.items()}
    yield span("c", asked | history | {f"llm.output_messages.0.message.{k}": v for k, v in output.items()}, 4)


def langfuse():
    def observation(second, kind, given, output):
        fields = {"id": f"o{second}", "traceId": "t1", "type": kind, "name": "get_order", "level": "DEFAULT"}
        return fields | {"startTime": at(second), "endTime": at(second + 1), "input": given, "output": output}

    observations = [
        observation(4, "GENERATION", json.dumps(CHAT[:4]), ANSWER),
        observation(2, "TOOL", {"args": [], "kwargs": ARGUMENTS}, json.loads(RESULT)),
        observation(0, "GENERATION", {"messages": CHAT[:2], "tools": TOOLS}, CHAT[2]),
    ]
    return [{"id": "t1", "timestamp": at(0), "input": ASK, "output": ANSWER, "observations": observations}]


def langsmith():
    def message(kind, **fields):
        return {"lc": 1, "type": "constructor", "id": ["langchain", "schema", "messages", kind], "kwargs": fields}

    def run(second, kind, inputs, outputs):
        fields = {"id": f"r{second}", "trace_id": "t1", "session_id": "project", "run_type": kind, "name": "get_order"}
        fields |= {"start_time": at(second)[:-1], "end_time": at(second + 1)[:-1], "inputs": inputs, "outputs": outputs}
        return fields | {"parent_run_id": "t1", "extra": {"invocation_params": {"tools": TOOLS}}}

    asked = message("HumanMessage", content=ASK)
    call = message("AIMessage", content=[USE], tool_calls=[{"name": "get_order", "args": ARGUMENTS, "id": ID}])
    result = {"type": "tool", "content": RESULT, "tool_call_id": ID, "status": "success"}
    answered = {"generations": [[{"text": ANSWER, "message": message("AIMessage", content=ANSWER)}]]}
    return [
        run(0, "llm", {"messages": [[asked]]}, {"generations": [[{"text": "", "message": call}]]}),
        run(2, "tool", ARGUMENTS, {"output": result}),
        run(4, "llm", {"messages": [[asked, call, message("ToolMessage", **result)]]}, answered),
    ]


def atif():
    call = {"tool_call_id": ID, "function_name": "get_order", "arguments": ARGUMENTS}
    observation = {"results": [{"source_call_id": ID, "content": RESULT}]}
    turns = [
        {"source": "user", "message": ASK, "timestamp": at(0)},
        {"source": "agent", "message": "", "tool_calls": [call], "observation": observation, "timestamp": at(2)},
        {"source": "agent", "message": ANSWER},
    ]
    return [{"schema_version": "ATIF-v1.6", "agent": {"tool_definitions": TOOLS}, "steps": turns}]


FORMATS = {
    "line": ("messages", lambda: [{"messages": CHAT, "tools": TOOLS}]),
    "chat log": ("messages", chat_log),
    "responses log": ("messages", responses_log),
    "anthropic log": ("messages", anthropic_log),
    "flat spans": ("otel", gen_ai),
    "otlp": ("otel", lambda: [{"resourceSpans": [{"resource": {}, "scopeSpans": [{"spans": otlp_spans()}]}]}]),
    "tempo": ("otel", lambda: [{"batches": [{"instrumentationLibrarySpans": [{"spans": otlp_spans()}]}]}]),
    "jaeger": ("otel", jaeger),
    "adk": ("otel", adk),
    "openinference": ("otel", open_inference),
    "langfuse trace": ("langfuse", langfuse),
    "langfuse page": ("langfuse", lambda: [{"data": langfuse()[0]["observations"], "meta": {"page": 1}}]),
    "langsmith": ("langsmith", langsmith),
    "atif": ("atif", atif),
}


@pytest.mark.parametrize("is_reversed", [False, True])
@pytest.mark.parametrize("kind", FORMATS)
def test_a_format_is_detected_and_gives_the_conversation_once(cli, kind, is_reversed):
    name, make = FORMATS[kind]
    records = [record | {"timestamp": at(n)} if "request" in record else record for n, record in enumerate(make())]
    file = write_lines(*(records[::-1] if is_reversed else records))
    report = cli.json("import", file)
    assert (report["formats"], report["notes"], stored()) == ([name], [], [EXPECTED])
    assert (tools()["get_order"].input_schema, is_inferred(tools()["get_order"])) == (SCHEMA, False)
    with opened() as store:
        [summary] = [entry.summary for entry in store.entries()]
    assert (summary.real, summary.status, summary.answer) == (True, "completed", ANSWER)
    if name != "messages":
        assert (summary.started, steps()[0].started) == (1_700_000_000, 1_700_000_002)
    assert (cli.json("import", file, "--format", name)["known"], stored()) == (1, [EXPECTED])


def test_claude_code_names_servers_and_has_results_out_of_order(cli):
    def line(number, message, **more):
        return {"type": message["role"], "sessionId": "s1", "uuid": f"u{number}", "message": message} | more

    def result(call_id, content, **more):
        return user([{"type": "tool_result", "tool_use_id": call_id, "content": content} | more])

    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
    file = write_lines(
        {"type": "summary", "summary": "Orders"},
        line(0, user("<command-name>/clear</command-name>")),
        line(1, user("Caveat"), isMeta=True),
        line(2, user(f"<system-reminder>Be good.</system-reminder>{ASK}")),
        line(3, reply([USE | {"id": "a", "name": "mcp__my_shop__get_order"}])),
        line(4, result("b", "Exit code 1", is_error=True)),
        line(5, reply([USE | {"id": "b", "name": "Bash"}])),
        line(6, result("a", [image])),
        line(7, user("Search the code"), isSidechain=True),
        line(8, reply([{"type": "text", "text": ANSWER}])),
    )
    assert cli.json("import", file)["tools"] == {"my_shop": ["get_order"], "tools": ["Bash"]}
    assert stored() == [
        [("user", ASK), ("get_order", ARGUMENTS, ""), ("Bash", ARGUMENTS, "Exit code 1", "error"), EXPECTED[-1]]
    ]
    assert steps()[0].result["content"] == [{"type": "image", "data": "AAAA", "mimeType": "image/png"}]


def test_hosted_mcp_calls_of_the_responses_api_name_their_server(cli):
    listing = {
        "type": "mcp_list_tools",
        "server_label": "shop",
        "tools": [{"name": "get_order", "input_schema": SCHEMA}],
    }
    call = {"type": "mcp_call", "server_label": "shop", "name": "get_order", "arguments": TEXT}
    output = [listing, call | {"id": "m1", "output": RESULT}, call | {"id": "m2", "output": None, "error": "gone"}]
    cli("import", write_lines({"object": "response", "id": "resp_1", "output": output}))
    assert stored() == [[EXPECTED[1], ("get_order", ARGUMENTS, "gone", "error")]]
    assert tools("shop")["get_order"].input_schema == SCHEMA


def test_error_marks_are_kept_and_never_invented(cli):
    fused, smith = langfuse()[0]["observations"][1], langsmith()[1]
    file = write_lines(
        {"messages": called("get_order", ARGUMENTS, "Error: not found")},
        tool_span("a", "get_order", ARGUMENTS, None, 0, attributes={"error.type": "TimeoutError"}, trace="a"),
        tool_span("a", "get_order", ARGUMENTS, "no", 0, status={"code": 2}, trace="b"),
        fused | {"traceId": "c", "input": "{'id': 'B7'}", "output": None, "level": "ERROR", "statusMessage": "boom"},
        smith | {"trace_id": "d", "outputs": None, "error": "KeyError('B7')Traceback (most recent call last):\n"},
    )
    cli("import", file)
    assert [step[2:] for [step] in stored()] == [
        ("Error: not found",),
        ("TimeoutError", "error"),
        ("no", "error"),
        ("boom", "error"),
        ("KeyError('B7')", "error"),
    ]


def test_mcp_results_and_blocks_are_kept_and_lookalikes_stay_text(cli):
    blocks = [{"type": "text", "text": "a"}, {"type": "resource_link", "uri": "file:///a", "name": "a"}]
    whole = {"content": blocks, "structuredContent": {"n": 1}, "isError": True}
    lookalikes = ['{"content": ["a"]}', '[{"type": "text", "text": "a", "author": "kim"}]', "[]", "", " 1.0 "]
    results = [json.dumps(whole), blocks, *lookalikes]
    cli("import", write_lines({"messages": [m for result in results for m in called("get", {}, result)]}))
    assert [step.result for step in steps()[:2]] == [whole, {"content": blocks, "isError": False}]
    assert [step.text for step in steps()[2:]] == lookalikes


def test_an_agent_that_is_a_tool_and_a_guardrail_are_not_the_user(cli):
    def aside(span_id, start, parent):
        fields = {"gen_ai.prompt.0.role": "user", "gen_ai.prompt.0.content": f"From {span_id}"}
        return span(
            span_id,
            fields | {"gen_ai.completion.0.role": "assistant", "gen_ai.completion.0.content": "ok"},
            start,
            parent=parent,
        )

    cli("import", write_lines(*gen_ai(), aside("guard", 0, "a"), aside("inner", 2, "c")))
    assert stored() == [EXPECTED]


@pytest.mark.parametrize(
    ("record", "setting"),
    [
        (tool_span("a", "get_order", None, None, 0), "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY"),
        (span("a", {"gen_ai.operation.name": "chat"}, 0), "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"),
        (
            tool_span(
                "a",
                "get",
                None,
                None,
                0,
                attributes={f"gcp.vertex.agent.tool_{k}": "{}" for k in ("call_args", "response")},
            ),
            "ADK_CAPTURE_MESSAGE_CONTENT_IN_SPANS=true",
        ),
        (
            span(
                "a",
                {
                    "openinference.span.kind": "TOOL",
                    "tool.name": "get",
                    "input.value": "__REDACTED__",
                    "output.value": "1",
                },
                0,
            ),
            "OPENINFERENCE_HIDE_INPUTS=false",
        ),
        (langfuse()[0]["observations"][1] | {"output": None}, "LANGFUSE_OBSERVE_DECORATOR_IO_CAPTURE_ENABLED=true"),
        (langsmith()[1] | {"inputs": {}, "outputs": {}}, "LANGSMITH_HIDE_OUTPUTS=false"),
    ],
)
def test_a_trace_without_content_names_the_setting(cli, record, setting):
    assert setting in cli.error("import", write_lines(record))
    assert not Path(".aw-bridge").exists()


@pytest.mark.parametrize("name", ["chat", "chat-swift", "atif"])
def test_our_own_exports_import_again(cli, name):
    talk = [user("Hello"), reply("Which order?"), *CHAT[1:]]
    cli("import", write_lines({"messages": talk, "tools": TOOLS}))
    cli("export", "--format", name, "-o", "out.jsonl")
    cli("episodes", "delete", "--all")
    cli("import", "out.jsonl")
    assert stored() == [[("user", "Hello"), ("assistant", "Which order?"), *EXPECTED]]
    assert tools()["get_order"].input_schema == SCHEMA


def test_the_manuals_example_trace_and_example_importer_work(cli, monkeypatch):
    def example(page, language):
        return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs/guides" / page).read_text(), re.DOTALL)[-1]

    Path("example.json").write_text(example("importing.md", "json"))
    Path("audit.py").write_text(example("plugins.md", "python"))
    monkeypatch.setattr(installed_plugins(), "importers", dict(installed_plugins().importers))
    installed_plugins().add(SimpleNamespace(**runpy.run_path("audit.py")))
    record = {"audit_id": "1", "ticket": "T1", "tool": "get_order", "arguments": ARGUMENTS, "reply": RESULT}
    assert cli.json("import", "example.json", write_lines(record))["formats"] == ["messages", "audit"]
    assert [stored()[0][1], *stored()[1]] == [("get_order", ARGUMENTS, "shipped"), EXPECTED[1]]
    assert "traces.jsonl:1: this can't be read as audit: KeyError" in cli.error("import", write_lines({"audit_id": 1}))
