"""Arguments in and results out, for any tool schema."""

import json

import jsonschema
import pytest

import aw_bridge
from aw_bridge.models.model import SchemaRefusedError
from aw_bridge.testing import ScriptedModel
from tests.support.worlds import ORDER, ORDER_SCHEMA, tagged

pytestmark = pytest.mark.anyio

DRAFT_07 = "http://json-schema.org/draft-07/schema#"
TREE = {
    "$schema": DRAFT_07,
    "type": "object",
    "properties": {"root": {"$ref": "#/definitions/node"}, "again": {"$ref": "#"}},
    "required": ["root"],
    "definitions": {
        "node": {"anyOf": [{"type": "integer"}, {"type": "array", "items": {"$ref": "#/definitions/node"}}]}
    },
}


def one_key(key, schema):
    return {"type": "object", "properties": {key: schema}, "required": [key]}


def nested(depth, leaf):
    return {"not": nested(depth - 1, leaf)} if depth else leaf


BRANCHES = [
    {"type": "object", "additionalProperties": {"$ref": "#/$defs/f"}, "required": [key]} for key in ("and", "or", "not")
]
FILTER = one_key("where", {"$ref": "#/$defs/f"}) | {"$defs": {"f": {"anyOf": [{"type": "string"}, *BRANCHES]}}}
TEXT = one_key("content", {"type": "string"})


async def call(model, arguments=None, server=None, **tool):
    world = {"servers": {"s": {"tools": [{"name": "t", **tool}], **(server or {})}}}
    async with aw_bridge.open_world(world, model=model) as simulator:
        return await (await simulator.start()).call("s", "t", arguments)


@pytest.mark.parametrize(
    ("schema", "good", "bad", "cause"),
    [
        (TREE, {"root": [1, [2]]}, {"root": [1, ["x"]]}, "root: "),
        (FILTER, {"where": nested(25, "name")}, {"where": nested(25, 7)}, "does not match the schema"),
        (one_key("p", {"type": "array", "items": [{"type": "string"}]}), {"p": ["a", 1]}, {"p": [1]}, "p[0]: "),
        (one_key("n", {"minimum": 0, "exclusiveMinimum": True}), {"n": 1}, {"n": 0}, "n: "),
        (one_key("w", {"type": "string", "pattern": r"^\p{L}+$"}), {"w": "é"}, {"w": "1"}, "does not match"),
        (one_key("w", {"pattern": "^(a+)+$"}), {"w": "aa"}, {"w": "a" * 200 + "!"}, "w: "),
        (one_key("d", {"type": "string", "format": "date"}), {"d": "soon"}, {}, '"d" is a required property'),
        ({"type": "object"}, {"n": 10**30}, {"n": float("nan")}, "not a JSON number"),
        ({"type": "object"}, {}, {"n": b"bytes"}, "bytes is not JSON"),
        ({"type": "object"}, {"s": "\ud83d"}, {"s": "x" * 1_000_001}, "too large"),
        ({"type": "object"}, {}, {"deep": json.loads("[" * 100 + "]" * 100)}, "nested"),
        ({"type": "object"}, None, ["a list"], "must be an object"),
    ],
)
async def test_arguments_are_checked_before_the_model_is_asked(schema, good, bad, cause):
    model = ScriptedModel("fine")
    refused = await call(model, bad, inputSchema=schema)
    assert (refused.source, refused.is_error, model.requests) == ("invalid", True, [])
    assert cause in refused.text
    assert len(refused.text) < 1000
    assert (await call(model, good, inputSchema=schema)).text == "fine"


async def test_a_remote_reference_is_not_fetched(model_server):
    model_server.models.body = {"type": "string"}
    with pytest.raises(aw_bridge.InputError, match="not a valid JSON Schema"):
        await call(ScriptedModel(), inputSchema=one_key("a", {"$ref": f"{model_server.url}/models"}))


async def test_an_unchecked_tool_keeps_the_schema_that_works():
    tool = {"inputSchema": one_key("a", {"type": "any"}), "outputSchema": ORDER_SCHEMA}
    step = await call(ScriptedModel("junk", tagged(ORDER)), {}, {"unchecked": ["t"]}, **tool)
    assert step.result["structuredContent"] == ORDER


@pytest.mark.parametrize(
    ("schema", "observation", "structured", "text"),
    [
        (ORDER_SCHEMA, ORDER, ORDER, json.dumps(ORDER)),
        (ORDER_SCHEMA, f"```json\n{json.dumps(ORDER)}\n```", ORDER, json.dumps(ORDER)),
        (
            ORDER_SCHEMA,
            {"content": [{"type": "text", "text": "B7"}], "structuredContent": ORDER},
            ORDER,
            json.dumps(ORDER),
        ),
        (ORDER_SCHEMA, {"content": [{"type": "text", "text": json.dumps(ORDER)}]}, ORDER, json.dumps(ORDER)),
        (TREE, {"root": [[1]]}, {"root": [[1]]}, '{"root": [[1]]}'),
        (TEXT, "  plain\ntext", {"content": "  plain\ntext"}, "  plain\ntext"),
        (TEXT, "", {"content": ""}, ""),
        (TEXT, {"content": "wrapped"}, {"content": "wrapped"}, "wrapped"),
        (TEXT, {"content": "Error: in a log file"}, {"content": "Error: in a log file"}, "Error: in a log file"),
        (TEXT, '{\n "a": 1\n}', {"content": '{\n "a": 1\n}'}, '{\n "a": 1\n}'),
        (TEXT, '{"content": "a", "n": 1}', {"content": '{"content": "a", "n": 1}'}, '{"content": "a", "n": 1}'),
        (TEXT, '"quoted"', {"content": '"quoted"'}, '"quoted"'),
        (None, "Error handling guide\nPart 1: basics", None, "Error handling guide\nPart 1: basics"),
        (TEXT, "42", {"content": "42"}, "42"),
        (TEXT, '{"content": "\\ud83d"}', {"content": "\ufffd"}, "\ufffd"),
        (one_key("result", {"type": "array"}), [1], {"result": [1]}, "[1]"),
        (one_key("result", {"type": "integer"}), {"result": 4}, {"result": 4}, "4"),
        (one_key("error", {"type": "string"}), {"error": "E42"}, {"error": "E42"}, '{"error": "E42"}'),
        (None, {"error": None}, None, '{"error": null}'),
        (None, {"job": 1, "error": "oom"}, None, '{"job": 1, "error": "oom"}'),
        (None, {"content": [{"type": "text", "text": "Error: logged"}], "isError": False}, None, "Error: logged"),
    ],
)
async def test_a_success_needs_no_retry(schema, observation, structured, text):
    step = await call(ScriptedModel(tagged(observation)), outputSchema=schema, annotations={"readOnlyHint": True})
    assert (step.is_error, step.result.get("structuredContent"), step.text) == (False, structured, text)


@pytest.mark.parametrize("schema", [None, ORDER_SCHEMA, TEXT, {"type": "object"}])
async def test_a_predicted_error_is_a_tool_error(schema):
    for observation in [
        "Error: order Z9 not found",
        "Error executing tool t: order Z9 not found",
        "KeyError: order Z9 not found",
        "Error reading file: order Z9 not found",
        "ENOENT: order Z9 not found",
        "Access denied - order Z9 not found",
        {"success": False, "message": "order Z9 not found"},
        {"error": "order Z9 not found", "id": "Z9"},
        {"error": {"code": 404, "message": "order Z9 not found"}},
        {"isError": True, "message": "order Z9 not found"},
        {"isError": True, "content": [{"type": "text", "text": "order Z9 not found"}]},
    ]:
        step = await call(ScriptedModel(tagged(observation)), {"id": "Z9"}, outputSchema=schema)
        assert (step.source, step.is_error, "structuredContent" in step.result) == ("model", True, False), observation
        assert "order Z9 not found" in step.text


@pytest.mark.parametrize(
    ("schema", "wrong", "right"),
    [
        (ORDER_SCHEMA, "The order was delivered.", ORDER),
        (ORDER_SCHEMA, ORDER | {"total": "99"}, ORDER),
        (ORDER_SCHEMA, '{"id": "B7", "status": "x", "total": NaN}', ORDER),
        (TREE, {"root": "leaf"}, {"root": [1], "again": {"root": 2}}),
        (one_key("at", {"type": "string", "format": "date"}), {"at": "soon"}, {"at": "2026-03-02"}),
        (one_key("id", {"type": "string"}), "I think it worked", {"id": "7"}),
        ({"type": ["array", "null"]}, "null", [1]),
        (TEXT, {"content": 5}, {"content": "5"}),
    ],
)
async def test_an_invalid_result_is_asked_for_again_under_a_constraint(schema, wrong, right):
    model = ScriptedModel(tagged(wrong), json.dumps(right))
    step = await call(model, outputSchema=schema)
    first, retry = model.requests
    assert step.result["structuredContent"] == right
    assert (first.schema, step.usage.requests) == (None, 2)
    assert first.seed != retry.seed
    assert first.messages[:-1] == retry.messages[:-1]
    jsonschema.validate(right, retry.schema)
    jsonschema.validate({"isError": True, "message": "not found"}, retry.schema)
    assert not jsonschema.Draft202012Validator(retry.schema).is_valid({"root": "leaf"})


async def test_a_refused_schema_gives_way_to_a_looser_one_and_then_to_none():
    model = ScriptedModel("junk", SchemaRefusedError("no"), SchemaRefusedError("no"), tagged(ORDER))
    assert (await call(model, outputSchema=ORDER_SCHEMA)).result["structuredContent"] == ORDER
    assert [request.schema for request in model.requests[2:]] == [{"type": "object"}, None]


async def test_tools_of_one_name_on_two_servers_stay_apart():
    model = ScriptedModel("ok", "ok")
    world = {"servers": {"a": {"tools": [{"name": "search"}, {"name": "own"}]}, "b": {"tools": [{"name": "search"}]}}}
    async with aw_bridge.open_world(world, model=model) as simulator:
        episode = await simulator.start()
        await episode.call("a", "own")
        await episode.call("b", "search")
    system, first, _, second = (message["content"] for message in model.requests[1].messages)
    assert "### 1. a__search" in system
    assert '"name": "own"' in first
    assert '"name": "b__search"' in second
