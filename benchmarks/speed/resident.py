"""How much faster `stress` is when a LangGraph agent stays up, than with a process for each episode."""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

HERE = Path(__file__).parent
EXAMPLE = HERE.parents[1] / "examples" / "refunds"
AGENT = HERE / "graph_agent.py"
WAYS = {
    "a process for each episode": ["--", sys.executable, AGENT, "{task}"],
    "--graph": ["--graph", f"{AGENT}:graph", "--body", '{"order_id": "{message}"}', "--", sys.executable],
}


def _aw_bridge(*words: object) -> str:
    done = subprocess.run([sys.executable, "-m", "aw_bridge", *map(str, words)], capture_output=True, text=True)
    if done.returncode > 1:
        sys.exit(done.stderr)
    return done.stdout


def resident() -> None:
    """Stress the refund example in both ways. Its program knows every row, so no model is asked."""
    for name in ("shop.py", "shop_server.py", "mcp.json"):
        shutil.copy(EXAMPLE / name, ".")
    _aw_bridge("clone", "mcp.json", "-o", "world.yaml")
    scenario = (EXAMPLE / "scenario.yaml").read_text().replace("Refund order B7.", "B7").replace("sam@", "kim@")
    with Path("world.yaml").open("a") as world:
        world.write(scenario)
    seconds, verdicts = {}, {}
    for way, agent in WAYS.items():
        started = time.perf_counter()
        flags = "--json", "--seed", 1, "--jobs", 2, "--store", f"{len(seconds)}.db", "-o", len(seconds)
        report = json.loads(_aw_bridge("stress", "world.yaml", *flags, *agent))
        seconds[way] = time.perf_counter() - started
        verdicts[way] = [fault["verdict"] for fault in report["faults"]]
        print(f"{way}: {report['episodes']} episodes in {seconds[way]:.1f} s")
    slow, fast = seconds.values()
    print(f"{slow / fast:.1f} times as fast, with the same verdicts: {len({*map(tuple, verdicts.values())}) == 1}")
