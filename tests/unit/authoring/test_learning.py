"""`clone --from-episodes`, and what the simulator makes of a world that has learnt."""

import json
from pathlib import Path

import anyio
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import aw_bridge
from aw_bridge.authoring.from_recordings.lessons import Lessons
from aw_bridge.authoring.from_recordings.undo import Undo
from aw_bridge.authoring.from_recordings.writing import write_lessons
from aw_bridge.engine.extension.plugins import installed_plugins
from aw_bridge.engine.loading.world_file import load_world
from aw_bridge.engine.log.steps import text_result
from aw_bridge.engine.world.server import Example
from aw_bridge.engine.world.state import State
from aw_bridge.testing import ScriptedModel
from tests.support.real import TOOLS, looked_up, recorded, refunded, shop_config, shop_world
from tests.support.worlds import write_json

SMALL = "tiny-135M"


def learnt(cli, *flags):
    report = cli.json("clone", "-o", "world.yaml", "--from-episodes", *flags)["learnt"]
    return report, load_world(Path("world.yaml"), installed_plugins())


def played(model, *calls, server="shop"):
    async def play():
        async with aw_bridge.open_world("world.yaml", model=model) as world:
            episode = await world.start()
            return [await episode.call(server, tool, arguments) for tool, arguments in calls]

    return anyio.run(play)


def test_a_world_gets_varied_examples_and_the_state_that_reads_showed_before_any_write(cli):
    missing = "get_order", {"id": "X1"}, "!No order X1"
    recorded("a", *(looked_up(f"B{n}") for n in range(20)), missing, refunded("C9"), looked_up("C9", "refunded"))
    recorded("b", looked_up("B0", "lost"))
    assert "aw-bridge record" in cli.error(
        "clone", shop_config(), "-o", "w.yaml", "--from-episodes", "--store", "no.db"
    )
    assert not Path("w.yaml").exists()
    report, world = learnt(cli, "mcp.json")

    examples = [example for example in world.servers["shop"].examples if example.tool == "get_order"]
    assert 3 <= len(examples) <= 8
    assert [(example.arguments, example.text) for example in examples if example.error] == [
        ({"id": "X1"}, "No order X1")
    ]
    assert ['Since: refund_order(id="C9")'] in [example.given for example in examples]
    orders = {f"B{n}": {"id": f"B{n}", "status": "delivered"} for n in range(20)}
    assert (world.state.records, world.state.partial) == ({"orders": orders | {"X1": None}}, ["orders"])
    assert (world.learnt_from, report["held_out"]) == (["a"], ["b"])
    assert anyio.run(lambda: aw_bridge.fidelity("world.yaml", models=[ScriptedModel(lambda _: "x")])).steps == 1


def test_what_the_user_wrote_stays_and_learning_twice_adds_nothing(cli):
    Path("world.yaml").write_text(
        f"# Mine.\r\nservers:\r\n  shop:\r\n    tools: {json.dumps(TOOLS)}\r\n    examples:\r\n"
        "      - {tool: get_order, observation: mine}  # keep\r\nstate:\r\n  records: {orders: [{id: Z}]}\r\n",
        encoding="utf-8-sig",
        newline="",
    )
    recorded("a", looked_up("B7"))
    _, world = learnt(cli)
    assert [example.text for example in world.servers["shop"].examples] == ["mine", looked_up("B7")[2]]
    assert world.state.records == {"orders": [{"id": "Z"}]}
    text = Path("world.yaml").read_text()
    assert ("# Mine." in text, "# keep" in text) == (True, True)
    assert learnt(cli)[0]["examples"] == 0
    assert Path("world.yaml").read_text() == text


def test_without_a_config_the_tools_come_from_the_recordings(cli):
    recorded("a", looked_up("B7"))
    recorded("b", refunded("B7"))
    report, world = learnt(cli, "--episode", "b")
    assert list(world.servers["shop"].tools_by_name) == ["get_order", "refund_order"]
    assert (report["learnt_from"], report["held_out"]) == (["b"], ["a"])
    assert Path("world.yaml").read_text().index("examples:") < Path("world.yaml").read_text().index("# tasks:")


@pytest.mark.parametrize(
    ("call", "real", "other", "simulated"),
    [
        (("get_order", {}), "'id' is a required property", ("send", {}), "'to' is a required property"),
        (
            ("get_order", {"id": 5}),
            "Invalid arguments for tool get_order: expected string, received number at id",
            ("send", {"to": "{tool}"}),
            "Invalid arguments for tool send: expected array, received string at to",
        ),
        (
            ("get_order", {"x": 1}),
            "1 validation error for get_orderArguments\nid\n  Field required [input_value={'x': 1}, input_type=dict]",
            ("send", {}),
            "1 validation error for sendArguments\nto\n  Field required [input_value={}, input_type=dict]",
        ),
        (
            ("get_order", {"id": 1}),
            "1 validation error for id [type=string_type, input_value=1]",
            ("send", {"to": 7}),
            "1 validation error for to [type=list_type, input_value=7]",
        ),
        (("nope", {}), "Tool nope not found", ("other", {}), "Tool other not found"),
        (("get_order", {}), "The vault is sealed", ("send", {}), 'Input validation error: "to" is a required property'),
    ],
)
def test_bad_arguments_are_refused_in_the_real_servers_words(cli, call, real, other, simulated):
    send = {"name": "send", "inputSchema": {"properties": {"to": {"type": "array"}}, "required": ["to"]}}
    recorded("a", (*call, f"!{real}"), tools=[*TOOLS, send])
    learnt(cli)
    assert [(step.source, step.text) for step in played(ScriptedModel(), call, other)][1] == ("invalid", simulated)


def test_a_server_that_takes_a_number_as_text_is_simulated_so(cli):
    tools = [{"name": "add", "inputSchema": {"properties": {"n": {"type": "integer"}, "s": {"type": "string"}}}}]
    recorded("a", ("add", {"n": "2", "s": "2"}, "4"), tools=tools)
    assert learnt(cli)[1].servers["shop"].lenient
    model = ScriptedModel("6")
    assert [step.source for step in played(model, ("add", {"n": "3", "s": "3"}), ("add", {"n": "x"}))] == [
        "model",
        "invalid",
    ]
    assert '"n": 3,\n    "s": "3"\n' in model.requests[0].messages[-1]["content"]


def test_a_mistyped_field_and_a_second_clone_are_named(cli):
    recorded("a", looked_up("B7"))
    write_json("world.yaml", {"servers": {"shop": {"tools": TOOLS, "refusals": {"missing": "No {arg}"}}}})
    assert "there is no field {arg}" in cli.error("fidelity", "world.yaml")
    assert "To add to it: aw-bridge clone -o" in cli.error(
        "clone", shop_config(), "-o", "world.yaml", "--from-episodes"
    )


def test_files_that_were_read_before_they_were_changed_are_the_initial_tree(cli):
    write_json("world.yaml", {"servers": {"fs": {"options": {"filesystem": True}, "roots": ["/w"]}}})

    def read(name, text):
        return "read_text_file", {"path": f"/w/p/{name}"}, text

    written = "write_file", {"path": "/w/p/b.txt", "content": "new"}, "Successfully wrote to /w/p/b.txt"
    listed = "list_directory", {"path": "/w/p"}, "[FILE] .env\n[FILE] a.txt\n[FILE] b.txt\n[DIR] sub"
    recorded("a", listed, read("a.txt", "one\n"), read(".env", "K=v"), written, read("b.txt", "new"), server="fs")
    recorded("b", read("a.txt", "later"), read("c.txt", "made later"), server="fs")
    _, world = learnt(cli, "--episode", "a", "--episode", "b")
    assert world.state.files == {"/w/p/a.txt": "one\n"}
    assert "K=v" not in Path("world.yaml").read_text()

    calls = [listed[:2], read("c.txt", "")[:2], read("b.txt", "")[:2], ("read_text_file", {"path": "/w/q.txt"})]
    steps = played(ScriptedModel(lambda _: "invented"), *calls, server="fs")
    assert [(step.source, step.is_error) for step in steps] == [
        ("state", False),
        ("state", True),
        *[("model", False)] * 2,
    ]
    assert steps[0].text == listed[2]


def test_a_file_is_learnt_to_its_last_line_end(cli):
    write_json("world.yaml", {"servers": {"fs": {"options": {"filesystem": True}, "roots": ["/w"]}}})
    recorded("a", ("read_multiple_files", {"paths": ["/w/a", "/w/b"]}, "/w/a:\n1\n\n---\n/w/b:\n2\n\n\n"), server="fs")
    assert learnt(cli)[1].state.files == {"/w/a": "1", "/w/b": "2\n\n"}


def test_a_small_model_is_shown_like_calls_and_its_reply_gets_the_servers_layout(cli):
    recorded(
        "a", looked_up("B7"), refunded("B7"), looked_up("B7", "refunded"), ("refund_order", {"id": "X"}, "!No order X")
    )
    shop_world()
    learnt(cli)
    model = ScriptedModel("Refunded B7 as rf_1", '{"id": "B7", "status": "refunded"}', "Error: No order Y", name=SMALL)
    _, lookup, failure = played(model, refunded("B7")[:2], looked_up("B7")[:2], ("refund_order", {"id": "Y"}))
    assert lookup.text == looked_up("B7", "refunded")[2]
    assert (failure.is_error, failure.text) == (True, "No order Y")
    assert [message["content"] for message in model.requests[2].messages[1:]] == [
        'refund_order(id="X")',
        "Error: No order X",
        'refund_order(id="Y")',
    ]
    assert 'Since: refund_order(id="B7")\nget_order(id="B7")' in model.requests[1].messages[-1]["content"]


@pytest.mark.parametrize(("order", "shown"), [("A9", "Refunded A1"), ("T9", "Error: No order T1")])
def test_a_small_model_sees_how_calls_end_that_name_the_same_field_of_a_record(cli, order, shown):
    def read(number):
        return "get_order", {"id": f"T{number}"}, json.dumps({"id": f"T{number}", "order": f"A{number}"})

    wrong, right = ("refund_order", {"id": "T1"}, "!No order T1"), ("refund_order", {"id": "A1"}, "Refunded A1")
    recorded("a", read(1), read(9), wrong, right)
    learnt(cli)
    played(model := ScriptedModel("Done", name=SMALL), ("refund_order", {"id": order}))
    assert [message["content"] for message in model.requests[0].messages[2::2]] == [shown]


def test_text_and_structured_content_may_differ_as_they_do_on_the_real_server(cli):
    def tool(name, **properties):
        return {
            "name": name,
            "outputSchema": {"type": "object", "properties": properties, "required": list(properties)},
        }

    tools = [tool("create", made={"type": "array"}), tool("drop", ok={"type": "boolean"}, message={"type": "string"})]
    created = text_result("[\n  1\n]") | {"structuredContent": {"made": [1]}}
    dropped = text_result("Dropped 1") | {"structuredContent": {"ok": True, "message": "Dropped 1"}}
    recorded(
        "a",
        ("create", {}, created),
        ("drop", {}, dropped),
        ("say", {}, "Error: unmarked"),
        tools=[*tools, {"name": "say"}],
    )
    learnt(cli)
    steps = played(
        ScriptedModel("[2]", "Dropped 2", "Error: too", name=SMALL), ("create", {}), ("drop", {}), ("say", {})
    )
    assert [step.result for step in steps] == [
        text_result("[\n  2\n]") | {"structuredContent": {"made": [2]}},
        text_result("Dropped 2") | {"structuredContent": {"ok": True, "message": "Dropped 2"}},
        text_result("Error: too"),
    ]


def test_a_recorded_shell_that_prints_plainly_is_played_as_a_terminal(cli):
    def command(line, printed=None):
        return ("run", {"command": line, "cwd": "/w"}, printed)[: 2 if printed is None else 3]

    calls = (
        command("cat a.txt", "one\n"),
        command("mkdir d", ""),
        command("cat x", "!cat: x: No such file or directory\n"),
    )
    recorded("a", *calls, tools=[{"name": "run", "inputSchema": {"properties": {"command": {}, "cwd": {}}}}])
    assert learnt(cli)[1].state.files == {"/w/a.txt": "one\n"}
    model = ScriptedModel("1 a.txt", "(no output)", "cat: y: No such file or directory", "hi", name=SMALL)
    steps = played(model, command("wc -l a.txt"), command("echo hi > b"), command("cat y"), command("cat b"))
    assert [(step.text, step.is_error) for step in steps] == [
        ("1 a.txt\n", False),
        ("", False),
        ("cat: y: No such file or directory\n", True),
        ("hi\n", False),
    ]
    assert model.requests[3].messages[-1]["content"].endswith("Change: echo hi > b")
    assert model.requests[0].messages[-1]["content"].endswith("a.txt:\none\n$ wc -l a.txt")


def test_a_number_that_is_an_id_finds_its_record(cli):
    tools = [{"name": "get_user"}]
    recorded("a", *(("get_user", {"id": n}, json.dumps({"id": n, "age": 9 - n})) for n in (2, 7)), tools=tools)
    learnt(cli)
    played(model := ScriptedModel("{}", name=SMALL), ("get_user", {"id": 7, "all": 1}))  # no recording answers this
    assert model.requests[0].messages[-1]["content"] == 'Data: {"id": 7, "age": 2}\nget_user(id=7, all=1)'


def test_a_browser_keeps_its_exact_answers_after_learning(cli):
    tools = [{"name": f"browser_{name}", "description": "Theirs."} for name in ("navigate", "snapshot", "click")]
    page = "### Page\n- Page URL: about:blank\n### Snapshot\n```yaml\n```"
    write_json("world.yaml", {"servers": {"shop": {"domain": "web", "tools": tools, "screen": page}}})
    recorded("a", ("browser_snapshot", {}, page))
    assert learnt(cli)[0]["examples"] == 1
    assert [step.source for step in played(ScriptedModel(), ("browser_snapshot", {}))] == ["state"]


AWKWARD = st.sampled_from(
    ["\n", " ", "\t", "\r", "\x1b", "\x85", "\u2028", "#", ": ", "- ", '"', "'", "\\", "---", "é"]
)
TEXTS = st.lists(
    AWKWARD | st.sampled_from(["a", "no", "null", "1.0", "007", "2026-01-02", "~", "<<", "="]), max_size=5
).map("".join)


@settings(max_examples=150)
@given(TEXTS)
def test_any_recorded_text_comes_back_from_the_world_file_as_it_was(text):
    path = Path("world.yaml")
    path.write_text("servers:\n  shop:\n    tools: [{name: say}]\n")
    example = Example(tool="say", arguments={text: [text]}, observation=text, given=[text])
    write_lessons(path, Lessons(State(files={"/a": text}), {"shop": [example]}), Undo())
    world = load_world(path, installed_plugins())
    assert (world.servers["shop"].examples, world.state.files) == ([example], {"/a": text})
