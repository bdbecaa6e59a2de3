"""A shop whose tools a program answers, from tables."""

import copy
from contextlib import asynccontextmanager
from pathlib import Path

import aw_bridge
from aw_bridge.testing import ScriptedModel
from tests.support.worlds import tagged, write_json

PROGRAM = """\
def get_order(id):
    return db.get("orders", id) or fail(f"order {id} not found")


def list_orders(status=None):
    return list(db.find("orders", {"status": status} if status else {}).values())


def refund_order(id):
    order = get_order(id)
    if order["status"] != "delivered":
        fail("only delivered orders can be refunded")
    db.put("orders", id, order | {"status": "refunded"})
    return {"id": id, "amount": order["total"]}


def delete_order(id):
    db.delete("orders", id)
    return "Deleted."


def get_customer(id):
    return db.get("customers", id) or fail("no such customer")
"""
RECORDS = {
    "orders": [
        {"id": "A3", "customer": "kim", "status": "shipped", "total": 15.5},
        {"id": "B7", "customer": "sam", "status": "delivered", "total": 99.0},
        {"id": "C1", "customer": "kim", "status": "delivered", "total": 5},
    ],
    "customers": {"kim": {"name": {"first": "Kim"}, "credit": 0}, "sam": {"name": {"first": "Sam"}, "credit": 0}},
}


def tool(name, *arguments, **more):
    return {"name": name, "inputSchema": {"type": "object", "properties": {key: {} for key in arguments}}, **more}


BY_ID = ("get_order", "refund_order", "delete_order", "get_customer", "cancel_order")
"""The program has no function for the last."""
TOOLS = [*(tool(name, "id") for name in BY_ID), tool("list_orders", "status")]


def shop(program=PROGRAM, tools=TOOLS, checks=None, state=None, **more):
    """Writes world.yaml, and its program beside it."""
    Path("shop.py").write_text(program or "")
    world = {"servers": {"shop": {"tools": tools} | ({"program": "shop.py"} if program else {})}}
    world["state"] = {"records": copy.deepcopy(RECORDS)} | (state or {})
    world |= {"tasks": [{"id": "task", "checks": checks}]} if checks else {}
    return write_json("world.yaml", world | more)


@asynccontextmanager
async def started(*replies, task=None, seed=1, world="world.yaml"):
    """An episode, whose `model` has these replies and no others."""
    model = ScriptedModel(*(reply if callable(reply) else tagged(reply) for reply in replies))
    async with aw_bridge.open_world(world, model=model) as simulator:
        episode = await simulator.start(task, seed=seed)
        episode.model, episode.simulator = model, simulator
        yield episode


async def verdict(check, *calls, replies=(), **world):
    """Of one check, after these calls to the shop. Each is a tool and its arguments."""
    shop(checks=[{"kind": "state", **check}], **world)
    async with started(*replies, task="task") as episode:
        for name, arguments in calls:
            await episode.call("shop", name, arguments)
        summary = await episode.finish()
    assert summary.error is None, summary.error
    return summary.checks[0]
