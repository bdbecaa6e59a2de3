"""Choosing the held-out tasks, and the task, seed and faults of each group of rollouts."""

import logging
import random
from collections import defaultdict
from collections.abc import Sequence
from fnmatch import fnmatchcase

from aw_bridge.engine.world.world import World
from aw_bridge.runner.rollouts.collector import Rollout, group_of
from aw_bridge.runner.session.sampling import SamplingOverrides
from aw_bridge.runner.session.spec import EpisodeSpec
from aw_bridge.training.common.config import TrainingConfig
from aw_bridge.training.common.report import TrainingStep
from aw_bridge.util.errors import InputError, suggest
from aw_bridge.util.values import JSON, derive_seed, digest, sorted_json

logger = logging.getLogger(__name__)
NO_FAULT = "none"
_DECAY = 0.8
"""The weight of a step's outcomes, relative to those of the next step."""
_FLOOR = 0.1
"""This is added to each failure rate, so that a fault which the agent has mastered still comes up."""


class TaskSchedule:
    """Plans a training's episodes. The plan depends only on the seed and the log, so a training can be resumed."""

    def __init__(self, world: World, chosen: Sequence[str | None], config: TrainingConfig, seed: int) -> None:
        self._world, self._config, self._seed = world, config, seed
        scored = [task.id for task in world.tasks if task.checks]
        wanted = set(chosen)
        tasks = [task for task in scored if task in wanted]
        if not tasks:
            raise InputError("Training needs rewards, and no task has `checks`. Add some to the world's tasks.")
        if len(tasks) < len(chosen):
            logger.warning("Tasks with no checks give no reward, and are left out: %d.", len(chosen) - len(tasks))
        by_hash = sorted(tasks, key=digest)  # not by the seed, so that trainings can be compared
        tests = [task for task in scored if world.task(task).split == "test"]
        self.held_out = _matching(config.eval_tasks, scored) or tests or by_hash[: int(config.holdout * len(tasks))]
        unseen = {*self.held_out, *tests}
        self.tasks = [task for task in tasks if task not in unseen]
        if not self.tasks:
            cause = "--eval-task" if config.eval_tasks else "`split: test`"
            raise InputError(f"{cause} holds out every task, so there is none to train on.")
        if config.curriculum and not (world.faults or any(world.task(task).faults for task in self.tasks)):
            raise InputError("--curriculum chooses among the world's faults, and it has none. Add `faults` to it.")

    def groups(self, earlier: Sequence[TrainingStep]) -> list[list[EpisodeSpec]]:
        """Return the groups of episodes for the step that follows the `earlier` ones."""
        config, groups = self._config, []
        for number in range(len(earlier) * config.groups, (len(earlier) + 1) * config.groups):
            epoch, place = divmod(number, len(self.tasks))
            task = random.Random(derive_seed(self._seed, "order", epoch)).sample(self.tasks, len(self.tasks))[place]
            seed = derive_seed(self._seed, number)
            faults = self._draw_faults(task, seed, earlier) if config.curriculum else None
            groups.append(group_of(task, seed, config.group_size, config.max_tokens, faults))
        return groups

    def evaluation(self, run: str) -> list[EpisodeSpec]:
        """Return the held-out episodes. They are the same at every step, so that evaluations are paired."""
        seeds = [(task, derive_seed(self._seed, task, n)) for task in self.held_out for n in range(self._config.eval_n)]
        return [
            EpisodeSpec(task, seed, sampling=SamplingOverrides(seed, 1, self._config.max_tokens), run=run)
            for task, seed in seeds
        ]

    def _draw_faults(self, task: str, seed: int, earlier: Sequence[TrainingStep]) -> list[JSON]:
        """Draw one fault or none for a group, preferring the choices that the agent has recently failed on."""
        choices = [[], *([spec.model_dump()] for spec in (*self._world.faults, *self._world.task(task).faults))]
        weights = [_FLOOR + _failure_rate(_fault_key(choice), earlier) for choice in choices]
        return random.Random(seed).choices(choices, weights)[0]


def failures_by_fault(
    groups: Sequence[Sequence[EpisodeSpec]], rollout_groups: Sequence[Sequence[Rollout]]
) -> dict[str, list[int]]:
    """Count the failed rollouts and all scored rollouts for each fault.

    A failure counts only if the fault struck. So a fault that never strikes is drawn less often, like a mastered one.
    """
    counts: dict[str, list[int]] = defaultdict(lambda: [0, 0])
    for (spec, *_), rollouts in zip(groups, rollout_groups, strict=True):
        for rollout in rollouts if spec.faults is not None else ():
            if rollout.reward is not None:
                was_struck = any(step.fault for step in rollout.steps)
                counts[_fault_key(spec.faults)][0] += not rollout.passed and (was_struck or not spec.faults)
                counts[_fault_key(spec.faults)][1] += 1
    return counts


def _fault_key(faults: Sequence[JSON] | None) -> str:
    return sorted_json(faults[0]) if faults else NO_FAULT


def _failure_rate(name: str, steps: Sequence[TrainingStep]) -> float:
    """Return a fault's recent failure rate. A fault that has not come up lately counts as unsolved."""
    failed = total = 0.0
    for step in steps:
        now_failed, now_total = step.failures.get(name, (0, 0))
        failed, total = failed * _DECAY + now_failed, total * _DECAY + now_total
    return (failed + 1) / (total + 1)


def _matching(patterns: Sequence[str], tasks: Sequence[str]) -> list[str]:
    def matches(task: str, pattern: str) -> bool:
        return task == pattern or fnmatchcase(task, pattern)

    for pattern in patterns:
        if not any(matches(task, pattern) for task in tasks):
            raise InputError(f"--eval-task {pattern!r} matches no task that has checks. {suggest(pattern, tasks)}")
    return [task for task in tasks if any(matches(task, pattern) for pattern in patterns)]
