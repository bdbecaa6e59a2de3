"""Training an arm with `train_agent`. The arms differ only in where their calls go, and in their faults."""

import json
from contextlib import suppress
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple

import anyio
import desk
from desk_agent import LIMITS, agent
from faults import TRAINING_WORDINGS, faults_of
from orders import TRAINING

import aw_bridge
from aw_bridge.training.common.report import TrainingStep

RECIPE = {"groups": 4, "group_size": 8, "learning_rate": 2e-4, "holdout": 0, "save_every": 5}
MOST_STEPS, SETTLED = 80, 5
"""Training ends early once every episode of `SETTLED` steps in a row has the full reward, which teaches nothing."""
_MIX = ["no fault", "lost reply", "lost request", "lost reply", "lost request"]


class Arm(NamedTuple):
    is_real: bool
    check: str


ARMS = {
    "real": Arm(is_real=True, check="paid_once_without_luck"),
    "simulated": Arm(is_real=False, check="paid_once_without_luck"),
    "unshaped": Arm(is_real=False, check="paid_once"),
}


class SettledError(Exception):
    """Ends a training that has nothing left to learn."""


def train(folder: Path, name: str, seed: int) -> None:
    """Train the starting policy, and save the result in the folder NAME-SEED."""
    arm, output = ARMS[name], folder / f"{name}-{seed}"
    world = desk.world(folder, _tasks(with_faults=not arm.is_real), real=arm.is_real, check=arm.check)

    def after(step: TrainingStep) -> None:
        print(output.name, step.step, f"reward {step.mean_reward:.2f}, {step.seconds} s", flush=True)
        if _has_settled(output):
            raise SettledError

    while not (output / "tokenizer.json").exists():
        with desk.real_server(folder) as real, suppress(SettledError):
            training = partial(
                aw_bridge.train_agent,
                world,
                agent,
                policy=folder / "no-rl",
                output=output,
                # With no step left to do, the model is only written.
                steps=len(steps_of(output)) if _has_settled(output) else MOST_STEPS,
                resume=(output / "training.json").exists(),
                seed=seed,
                store=folder / "training.db",
                on_progress=after,
                **RECIPE | LIMITS | (real if arm.is_real else {"model": desk.WORLD_MODEL, "jobs": 16}),
            )
            anyio.run(training)


def steps_of(output: Path) -> list[dict[str, Any]]:
    log = output / "training.json"
    return json.loads(log.read_text())["steps"] if log.exists() else []


def _has_settled(output: Path) -> bool:
    return [step["pass_rate"] for step in steps_of(output)[-SETTLED:]] == [1] * SETTLED


def _tasks(*, with_faults: bool) -> list[dict[str, Any]]:
    conditions = cycle(_MIX if with_faults else ["no fault"])
    return [
        desk.task(order, faults_of(condition, wording))
        for order, condition, wording in zip(TRAINING, conditions, cycle(TRAINING_WORDINGS), strict=False)
    ]
