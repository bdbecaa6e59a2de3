"""How much faster `stress` is when a LangGraph agent stays up, than with a process for each episode."""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

HERE = Path(__file__).parent
EXAMPLE = HERE.parents[1] / "examples" / "refunds"
AGENT = HERE / "graph_agent.py"
ROUNDS = 5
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
    """Stress the refund example in both ways by turns. Its program knows every row, so no model is asked."""
    for name in ("shop.py", "shop_server.py", "mcp.json"):
        shutil.copy(EXAMPLE / name, ".")
    _aw_bridge("clone", "mcp.json", "-o", "world.yaml")
    scenario = (EXAMPLE / "scenario.yaml").read_text().replace("Refund order B7.", "B7").replace("sam@", "kim@")
    with Path("world.yaml").open("a") as world:
        world.write(scenario)
    ratios, verdicts = [], set()
    for number in range(ROUNDS):
        seconds = []
        for way, agent in WAYS.items():
            started, name = time.perf_counter(), f"{number}-{len(seconds)}"
            flags = "--json", "--seed", 1, "--jobs", 2, "--store", f"{name}.db", "-o", name
            report = json.loads(_aw_bridge("stress", "world.yaml", *flags, *agent))
            seconds.append(time.perf_counter() - started)
            verdicts.add(
                tuple((each["kind"], each["tool"], each["verdict"], each["replays"]) for each in report["faults"])
            )
            print(f"{way}: {report['episodes']} episodes in {seconds[-1]:.1f} s")
        ratios.append(seconds[0] / seconds[1])
    print(f"{median(ratios):.2f} times as fast ({min(ratios):.2f} to {max(ratios):.2f})")
    print(f"The verdicts were always the same: {len(verdicts) == 1}")
