"""Tables: how they are loaded, and how an episode changes its own copy."""

import json
from functools import partial
from pathlib import Path

import anyio
import pytest

import aw_bridge
from aw_bridge.reporting.viewer.one_file import write_report
from aw_bridge.testing import ScriptedModel
from aw_bridge.util.errors import InputError
from tests.support.records import RECORDS, shop, started

pytestmark = pytest.mark.anyio
B7 = {"id": "B7"}


async def status(episode, order="B7"):
    return json.loads((await episode.call("shop", "get_order", {"id": order})).text)["status"]


async def test_each_episode_changes_its_own_copy_and_forks_and_resumes_keep_the_changes():
    shop()
    async with started() as episode:
        await episode.call("shop", "get_order", B7)
        step = await episode.call("shop", "refund_order", B7)
        assert (step.source, step.exactness, step.text) == ("program", "exact", '{"id": "B7", "amount": 99.0}')
        assert (await episode.call("shop", "refund_order", B7)).text == "only delivered orders can be refunded"
        others = [await episode.fork(1), await episode.fork(2), await episode.simulator.start()]
        assert [await status(other) for other in others] == ["delivered", "refunded", "delivered"]
    Path("shop.py").write_text("")  # the episode keeps the program that it began with
    async with aw_bridge.open_world("world.yaml", model=ScriptedModel()) as world:
        assert await status(resumed := await world.resume(episode.id)) == "refunded"
        assert (await resumed.finish()).exact


async def test_a_search_sees_the_changes_in_the_tables_order():
    shop()
    async with started() as episode:

        async def ids(**where):
            return [row["id"] for row in json.loads((await episode.call("shop", "list_orders", where)).text)]

        assert await ids(status="delivered") == ["B7", "C1"]
        await episode.call("shop", "refund_order", B7)
        await episode.call("shop", "delete_order", {"id": "A3"})
        assert [await ids(status="delivered"), await ids(status="refunded"), await ids()] == [
            ["C1"],
            ["B7"],
            ["B7", "C1"],
        ]


ORDERS_CSV = "id,customer,status,total\nA3,kim,shipped,15.5\nB7,sam,delivered,99.0\nC1,kim,delivered,5\n"
FILES = {
    "orders.json": json.dumps(RECORDS["orders"]),
    "orders.jsonl": "".join(json.dumps(row) + "\n" for row in RECORDS["orders"]),
    "orders.csv": ORDERS_CSV,
    "excel.csv": "\ufeff" + ORDERS_CSV.replace("\n", "\r\n") + "\r\n",
    "semicolons.csv": ORDERS_CSV.replace(",", ";"),
    "keyed.json": json.dumps({row["id"]: row for row in RECORDS["orders"]}),
}


@pytest.mark.parametrize("name", FILES)
async def test_a_table_reads_the_same_from_any_kind_of_file(name):
    Path(name).write_bytes(FILES[name].encode())
    shop(state={"records": {"orders": name}})
    async with started() as episode:
        assert json.loads((await episode.call("shop", "list_orders")).text) == RECORDS["orders"]


async def test_one_file_may_hold_all_tables_and_a_list_may_have_another_key():
    Path("db.json").write_text(json.dumps({"orders": [{"number": 7, "status": "open"}]}))
    shop(state={"records": "db.json", "keys": {"orders": "number"}})
    async with started() as episode:
        assert [await status(episode, 7), await status(episode, "7")] == ["open", "open"]


async def test_a_csv_value_stays_text_where_a_number_would_lose_something():
    Path("orders.csv").write_text("id,zip,total,note\n007,01234,1.50,\n8,90210,2,x\n")
    shop(state={"records": {"orders": "orders.csv"}})
    async with started() as episode:
        rows = json.loads((await episode.call("shop", "list_orders")).text)
    assert [(row["id"], row["zip"], row["total"]) for row in rows] == [("007", "01234", 1.5), ("8", "90210", 2)]


async def test_a_column_of_numbers_may_have_gaps_and_one_with_a_code_is_text():
    Path("orders.csv").write_text("id,total,shelf\nA,1.55E+01,1\nB,n/a,2\nC,NULL,12b\n")
    shop(state={"records": {"orders": "orders.csv"}})
    async with started() as episode:
        rows = json.loads((await episode.call("shop", "list_orders")).text)
    assert [(row["total"], row["shelf"]) for row in rows] == [(15.5, "1"), (None, "2"), (None, "12b")]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("o.yaml", "1: {}\n2: {}\n'1': {}\n", "o.yaml:3: .*duplicate key"),
        ("o.jsonl", '{"id": "A"}\n\n{"id": "B"}\n{"id": "A"}\n', "o.jsonl:4: .*same 'id' as row 1: 'A'"),
        ("o.json", '[\n {"id": "A"},\n {"name": "B"}\n]', "o.json:3: .*has no 'id'"),
        ("o.csv", 'id,note\nA,"two\nlines"\n,empty\n', "o.csv:4: .*has no 'id'"),
        ("o.csv", "id,note\nA,x\nB,y,z\n", "o.csv:3: "),
        ("o.json", '{\n "A": {},\n "A": {}\n}', "o.json:3: "),
        ("o.json", '[\n {"id": 1.5}\n]', "o.json:2: .*not text or a whole number"),
    ],
)
async def test_a_missing_or_repeated_key_is_refused_with_its_file_and_line(name, text, message):
    Path(name).write_text(text)
    with pytest.raises(InputError, match=message):
        aw_bridge.open_world(shop(state={"records": {"orders": name}}), model=ScriptedModel())


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({"records": {"orders": [{"id": "A"}, {"id": "A"}]}}, "same 'id'"),
        ({"partial": ["order"]}, "no table 'order'. Did you mean 'orders'"),
        ({"keys": {"orders": "number"}}, "has no 'number'"),
        ({"records": {"orders": "gone.csv"}}, "there is no file gone.csv"),
    ],
)
def test_the_command_exits_with_2_for_a_bad_table(cli, state, message):
    printed = cli.error("run", shop(state=state), "--", "true")
    assert ("world.yaml:" in printed, message in printed) == (True, True), printed


async def test_free_form_records_still_reach_the_model():
    records = {"notes": [{"text": "a"}, {"text": "a"}], "rate": 1.5, "orders": [{"id": "X"}, {"id": "X", "v": 2}]}
    shop(program=None, state={"records": records})
    async with started("Found.") as episode:
        assert (await episode.call("shop", "get_order", {"id": "X"})).source == "model"
    assert all(part in episode.model.requests[0].messages[0]["content"] for part in ('"text": "a"', "1.5", '"v": 2'))


def test_show_and_the_viewer_give_changes_as_diffs(cli):
    async def agent(assignment):
        await assignment.call("shop", "refund_order", B7)
        await assignment.call("shop", "delete_order", {"id": "<b>"})

    shop(state={"records": {"orders": [*RECORDS["orders"], {"id": "<b>", "status": "\x1b[2J"}]}})
    [episode] = anyio.run(partial(aw_bridge.run, "world.yaml", agent, model=ScriptedModel())).episodes
    printed = cli("episodes", "show", episode.id).out
    assert 'It changed orders B7\n     - status: "delivered"\n     + status: "refunded"' in printed
    assert ("It deleted orders <b>" in printed, "\x1b" in printed) == (True, False)
    [change] = cli.json("episodes", "show", episode.id)["steps"][0]["row_changes"]
    assert (change["table"], change["key"], change["row"]["status"]) == ("orders", "B7", "refunded")
    assert write_report(Path(".aw-bridge/episodes.db"), episode.run, Path("page.html"))
    page = Path("page.html").read_text()
    assert '<span class="added">+ status: &#34;refunded&#34;' in page
    assert "It deleted orders &lt;b&gt;" in page
