"""Whether a call succeeded comes from the model's mark, its answer when asked, or a recording."""

import json

import pytest

import aw_bridge
from aw_bridge.testing import ScriptedModel
from tests.support.worlds import BY_ID, tagged

pytestmark = pytest.mark.anyio
LOG = "Error: disk full at 03:00\nCleaned up at 03:05"


async def played(tool, *replies, **server):
    """The step, whether `called` counts it, and how often the model was asked."""
    tools = [{"name": tool, "inputSchema": BY_ID} | server.pop("listed", {})]
    world = {"servers": {"s": {"tools": tools, **server}}, "tasks": [{"id": "t", "checks": [{"kind": "called"}]}]}
    model = ScriptedModel(*map(tagged, replies))
    async with aw_bridge.open_world(world, model=model) as opened:
        episode = await opened.start(task="t", seed=1)
        step = await episode.call("s", tool, {"id": "B7"})
        return step, (await episode.finish()).passed, len(model.requests)


@pytest.mark.parametrize(
    "reply",
    [
        "status: error\nmessage: order B7 was not delivered",
        "404 Not Found",
        "403 Forbidden",
        "Access Denied",
        {"status": "error", "message": "not delivered"},
        {"type": "text", "text": "Error: not delivered"},
        [{"type": "text", "text": "status: error\nmessage: not delivered"}],
        {"content": [{"type": "text", "text": "404 Not Found"}]},
    ],
    ids=str,
)
@pytest.mark.parametrize("tool", ["refund_order", "get_order"])
async def test_the_failure_forms_of_upstreams_template_need_no_question(tool, reply):
    step, counts, asked = await played(tool, reply)
    assert (step.source, step.is_error, counts, asked) == ("model", True, False, 1)
    assert '"type"' not in step.text


@pytest.mark.parametrize(
    ("tool", "reply"),
    [
        ("refund_order", "Failed to refund: order B7 was not delivered"),
        ("refund_order", "Only delivered orders can be refunded."),
        ("refund_order", "Refunded 99. No fee was charged."),
        ("refund_order", '{"id": "B7", "status": "rejected"}'),
        ("get_order", "No such order"),
        ("list_orders", "No orders found."),
        ("read_log", LOG),
        ("query_logs", LOG),
        ("read_log", "Error: disk full at 03:00"),
        ("get_job", '{"id": "B7", "status": "error"}'),
        ("get_order", "There is no order B7"),
        ("get_order", "Failed to get order B7\nReason: it is gone"),
        ("get_order", '{"error": "Order not found", "suggestion": "Search for it"}'),
        ("get_order", '{"success": false, "data": null}'),
        ("refund_order", "Rate limit reached. Try again in 30 seconds."),
        ("refund_order", "Bestellung B7 nicht gefunden"),
        ("refund_order", '{"refunded": false}'),
        ("refund_order", '{"result": {"success": false}}'),
        ("refund_order", '[{"error": "gone"}]'),
    ],
)
@pytest.mark.parametrize("said", ["failed", "Succeeded."])
async def test_an_unclear_reply_is_settled_by_asking_and_the_answer_is_shared(tool, reply, said):
    failed = said == "failed"
    for replies, requests in (([reply, said], 2), ([], 0)):
        step, counts, asked = await played(tool, *replies)
        assert (step.text, step.is_error, counts, asked) == (reply, failed, not failed, requests)
        assert step.usage.requests == requests


async def test_an_outcome_that_stays_unclear_is_a_simulator_error():
    step, counts, _ = await played("refund_order", *["No such order", "Hard to say."] * 3)
    assert (step.source, counts, "unclear whether the call failed" in step.text) == ("simulator_error", False, True)


@pytest.mark.parametrize(
    ("tool", "reply"),
    [
        ("refund_order", "Refunded 99."),
        ("get_job", '{"id": "B7", "name": "import", "status": "failed"}'),
        ("read_page", "Error handling guide\nPart 1: do not panic"),
    ],
)
async def test_a_plain_success_needs_no_question(tool, reply):
    step, counts, asked = await played(tool, reply)
    assert (step.text, step.is_error, counts, asked) == (reply, False, True, 1)


async def test_a_log_that_was_recorded_as_a_success_stays_one():
    examples = [
        {"tool": "read_log", "arguments": {"id": "A1"}, "given": [], "observation": LOG},
        {"tool": "read_log", "arguments": {"id": "X"}, "given": [], "observation": "Error: no log X", "error": True},
    ]
    step, counts, asked = await played("read_log", LOG, examples=examples)
    assert (step.text, step.is_error, counts, asked) == (LOG, False, True, 1)


async def test_a_refusal_that_the_server_does_not_flag_looks_the_same_and_does_not_count(tmp_path):
    examples = [{"tool": "refund_order", "arguments": {"id": "X"}, "given": [], "observation": "Error: no order X"}]
    (tmp_path / "shop.py").write_text("def refund_order(id):\n    return 'Error: no order B7'\n")
    flag = {"type": "object", "properties": {"success": {"type": "boolean"}}}
    for replies, server in (
        (["Error: no order B7"], {"examples": examples}),
        ([], {"program": "shop.py"}),
        ([json.dumps({"success": False}), "failed"], {"listed": {"outputSchema": flag}}),
    ):
        step, counts, _ = await played("refund_order", *replies, **server)
        assert (step.source != "simulator_error", step.is_error, counts) == (True, False, False)


async def test_a_refused_sql_write_does_not_count(tmp_path):
    (tmp_path / "seed.sql").write_text("CREATE TABLE t (id PRIMARY KEY); INSERT INTO t VALUES (1);")
    task = {"id": "t", "checks": [{"kind": "called", "tool": "write_query"}]}
    world = {"servers": {"db": {"options": {"sqlite": True}}}, "state": {"sql": "seed.sql"}, "tasks": [task]}
    async with aw_bridge.open_world(world, model=ScriptedModel()) as opened:
        episode = await opened.start(task="t")
        step = await episode.call("db", "write_query", {"query": "INSERT INTO t VALUES (1)"})
        assert (step.is_error, (await episode.finish()).passed) == (False, False)
