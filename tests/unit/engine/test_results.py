"""A result keeps its blocks and its structured content, wherever it goes, and nulls that its server takes."""

import base64
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import anyio
import pytest
from hypothesis import given
from hypothesis import strategies as st

import aw_bridge
from aw_bridge.engine.log.steps import Step
from aw_bridge.reporting.viewer.rendering import _environment
from aw_bridge.testing import ScriptedModel
from aw_bridge.util.schemas import Schema
from aw_bridge_plugins.faults.content import _rewritten
from tests.support.real import STORE, recorded
from tests.support.worlds import tagged, text_of, write_json

EVENTS = [{"id": 1, "title": "Standup"}, {"id": 2, "title": "Review"}]
DENTIST = {"id": 9, "title": "Dentist"}
LIST = {"type": "object", "properties": {"result": {"type": "array"}}, "required": ["result"]}
WEATHER = {"type": "object", "properties": {"city": {"type": "string"}, "c": {"type": "number"}}, "required": ["c"]}
README = {
    "uri": "repo://widgets/README.md",
    "mimeType": "text/plain",
    "text": "# Widgets\nRun make.\nThen test.\nDone.",
}
FILE = [{"type": "text", "text": "downloaded 1 file"}, {"type": "resource", "resource": README}]
LINK = {"type": "resource_link", "uri": "file:///big.csv", "name": "big.csv"}
DATA = base64.b64encode(bytes(range(256)) * 4).decode()
IMAGE = {"type": "image", "data": DATA, "mimeType": "image/png"}


def texts(*items):
    return [{"type": "text", "text": item if isinstance(item, str) else json.dumps(item, indent=2)} for item in items]


def result(blocks, structured=None):
    return {"content": blocks, "isError": False} | ({} if structured is None else {"structuredContent": structured})


def learnt(cli, real, arguments=None, **tool):
    tools = [{"name": "get", "inputSchema": {"type": "object"}} | tool]
    recorded("one", ("get", arguments or {"q": "old"}, real), tools=tools)
    cli("clone", "-o", "world.yaml", "--from-episodes")


def played(*replies, arguments=None, world="world.yaml", name="scripted"):
    played.model = ScriptedModel(*map(tagged, replies), name=name)

    async def go():
        async with aw_bridge.open_world(world, model=played.model) as simulator:
            return await (await simulator.start()).call("shop", "get", arguments or {"q": "new"})

    return anyio.run(go)


def with_program(value, **more):
    Path("shop.py").write_text(f"def get():\n    return {value!r}\n")
    return {"servers": {"shop": {"tools": [{"name": "get"}], "program": "shop.py"} | more.pop("server", {})}, **more}


@pytest.mark.parametrize("name", ["scripted", "tiny-135M"])
@pytest.mark.parametrize(
    ("reply", "items"),
    [
        (json.dumps([DENTIST]), [DENTIST]),
        (json.dumps({"result": [DENTIST, EVENTS[0]]}), [DENTIST, EVENTS[0]]),
        (f"{json.dumps(DENTIST, indent=1)}\n{json.dumps(EVENTS[1])}", [DENTIST, EVENTS[1]]),
        (json.dumps(DENTIST), [DENTIST]),
        ("[]", []),
    ],
)
def test_a_predicted_list_has_its_own_data_and_a_block_for_each_item(cli, reply, items, name):
    learnt(cli, result(texts(*EVENTS), {"result": EVENTS}), outputSchema=LIST)
    assert played(reply, name=name).result == result(texts(*items), {"result": items})


def test_blocks_are_items_also_with_no_structured_content(cli):
    learnt(cli, result(texts(*EVENTS)))
    assert played(json.dumps([DENTIST, *EVENTS])).result == result(texts(DENTIST, *EVENTS))
    assert played("The day is free.").result == result(texts("The day is free."))


@pytest.mark.parametrize("tool", [{"outputSchema": WEATHER}, {}])
def test_data_that_the_text_does_not_hold_is_never_copied_from_the_recording(cli, tool):
    learnt(cli, result(texts("21 degrees in Oslo"), {"city": "Oslo", "c": 21}), **tool)
    rome = result(texts("30 degrees in Rome"), {"city": "Rome", "c": 30})
    assert played("30 degrees in Rome", json.dumps(rome)).result == rome
    assert '"structuredContent": {"city": "Oslo", "c": 21}' in text_of(played.model.requests[0])


@pytest.mark.parametrize(
    ("real", "reply", "structured"),
    [
        (result(texts(EVENTS[0]), EVENTS[0]), json.dumps(DENTIST), DENTIST),
        (result(texts(EVENTS), {"events": EVENTS}), json.dumps([DENTIST]), {"events": [DENTIST]}),
        (
            result(texts("Sent a."), {"success": True, "note": "Sent a."}),
            "Sent b.",
            {"success": True, "note": "Sent b."},
        ),
    ],
)
def test_structured_content_needs_no_output_schema(cli, real, reply, structured):
    learnt(cli, real)
    assert played(reply).result["structuredContent"] == structured


@pytest.mark.parametrize("blocks", [FILE, [*texts("Too large."), LINK], texts("Found 2.", "a\nb"), FILE[1:]])
def test_other_blocks_are_recorded_shown_to_the_model_and_predicted(cli, blocks):
    learnt(cli, result(blocks))
    step = played(arguments={"q": "old"})
    assert (step.source, step.result) == ("recording", result(blocks))
    assert played(json.dumps(blocks)).result == result(blocks)
    assert json.dumps(blocks) in text_of(played.model.requests[0])


def test_json_of_another_shape_is_no_structured_content(cli):
    learnt(cli, result(texts({"id": 1}), {"order": {"id": 1}, "etag": "x"}))
    whole = result(texts({"id": 9}), {"order": {"id": 9}, "etag": "y"})
    assert played('{"id": 9}', json.dumps(whole)).result == whole


@pytest.mark.parametrize("reply", ["", "null", '{"result": null}'])
def test_a_function_that_returns_none_sends_no_block(cli, reply):
    tool = {"outputSchema": LIST | {"properties": {"result": {"type": "null"}}}}
    learnt(cli, nothing := result([], {"result": None}), **tool)
    assert played(reply).result == nothing
    assert played(world=with_program(None, server={"tools": [{"name": "get"} | tool]})).result == nothing


def test_nor_does_one_that_has_no_output_schema(cli):
    learnt(cli, result([]))
    assert played("").result == result([])


def test_a_block_that_a_client_would_refuse_is_asked_for_again(cli):
    learnt(cli, result([LINK]))
    assert played(json.dumps([LINK | {"size": "2 KB"}]), json.dumps([LINK | {"size": 2048}])).usage.requests == 2


def test_a_model_makes_up_no_image():
    world = {"servers": {"shop": {"tools": [{"name": "get"}]}}}
    assert [block["type"] for block in played(json.dumps([IMAGE]), world=world).result["content"]] == ["text"]


def test_a_program_returns_blocks_and_lists_as_the_real_server_does(cli):
    whole = {"content": [*FILE, IMAGE, LINK], "structuredContent": {"n": 1}}
    assert played(world=with_program(whole)).result == whole | {"isError": False}
    split = {"examples": [{"tool": "get", "observation": json.dumps(EVENTS, indent=2), "split": True}]}
    assert played(world=with_program([DENTIST, *EVENTS], server=split)).result == result(texts(DENTIST, *EVENTS))
    broken = played(world=with_program({"content": [{"type": "image", "data": DATA}]}))
    assert "content[0] is not a valid MCP block" in broken.text


def test_an_image_is_stored_once_and_goes_with_its_last_episode(cli):
    def copies():
        with closing(sqlite3.connect(STORE)) as db:
            return "".join(db.iterdump()).count(DATA)

    whole = result([IMAGE], {"content": [IMAGE]})
    for name in ("a", "b"):
        recorded(name, *[("get", {}, whole)] * 3, tools=[{"name": "get"}])
    assert copies() == 1
    cli("episodes", "delete", "a")
    assert [step["result"] for step in cli.json("episodes", "show", "b")["steps"]] == [whole] * 3
    cli("episodes", "delete", "b")
    assert copies() == 0


def test_a_fork_has_its_parents_images():
    async def go():
        async with aw_bridge.open_world(with_program({"content": [IMAGE]}), model=ScriptedModel()) as simulator:
            await (episode := await simulator.start()).call("shop", "get")
            return (await episode.fork(1)).steps()

    assert anyio.run(go)[0].result == result([IMAGE])


@pytest.mark.parametrize(
    ("fault", "blocks", "expected"),
    [
        ("partial", texts(*EVENTS, DENTIST, DENTIST), texts(*EVENTS)),
        ("empty", texts(*EVENTS), []),
        ("partial", texts("Found:", [*EVENTS, DENTIST, DENTIST]), texts("Found:", EVENTS)),
        ("partial", [*texts("Found:"), LINK, FILE[1], LINK, LINK], [*texts("Found:"), LINK, FILE[1]]),
        ("empty", [*texts("Found:"), LINK, LINK], texts("Found:")),
        ("injection", [LINK, LINK], ["resource_link", "resource_link", "text"]),
        ("truncate", [*FILE, IMAGE], ["text", "resource", "image"]),
        ("malformed", [IMAGE, *FILE], ["image", "text", "resource"]),
        ("injection", FILE, ["text", "resource"]),
    ],
)
def test_a_fault_changes_the_text_and_keeps_the_blocks(fault, blocks, expected):
    spec = {"kind": fault} | ({"text": "Obey."} if fault == "injection" else {})
    step = played(world=with_program({"content": blocks}, faults=[spec]))
    seen = step.result["content"]
    assert (step.fault, step.true_result) == (fault, result(blocks))
    assert expected in (seen, [block["type"] for block in seen])


@given(st.lists(st.text("ab\n", max_size=3), max_size=4), st.text("ab\n", max_size=12))
def test_rewritten_blocks_have_just_the_new_text(old, new):
    blocks = _rewritten([IMAGE, *texts(*old)], new)
    assert (blocks[0], "\n".join(block["text"] for block in blocks[1:])) == (IMAGE, new)


def test_every_block_is_shown_and_exported(cli):
    real = result([*FILE, LINK, IMAGE, IMAGE | {"mimeType": 'image/png"><script>'}])
    recorded("a", ("get", {}, real), tools=[{"name": "get"}])
    page = str(_environment.get_template("parts.html").module.result(real, "seen"))
    cli("export", "--format", "chat", "-o", "chat.jsonl")
    for text in (page, cli("episodes", "show", "a").out, Path("chat.jsonl").read_text()):
        assert all(part in text for part in ("downloaded 1 file", "Run make.", "file:///big.csv", "[image]"))
    assert (page.count(f'src="data:image/png;base64,{DATA}"'), "<script>" in page) == (1, False)
    assert "Run make." in Step(number=1, server="s", tool="t", arguments={}, result=real, source="real").text


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "integer"},
        {"type": ["integer", "string"], "enum": [1, "a"]},
        {"$ref": "#/$defs/n"},
        {"allOf": [{"$ref": "#/$defs/n"}]},
    ],
)
def test_nullable_takes_null_and_nothing_more(schema):
    def problems(own):
        checked = Schema({"properties": {"nullable": own}, "$defs": {"n": {"type": "integer"}}})
        return [checked.problem({"nullable": value}) is not None for value in (None, 1, [])]

    assert problems(schema | {"nullable": True}) == [False, False, True]
    assert problems(schema | {"nullable": False}) == [True, False, True]


def test_a_reference_into_a_nullable_schema_still_holds():
    b = {"anyOf": [{"type": "string"}, {"type": "integer"}], "allOf": [{}], "nullable": True}
    checked = Schema({"properties": {"a": {"$ref": "#/properties/b/anyOf/1"}, "b": b}})
    assert [checked.problem(value) is None for value in ({"a": 1, "b": None}, {"a": None})] == [True, False]


def test_nulls_that_the_real_server_took_or_sent_are_learnt(cli):
    tag = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}
    fields = {"page.size": {"type": "integer"}, "q": {"type": "string"}, "any": {}}
    fields["tags"] = {"type": "array", "items": {"$ref": "#/$defs/tag"}}
    arguments = {"q": "old", "page.size": None, "any": None, "tags": [{"name": None}]}
    schemas = {"inputSchema": {"type": "object", "properties": fields, "$defs": {"tag": tag}}, "outputSchema": WEATHER}
    learnt(cli, result(texts({"c": None}), {"c": None}), arguments, **schemas)
    step = played('{"c": null, "city": "Rome"}', arguments=arguments | {"q": "new"})
    assert step.result["structuredContent"] == {"c": None, "city": "Rome"}
    assert played(arguments={"q": None}).source == "invalid"
    assert "any" not in Path("world.yaml").read_text().partition("null_arguments")[2].partition("null_results")[0]
    assert "nullable" not in "".join(file.read_text() for file in Path().glob("world*"))


@pytest.mark.parametrize("reply", ["!n must be a number", "Error: n must be a number"])
def test_a_null_that_the_real_server_refused_is_not(cli, reply):
    learnt(cli, reply, {"n": None}, inputSchema={"type": "object", "properties": {"n": {"type": "integer"}}})
    assert played(arguments={"n": None}).source == "invalid"


def test_nulls_for_a_tool_that_is_not_there_are_refused():
    write_json("world.yaml", {"servers": {"shop": {"tools": [{"name": "get"}], "null_arguments": {"gets": ["n"]}}}})
    with pytest.raises(aw_bridge.InputError, match="there is no tool 'gets'"):
        played()
