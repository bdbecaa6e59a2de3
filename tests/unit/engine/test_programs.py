"""Programs: what they can do, what they can't, and how they fail."""

import json
import re
from pathlib import Path

import pytest

import aw_bridge
from aw_bridge.engine.programs import sandbox
from aw_bridge.testing import ScriptedModel
from aw_bridge.util.errors import InputError
from tests.support.records import PROGRAM, TOOLS, shop, started, tool
from tests.support.worlds import ORDER_SCHEMA

pytestmark = pytest.mark.anyio
B7 = {"id": "B7"}


def with_body(body, **more):
    """The shop with one more tool, `go`, which first deletes an order. Its body starts at line 3."""
    lines = "".join(f"    {line}\n" for line in body.split("\n"))
    program = f'def go():\n    db.delete("orders", "B7")\n{lines}\n\n{PROGRAM}'
    shop(program, [*TOOLS, tool("go")], **more)


async def is_unchanged(episode):
    return not (await episode.call("shop", "get_order", B7)).is_error


@pytest.mark.parametrize(
    ("body", "line", "cause"),
    [
        ("x = 1\nreturn x / 0", 4, "ZeroDivisionError"),
        ("x = 0\nwhile True:\n    x += 1", 5, "ran for over 0.2 s"),
        ("x = []\nwhile True:\n    x.append('a' * 10_000_000 + str(len(x)))", 5, "MiB of memory"),
        ("return go()", "[23]", "RecursionError"),
        ("return db.get('order', 'A3')", 3, "no table 'order'. Did you mean 'orders'"),
        ("db.put('orders', 'X', {'at': {1, 2}})", 3, "not JSON"),
        ("return float('nan')", 1, "can't be sent"),
        ("return open('world.yaml').read()", 3, ""),
        ("import socket", 3, "socket"),
        ("import subprocess", 3, "subprocess"),
        ("from pathlib import Path\nPath('made.txt').write_text('x')", 4, ""),
        ("import os\nreturn os.environ['PATH']", 4, ""),
        ("return db._records", 3, "AttributeError"),
    ],
)
async def test_a_program_that_fails_is_a_simulator_error_at_its_line_and_changes_nothing(
    body, line, cause, monkeypatch
):
    if "while True" in body and "append" not in body:
        monkeypatch.setattr(sandbox, "PROGRAM_SECONDS", 0.2)
    with_body(body)
    async with started() as episode:
        step = await episode.call("shop", "go")
        assert (step.source, step.row_changes, cause in step.text) == ("simulator_error", [], True), step.text
        assert re.search(rf"shop.py:{line}: ", step.text), step.text
        assert await is_unchanged(episode)
        assert (await episode.finish()).reward is None
    assert not Path("made.txt").exists()


@pytest.mark.parametrize("body", ["fail('No.')", "try:\n    fail('No.')\nexcept BaseException:\n    return 'Yes.'"])
async def test_fail_is_an_error_that_changes_nothing(body):
    with_body(body)
    async with started() as episode:
        step = await episode.call("shop", "go")
        assert (step.source, step.is_error, step.text, await is_unchanged(episode)) == ("program", True, "No.", True)


async def test_predict_and_a_tool_with_no_function_go_to_the_model():
    with_body("predict()")
    async with started("Gone.", "Cancelled.") as episode:
        steps = [await episode.call("shop", "go"), await episode.call("shop", "cancel_order", B7)]
        assert [(step.source, step.exactness, step.wrote_records) for step in steps] == [
            ("model", "predicted", False)
        ] * 2
        assert not (await episode.finish()).exact


async def test_the_clock_and_the_random_numbers_are_the_episodes():
    body = "import datetime, random\nreturn [datetime.datetime.now().isoformat(), random.random()]"
    with_body(body, state={"notes": "Today is 2031-05-06."})
    seen = []
    for seed in (1, 1, 2):
        async with started(seed=seed) as episode:
            seen.append([json.loads((await episode.call("shop", "go")).text) for _ in range(2)])
    assert seen[0] == seen[1] != seen[2]
    assert [time for time, _ in seen[0]] == ["2031-05-06T09:00:01", "2031-05-06T09:00:02"]
    assert seen[0][0][1] != seen[0][1][1]


async def test_nothing_but_the_records_lasts_from_call_to_call_and_get_gives_a_copy():
    program = "seen = []\ndef get_order(id):\n    seen.append(id)\n    row = db.get('orders', id)\n"
    shop(program + "    row['total'] += 1\n    return [len(seen), row['total']]\n")
    async with started() as episode:
        assert [(await episode.call("shop", "get_order", B7)).text for _ in range(2)] == ["[1, 100.0]"] * 2


async def test_names_that_python_does_not_allow_and_arguments_that_are_text():
    shop(
        "def get_order(from_, page_size=3):\n    return [from_, page_size]\n", [tool("get-order", "from", "page-size")]
    )
    async with started() as episode:
        step = await episode.call("shop", "get-order", {"from": "'); fail('x", "stray": 1})
    assert json.loads(step.text) == ["'); fail('x", 3]


async def test_a_value_is_sent_in_the_servers_layout_and_held_to_its_schema():
    tools = [tool("get_order", "id", outputSchema=ORDER_SCHEMA)]
    example = {"tool": "get_order", "observation": json.dumps({"id": "X", "status": "s", "total": 1}, indent=2)}
    rows = [{"id": "B7", "status": "new", "total": 1}, {"id": "A3"}]
    shop(
        state={"records": {"orders": rows}},
        servers={"shop": {"tools": tools, "program": "shop.py", "examples": [example]}},
    )
    async with started() as episode:
        good, bad = [await episode.call("shop", "get_order", {"id": name}) for name in ("B7", "A3")]
    assert (good.text, good.result["structuredContent"]) == (json.dumps(rows[0], indent=2), rows[0])
    assert (bad.source, "does not fit the tool's outputSchema" in bad.text) == ("simulator_error", True)


@pytest.mark.parametrize(
    ("program", "message"),
    [
        ("def get_order(id):\n    return (\n", "shop.py:2: the program is not valid Python"),
        ("\n\ndef get_order(order):\n    pass\n", "shop.py:3: the tool get_order has no argument 'order'"),
        ("x = 1\nimport requests\n", "shop.py:2: .*requests"),
        ("async def get_order(id):\n    pass\n", "shop.py:1: .*can't be async"),
    ],
)
def test_a_program_that_cannot_work_is_refused_at_load(program, message):
    with pytest.raises(InputError, match=message):
        aw_bridge.open_world(shop(program), model=ScriptedModel())


async def test_stale_shows_the_row_as_it_was_before_the_last_write():
    shop(faults=[{"kind": "stale", "tool": "get_order", "times": 1}])
    async with started() as episode:
        await episode.call("shop", "refund_order", B7)
        old, new = [await episode.call("shop", "get_order", B7) for _ in range(2)]
    assert (old.fault, old.exactness, json.loads(old.text)["status"]) == ("stale", "exact", "delivered")
    assert json.loads(new.text)["status"] == "refunded"


async def test_paginate_cuts_a_programs_list_and_a_lost_reply_keeps_its_change():
    shop(
        faults=[
            {"kind": "paginate", "tool": "list_orders", "page_size": 2},
            {"kind": "lost_reply", "tool": "refund_order"},
        ]
    )
    async with started() as episode:
        assert (await episode.call("shop", "refund_order", B7)).is_error
        first = await episode.call("shop", "list_orders")
        cursor = re.search(r"cursor\W+([\w=-]{6,})", first.text)[1]
        second = await episode.call("shop", "list_orders", {"cursor": cursor})
    assert [re.findall(r'"id": "(\w+)"', page.text) for page in (first, second)] == [["A3", "B7"], ["C1"]]
    assert "refunded" in first.text


async def test_stale_goes_back_one_write_also_after_an_earlier_read():
    shop(faults=[{"kind": "stale", "tool": "get_order"}])
    async with started() as episode:
        steps = [await episode.call("shop", name, B7) for name in ("get_order", "refund_order", "get_order")]
        await episode.call("shop", "refund_order", {"id": "C1"})
        steps.append(await episode.call("shop", "get_order", B7))
    assert [json.loads(step.text).get("status") for step in steps] == ["delivered", None, "delivered", "refunded"]


async def test_paginate_does_not_end_a_list_where_the_first_calls_limit_did():
    program = "def list_all(limit, offset):\n    return list(range(6))[offset : offset + limit]\n"
    shop(program, [tool("list_all", "limit", "offset")], faults=[{"kind": "paginate", "times": 1}])
    async with started() as episode:
        pages = [await episode.call("shop", "list_all", {"limit": 4, "offset": offset}) for offset in (0, 2)]
    assert [json.loads(page.result["content"][0]["text"]) for page in pages] == [[0, 1], [2, 3, 4, 5]]


async def test_find_sees_the_calls_own_writes_and_a_whole_number_is_a_key_however_it_is_written():
    program = """
def go(n):
    for i in range(n):
        if not db.find("seen", {"rest": i % 3}):
            db.put("seen", i, {"id": i, "rest": i % 3})
    db.put("seen", 0.0, {"id": 0, "rest": 2})
    db.delete("seen", 1)
    return [list(db.find("seen", where)) for where in ({"rest": 0}, {"rest": 1}, {"rest": 2}, {"id": "2"}, {})]
"""
    shop(program, [{"name": "go", "inputSchema": {"type": "object", "properties": {"n": {"type": "integer"}}}}])
    async with started() as episode:
        assert (await episode.call("shop", "go", {"n": 9.0})).text == "[[], [], [0, 2], [2], [0, 2]]"
