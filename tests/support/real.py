"""A real shop server, and real episodes put straight into the store."""

import json
import sys
from contextlib import closing
from pathlib import Path

from aw_bridge.engine.log.steps import Step, error_result, text_result
from aw_bridge.engine.store.store import Store
from aw_bridge.engine.world.world import World
from tests.support.processes import PROGRAMS
from tests.support.worlds import BY_ID, write_json

SHOP = [sys.executable, str(PROGRAMS / "shop_server.py")]
TOOLS = [
    {"name": "get_order", "inputSchema": BY_ID, "annotations": {"readOnlyHint": True}},
    {"name": "refund_order", "inputSchema": BY_ID},
]
STORE = Path(".aw-bridge/episodes.db")


def shop_config(**entry):
    return write_json("mcp.json", {"mcpServers": {"shop": {"command": SHOP[0], "args": SHOP[1:], **entry}}})


def shop_world(**more):
    return write_json("world.yaml", {"servers": {"shop": {"tools": TOOLS}}, **more})


def recorded(name, *calls, server="shop", tools=TOOLS):
    """Each call is a tool, its arguments and its result. Text that starts with ! is an error."""
    with closing(Store(STORE)) as store:
        world = World.model_validate({"servers": {server: {"tools": tools}}})
        entry = store.create(world, "mcp.json", episode_id=name, real=True)
        for number, (tool, arguments, result) in enumerate(calls, 1):
            if isinstance(result, str):
                result = error_result(result[1:]) if result.startswith("!") else text_result(result)
            step = Step(number=number, server=server, tool=tool, arguments=arguments, result=result, source="real")
            store.append(entry.key, step)


def looked_up(order, status="delivered"):
    return "get_order", {"id": order}, json.dumps({"id": order, "status": status}, indent=2)


def refunded(order, receipt="rf_1a2b3c"):
    return "refund_order", {"id": order}, f"Refunded {order} as {receipt}"


def episodes(cli):
    return [cli.json("episodes", "show", summary["id"]) for summary in cli.json("episodes", "list")]
