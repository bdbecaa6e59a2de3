"""The corpus's world and its fixed held-out sample, and how a model's results on that are put."""

import json
import random
import sys
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, closing
from pathlib import Path
from statistics import fmean

import anyio
from baselines import Nearest
from ruamel.yaml import YAML

from aw_bridge.engine.results.comparing import Comparison, compare
from aw_bridge.engine.store.store import Store
from aw_bridge.evaluation.fidelity.api import FidelityRun, in_sample_order
from aw_bridge.evaluation.fidelity.report import Scored
from aw_bridge.recording.real_episodes import real_episodes
from aw_bridge.runner.report import wilson
from aw_bridge.wiring.models import ChosenModels
from aw_bridge.wiring.opening import read_world

SIZE = 150
_RESAMPLES = 10_000
Place = tuple[str, int]
Results = dict[Place, Comparison]


async def learnt_world(folder: Path, name: str = "world.yaml") -> Path:
    """The world that the training split teaches, without its programs, since the world model is what is measured."""
    if not (path := folder / name).exists():
        learning = ["clone", folder / "mcp.json", "-o", path, "--from-episodes", "--store", folder / "train.db"]
        await anyio.run_process([sys.executable, "-m", "aw_bridge", *map(str, learning)], stdout=None, stderr=None)
        world = YAML().load(path)
        for server in world["servers"].values():
            server.pop("program", None)
        YAML().dump(world, path)
    return path


class Sample:
    """The split `train` has the training episodes that the world did not learn from."""

    def __init__(self, folder: Path, world: Path, split: str = "test", size: int = SIZE) -> None:
        self.world, self._folder, self._store = read_world(world)[0], folder, folder / f"{split}.db"
        with closing(Store(self._store)) as store:
            found = real_episodes(store, self.world)
            self.episodes = [episode for episode in found if episode.summary.id not in (self.world.learnt_from or ())]
            self.asked = self.places = in_sample_order(self.episodes, self.world, store)
        if split == "test":  # it stays the same for every later world and model
            if not (file := folder / "sample.json").exists():
                file.write_text(json.dumps(self.asked[:SIZE]))
            self.places = [(episode, number) for episode, number in json.loads(file.read_text())]
        self.places = self.places[:size]

    async def scored(self, model: str, base_url: str | None, jobs: int, places: Sequence[Place] = ()) -> list[Scored]:
        """Replies are kept in the store, so a second go asks only what is new."""
        async with self._trial(model, base_url, jobs) as trial:
            return await trial.on_true_history(self.episodes, places or self.places)

    async def first_misses(self, model: str, base_url: str | None, jobs: int) -> list[int]:
        """Running free, the step at which each episode that does not stay true goes wrong. None is played past it."""
        misses, left = [], self.episodes
        async with self._trial(model, base_url, jobs) as trial:
            for count in range(1, max(len(episode.steps) for episode in left) + 1):
                starts = [each._replace(steps=each.steps[:count], numbers=each.numbers[:count]) for each in left]
                wrong = {s.pair.episode for s in await trial.running_free(starts) if not s.comparison.masked}
                misses += [count] * len(wrong)
                left = [episode for episode in left if episode.summary.id not in wrong]
        return misses

    @asynccontextmanager
    async def _trial(self, model: str, base_url: str | None, jobs: int) -> AsyncIterator[FidelityRun]:
        backends = ChosenModels.chosen(self.world, model, base_url=base_url, model_timeout="3600")
        with closing(Store(self._store)) as store:
            try:
                yield FidelityRun(self.world, backends.models(store), backends, 0, jobs, lambda _: None)
            finally:
                await backends.aclose()

    def nearest(self, scored: Sequence[Scored]) -> Results:
        """What copying the nearest recorded reply gets on those steps."""
        steps = {episode.summary.id: episode.steps for episode in self.episodes}
        with closing(Store(self._folder / "train.db")) as train:
            nearest = Nearest(
                [s for e in real_episodes(train, self.world) if e.summary.id not in steps for s in e.steps]
            )
        results = {}
        for (episode, number, real, _, known, _), *_ in scored:
            copied = nearest.answer(real, steps[episode][: real.number - 1])
            results[episode, number] = compare(real.result, copied, real.arguments, known)
        return results

    def say(self, name: str, results: Results, ours: Results | None = None) -> None:
        servers = {(e.summary.id, n): s.server for e in self.episodes for n, s in zip(e.numbers, e.steps, strict=True)}
        matched = sum(comparison.masked for comparison in results.values())
        share = "{:.0%} ({:.0%} to {:.0%})".format(matched / len(results), *wilson(matched, len(results)))
        others = [
            f"{key} {fmean(getattr(c, key) for c in results.values()):.0%}" for key in ("exact", "structure", "outcome")
        ]
        print(f"{name}: masked {matched}/{len(results)} = {share}, {', '.join(others)}")
        for server in sorted({servers[place] for place in results}):
            own = [comparison.masked for place, comparison in results.items() if servers[place] == server]
            print(f"    {server} {sum(own)}/{len(own)}", end="")
        print(f"    our lead in points: {lead(ours, results)}" if ours else "", flush=True)


def results_of(scored: Sequence[Scored]) -> Results:
    return {(each.pair.episode, each.pair.number): each.comparison for each in scored}


def lead(ours: Results, other: Results) -> str:
    """A paired bootstrap over episodes, since the steps of one are not independent."""
    by_episode = defaultdict(list)
    for (episode, number), comparison in other.items():
        by_episode[episode].append(ours[episode, number].masked - comparison.masked)
    groups, dice = list(by_episode.values()), random.Random(0)
    leads = sorted(fmean(d for group in dice.choices(groups, k=len(groups)) for d in group) for _ in range(_RESAMPLES))
    low, high = leads[_RESAMPLES // 40], leads[-_RESAMPLES // 40]
    return f"{fmean(d for group in groups for d in group) * 100:+.0f} ({low * 100:+.0f} to {high * 100:+.0f})"
