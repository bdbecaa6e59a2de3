"""`import` reads each message, call and result, or else says that it left it out."""

import json
from pathlib import Path

import pytest

from tests.support.traces import called, reply, span, stored, tool_span, user, write_lines

ARGUMENTS, TEXT = {"id": "B7"}, '{"id": "B7"}'
CALL, RESULT = called("get", ARGUMENTS, "shipped", "c1")
[ENTRY] = CALL["tool_calls"]
ASKED, STEP, ANSWERED = ("user", "Hi"), ("get", ARGUMENTS, "shipped"), ("assistant", "Done.")


def imported(cli, *records):
    """What the import left out, and the one episode that it stored."""
    report = cli.json("import", write_lines(*records))
    [episode] = stored()
    return report["left_out"] | report["calls_left_out"], episode


def langchain(kind, **fields):
    return {"lc": 1, "type": "constructor", "id": ["langchain", "schema", "messages", kind], "kwargs": fields}


@pytest.mark.parametrize(
    "message",
    [
        *({"role": role, "content": "Hi"} for role in ("User", " HUMAN ", "customer")),
        *({"type": kind, "content": "Hi"} for kind in ("human", "HumanMessage", "HumanMessageChunk")),
        {"type": "chat", "role": "user", "content": "Hi"},
        {"type": "human", "data": {"content": "Hi"}},
        langchain("HumanMessage", content="Hi"),
        {"from": "human", "value": "Hi"},
        ["user", "Hi"],
        json.dumps(user("Hi")),
        {"role": "user", "text": "Hi"},
        {"role": "user", "content": "", "parts": [{"text": "Hi", "inline_data": None}]},
        user([{"type": "Text", "text": {"value": "Hi", "annotations": []}}]),
    ],
)
def test_a_users_turn_is_read_in_each_spelling(cli, message):
    assert imported(cli, {"messages": [message, CALL, RESULT]}) == ({}, [ASKED, STEP])


@pytest.mark.parametrize("role", ["Assistant", "AI", "model", "agent", "gpt", "CHATBOT", "AIMessageChunk"])
def test_an_agents_reply_is_read_in_each_spelling(cli, role):
    assert imported(cli, {"messages": [CALL, RESULT, {"role": role, "content": "Done."}]}) == ({}, [STEP, ANSWERED])


@pytest.mark.parametrize(
    "message",
    [
        {"role": "assistant", "toolCalls": [ENTRY]},
        {"role": "assistant", "tool_calls": ENTRY},
        {"role": "assistant", "tool_calls": json.dumps([ENTRY])},
        {"role": "assistant", "function_call": ENTRY["function"]},
        {"role": "assistant", "tool_calls": [{"name": "get", "parameters": ARGUMENTS}]},
        {"type": "ai", "content": "", "tool_calls": [], "additional_kwargs": {"function_call": ENTRY["function"]}},
        reply([{"type": "tool-call", "toolCallId": "c1", "toolName": "get", "input": ARGUMENTS}]),
        reply([{"type": "server_tool_use", "id": "c1", "name": "get", "input": ARGUMENTS}]),
        {"role": "tool_call", "content": json.dumps({"name": "get", "arguments": ARGUMENTS})},
        {"from": "function_call", "value": json.dumps([{"name": "get", "arguments": ARGUMENTS}])},
    ],
)
def test_a_call_is_read_in_each_spelling(cli, message):
    assert imported(cli, {"messages": [message, RESULT]}) == ({}, [STEP])


@pytest.mark.parametrize(
    "message",
    [
        *({"role": role, "content": "shipped"} for role in ("Tool", "function", "ipython", "tool_response")),
        {"from": "observation", "value": "shipped"},
        {"role": "toolResult", "toolCallId": "c1", "content": [{"type": "text", "text": "shipped"}]},
        {"role": "tool", "content": None, "output": "shipped"},
        {
            "role": "tool",
            "content": [{"type": "tool-result", "toolCallId": "c1", "output": {"type": "text", "value": "shipped"}}],
        },
        reply([{"type": "web_fetch_tool_result", "tool_use_id": "c1", "content": "shipped"}]),
        user([{"toolResult": {"toolUseId": "c1", "content": [{"json": "shipped"}]}}]),
    ],
)
def test_a_result_is_read_in_each_spelling(cli, message):
    assert imported(cli, {"messages": [CALL, message]}) == ({}, [STEP])


@pytest.mark.parametrize("value", [{"type": "function", "function": "f"}, {"type": "tool_call", "to": "support"}])
def test_a_result_that_looks_like_a_definition_or_a_call_is_a_result(cli, value):
    assert imported(cli, {"messages": [CALL, RESULT | {"content": value}]})[1] == [(*STEP[:2], json.dumps(value))]


def test_a_result_keeps_its_error_and_fields_that_no_text_block_has(cli):
    posts = [{"type": "text", "text": "a", "author": "kim"}]
    messages = [CALL, RESULT | {"content": None, "error": "boom"}, *called("posts", {}, posts)]
    assert imported(cli, {"messages": messages}) == (
        {},
        [(*STEP[:2], "boom", "error"), ("posts", {}, json.dumps(posts))],
    )


def test_a_second_result_for_the_same_call_is_counted(cli):
    lines = [{"thread_id": "t", "messages": [CALL, RESULT | {"content": text}]} for text in ("shipped", "lost")]
    what = "tool results that differ from an earlier result of what seems to be the same call"
    assert imported(cli, *lines) == ({what: 1}, [STEP])


def test_a_call_in_a_block_is_kept_beside_the_listed_calls(cli):
    search = [
        {"type": "server_tool_use", "id": "s1", "name": "search", "input": {}},
        {"type": "web_search_tool_result", "tool_use_id": "s1", "content": "none"},
    ]
    assert imported(cli, {"messages": [CALL | {"content": search}, RESULT]}) == ({}, [("search", {}, "none"), STEP])


def test_the_responses_apis_other_tools_are_read_or_named(cli):
    items = [
        {"type": "custom_tool_call", "call_id": "a", "name": "sql", "input": "SELECT 1"},
        {"type": "custom_tool_call_output", "call_id": "a", "output": "1"},
        {"type": "shell_call", "call_id": "b", "action": {"commands": ["ls"]}},
        {"type": "shell_call_output", "call_id": "b", "output": "a.txt"},
        {"type": "web_search_call", "id": "ws_1", "status": "completed"},
    ]
    assert imported(cli, {"input": items}) == (
        {"a message whose `type` is 'web_search_call'": 1},
        [("sql", {"input": "SELECT 1"}, "1"), ("shell", {"commands": ["ls"]}, "a.txt")],
    )


@pytest.mark.parametrize(
    ("content", "text"),
    [
        ([{"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}], "[image]"),
        ([{"text": "See"}, {"inlineData": {"mimeType": "application/pdf", "data": "AAAA"}}], "See\n[file]"),
        (ARGUMENTS, TEXT),
        (0, "0"),
    ],
)
def test_a_turn_that_is_not_text_is_kept(cli, content, text):
    assert imported(cli, {"messages": [user(content), CALL, RESULT]}) == ({}, [("user", text), STEP])


def test_prompts_and_reasoning_are_left_out_without_a_note(cli):
    thoughts = [{"type": "redacted_thinking", "data": "x"}, {"reasoningContent": {}}, {"thoughtSignature": "x"}]
    quiet = [{"role": "Developer", "content": "Be brief."}, langchain("SystemMessage", content="x"), reply(thoughts)]
    assert imported(cli, {"messages": [*quiet, {"type": "reasoning", "summary": []}, CALL, RESULT]}) == ({}, [STEP])


@pytest.mark.parametrize(
    ("message", "what"),
    [
        ({"role": "critic", "content": "No."}, "a message whose `role` is 'critic'"),
        ({"speaker": "user", "content": "Hi"}, "a message with no role"),
        ({"role": "user", "body": "Hi"}, "a message with no `content`"),
        ("Hi", "a message that is not a JSON object"),
        (user([{"type": "poll", "options": []}]), "a block of type 'poll'"),
        (reply("") | {"tool_calls": ["get(1)"]}, "a tool call that is not a JSON object"),
        ({"role": "tool", "tool_call_id": "c9", "content": "x"}, "tool results whose call is not in the trace"),
        (RESULT | {"content": "again"}, "tool results whose call is not in the trace"),
        ({"role": "function", "content": "x"}, "tool results whose call is not in the trace"),
        (
            {"type": "ai", "content": "", "invalid_tool_calls": [{"name": "get", "args": "{", "id": "c2"}]},
            "no result",
        ),
    ],
)
def test_what_cannot_be_read_is_counted(cli, message, what):
    assert imported(cli, {"messages": [CALL, RESULT, message]}) == ({what: 1}, [STEP])


def test_a_note_names_the_first_line_and_no_secret_and_an_unknown_speakers_calls_are_kept(cli):
    role = "ghp_" + "a1" * 18
    file = write_lines(*({"id": name, "messages": [CALL | {"role": role}, RESULT]} for name in "abc"))
    assert cli("import", file).err == (
        "aw-bridge: traces.jsonl:1: a message whose `role` is '[redacted]' can't be read, so it was left out. "
        "The same goes for 2 more records.\n"
    )
    assert stored() == [[STEP]] * 3


def test_notes_name_the_tool_of_a_call_that_is_left_out_and_count_copied_lines(cli):
    line = {"messages": [CALL, RESULT, called("refund", {}, "", "c2")[0]]}
    assert cli.json("import", write_lines(line, line))["notes"][:2] == [
        "Left out records that are exact copies of earlier ones: 1.",
        "Left out calls that have no result: 1 (refund).",
    ]


def test_a_result_from_before_the_log_begins_is_not_given_to_a_later_call_with_its_id(cli):
    left_out, episode = imported(cli, {"messages": [RESULT | {"content": "stale"}, CALL, RESULT]})
    assert (left_out, episode) == ({"tool results whose call is not in the trace": 1}, [STEP])
    assert cli.json("episodes", "list")[0]["reason"] == "The trace has only part of a call."


def test_a_result_without_an_id_may_be_on_the_next_line(cli):
    messages = [user("Hi"), CALL, {"role": "function", "name": "get", "content": "shipped"}]
    assert imported(cli, *({"thread_id": "t", "messages": [each]} for each in messages)) == ({}, [ASKED, STEP])


def test_the_output_beside_a_lines_messages_is_its_reply(cli):
    assert imported(cli, {"messages": [user("Hi"), CALL, RESULT], "output": "Done."}) == ({}, [ASKED, STEP, ANSWERED])


@pytest.mark.parametrize("response", ['data: {"choices": []}\n\n', [{"choices": [{"delta": {}}]}], {"reply": "Done."}])
def test_a_response_in_an_unknown_form_is_counted(cli, response):
    line = {"messages": [CALL, RESULT], "response": response}
    assert imported(cli, line) == ({"a model's output in an unknown form": 1}, [STEP])


def test_a_file_may_be_a_list_of_langchains_messages(cli):
    messages = [("human", {"content": "Hi"}), ("ai", {"tool_calls": [ENTRY]}), ("tool", {"content": "shipped"})]
    assert imported(cli, [{"type": kind, "data": data} for kind, data in messages]) == ({}, [ASKED, STEP])


def test_the_export_for_llama_factory_imports_again(cli):
    line = {"messages": [user("Hi"), CALL, RESULT, reply("Done.")]}
    cli("import", write_lines(line))
    cli("export", "--format", "chat-llama-factory", "-o", "out.jsonl")
    cli("episodes", "delete", "--all")
    exported = json.loads(Path("out.jsonl").read_text())
    exported["messages"][1]["content"] = f"Wait.<tool_call>{exported['messages'][1]['content']}</tool_call>"
    assert imported(cli, exported) == ({}, [ASKED, ("assistant", "Wait."), STEP, ANSWERED])


def model_span(span_id, given, output, start, operation="chat", **more):
    attributes = {"gen_ai.input.messages": json.dumps(given), "gen_ai.output.messages": json.dumps(output)}
    return span(span_id, attributes | {"gen_ai.operation.name": operation}, start, **more)


@pytest.mark.parametrize(
    ("attributes", "what"),
    [
        ({"gen_ai.input.messages": '[{"role": "user", "par'}, "a message that is not a JSON object"),
        ({"gen_ai.operation.name": "execute_tool"}, "a tool's span with no name"),
        ({"openinference.span.kind": "TOOL"}, "a tool's span with no name"),
        ({"traceloop.span.kind": "tool"}, "a tool's span in an unknown convention (`traceloop.span.kind`)"),
        ({"ai.toolCall.name": "get"}, "a tool's span in an unknown convention (`ai.toolCall.name`)"),
    ],
)
def test_a_span_that_cannot_be_read_is_counted_and_an_unrelated_one_is_not(cli, attributes, what):
    spans = [tool_span("a", *STEP, 0), span("b", attributes, 2), span("c", {"http.method": "GET"}, 4)]
    assert imported(cli, *spans) == ({what: 1}, [STEP])


@pytest.mark.parametrize(
    "attributes",
    [
        {"gen_ai.prompt": json.dumps([user("Hi")])},
        {"openinference.span.kind": "LLM", "gen_ai.input.messages": json.dumps([user("Hi")])},
        {"openinference.span.kind": "LLM", "llm.input_messages": [{"message.role": "user", "message.content": "Hi"}]},
    ],
)
def test_a_spans_messages_are_read_wherever_they_are(cli, attributes):
    assert imported(cli, span("a", attributes, 0), tool_span("b", *STEP, 2)) == ({}, [ASKED, STEP])


def test_a_result_in_a_request_finds_a_call_that_only_a_span_shows(cli):
    ran = tool_span("a", "get", ARGUMENTS, None, 0, attributes={"gen_ai.tool.call.id": "c1"})
    assert imported(cli, ran, model_span("b", [RESULT], [reply("Done.")], 2)) == ({}, [STEP, ANSWERED])


def test_an_agents_output_supplies_a_result_and_its_other_calls_and_turns_are_counted(cli):
    whole = [CALL, RESULT, user("Thanks"), *called("refund", {}, "ok", "c2")]
    spans = [model_span("a", [user("Hi")], whole, 0, "invoke_agent"), model_span("b", [user("Hi")], [CALL], 0)]
    left_out, episode = imported(cli, *spans)
    assert episode == [ASKED, STEP]
    assert left_out == {
        "calls that only an agent's input or output shows, and no span of a model or a tool": 1,
        "user messages that an agent was given, and that no request to a model has": 1,
    }


def test_a_turn_that_is_taken_for_a_guardrails_is_counted(cli):
    main, aside = model_span("a", [user("Hi")], [CALL], 0), model_span("b", [user("Safe?")], [], 1, parent="root")
    left_out, episode = imported(cli, main, aside, tool_span("c", *STEP, 3))
    assert (left_out, episode) == (
        {"user messages that seem to come from a guardrail or another agent": 1},
        [ASKED, STEP],
    )


@pytest.mark.parametrize(
    ("record", "what"),
    [
        ({"id": "o", "traceId": "t", "type": "TOOL"}, "a tool's observation with no name"),
        ({"id": "r", "run_type": "Tool"}, "a tool's run with no name"),
        ({"sessionId": "s", "type": "gemini", "content": "Hi"}, "a line of type 'gemini'"),
        ({"schema_version": "ATIF-v1.6", "steps": ["Hi"]}, "a step that is not a JSON object"),
        (
            {
                "schema_version": "ATIF-v1.6",
                "steps": [{"source": "agent", "observation": {"results": [{"content": "x"}]}}],
            },
            "an observation with no `source_call_id`",
        ),
    ],
)
def test_each_format_counts_what_it_cannot_read(cli, record, what):
    assert imported(cli, {"messages": [CALL, RESULT]}, record) == ({what: 1}, [STEP])


def conversation_with(message):
    return [{"messages": [CALL, RESULT, message]}]


def session_with(line):
    return [
        {"sessionId": "s", **each}
        for each in ({"type": "assistant", "message": CALL}, {"type": "user", "message": RESULT}, line)
    ]


RUN = {"id": "a", "trace_id": "t", "run_type": "tool", "name": "get", "inputs": ARGUMENTS, "outputs": {"output": "x"}}
OBSERVATION = {"id": "a", "traceId": "t", "type": "TOOL", "name": "get", "input": ARGUMENTS, "output": "x"}


@pytest.mark.parametrize(
    ("records", "is_incomplete"),
    [
        (conversation_with(reply("") | {"tool_calls": ["get(1)"]}), True),
        (conversation_with({"type": "web_search_call", "id": "ws_1"}), True),
        (conversation_with(reply([{"type": "action", "name": "get", "input": {}}])), True),
        (conversation_with({"role": "assistant", "actions": []}), True),
        ([{"messages": [CALL, RESULT], "response": {"reply": "Done."}}], True),
        ([tool_span("a", *STEP, 0), span("b", {"ai.toolCall.name": "get"}, 2)], True),
        ([RUN, RUN | {"id": "b", "name": None}], True),
        ([OBSERVATION, OBSERVATION | {"id": "b", "name": None}], True),
        (session_with({"type": "gemini", "content": "Hi"}), True),
        (session_with({"type": "theme", "colour": "dark"}), False),
        (conversation_with({"role": "critic", "content": "No."}), False),
        (conversation_with({"role": "user", "body": "Hi"}), False),
        (conversation_with(user([{"type": "poll", "options": []}])), False),
        ([tool_span("a", *STEP, 0), span("b", {"ai.toolCall.name": "get"}, 2, trace="other")], False),
    ],
)
def test_an_episode_is_incomplete_if_what_was_left_out_may_have_been_a_call(cli, records, is_incomplete):
    assert imported(cli, *records)[0]
    reason = "A part of the trace that can't be read may have been a call or a result." if is_incomplete else None
    assert cli.json("episodes", "list")[0]["reason"] == reason


def test_claude_code_keeps_commands_queued_messages_and_a_subagents_calls(cli):
    def said(text):
        return {"type": "user", "message": user(text)}

    def progress(message):
        return {"type": "progress", "data": {"type": "agent_progress", "message": {"message": message}}}

    command = "<command-message>review</command-message>\n<command-name>/review</command-name>\n"
    lines = [
        said(command + "<command-args>PR 12</command-args>"),
        progress(user("Find it")),
        progress(reply([{"type": "tool_use", "id": "c1", "name": "get", "input": ARGUMENTS}])),
        progress(user([{"type": "tool_result", "tool_use_id": "c1", "content": "shipped"}])),
        {"type": "queue-operation", "content": "Hi"},
        {"type": "attachment", "attachment": {"type": "queued_command", "prompt": "Hi"}},
        said("Why is <system-reminder> shown?"),
    ]
    assert imported(cli, *(line | {"sessionId": "s", "uuid": f"u{at}"} for at, line in enumerate(lines))) == (
        {},
        [("user", "/review PR 12"), STEP, ASKED, ("user", "Why is <system-reminder> shown?")],
    )
