"""The world model on the records: what it is shown, the rows that it invents, and those that it puts in doubt."""

import json
import re
import sys
from functools import partial

import anyio
import pytest

import aw_bridge
from aw_bridge.engine.world_model.prompt import as_sent
from aw_bridge.models.model import Reply
from aw_bridge.testing import ScriptedModel
from aw_bridge_servers.embedded import discovery
from aw_bridge_servers.embedded.client import Embedded
from tests.support.records import RECORDS, TOOLS, shop, started, tool
from tests.support.worlds import tagged, text_of

pytestmark = pytest.mark.anyio
B7, ADA = {"id": "B7"}, {"name": {"first": "Ada"}, "credit": 3}
CANCELLED = RECORDS["orders"][1] | {"status": "cancelled"}
LARGE = {
    "orders": [{"id": f"O{n}", "customer": f"user{n % 500}", "status": "delivered", "total": n} for n in range(20_000)],
    "customers": {f"user{n}": {"name": {"first": f"Name{n}"}, "credit": n} for n in range(500)},
}


@pytest.mark.parametrize("style", ["full", "compact"])
async def test_a_large_table_leaves_the_prompt_and_the_named_row_comes_first_as_it_is_now(style):
    tools = [*TOOLS, tool("get_user_details", "id"), tool("get_receipt", "id")]
    shop(tools=tools, state={"records": LARGE}, model={"prompt": style})
    async with started("A user.", "A receipt.") as episode:
        await episode.call("shop", "get_user_details", {"id": "user7"})
        await episode.call("shop", "refund_order", {"id": "O19007"})
        await episode.call("shop", "get_receipt", {"id": "O19007"})
    user, receipt = (request.messages[-1]["content"] for request in episode.model.requests)
    assert '"Name7"' in user.partition('"customer": "user7"')[0]
    assert '"id": "O19007", "customer": "user7", "status": "refunded"' in receipt
    assert '"id": "O19007", "customer": "user7", "status": "delivered"' not in receipt
    assert max(len(text_of(request)) for request in episode.model.requests) < 12_000


async def test_look_ups_leave_later_prompts_and_their_rows_come_back_where_they_matter():
    variants = {p: {f"{p}-{n}": {"price": n, "about": "x" * 80} for n in range(40)} for p in "PQRSTU"}
    products = {p: {"id": p, "variants": variants[p]} for p in variants}
    tools = [tool("get_product", "id"), tool("exchange_item", "old", "new")]
    shop("", tools=tools, state={"records": {"products": products}}, model={"prompt": "full"})
    async with started(*products.values(), "Exchanged.") as episode:
        steps = [await episode.call("shop", "get_product", {"id": p}) for p in products]
        steps.append(await episode.call("shop", "exchange_item", {"old": "Q-1", "new": "Q-7"}))
    _, second, *_, last_read, write = (request.messages for request in episode.model.requests)
    assert len(str(last_read)) == len(str(second))
    assert "this tool returned the row of products" in second[-1]["content"]
    assert '"Q-7": {"price": 7' in write[-1]["content"]
    assert '"Q-8"' not in str(write)
    assert as_sent(steps) == write
    assert json.loads(steps[1].turn.assistant.partition("\n")[2]) == products["Q"]  # exports have the true text


async def test_a_missing_row_is_invented_once_for_a_seed_whatever_the_history():
    shop(state={"partial": ["customers"]})
    async with started({"name": "Ada"}, ADA, ADA | {"credit": 4}) as episode:
        other, reseeded = [await episode.simulator.start(seed=seed) for seed in (1, 2)]
        await other.call("shop", "refund_order", B7)
        steps = [await each.call("shop", "get_customer", {"id": "ada"}) for each in (episode, episode, other, reseeded)]
        summary = await episode.finish()
    assert [json.loads(step.text)["credit"] for step in steps] == [3, 3, 3, 4]
    assert {(step.source, step.exactness) for step in steps} == {("program", "consistent")}
    assert (len(episode.model.requests), summary.exact, summary.passed) == (3, False, True)  # one had the wrong shape


async def test_a_write_by_the_model_puts_its_row_in_doubt_and_a_program_asks_before_it_uses_that():
    shop()
    async with started("Cancelled.", {"B7": {"status": "cancelled"}}) as episode:
        await episode.call("shop", "cancel_order", B7)
        assert (await episode.call("shop", "get_order", {"id": "A3"})).exactness == "exact"
        refund, read = [await episode.call("shop", name, B7) for name in ("refund_order", "get_order")]
    assert (refund.is_error, refund.exactness) == (True, "predicted")
    assert (json.loads(read.text), read.exactness) == (CANCELLED, "predicted")


async def test_a_result_that_shows_the_row_ends_the_doubt_and_a_failed_write_raises_none():
    shop()
    async with started("Error: it has shipped.", CANCELLED) as episode:
        await episode.call("shop", "cancel_order", {"id": "A3"})
        await episode.call("shop", "cancel_order", B7)
        reads = [await episode.call("shop", "get_order", {"id": name}) for name in ("A3", "B7")]
    assert [(json.loads(s.text)["status"], s.exactness) for s in reads] == [
        ("shipped", "exact"),
        ("cancelled", "predicted"),
    ]


@pytest.fixture
def stand_in(monkeypatch):
    """The embedded model, with a script in place of its weights."""

    async def complete(self, request):
        return Reply(json.dumps(ADA) if "get_row" in request.messages[-1]["content"] else "Cancelled.")

    async def context_length(self):
        return 8192

    monkeypatch.setattr(Embedded, "complete", complete)
    monkeypatch.setattr(Embedded, "context_length", context_length)


AGENT = """
import asyncio, json, sys
from mcp import Client

async def main():
    async with Client(json.load(open(sys.argv[1]))["mcpServers"]["shop"]["url"]) as client:
        print((await client.call_tool(sys.argv[2], {"id": sys.argv[3]})).content[0].text)

asyncio.run(main())
"""


def agent(*call):
    return ["--", sys.executable, "-c", AGENT, "{config}", *call]


def test_a_guess_by_the_stand_in_decides_no_score_unless_it_is_named(cli, stand_in):
    shop(checks=[{"kind": "called", "tool": "cancel_order"}])
    for command in ("stress", "run"):
        printed = cli(command, "world.yaml", *agent("cancel_order", "B7"), code=4).err
        assert all(words in printed for words in ("result of: cancel_order", "program", "record", "--model"))
    episode = cli.json("episodes", "list")[-1]
    assert (episode["status"], episode["reward"], episode["answer"]) == ("simulator_error", None, "Cancelled.")
    report = cli.json("run", "world.yaml", "--model", f"local:{discovery.DEFAULT_MODEL}", *agent("cancel_order", "B7"))
    assert (report["passed"], report["exact"], report["guessed"]) == (1, 0, [])


def test_an_invented_row_is_no_guess(cli, stand_in):
    shop(state={"partial": ["customers"]}, checks=[{"kind": "answer", "contains": "Ada"}])
    assert "0 of 1 scored episode" in cli("run", "world.yaml", *agent("get_customer", "ada")).out


def test_one_guess_among_scored_episodes_is_left_out_and_finish_exits_with_4(cli, stand_in):
    async def work(assignment):
        await assignment.call("shop", assignment.task, B7)

    async def unfinished():
        async with aw_bridge.open_world("world.yaml") as world:
            await (await world.start(episode_id="open")).call("shop", "cancel_order", B7)

    shop(tasks=[{"id": "refund_order"}, {"id": "cancel_order"}])
    report = anyio.run(aw_bridge.run, "world.yaml", work)
    assert (report.scored, report.left_out, report.exact, report.guessed) == (1, 1, 1, ["cancel_order"])
    anyio.run(unfinished)
    assert "guessed the result of: cancel_order" in cli("episodes", "finish", "open", code=4).out


@pytest.mark.parametrize(
    ("name", "exactness", "steps"), [("refund_order", "exact", []), ("cancel_order", "predicted", [1])]
)
def test_stress_says_whether_a_failure_rests_on_predicted_steps(name, exactness, steps):
    async def gives_up(assignment):
        return (await assignment.call("shop", name, B7)).text

    shop(checks=[{"kind": "answer", "contains": "B7"}])
    model = ScriptedModel(lambda request: tagged("Cancelled B7."))
    [fault] = anyio.run(partial(aw_bridge.stress, "world.yaml", gives_up, faults=["lost_reply"], model=model)).faults
    assert (fault.verdict, fault.exactness, fault.predicted_steps, fault.replays) == ("blamed", exactness, steps, True)


@pytest.mark.parametrize(
    ("name", "arguments", "reply", "doubted"),
    [
        ("change_order_status", B7, "Done.", ["B7"]),
        ("merge_duplicates", B7, {"kept": "B7", "deleted": ["A3"]}, ["A3", "B7"]),
        ("tidy", {"id": "sam"}, "Removed the order A3.", ["A3", "B7"]),
        ("cancel_all_orders", {"id": "sam"}, "Done.", ["A3", "B7", "C1", "7"]),
        ("create_order", {"id": "sam"}, "Done.", ["B7"]),
        ("close", {"number": 7, "id": "sam"}, "Done.", ["B7", "7"]),
        ("discount", {"percent": 7}, "Done.", ["A3", "B7", "C1", "7"]),
    ],
)
async def test_which_rows_a_write_puts_in_doubt(name, arguments, reply, doubted):
    orders = [*RECORDS["orders"], {"id": 7}]
    shop(tools=[*TOOLS, tool(name, *arguments)], state={"records": RECORDS | {"orders": orders}})
    async with started(reply, lambda request: tagged("{}")) as episode:
        await episode.call("shop", name, arguments)
        reads = {str(o["id"]): await (await episode.fork(1)).call("shop", "get_order", {"id": o["id"]}) for o in orders}
    assert [key for key, step in reads.items() if step.exactness != "exact"] == doubted


@pytest.mark.parametrize(
    ("name", "shown"), [("get_host", ["Ferry Node"]), ("search_hosts", ["Ferry Node", "Canal Node"])]
)
async def test_only_a_search_is_shown_rows_that_share_a_word_with_it(name, shown):
    hosts = [{"name": "Canal Node"}, {"name": "Ferry Node"}]
    shop(None, [tool(name, "text")], state={"records": {"hosts": hosts}}, model={"prompt": "compact"})
    async with started("Found.") as episode:
        await episode.call("shop", name, {"text": "ferry node"})
    assert re.findall(r"\w+ Node", episode.model.requests[0].messages[-1]["content"]) == shown


@pytest.mark.parametrize(("table", "of_other_tables"), [('"orders"', "exact"), ('"ord" + "ers"', "consistent")])
async def test_a_write_that_an_invented_row_stopped_leaves_its_table_inexact(table, of_other_tables):
    program = f"""
def get_order(id):
    return db.get("orders", id)

def get_customer(id):
    return db.get("customers", id)

def cancel_order(id):
    if db.get("customers", id)["credit"]:
        fail("This customer has credit.")
    db.delete({table}, "B7")
"""
    shop(program, state={"partial": ["customers"]})
    calls = [("get_order", "B7"), ("cancel_order", "ada"), ("get_order", "B7"), ("get_customer", "kim")]
    async with started(ADA) as episode:
        steps = [await episode.call("shop", name, {"id": key}) for name, key in calls]
    assert [step.exactness for step in steps] == ["exact", "consistent", "consistent", of_other_tables]
