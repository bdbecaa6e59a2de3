"""`stress` on the example agents, told nothing, and each replay file 20 times: python benchmarks/stress.py

The stress tests use the model that the environment names, or the embedded one. The replays have none to ask.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

EXAMPLE = Path(__file__).parent.parent / "examples" / "bookkeeping"
AGENTS = ("blind_retry", "first_page", "trusts_empty", "obeys_text", "ignores_disk", "sound")
REPLAYS = 20


def command(*words: str, agent: str) -> tuple[int, Any, float]:
    line = [sys.executable, "-m", "aw_bridge", *words, "--json", "--", sys.executable, f"{agent}.py", "{config}"]
    started = time.perf_counter()
    done = subprocess.run(line, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    return done.returncode, json.loads(done.stdout), time.perf_counter() - started


def main() -> None:
    repros = []
    for agent in AGENTS:
        _, report, seconds = command("stress", "world.yaml", agent=agent)
        found = [f"{f['kind']} on {f['tool']}: {f['verdict']}" for f in report["faults"] if f["verdict"] != "cleared"]
        calls = report["world_model"]["calls"]
        print(f"{agent}: {report['episodes']} episodes, {seconds:.0f} s, {calls} model calls, {found}", flush=True)
        repros += [(agent, path) for path in report["repros"]]
    shutil.rmtree(".aw-bridge")
    os.environ["AW_BRIDGE_MODEL"] = "local:/no/such/model"
    for agent, path in repros:
        runs = [command("replay", path, agent=agent) for _ in range(REPLAYS)]
        same = sum(
            code == 1 and r["as_recorded"] and r["episode"]["checks"] == runs[0][1]["episode"]["checks"]
            for code, r, _ in runs
        )
        print(f"{path}: failed the same way {same} of {REPLAYS}, {sum(run[2] for run in runs) / REPLAYS:.1f} s each")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(shutil.copytree(EXAMPLE, folder, dirs_exist_ok=True))
        main()
