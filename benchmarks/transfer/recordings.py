"""Recording an aimless agent on the real server, and learning a world from that."""

import json
import random
import subprocess
from functools import partial
from pathlib import Path

import anyio
import desk
from orders import ORDERS, RECORDED, UNKNOWN
from scripted import aimless

import aw_bridge


def record_and_learn(folder: Path) -> None:
    """Write the learnt world to `world.yaml`, and the same episodes as chats to `recordings.jsonl`."""
    store, dump, chats = folder / "recordings.db", folder / "dump.json", folder / "recordings.jsonl"
    if chats.exists():
        return
    store.unlink(missing_ok=True)
    dump.write_text(json.dumps({"orders": list(ORDERS.values())}))
    orders = random.Random(0).sample(RECORDED + UNKNOWN, len(RECORDED + UNKNOWN))
    with desk.real_server(folder) as real:
        _command("clone", real["config"], "-o", folder / "world.yaml", "--force")
        world = desk.world(folder, [desk.task(order) for order in orders], real=True)
        anyio.run(partial(aw_bridge.run, world, aimless, seed=0, store=store, **real))
    _command("clone", "-o", folder / "world.yaml", "--from-episodes", "--records", dump, "--store", store)
    _command("export", "--format", "chat", "-o", chats, "--store", store)


def _command(*words: object) -> None:
    subprocess.run(desk.aw_bridge_command(*words), check=True)
