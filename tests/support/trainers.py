"""A world with state to train on, and `serve --http` on it."""

import json
from contextlib import contextmanager
from pathlib import Path

import httpx2

from tests.support.processes import AW_BRIDGE, listening
from tests.support.worlds import BY_ID, write_json

PROGRAM = """
def refund_order(id):
    order = db.get("orders", id)
    if order is None:
        fail(f"no order {id}")
    db.put("orders", id, order | {"refunds": order["refunds"] + 1})
    return "Refunded 99."
def verify(id):
    return "Verified."
"""
ONCE = {"kind": "state", "table": "orders", "key": "B7", "fields": {"refunds": 1}}
REFUND = {"id": "refund", "prompt": "Refund order B7.", "checks": [ONCE, {"kind": "answer", "contains": "99"}]}
TASKS = [
    REFUND,
    REFUND | {"id": "other", "prompt": "Refund order C1.", "checks": [ONCE | {"key": "C1"}, REFUND["checks"][1]]},
    REFUND | {"id": "held-out", "split": "test"},
]
TALK = REFUND | {
    "id": "talk",
    "user": {"answers": [{"if": "Sure", "say": "yes"}]},
    "checks": [
        ONCE,
        {"kind": "said", "contains": "Sure", "before": "refund_order"},
        {"kind": "said", "contains": "99"},
    ],
}


def desk(*more_tasks):
    """`guess` needs the world model, and both servers have a `verify`."""
    Path("shop.py").write_text(PROGRAM)
    tools = [{"name": name, "description": "A tool.", "inputSchema": BY_ID} for name in ("refund_order", "verify")]
    servers = {
        "shop": {"tools": tools, "program": "shop.py"},
        "the.bank": {"tools": [tools[1], tools[1] | {"name": "guess"}]},
    }
    state = {"records": {"orders": {"B7": {"refunds": 0}, "C1": {"refunds": 0}}}, "files": {"/notes.txt": "Hi."}}
    return write_json("world.yaml", {"servers": servers, "state": state, "tasks": [*TASKS, *more_tasks]})


@contextmanager
def served(model_server, *flags, **options):
    """Yields a client of the server."""
    command = *AW_BRIDGE, "serve", "world.yaml", "--http", "--port", 0, *model_server.flags, *flags
    with listening(*command, **options) as server, httpx2.Client(base_url=server.url, timeout=120) as client:
        yield client


def rows(cli, protocol, *flags):
    cli("export", "--format", protocol, "--world", "world.yaml", "-o", "rows.jsonl", "--force", *flags)
    return [json.loads(line) for line in Path("rows.jsonl").read_text().splitlines()]
