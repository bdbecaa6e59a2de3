"""Does an agent that is trained in the simulator do better on the real server? See docs/transfer.md.

python benchmarks/transfer/experiment.py FOLDER [STAGE]...

A stage is `start`, an arm's name, `exam:ARM` or `report`. With none, all are run. What is done is never done again,
so the same command resumes.
"""

import json
import os
import sys
from functools import partial
from pathlib import Path

# Before the libraries are imported, so that none of them calls home.
os.environ.update(FASTMCP_CHECK_FOR_UPDATES="off", LANGSMITH_TRACING="false")
os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", HF_UPDATE_DOWNLOAD_COUNTS="0")

import anyio
import call_format
import desk
import exam
from desk_agent import agent
from tickets import TRAINING

import aw_bridge

WORLD_MODEL = "local:HuggingFaceTB/SmolLM2-360M-Instruct"
RECIPE = {"steps": 80, "groups": 3, "group_size": 6, "learning_rate": 3e-4, "holdout": 0, "save_every": 2, "seed": 1}
TRAINED = ("real", "simulated", "faults")
ARMS = ("no-rl", *TRAINED)


def start(folder: Path) -> None:
    if not (folder / "format.jsonl").exists():
        (folder / "format.db").unlink(missing_ok=True)
        call_format.record(folder)
    if not (folder / "no-rl").exists():
        call_format.teach(folder)


def train(folder: Path, arm: str) -> None:
    log, written_last = folder / arm / "training.json", folder / arm / "tokenizer.json"
    has_model = written_last.exists() and written_last.stat().st_mtime >= log.stat().st_mtime
    if has_model and len(json.loads(log.read_text())["steps"]) == RECIPE["steps"]:
        return
    with desk.real_server(folder) as config:
        training = partial(
            aw_bridge.train_agent,
            desk.world(folder, TRAINING, faults=arm == "faults"),
            agent,
            policy=folder / "no-rl",
            output=folder / arm,
            resume=log.exists(),
            store=folder / "training.db",
            model=WORLD_MODEL,
            jobs=1,  # the policy answers one request at a time anyway
            on_progress=lambda step: print(arm, step.step, f"{step.mean_reward:.2f} {step.seconds} s", flush=True),
            **RECIPE | desk.LIMITS | ({"real": True, "config": config} if arm == "real" else {}),
        )
        anyio.run(training)


def main(folder: Path, stages: list[str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    known = {"start": start} | {arm: partial(train, arm=arm) for arm in TRAINED}
    known |= {f"exam:{arm}": partial(exam.sit, arm=arm) for arm in ARMS} | {"report": partial(exam.report, arms=ARMS)}
    if unknown := set(stages) - known.keys():
        sys.exit(f"There is no stage {min(unknown)}. Choose from: {', '.join(known)}")
    for stage in stages or known:
        known[stage](folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute(), sys.argv[2:]) if sys.argv[1:] else sys.exit(__doc__)
