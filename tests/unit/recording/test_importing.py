"""What `import` does whatever the format: episodes, repeats, secrets, schemas and files as they are saved."""

import gzip
import json
from pathlib import Path

import httpx2
import pytest

from aw_bridge.engine.world.mcp_schema import Tool
from aw_bridge.recording.inferred_tools import inferred_tool, is_inferred, merged_tools, schema_of
from aw_bridge.reporting.viewer.app import Viewer
from aw_bridge.util.documents import json_stream
from aw_bridge.wiring.options import DEFAULT_STORE
from tests.support.traces import called, opened, reply, span, steps, stored, tool_span, tools, user, write_lines


def talk(order, call_id="call_1"):
    first, second = called("get", {"id": order}, "é", call_id), called("refund", {"id": order}, "ok", call_id + "x")
    return [
        user("Hi"),
        reply("Which order?"),
        user(order),
        *first,
        reply("Sure?"),
        user("yes"),
        *second,
        reply("Done."),
    ]


def told(order):
    opening = [("user", "Hi"), ("assistant", "Which order?"), ("user", order), ("get", {"id": order}, "é")]
    return [*opening, ("assistant", "Sure?"), ("user", "yes"), ("refund", {"id": order}, "ok"), ("assistant", "Done.")]


def requests(messages, name=""):
    """The log of a conversation: one line for each reply of the model."""
    return [
        {"id": f"{name}{at}", "model": "m", "messages": messages[:at], "response": {"choices": [{"message": message}]}}
        for at, message in enumerate(messages)
        if message["role"] == "assistant"
    ]


def test_interleaved_request_logs_that_open_alike_are_told_apart(cli):
    lines = [line for pair in zip(requests(talk("A"), "a"), requests(talk("B"), "b"), strict=True) for line in pair]
    report = cli.json("import", write_lines(*lines))
    assert (report["episodes"], report["steps"], report["without_calls"]) == (2, 4, 0)
    assert sorted(stored(), key=str) == [told("A"), told("B")]


def test_requests_without_responses_and_a_retry_are_one_episode(cli):
    lines = [{"messages": line["messages"], "timestamp": at + 1} for at, line in enumerate(requests(talk("A")))]
    cli("import", write_lines(*lines, lines[-1] | {"timestamp": 9}))
    assert stored() == [told("A")[:-1]]
    assert [step.started for step in steps()] == [3, 5]


def test_a_log_that_trims_its_history_is_one_episode(cli):
    lines = requests(talk("A", "call_0123456789abcdefghij"))
    cli("import", write_lines(*(line | {"messages": line["messages"][-6:]} for line in lines)))
    assert stored() == [told("A")]


def test_conversations_that_share_an_example_call_stay_apart(cli):
    example = [user("Like this"), *called("get", {}, "x", "call_0123456789abcdefghij")]
    assert (
        cli.json("import", write_lines(*(line for n in "AB" for line in requests(example + talk(n), n)[1:])))[
            "episodes"
        ]
        == 2
    )


@pytest.mark.parametrize("call_id", ["call_1", "call_0123456789abcdefghij"])
def test_equal_lines_with_different_ids_are_two_episodes(cli, call_id):
    file = write_lines(*({"id": name, "messages": talk("A", call_id)} for name in ("one", "two", "two")))
    assert [cli.json("import", file)[key] for key in ("episodes", "known")] == [2, 2]
    assert stored() == [told("A")] * 2
    assert [episode["id"] for episode in cli.json("episodes", "list")] == ["one", "two"]


def test_episodes_keep_their_ids_and_the_order_of_the_file(cli):
    lines = [
        {"id": "z", "messages": talk("A")[:5]},
        {"id": "a", "messages": talk("A")},
        {"id": "z", "messages": talk("B")},
    ]
    cli("import", write_lines(*lines))
    assert stored() == [told("A")[:4], told("A"), told("B")]
    assert [episode["id"][:7] for episode in cli.json("episodes", "list")] == ["z", "a", "import-"]


def test_a_renamed_file_adds_nothing_and_a_grown_one_only_what_is_new(cli):
    log = requests(talk("A"))
    cli("import", write_lines(*log[:3], name="monday.jsonl"))
    [before] = cli.json("episodes", "list")
    assert cli.json("import", write_lines(*log[:3], name="renamed.jsonl"))["known"] == 1
    report = cli.json("import", write_lines(*log, *requests(talk("B"), "b")))
    assert [report[key] for key in ("episodes", "updated", "known", "steps")] == [1, 1, 0, 3]
    assert cli.json("import", "monday.jsonl")["known"] == 1
    assert stored() == [told("A"), told("B")]
    after = cli.json("episodes", "list")[0]
    assert (after["id"], after["answer"]) == (before["id"], "Done.")


def test_importing_again_under_another_server_says_that_nothing_moved(cli):
    cli("import", file := write_lines({"messages": talk("A")}))
    assert "keep their servers: tools. To import them as 'shop'" in cli("import", file, "--server", "shop").err


def reads(*numbers, trace="t1", **more):
    return [tool_span(f"s{n}", "get", {"n": n}, str(n), 2 * n, trace=trace, **more) for n in numbers]


def results():
    return ["".join(step[2] for step in episode) for episode in stored()]


def test_spans_may_be_scattered_over_files_and_arrive_later(cli):
    first, second = write_lines(*reads(3), *reads(1, trace="t2"), name="a"), write_lines(*reads(2, 1), name="b")
    cli("import", first)
    assert cli.json("import", second, first, first)["updated"] == 1
    assert results() == ["123", "1"]
    assert cli.json("import", write_lines(*reads(3, 4)))["steps"] == 1
    assert cli.json("import", first, second)["known"] == 2
    assert results() == ["1234", "1"]


def test_a_session_joins_its_traces(cli):
    session = {"gen_ai.conversation.id": "s"}
    lines = [*reads(2, trace="b"), *reads(1, trace="a"), *reads(3, trace="other")]
    cli("import", write_lines(*lines))
    cli("import", write_lines(*lines, span("r", session, 0, trace="a"), span("r", session, 0, trace="b")))
    assert results() == ["12", "3"]


def test_a_call_counts_once_however_many_spans_show_it_but_a_repeated_call_counts_again(cli):
    by_id = {"gen_ai.tool.call.id": "c1"}
    other_tracer = {"openinference.span.kind": "TOOL", "tool.name": "get", "input.value": "{}", "output.value": "1"}
    file = write_lines(
        tool_span("outer", "get", {}, "1", 0, 9, attributes=by_id),
        span("http", {"http.method": "POST"}, 1, 8, parent="outer"),
        tool_span("server", "get", {}, "1", 2, parent="http"),
        span("beside", other_tracer, 1, 8),
        tool_span("copy", "get", {}, "1", 10, attributes=by_id),
        tool_span("again", "get", {}, "1", 20),
        tool_span("parallel", "get", {}, "1", 20),
    )
    cli("import", file)
    assert [(step.started % 100, step.seconds) for step in steps()] == [(0, 9), (20, 1), (20, 1)]


def test_reused_call_ids_get_their_own_results(cli):
    cli("import", write_lines({"messages": [m for n in "112" for m in called("get", {"n": n}, n * 2, "0")]}))
    assert results() == ["111122"]


def test_calls_that_cannot_be_used_are_counted(cli):
    unanswered, garbled = called("refund", {}, "", "b")[0], called("get", {}, "Invalid JSON", "c")
    garbled[0]["tool_calls"][0]["function"]["arguments"] = '{"id": '
    file = write_lines({"messages": [*called("get", {}, "1"), *garbled, unanswered]}, {"messages": [user("Hi")]})
    report = cli.json("import", file)
    assert report["calls_left_out"] == {"no result": 1, "arguments that are not a JSON object": 1}
    assert (report["without_calls"], results()) == (1, ["1"])
    assert cli.json("episodes", "list")[0]["reason"] == "A call of refund has no result in the trace."


def test_secrets_are_masked_everywhere(cli, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", known := "plain-value-4711")
    token = "ghp_" + "a1" * 18
    messages = [user(f"Use {token}"), *called("log_in", {"password": "hunter22"}, f"Got {known}"), reply(token)]
    definition = {"name": "log_in", "description": f"Like {token}", "parameters": {"type": "object"}}
    cli("import", write_lines({"id": token, "messages": messages, "tools": [definition]}))
    assert stored() == [
        [
            ("user", "Use [redacted]"),
            ("log_in", {"password": "[redacted]"}, "Got [redacted]"),
            ("assistant", "[redacted]"),
        ]
    ]
    content = b"".join(file.read_bytes() for file in Path(".aw-bridge").glob("*") if file.is_file())
    assert [secret for secret in (known, token, "hunter22") if secret.encode() in content] == []


@pytest.mark.anyio
async def test_show_and_the_viewer_have_the_conversation_as_text(cli):
    messages = [user("<b>Hi\x1b[2J \ud83d"), *talk("A")[1:]]
    cli("import", write_lines({"id": "one", "messages": messages}), "--server", "shop")
    shown = [line.strip(" |") for line in cli("episodes", "show", "one").out.splitlines()[1:] if line]
    assert shown[:7] == ["User:", "<b>Hi\\x1b[2J �", "Agent:", "Which order?", "User:", "A", '1. shop: get {"id": "A"}']
    assert (shown[-2:], shown.count("Done.")) == (["Answer:", "Done."], 1)
    utterances = cli.json("episodes", "show", "one")["utterances"]
    assert [said["after_step"] for said in utterances] == [0, 0, 0, 1, 1, 2]
    with Viewer(Path(DEFAULT_STORE)) as viewer:
        async with httpx2.AsyncClient(transport=httpx2.ASGITransport(viewer.app), base_url="http://localhost") as http:
            page = (await http.get("/episode/one")).text
    assert ("&lt;b&gt;Hi" in page, page.count("<h4>User</h4>"), page.count("Done.")) == (True, 3, 1)


def test_a_fork_keeps_the_conversation_so_far(cli):
    cli("import", write_lines({"messages": talk("A")}))
    with opened() as store:
        store.fork(next(store.entries()).key, 1, None, None)
    assert stored()[1] == told("A")[:6]


def test_a_schema_is_inferred_from_all_calls_and_takes_the_next_one(cli):
    calls = [
        {"id": "A", "amount": 1, "tags": []},
        {"id": "B", "amount": 2, "tags": [{"a": True}], "note": "x", "to": None},
    ]
    cli("import", write_lines(*({"messages": called("pay", arguments, "ok")} for arguments in calls)))
    cli("clone", "-o", "world.yaml", "--from-episodes")
    listing = json.loads(Path("world.tools.tools.json").read_text())
    [tool] = listing["tools"] if isinstance(listing, dict) else listing
    assert tool["_meta"] == {"aw-bridge/inferred": True}
    assert tool["inputSchema"]["properties"] == {
        "id": {"type": "string"},
        "amount": {"type": "number"},
        "tags": {"type": "array", "items": {"type": "object", "properties": {"a": {"type": "boolean"}}}},
        "note": {"type": ["string", "null"]},
        "to": {},
    }
    assert tools()["pay"].input_validator.problem({"amount": 2.5, "note": None, "to": 1, "new": 1}) is None


def test_a_declared_tool_beats_inferred_ones_which_are_merged():
    first, second = (inferred_tool("get", schema_of(arguments)) for arguments in ({"id": 1}, {"id": "a", "n": 1}))
    [merged] = merged_tools([first, second])
    assert is_inferred(merged)
    assert merged.input_schema["properties"] == {
        "id": {"type": ["number", "string"]},
        "n": {"type": ["number", "null"]},
    }
    assert merged_tools([first, declared := Tool(name="get"), second]) == [declared]


LINES = [{"id": order, "messages": talk(order)} for order in "ABC"]
TEXT = "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in LINES)
SAVED = {
    "bom": TEXT.encode("utf-8-sig"),
    "joined boms": b"".join(line.encode("utf-8-sig") for line in TEXT.splitlines(keepends=True)),
    "crlf and blank lines": TEXT.replace("\n", "\r\n\r\n").encode(),
    "powershell": TEXT.replace("\n", "\r\n").encode("utf-16"),
    "no last newline": TEXT.strip().encode(),
    "gzip": gzip.compress(TEXT.encode("utf-16")),
    "array": json.dumps(LINES).encode(),
    "pretty array": json.dumps(LINES, indent=2).encode(),
    "pretty objects": "\n".join(json.dumps(line, indent=2) for line in LINES).encode(),
    "page": json.dumps({"total": 3, "data": LINES, "next": None}).encode(),
    "bare lists": json.dumps([line["messages"] for line in LINES]).encode(),
}


@pytest.mark.parametrize("window", [64, 1 << 20])
@pytest.mark.parametrize("form", SAVED)
def test_files_read_the_same_however_they_were_saved(cli, monkeypatch, form, window):
    monkeypatch.setattr(json_stream, "WINDOW", window)
    Path("traces").write_bytes(SAVED[form])
    assert (cli.json("import", "traces")["notes"], stored()) == ([], [told(order) for order in "ABC"])


def test_a_long_document_yields_its_first_items_before_its_end_is_read(monkeypatch):
    monkeypatch.setattr(json_stream, "WINDOW", 64)
    Path("big").write_text('{"data": [{"spans": [\n' + '{"n": 1},\n' * 100 + "this is never reached")
    values = iter(json_stream.JsonStream(Path("big"), {"data", "spans"}, lambda _: False))
    assert [next(values), next(values)] == [(2, {"n": 1}), (3, {"n": 1})]


@pytest.mark.parametrize("window", [64, 1 << 20])
@pytest.mark.parametrize("broken", ['{"messages": [', '{"messages": "cut', "oops", '{"messages": 3}', "[" * 9999])
def test_a_broken_line_is_named_and_nothing_is_imported(cli, monkeypatch, broken, window):
    monkeypatch.setattr(json_stream, "WINDOW", window)
    first, second, third = TEXT.splitlines()
    Path("bad.jsonl").write_text("\n".join([first, second, broken, third]))
    assert cli.error("import", write_lines(*LINES), "bad.jsonl").startswith("error: bad.jsonl:3: ")
    assert stored() == []


def test_a_half_written_last_line_is_skipped_until_it_is_whole(cli):
    whole = TEXT.encode()
    Path("live.jsonl").write_bytes(whole[: whole.rindex("é".encode()) + 1])
    assert "live.jsonl:3: the last line is only half written" in cli("import", "live.jsonl").err
    Path("live.jsonl").write_bytes(whole)
    assert [cli.json("import", "live.jsonl")[key] for key in ("episodes", "known")] == [1, 3]


def test_other_bad_input_is_explained(cli):
    error = cli.error("import", write_lines({"colour": "red"}))
    assert error.startswith("error: traces.jsonl:1: this is in no known format.")
    assert all(
        f"\n  {name}: " in error for name in ("messages", "otel", "langfuse", "langsmith", "claude-code", "atif")
    )
    assert "There is no format 'csv'. The known formats are" in cli.error("import", "traces.jsonl", "--format", "csv")
    assert "is not in the format otel" in cli.error("import", write_lines(*LINES), "--format", "otel")
    assert "missing: can't read it: No such file" in cli.error("import", "missing")
    for content, message in [
        (TEXT.replace("é", "e", 1).encode("cp1252"), "bad:2: this is not UTF-8 text"),
        (gzip.compress(TEXT.encode())[:-20], "bad: can't read it: Compressed file ended"),
        (json.dumps(LINES)[:-20].encode(), "bad:1: this is not valid JSON"),
        (b'[\n{"messages": []},\n{"messages": [}\n]', "bad:3: this is not valid JSON"),
        (b"", "bad has no records"),
    ]:
        Path("bad").write_bytes(content)
        assert message in cli.error("import", "bad")
    assert "traces.jsonl:2: this record is in no known format" in cli("import", write_lines(LINES[0], {"a": 1})).err
