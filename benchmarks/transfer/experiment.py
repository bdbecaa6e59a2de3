"""Does an agent that is trained in the simulator do better on the real server? See docs/measurements/transfer.md.

python benchmarks/transfer/experiment.py FOLDER [STAGE]...

A stage is `start`, `train:ARM-SEED`, `exam:POLICY` or `report`. With none, all are run. A stage that has ended is not
run again, so the same command resumes.
"""

import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

# Before the libraries are imported, so that none of them calls home.
os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", HF_UPDATE_DOWNLOAD_COUNTS="0")

import exam
import torch
from recordings import record_and_learn
from report import report
from scripted import YARDSTICKS
from starting_policy import teach
from training import ARMS, train

SEEDS = (1, 2, 3)


def start(folder: Path) -> None:
    record_and_learn(folder)
    teach(folder)


def main(folder: Path, stages: list[str]) -> None:
    # This sends matrix products to oneDNN, whose large products are about twice as fast on an AMD EPYC.
    torch.backends.mkldnn.matmul.fp32_precision = "bf16"
    trainings = {f"{arm}-{seed}": partial(train, name=arm, seed=seed) for seed in SEEDS for arm in ARMS}
    known: dict[str, Callable[[Path], None]] = {"start": start}
    known |= {f"train:{name}": training for name, training in trainings.items()}
    known |= {f"exam:{name}": partial(exam.sit, name=name) for name in (*YARDSTICKS, "no-rl", *trainings)}
    known["report"] = report
    if unknown := set(stages) - known.keys():
        sys.exit(f"There is no stage {min(unknown)}. Choose from: {', '.join(known)}")
    folder.mkdir(parents=True, exist_ok=True)
    for stage in stages or known:
        known[stage](folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute(), sys.argv[2:]) if sys.argv[1:] else sys.exit(__doc__)
