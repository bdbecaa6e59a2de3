"""How fast search worlds are made and searched: python benchmarks/search_worlds.py [many] [large]"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import anyio

import aw_bridge

WORLDS, ROWS, QUESTIONS = 1000, 100_000, 90
VAGUE = ["the", "ship", "list of ships by builder", "what was launched in 2001 and is painted navy", "port of registry"]
"""Their words are on tens of thousands of pages."""


def generate(*arguments: object) -> tuple[float, list[dict]]:
    started = time.perf_counter()
    command = [sys.executable, "-m", "aw_bridge", "generate", "world", "--exact", "--seed", "1", "--json", *arguments]
    done = subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE)
    return time.perf_counter() - started, json.loads(done.stdout)["worlds"]


def many(folder: Path) -> None:
    seconds, worlds = generate("--count", WORLDS, "-o", folder)
    totals = ", ".join(f"{sum(world[key] for world in worlds):,} {key}" for key in ("rows", "pages", "tasks"))
    print(f"{len(worlds)} worlds in {seconds:.0f} s on {os.cpu_count()} cores: {totals}")


def large(folder: Path) -> None:
    path = folder / "large.yaml"
    seconds, [world] = generate("--rows", ROWS, "--design", "shipping", "--questions", QUESTIONS, "-o", path)
    size = (folder / "large.corpus.db").stat().st_size / 1e6
    print(f"{world['rows']:,} rows, {world['pages']:,} pages and {size:.0f} MB in {seconds:.0f} s")
    tasks = [json.loads(line) for line in (folder / "large.tasks.jsonl").read_text().splitlines()]
    keywords = [
        query for task in tasks for call in task["solution"]["calls"] if (query := call["arguments"].get("query"))
    ]
    queries = {"keywords": keywords, "whole questions": [task["prompt"] for task in tasks], "vague": VAGUE}
    anyio.run(search, path, queries)


async def search(path: Path, queries: dict[str, list[str]]) -> None:
    """The whole step, with its write to the store. No query is asked twice, since its hits would be remembered."""
    async with aw_bridge.open_world(path, store=path.with_name("episodes.db")) as world:
        for kind, texts in queries.items():
            times = []
            for query in dict.fromkeys(texts):
                episode, started = await world.start(), time.perf_counter()
                step = await episode.call("search", "web_search", {"query": query})
                times.append(1000 * (time.perf_counter() - started))
                if step.source != "state" or not step.text.startswith("[1]"):
                    sys.exit(f"{query!r} gave: {step.text}")
            print(f"{len(times)} searches, {kind}: median {statistics.median(times):.1f} ms, most {max(times):.1f} ms")


if __name__ == "__main__":
    for part in sys.argv[1:] or ["many", "large"]:
        with tempfile.TemporaryDirectory() as scratch:
            {"many": many, "large": large}[part](Path(scratch))
