"""The `state` check, and the records that Python checks get."""

from pathlib import Path

import pytest

import aw_bridge
from aw_bridge.testing import ScriptedModel
from aw_bridge.util.errors import InputError
from tests.support.records import PROGRAM, TOOLS, shop, started, tool, verdict

pytestmark = pytest.mark.anyio
REFUND = "refund_order", {"id": "B7"}
REFERENCE = {"same_as": [{"tool": "refund_order", "arguments": {"id": "B7"}}]}
B7 = {"table": "orders", "key": "B7"}


@pytest.mark.parametrize(
    ("check", "calls", "detail"),
    [
        (B7 | {"fields": {"status": "refunded", "total": 99}}, [REFUND], ""),
        (B7 | {"fields": {"status": "refunded"}}, [], 'orders B7: status is "delivered", expected "refunded"'),
        (B7 | {"fields": {"state": None}}, [], "orders B7: state is absent, expected null"),
        (B7, [("delete_order", {"id": "B7"})], "orders B7 does not exist"),
        (B7 | {"exists": False}, [], "orders B7 still exists"),
        ({"table": "customers", "key": "kim", "fields": {"name.first": "Kim", "credit": 0}}, [], ""),
        (
            {"table": "customers", "key": "kim", "fields": {"credit": False}},
            [],
            "customers kim: credit is 0, expected false",
        ),
        ({"table": "orders", "where": {"status": "refunded"}, "count": 1}, [REFUND], ""),
        ({"table": "orders", "where": {"total": 1}}, [], "rows of orders with {'total': 1}: 0; expected at least 1"),
        ({"table": "orders", "count": 2}, [], "rows of orders: 3; expected 2"),
        (REFERENCE, [("get_order", {"id": "A3"}), REFUND, REFUND], ""),
        (REFERENCE, [], 'orders B7: status is "delivered", expected "refunded"'),
        (REFERENCE, [REFUND, ("refund_order", {"id": "C1"})], 'orders C1: status is "refunded", expected "delivered"'),
        (REFERENCE | {"ignore": ["orders.status"]}, [("refund_order", {"id": "C1"})], ""),
        ({"same_as": []}, [("refund_order", {"id": "A3"})], ""),
        (
            {"same_as": []},
            [("delete_order", {"id": "C1"})],
            'orders C1 is missing: {"id": "C1", "customer": "kim", "status": "delivered", "total": 5}',
        ),
    ],
)
async def test_a_state_check_says_what_differs(check, calls, detail):
    found = await verdict(check, *calls)
    assert (found.passed, found.detail, found.exactness) == (not detail, detail, "exact")


async def test_a_reference_call_makes_the_same_random_id_and_time_as_the_agents():
    program = PROGRAM + (
        "def make():\n    import datetime, random\n"
        "    db.put('orders', str(random.randint(1, 10**9)), {'at': datetime.datetime.now().isoformat()})\n"
    )
    world = {"program": program, "tools": [*TOOLS, tool("make")]}
    check, look = {"same_as": [{"tool": "make"}]}, ("get_order", {"id": "B7"})
    assert (await verdict(check, look, look, ("make", {}), **world)).passed
    assert "should not exist" in (await verdict(check, ("make", {}), ("make", {}), **world)).detail


@pytest.mark.parametrize(
    ("check", "message"),
    [
        ({}, "needs `table`, `query` or `same_as`"),
        ({"table": "order", "key": "B7"}, "no table 'order'. Did you mean 'orders'"),
        (B7 | {"count": 1}, "`count` does not go with `key`"),
        (B7 | {"exists": False, "fields": {"a": 1}}, "must not exist has no `fields`"),
        ({"query": "SELECT 1"}, "needs a database in `state.sql`"),
        ({"table": "orders", "where": {"staus": "lost"}, "count": 0}, "no row of orders has the field 'staus'"),
        ({"same_as": [], "ignore": ["status"]}, "Write orders.status"),
        ({"same_as": [{"tool": "refund"}]}, "no tool 'refund'"),
    ],
)
def test_a_check_that_cannot_work_is_refused_at_load(check, message):
    with pytest.raises(InputError, match=rf"world.yaml:\d+: .*{message}"):
        aw_bridge.open_world(shop(checks=[{"kind": "state", **check}]), model=ScriptedModel())


async def test_a_reference_call_that_fails_gives_no_score():
    shop(checks=[{"kind": "state", "same_as": [{"tool": "refund_order", "arguments": {"id": "A3"}}]}])
    async with started(task="task") as episode:
        summary = await episode.finish()
    assert (summary.reward, "only delivered orders" in summary.error) == (None, True)


async def test_the_model_decides_a_check_on_a_row_in_doubt_and_the_verdict_says_so():
    check, cancel = B7 | {"fields": {"status": "cancelled"}}, ("cancel_order", {"id": "B7"})
    found = await verdict(check, cancel, replies=["Cancelled.", {"B7": {"status": "cancelled"}}])
    assert (found.passed, found.exactness, "decided by the world model" in found.detail) == (True, "predicted", True)
    other = await verdict({"table": "orders", "key": "A3", "fields": {"status": "shipped"}}, cancel, replies=["Done."])
    assert (other.passed, other.exactness) == (True, "exact")


async def test_a_python_check_gets_the_records():
    Path("checks.py").write_text(
        "def refunded(evidence):\n"
        "    assert list(evidence.records.find('orders', {'status': 'refunded'})) == ['B7']\n"
        "    assert evidence.records.get('orders', 'B7')['total'] == 99\n"
    )
    shop(checks=[{"kind": "python", "function": "checks.py:refunded"}])
    async with started(task="task") as episode:
        idle = await episode.fork(0)
        await episode.call("shop", *REFUND)
        assert [(await each.finish()).reward for each in (episode, idle)] == [1, 0]


async def test_the_model_decides_a_python_check_on_a_row_in_doubt():
    Path("checks.py").write_text(
        "async def cancelled(evidence):\n"
        "    assert not (await evidence.probe('shop', 'refund_order', {'id': 'C1'})).is_error\n"
        "    return [evidence.records.get('orders', key)['status'] for key in ('B7', 'C1')] == ['gone', 'delivered']\n"
    )
    shop(checks=[{"kind": "python", "function": "checks.py:cancelled"}])
    async with started("Cancelled.", {"B7": {"status": "gone"}}, task="task") as episode:
        await episode.call("shop", "cancel_order", {"id": "B7"})
        [check] = (await episode.finish()).checks
    assert (check.passed, check.exactness, "decided by the world model" in check.detail) == (True, "predicted", True)
