"""The workload of every contestant: a shop's three tools, and an episode's calls. The peers' environments import it."""

from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel

CALLS = 30
STATE = "A web shop for garden tools. Order ids are a letter and a number. Only a delivered order can be refunded."


class Order(BaseModel):
    id: str
    status: str
    items: list[str]
    total: float


def create_order(id: str, items: list[str]) -> Order:  # noqa: A002
    """Place an order for some items, under an id that the customer chose."""
    raise NotImplementedError


def get_order(id: str) -> Order:  # noqa: A002
    """Look up an order, with its status, its items and its total."""
    raise NotImplementedError


def refund_order(id: str, reason: str) -> Order:  # noqa: A002
    """Pay back a delivered order in full, and note the reason."""
    raise NotImplementedError


TOOLS = (create_order, get_order, refund_order)


def calls(episode: int, count: int = CALLS) -> Iterator[tuple[str, dict[str, Any]]]:
    """No two episodes have a call in common, so no reply can be shared."""
    for number in range(count):
        more = ({"items": ["spade", "rake"]}, {}, {"reason": "The handle was broken."})[number % 3]
        yield TOOLS[number % 3].__name__, {"id": f"B{episode}x{number // 3}", **more}


def listed_tools() -> list[dict[str, Any]]:
    from pydantic import TypeAdapter

    return [
        {
            "name": tool.__name__,
            "description": tool.__doc__,
            "inputSchema": TypeAdapter(tool).json_schema(),
            "outputSchema": Order.model_json_schema(),
        }
        for tool in TOOLS
    ]


def world() -> dict[str, Any]:
    task = {"id": "shop", "prompt": "Place, look up and refund orders."}
    return {"version": 1, "servers": {"shop": {"tools": listed_tools()}}, "state": {"notes": STATE}, "tasks": [task]}


PROGRAM = """
def create_order(id, items):
    db.put("orders", id, order := {"id": id, "status": "delivered", "items": items, "total": 99.5})
    return order

def get_order(id):
    return db.get("orders", id) or fail("no such order")

def refund_order(id, reason):
    db.put("orders", id, order := get_order(id) | {"status": "refunded"})
    return order
"""


def programmed_world() -> dict[str, Any]:
    """The same shop, with every call answered by the file `shop_program.py`."""
    server = {"tools": listed_tools(), "program": "shop_program.py"}
    return world() | {"servers": {"shop": server}, "state": {"records": {"orders": {}}}}
