"""The viewer's pages on a store of 100,000 episodes, all of one run, which is the worst case."""

import json
import sqlite3
import time
import urllib.request
from contextlib import closing
from pathlib import Path
from statistics import median

import anyio
import shop
from processes import AW_BRIDGE, listening, scripted_server

import aw_bridge

EPISODES, PLAYED = 100_000, 100


async def _agent(assignment: aw_bridge.Assignment) -> str:
    for call in shop.calls(assignment.seed, 3):
        await assignment.call("shop", *call)
    return "Done."


def _copy_episodes(store: sqlite3.Connection) -> None:
    """Playing them all would take long, and make the same rows."""
    numbers = f"WITH RECURSIVE n(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM n LIMIT {EPISODES // PLAYED - 1})"
    moved = {
        "key": f"key + n * {PLAYED}",
        "episode": f"episode + n * {PLAYED}",
        "id": "id || '-' || n",
        "seed": "seed + n",
    }
    for table in ("episodes", "steps", "strikes"):
        columns = [moved.get(name, f'"{name}"') for _, name, *_ in store.execute(f"PRAGMA table_info({table})")]
        store.execute(f"INSERT INTO {table} {numbers} SELECT {', '.join(columns)} FROM n, {table}")


def _seconds(url: str) -> float:
    started = time.perf_counter()
    with urllib.request.urlopen(url) as response:
        response.read()
    return time.perf_counter() - started


def viewer() -> None:
    world = shop.world() | {"faults": [{"kind": "error", "probability": 0.1}]}
    world["tasks"][0]["checks"] = [{"kind": "called", "tool": "refund_order", "times": 1}]
    Path("world.json").write_text(json.dumps(world))
    with scripted_server() as url:
        flags = {"model": "scripted", "base_url": url, "store": "episodes.db"}
        report = anyio.run(lambda: aw_bridge.run("world.json", _agent, n=PLAYED, seed=1, **flags))
    with closing(sqlite3.connect("episodes.db")) as store, store:
        _copy_episodes(store)
    failed = next(episode.id for episode in report.episodes if not episode.passed)
    paths = ["/", "/episodes", "/episodes?task=shop&status=failed&fault=error&max_reward=0.5", "/episodes?fault=none"]
    paths += [f"/run/{report.run}", f"/episode/{failed}", f"/comparison/{failed}"]
    with listening(*AW_BRIDGE, "view", "--port", 0, "--store", "episodes.db") as server:
        for path in paths:
            print(f"  {path}: {median(_seconds(server.url + path) for _ in range(7)) * 1000:.0f} ms")
