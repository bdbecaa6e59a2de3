"""What a large table costs, against a small one: python benchmarks/records/million.py [json] [jsonl] [csv]

Each size is measured in a process of its own, through the public API and a program.
"""

import csv
import json
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import anyio

import aw_bridge
from aw_bridge.testing import ScriptedModel

SIZES, ROUNDS, EPISODES = (1000, 1_000_000), 3, 300
PROGRAM = 'def get_order(id):\n    return db.get("orders", id) or fail("no such order")\n'
TOOL = {"name": "get_order", "inputSchema": {"type": "object", "properties": {"id": {"type": "string"}}}}


def write_world(folder: Path, size: int, form: str) -> None:
    rows = (
        {"id": f"B{n}", "customer": f"user{n % 50_000}@example.com", "status": "delivered", "total": n % 9973 / 4}
        for n in range(size)
    )
    with (folder / f"orders.{form}").open("w", newline="") as file:
        if form == "csv":
            writer = csv.DictWriter(file, ["id", "customer", "status", "total"])
            writer.writeheader()
            writer.writerows(rows)
        else:
            file.write(json.dumps(list(rows)) if form == "json" else "".join(json.dumps(row) + "\n" for row in rows))
    (folder / "shop.py").write_text(PROGRAM)
    world = {"servers": {"shop": {"tools": [TOOL], "program": "shop.py"}}}
    (folder / "world.json").write_text(json.dumps(world | {"state": {"records": {"orders": f"orders.{form}"}}}))


async def measure(folder: Path, size: int) -> dict[str, float]:
    """Loading ends with the first answered call, so it includes storing the world and indexing the table."""
    began, starts, look_ups = time.perf_counter(), [], []
    with tempfile.TemporaryDirectory() as scratch:
        async with aw_bridge.open_world(folder / "world.json", model=ScriptedModel(), store=f"{scratch}/s.db") as world:
            await (await world.start()).call("shop", "get_order", {"id": "B0"})
            load = time.perf_counter() - began
            for number in range(EPISODES):
                key, before = f"B{number * 7919 % size}", time.perf_counter()
                episode = await world.start()
                started = time.perf_counter()
                step = await episode.call("shop", "get_order", {"id": key})
                look_ups.append(time.perf_counter() - started)
                starts.append(started - before)
                assert (step.source, json.loads(step.text)["id"]) == ("program", key), step.text
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return {"load": load, "peak": peak, "start": statistics.median(starts), "look_up": statistics.median(look_ups)}


def compare(form: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        runs: dict[int, list[dict[str, float]]] = {size: [] for size in SIZES}
        for size in SIZES:
            (folder := Path(scratch, str(size))).mkdir()
            subprocess.run([sys.executable, __file__, "--write", folder, str(size), form], check=True)
        for size in SIZES * ROUNDS:
            command = [sys.executable, __file__, "--measure", Path(scratch, str(size)), str(size)]
            runs[size].append(json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout))
    small, large = ({name: statistics.median(r[name] for r in runs[size]) for name in runs[size][0]} for size in SIZES)
    print(f"{form}: {SIZES[1]:,} rows load in {large['load']:.1f} s and {large['peak'] / 1e9:.2f} GB")
    for name in ("start", "look_up"):
        ratio = large[name] / small[name]
        print(f"  {name}: {large[name] * 1000:.2f} ms, against {small[name] * 1000:.2f} ms ({ratio:.2f} times)")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["--write", folder, size, form]:
            write_world(Path(folder), int(size), form)
        case ["--measure", folder, size]:
            print(json.dumps(anyio.run(measure, Path(folder), int(size))))
        case forms:
            for form in forms or ("json", "jsonl", "csv"):
                compare(form)
