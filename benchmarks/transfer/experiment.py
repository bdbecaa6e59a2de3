"""Does an agent that is trained in the simulator do better on the real server? See docs/measurements/transfer.md.

python benchmarks/transfer/experiment.py FOLDER [STAGE]...

A stage is `start`, an arm's name, `exam:ARM` or `report`. With none, all are run. What is done is never done again,
so the same command resumes.
"""

import json
import os
import sys
from contextlib import suppress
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
from tickets import FORMAT, TRAINING

import aw_bridge
from aw_bridge.training.common.report import TrainingStep

WORLD_MODEL = "local:HuggingFaceTB/SmolLM2-360M-Instruct"
MOST_STEPS, SETTLED = 80, 5
"""An arm ends early once every episode of its last `SETTLED` steps has passed: equal rewards teach nothing."""
RECIPE = {"groups": 3, "group_size": 6, "learning_rate": 3e-4, "holdout": 0, "save_every": 2, "seed": 1}
WARM_UP = {"steps": 20, "batch_size": 4, "group_size": 6, "learning_rate": 1e-4, "holdout": 0, "seed": 1}
TRAINED = ("real", "simulated", "faults", "warmed")
ARMS = ("no-rl", *TRAINED)


def start(folder: Path) -> None:
    if not (folder / "format.jsonl").exists():
        (folder / "format.db").unlink(missing_ok=True)
        call_format.record(folder)
    if not (folder / "no-rl").exists():
        call_format.teach(folder)


def warm_up(folder: Path) -> Path:
    """On the recordings that the world model has its examples from."""
    output, learnt = folder / "warm-up", {"learnt_from": desk.cloned(folder)["learnt_from"]}
    warming = partial(
        aw_bridge.train_warmup,
        policy=folder / "no-rl",
        output=output,
        world=desk.world(folder, FORMAT) | learnt,
        store=folder / "format.db",
        resume=(output / "training.json").exists(),
        **WARM_UP,
    )
    anyio.run(warming)
    return output


class SettledError(Exception):
    """Ends a training that has nothing left to learn."""


def has_settled(steps: list[dict]) -> bool:
    return len(steps) >= SETTLED and all(step["pass_rate"] == 1 for step in steps[-SETTLED:])


def train(folder: Path, arm: str) -> None:
    log, written_last = folder / arm / "training.json", folder / arm / "tokenizer.json"

    def steps() -> list[dict]:
        return json.loads(log.read_text())["steps"] if log.exists() else []

    def after(step: TrainingStep) -> None:
        print(arm, step.step, f"{step.mean_reward:.2f} {step.seconds} s", flush=True)
        if step.step < last and has_settled(steps()):
            raise SettledError

    while not (written_last.exists() and written_last.stat().st_mtime >= log.stat().st_mtime):
        last = len(steps()) if has_settled(steps()) else MOST_STEPS  # with no step left, the model is only written
        with desk.real_server(folder) as config, suppress(SettledError):
            training = partial(
                aw_bridge.train_agent,
                desk.world(folder, TRAINING, faults=arm == "faults"),
                agent,
                policy=warm_up(folder) if arm == "warmed" else folder / "no-rl",
                output=folder / arm,
                steps=last,
                resume=log.exists(),
                store=folder / "training.db",
                model=WORLD_MODEL,
                jobs=1,  # the policy answers one request at a time anyway
                on_progress=after,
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
