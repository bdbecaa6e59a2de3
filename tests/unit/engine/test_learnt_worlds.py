"""What learnt worlds rest on: `db.forget`, `@learnt`, `changes`, keys with no row, and `same_as` with rows in doubt."""

import json
from contextlib import closing
from pathlib import Path

import pytest

from aw_bridge.engine.log.steps import Step, text_result
from aw_bridge.engine.records.diff import diffs
from aw_bridge.engine.store.store import Store
from aw_bridge.recording.real_episodes import answerer_without_model
from aw_bridge.util.errors import InputError
from aw_bridge.wiring.opening import read_world
from tests.support.records import PROGRAM, RECORDS, TOOLS, shop, started, tool, verdict
from tests.support.worlds import text_of

pytestmark = pytest.mark.anyio
FORGETTING = f"""{PROGRAM}

def settle(id):
    db.put("orders", id, get_order(id) | {{"status": "settled"}})
    db.forget("customers")
    return "Settled."


def touch(id):
    db.forget("orders", id)
    return "Touched."


def get_next():
    db.forget("orders")
    return "Next."


def touch_and_read(id):
    db.forget("orders", id)
    return get_order(id)


def add_order(id):
    db.put("orders", id, {{"id": id, "status": "new"}})
    return "Added."
"""
MORE_TOOLS = [
    *TOOLS,
    *(tool(name, "id") for name in ("settle", "touch", "touch_and_read", "add_order")),
    tool("get_next"),
]
A3, B7, C1 = {"id": "A3"}, {"id": "B7"}, {"id": "C1"}
ADA = {"name": {"first": "Ada"}, "credit": 3}
PARTIAL = {"records": RECORDS | {"customers": RECORDS["customers"] | {"bob": None}}, "partial": ["customers"]}


def world(program=FORGETTING, state=None, **server):
    shop(state=state, servers={"shop": {"tools": MORE_TOOLS, "program": "shop.py", **server}}, program=program)


async def steps(*calls, replies=()):
    async with started(*replies) as episode:
        found = [await episode.call("shop", *call) for call in calls]
    assert len(episode.model.requests) == len(replies)
    return found


def same_as(*calls, **more):
    return {"same_as": [{"tool": name, "arguments": arguments} for name, arguments in calls], **more}


async def judged(check, *calls, **more):
    found = await verdict(check, *calls, program=FORGETTING, tools=MORE_TOOLS, **more)
    return found.passed, found.exactness, found.detail


def no_change(request):
    return "<predicted_observation>{}</predicted_observation>"


async def test_a_forgotten_row_is_asked_for_and_the_others_stay_exact():
    world()
    calls = ("touch", B7), ("get_order", A3), ("get_order", B7)
    touched, other, same = await steps(*calls, replies=[{"B7": {"status": "lost"}}])
    assert [step.exactness for step in (touched, other, same)] == ["exact", "exact", "predicted"]
    assert json.loads(same.text)["status"] == "lost"
    assert [diff.words for diff in diffs(touched.row_changes)] == ["may have changed orders B7"]


async def test_a_forgotten_key_with_no_row_may_have_one_now():
    world()
    row = RECORDS["orders"][0] | {"id": "Z1"}
    _, found = await steps(("touch", {"id": "Z1"}), ("get_order", {"id": "Z1"}), replies=[{"Z1": row}])
    assert (json.loads(found.text), found.exactness) == (row, "predicted")


async def test_reading_what_the_same_call_forgot_hands_the_call_to_the_model_at_once():
    world()
    [step] = await steps(("touch_and_read", B7), replies=["Read."])
    assert (step.source, step.text) == ("model", "Read.")


async def test_a_fork_keeps_the_doubt():
    world()
    async with started({"B7": {"status": "lost"}}) as episode:
        await episode.call("shop", "touch", B7)
        fork = await episode.fork(1)
        assert (await fork.call("shop", "get_order", B7)).exactness == "predicted"


async def test_a_recorded_read_beats_an_invented_row_until_something_is_forgotten():
    reads = [
        {"tool": "get_customer", "arguments": {"id": "ada"}, "result": text_result("Ada, recorded")},
        {"tool": "get_order", "arguments": B7, "result": text_result("B7, recorded")},
    ]
    world(state=PARTIAL, reads=reads)
    calls = ("get_customer", {"id": "ada"}), ("get_next", {}), ("get_order", B7)
    recorded, _, later = await steps(*calls, replies=[{"B7": {"status": "lost"}}])
    assert (recorded.source, recorded.exactness, recorded.text) == ("recording", "exact", "Ada, recorded")
    assert (later.source, later.exactness) == ("program", "predicted")


LEARNT = """\
@learnt
def list_orders():
    return "Redefined below."


@learnt
def list_orders():
    return len(db.find("orders"))


@learnt
def settle(id):
    db.delete("orders", "A3")
    return db.get("orders", id)["status"]


def get_order(id):
    return db.get("orders", id)["status"]
"""


@pytest.mark.parametrize(
    ("call", "source", "text"),
    [
        (("list_orders", {}), "program", "3"),
        (("list_orders", {"status": None}), "program", "3"),
        (("list_orders", {"status": "shipped"}), "model", "Predicted."),
        (("settle", B7), "program", "delivered"),
        (("settle", {"id": "Z"}), "model", "Predicted."),
        (("settle", {}), "model", "Predicted."),
    ],
)
async def test_a_learnt_function_hands_on_a_call_that_surprises_it(call, source, text):
    world(LEARNT.replace("\n", "\r\n"))
    [step] = await steps(call, replies=[text] if source == "model" else [])
    assert (step.source, step.text) == (source, text)
    assert step.wrote_records == (text == "delivered")


async def test_a_function_without_the_mark_still_crashes_at_its_own_line():
    world(LEARNT)
    [step] = await steps(("get_order", {"id": "Z"}))
    assert step.source == "simulator_error"
    assert "shop.py:18" in step.text


@pytest.mark.parametrize(
    ("name", "tables", "doubted"),
    [
        ("cancel_order", [], ["orders B7"]),
        ("cancel_order", ["customers"], ["orders B7", "all of customers"]),
        ("get_receipt", ["customers"], ["orders B7", "all of customers"]),
    ],
)
async def test_changes_says_what_a_predicted_call_puts_in_doubt(name, tables, doubted):
    reads = [{"tool": "get_receipt", "arguments": B7, "result": text_result("Recorded.")}]
    world(changes={name: tables}, tools=[*MORE_TOOLS, tool("get_receipt", "id")], reads=reads)
    step, other = await steps((name, B7), ("get_order", A3), replies=["Done."])
    assert [diff.words for diff in diffs(step.row_changes)] == [f"may have changed {', '.join(doubted)}"]
    assert other.exactness == "exact"


@pytest.mark.parametrize(
    ("changes", "message"), [({"cancel": []}, "no tool 'cancel'"), ({"settle": ["order"]}, "Did you mean 'orders'")]
)
async def test_a_misspelt_name_in_changes_is_refused(changes, message):
    world(changes=changes)
    with pytest.raises(InputError, match=message):
        await steps()


async def test_a_null_key_of_a_partial_table_has_no_row_until_a_write_may_have_added_it():
    world(state=PARTIAL, changes={"cancel_order": ["customers"]})
    bob = "get_customer", {"id": "bob"}
    before, _, after = await steps(bob, ("cancel_order", B7), bob, replies=["Done.", {"bob": ADA}])
    assert (before.text, before.exactness) == ("no such customer", "exact")
    assert (json.loads(after.text), after.exactness) == (ADA, "predicted")


async def test_the_model_is_told_of_a_key_with_no_row_and_a_read_can_not_give_it_one():
    users = {"kim": {"id": "kim"}} | {f"gone{number}": None for number in range(2000)}
    state = {"records": {"users": users}, "partial": ["users"]}
    shop(
        'def get_user(id):\n    return db.get("users", id) or "None."\n',
        [tool("get_user", "id"), tool("find_user", "id")],
        state=state,
    )
    async with started({"id": "gone7"}) as episode:
        await episode.call("shop", "find_user", {"id": "gone7"})
        step = await episode.call("shop", "get_user", {"id": "gone7"})
    prompt = text_of(episode.model.requests[0])
    assert ('users "gone7": there is no such row' in prompt, "gone8" in prompt) == (True, False)
    assert (step.text, step.exactness) == ("None.", "exact")


async def test_the_same_writes_pass_with_no_model():
    calls = ("settle", B7), ("touch", A3)
    assert await judged(same_as(*calls), ("get_order", C1), ("refund_order", A3), *calls) == (True, "exact", "")


async def test_a_predicted_read_does_not_make_the_same_writes_inexact():
    calls = ("settle", B7), ("get_customer", {"id": "sam"})
    assert await judged(same_as(calls[0]), *calls, replies=[{"sam": {"credit": 5}}]) == (True, "exact", "")


@pytest.mark.parametrize("calls", [[], [("settle", C1)], [("touch", A3)]])
async def test_a_known_row_that_differs_fails_with_no_model(calls):
    passed, exactness, detail = await judged(same_as(("settle", B7)), *calls)
    assert (passed, exactness) == (False, "exact")
    assert detail.startswith('orders B7: status is "delivered", expected "settled"')


@pytest.mark.parametrize(
    ("check", "calls"),
    [
        (same_as(("touch", B7)), []),
        (same_as(("touch", B7)), [("touch", B7), ("touch", B7)]),
        (same_as(("touch", B7), ("touch", A3)), [("touch", A3), ("touch", B7)]),
        (same_as(("settle", B7), ignore=["orders.status"]), []),
        # The new row may be the expected one under another key.
        (
            same_as(("add_order", {"id": "N1"}), ignore=["orders.id"]),
            [("add_order", {"id": "N2"}), ("settle", B7), ("touch", B7)],
        ),
    ],
)
async def test_any_other_verdict_on_rows_in_doubt_is_the_models(check, calls):
    assert (await judged(check, *calls, replies=[no_change] * 4))[1] == "predicted"


async def test_a_write_that_the_model_refused_may_really_have_happened():
    calls = ("settle", B7), ("cancel_order", A3)
    assert (await judged(same_as(calls[0]), *calls, replies=["Error: no", *[no_change] * 2]))[:2] == (True, "predicted")


async def test_a_failure_after_a_predicted_write_asks_nothing_more_and_is_not_exact():
    assert (await judged(same_as(("settle", B7)), ("cancel_order", A3), replies=["Done."]))[:2] == (False, "predicted")


async def test_what_a_program_forgets_stays_in_doubt_if_the_real_reply_differs():
    world(changes={"settle": ["orders"]})
    with closing(Store(Path("store.db"))) as store:
        answerer = answerer_without_model(read_world("world.yaml")[0], store)
        answerer.add(
            Step(number=1, server="shop", tool="settle", arguments=B7, result=text_result("Other."), source="real")
        )
    assert answerer.history.state.records.doubted_by("customers", "kim") == [1]


async def test_a_refusal_that_rests_on_an_invented_row_may_really_have_been_a_write():
    program = f'{PROGRAM}\n\ndef settle(id):\n    return "No." if db.get("customers", id) else predict()\n'
    world(program, PARTIAL, changes={"settle": ["orders"]})
    refusal, read = await steps(("settle", {"id": "cleo"}), ("get_order", A3), replies=[json.dumps(ADA)])
    assert (refusal.text, refusal.exactness, read.exactness) == ("No.", "consistent", "consistent")
