"""A world that is learnt from the retail traffic: how often it asks the model, and what open episodes take.

TRAFFIC is the folder that benchmarks/learning/measure.py takes.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import aiohttp
import anyio
from processes import AW_BRIDGE, REPOSITORY, listening, peak_megabytes, scripted_server

EPISODES = 5000


async def _open_all(url: str, recorded: list[dict]) -> int:
    """Start the episodes, and then make each one's calls, so that all are open at once. Return the number of calls."""
    calls = [(n, step) for n in range(EPISODES) for step in recorded[n % len(recorded)]["steps"]]
    async with aiohttp.ClientSession(url, raise_for_status=True) as http:
        for number in range(EPISODES):
            (await http.post("/api/episodes", json={"id": str(number), "seed": number})).release()
        for number, step in calls:
            call = {"tool": step["tool"], "arguments": step["arguments"]}
            async with http.post(f"/api/episodes/{number}/calls", json=call) as response:
                if (await response.json())["simulator_error"]:
                    sys.exit(f"A call of episode {number} failed.")
        if f"aw_bridge_episodes_in_memory {EPISODES}.0" not in await (await http.get("/metrics")).text():
            sys.exit("Some episodes were dropped from memory.")
    return len(calls)


def retail() -> None:
    if not (folder := os.environ.get("TRAFFIC")):
        return print("Skipped, since TRAFFIC names no folder with the retail traffic.")
    measure = REPOSITORY / "benchmarks/learning/measure.py"
    subprocess.run(
        [sys.executable, measure, REPOSITORY / folder, "retail", "--records", "--keep", "learnt"], check=True
    )
    print("retail: model calls a step, on the test split; goal: at most 0.15")
    recorded = list(map(json.loads, Path(REPOSITORY, folder, "retail.train.jsonl").read_text().splitlines()))
    with scripted_server() as url:
        serve = *AW_BRIDGE, "serve", "learnt/world.yaml", "--http", "--port", 0, "--model", "scripted"
        with listening(*serve, "--base-url", url, "--idle", 3600) as server:
            calls = anyio.run(_open_all, server.url, recorded)
            megabytes = sum(map(peak_megabytes, server.family))
    return print(
        f"retail: {EPISODES:,} open episodes with {calls:,} calls, in {megabytes:.0f} MB; goal: under 1,000 MB"
    )
