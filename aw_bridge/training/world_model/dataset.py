"""Preparing training data: removing repeats and overlong steps, holding out episodes, and ordering the rest."""

import itertools
import math
import random
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TypeVar

from aw_bridge.training.world_model.config import WorldTrainingConfig
from aw_bridge.training.world_model.data import TrainingData, Trajectory, Transition
from aw_bridge.training.world_model.encoding import Encoder
from aw_bridge.training.world_model.report import Census
from aw_bridge.util.errors import InputError
from aw_bridge.util.values import derive_seed, digest

MIN_STEPS = 8
_Item = TypeVar("_Item")


def split_episodes(episodes: Sequence[TrainingData], holdout: float) -> tuple[list[TrainingData], list[TrainingData]]:
    """Split distinct episodes into training and held-out ones. A hash decides, so that trainings can be compared."""
    distinct: dict[str, TrainingData] = {}
    for episode in sorted(episodes, key=lambda episode: not episode.is_in_world):
        distinct.setdefault(episode.key, episode)
    ordered = [distinct[key] for key in sorted(distinct)]
    _check_is_enough(len({step.key for episode in ordered for step in episode.transitions}), "are in all")
    with_steps = [episode for episode in ordered if episode.transitions]
    held_out = [episode for episode in with_steps if not episode.is_in_world][: math.ceil(holdout * len(with_steps))]
    if holdout and not held_out:
        raise InputError(
            "The world has learnt from every episode (see its `learnt_from`), so none can be held out. "
            "Record some more, or pass --holdout 0."
        )
    if len(held_out) == len(with_steps):
        raise InputError("Holding episodes out leaves none to train on. Record some more, or pass --holdout 0.")
    return [episode for episode in ordered if episode not in held_out], held_out


class Dataset:
    """The usable transitions and trajectories of all episodes, split into training and held-out data."""

    def __init__(
        self, episodes: Sequence[TrainingData], config: WorldTrainingConfig, encoder: Encoder, context: int, seed: int
    ) -> None:
        self._encoder, self._seed = encoder, seed
        self.max_length = max_length = config.max_length or context
        self._seen: set[str] = set()
        self._counts = Counter[str]()
        self._too_long: list[int] = []
        training, held_out = split_episodes(episodes, config.holdout)
        self._by_episode = [steps for episode in training if (steps := self._usable(episode, max_length))]
        self.transitions = [step for steps in self._by_episode for step in steps]
        self._check_enough_left()
        # This comes after the training steps, so that a step which is also among them is not held out.
        scorable = [step for episode in held_out for step in self._usable(episode, context) if not step.is_shared]
        self.held_out = sorted(scorable, key=lambda step: step.key)[: config.sample]
        self.trajectories = self._chunk_trajectories(training) if "cpt" in config.stages else []
        self.hash = digest([step.key for episode in training for step in episode.transitions])
        self.census = Census(
            episodes=[episode.episode for episode in episodes],
            held_out=[episode.episode for episode in held_out],
            repeated_episodes=len(episodes) - len(training) - len(held_out),
            steps=len(self.transitions),
            held_out_steps=len(scorable),
            repeated_steps=self._counts["repeated"],
            unreadable=sum(episode.unreadable for episode in (*training, *held_out)),
            max_length=max_length,
            too_long=len(self._too_long),
            longest=max(self._too_long, default=None),
            trajectories=len(self.trajectories),
            long_turns=self._counts["long turns"],
        )

    def pass_size(self, stage: str) -> int:
        """Return the number of rows or prompts in one pass over a stage's data."""
        return {"cpt": len(self.trajectories), "sft": len(self.transitions), "rl": len(self._by_episode)}[stage]

    def shuffled(self, items: Sequence[_Item]) -> Iterator[_Item]:
        """Yield the items endlessly, in a new order on each pass."""
        for number in itertools.count():
            yield from random.Random(derive_seed(self._seed, number)).sample(items, len(items))

    def one_turn_of_each(self) -> Iterator[Transition]:
        """Yield one turn of each episode per pass. Its turns share most of their prompt, which collapses RL."""
        turns = [self.shuffled(steps) for steps in self._by_episode]
        return map(next, self.shuffled(turns))

    def _usable(self, episode: TrainingData, max_length: int) -> list[Transition]:
        """Return an episode's transitions that are new and short enough, and count the others."""
        kept = []
        for step in episode.transitions:
            if step.key in self._seen:
                self._counts["repeated"] += 1
            elif (length := len(self._encoder.prediction(step).input_ids)) > max_length:
                self._too_long.append(length)
            else:
                kept.append(step)
            self._seen.add(step.key)
        return kept

    def _check_enough_left(self) -> None:
        if self._too_long and len(self.transitions) < MIN_STEPS:
            raise InputError(
                f"Only {len(self.transitions)} steps fit in {self.max_length:,} tokens, and training takes at least "
                f"{MIN_STEPS}. {len(self._too_long)} are too long, with {min(self._too_long):,} to "
                f"{max(self._too_long):,}. Raise --max-length, or try --prompt compact."
            )
        _check_is_enough(len(self.transitions), "are left beside those that are held out")

    def _chunk_trajectories(self, episodes: Sequence[TrainingData]) -> list[Trajectory]:
        """Cut the episodes' trajectories into distinct chunks that fit in `max_length`."""
        found: dict[str, Trajectory] = {}
        for trajectory in (trajectory for episode in episodes for trajectory in episode.trajectories):
            for chunk in self._encoder.chunks(trajectory, self.max_length):
                self._counts["long turns"] += chunk is None
                if chunk and any(turn.is_whole for turn in chunk.turns):
                    found.setdefault(digest(chunk), chunk)
        if not found:
            raise InputError(
                f"For cpt, no turn fits in {self.max_length:,} tokens after its transcript's opening. "
                "Raise --max-length, or pass --stage sft --stage rl."
            )
        return list(found.values())


def _check_is_enough(count: int, where: str) -> None:
    if count < MIN_STEPS:
        raise InputError(
            f"There is too little data. Training takes at least {MIN_STEPS} distinct steps that known state does not "
            f"answer, and {count} {where}. A few hundred make a useful model."
        )
