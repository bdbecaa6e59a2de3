"""`fidelity`, for programs and for the command."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import aclosing, closing
from dataclasses import dataclass
from functools import partial
from typing import Any

from aw_bridge.engine.episode import Models
from aw_bridge.engine.errors import InputError, ModelError
from aw_bridge.engine.history import History
from aw_bridge.engine.plugins import installed_plugins
from aw_bridge.engine.store.runs import Run
from aw_bridge.engine.store.store import Store, new_episode_id
from aw_bridge.engine.values import digest
from aw_bridge.engine.world import World
from aw_bridge.engine.world_model.backend import Model
from aw_bridge.workflows.bench import rubric
from aw_bridge.workflows.fidelity import replaying
from aw_bridge.workflows.fidelity.report import FidelityReport, ModelReport, Scored, model_report
from aw_bridge.workflows.models import Backends
from aw_bridge.workflows.opening import StrPath, read_world
from aw_bridge.workflows.options import Options, kind_of
from aw_bridge.workflows.real_episodes import (
    HOW_TO_RECORD,
    RealEpisode,
    history_without_model,
    open_store,
    real_episodes,
    world_of,
)
from aw_bridge.workflows.running import defaults
from aw_bridge.workflows.working import check_is_up, each

logger = logging.getLogger(__name__)
_KEPT_MISSES = 100


async def fidelity(
    world: StrPath | Mapping[str, Any],
    *,
    models: Sequence[str | Model] = (),
    base_urls: Sequence[str] = (),
    episodes: Sequence[str] = (),
    sample: int | None = None,
    free: bool = True,
    judged: bool = False,
    judge: str | Model | None = None,
    judge_url: str | None = None,
    worst: int = 5,
    jobs: int = defaults.JOBS,
    seed: int = 0,
    store: StrPath | None = None,
    api_key_file: str | None = None,
    model_timeout: str | None = None,
    on_progress: Callable[[str], object] | None = None,
) -> FidelityReport:
    """Score the simulator against a store's real episodes. The arguments act like the flags of `aw-bridge fidelity`."""
    loaded, origin = read_world(world)
    flags: dict[str, Any] = {"store": store, "api_key_file": api_key_file, "model_timeout": model_timeout}
    with closing(open_store(Options.in_force(**flags).store_path)) as opened:
        found = real_episodes(opened, loaded, episodes)
        scorable = [episode for episode in found if episode.summary.id not in (loaded.learnt_from or ())]
        if not scorable:
            raise InputError(
                "The world has learnt from every one of these real episodes (see its `learnt_from`), so they can't "
                f"score it. It takes others. {HOW_TO_RECORD}"
            )
        asked = in_sample_order(scorable, loaded, opened)
        only = None if sample is None else asked[:sample]
        if only == []:
            raise InputError("No step of these episodes needs the model, so there is none to sample.")
        chosen = [
            Backends.chosen(loaded, model, judge, judge_url, base_url=url, **flags)
            for model, url in _paired(models, base_urls)
        ]
        reports = []
        for backends in chosen:
            async with aclosing(backends.models(opened)) as both:
                if judged:
                    both.judge.require("--judged")
                trial = Trial(loaded, both, backends, seed, jobs, on_progress or (lambda _: None))
                true = await trial.on_true_history(scorable, only)
                failed = await trial.judge(scorable, true) if judged or judge or judge_url else 0
                ran_free = await trial.running_free(scorable) if free and only is None else None
                reports.append(
                    model_report(backends.world_model.name, true, ran_free, failed, max(worst, _KEPT_MISSES))
                )
        report = _report(reports, found, scorable, len(asked), sample)
        opened.runs.save(Run(report.run, origin, loaded.hash, "", seed, 1))
        opened.runs.keep_report(report.run, report)
    return report.with_worst(worst)


def _report(
    reports: list[ModelReport], found: list[RealEpisode], scorable: list[RealEpisode], asked: int, sample: int | None
) -> FidelityReport:
    scored = {episode.summary.id for episode in scorable}
    return FidelityReport(
        **dict(reports[0]),
        run=f"fidelity-{new_episode_id()}",
        models=reports,
        episodes=len(scorable),
        left_out=[episode.summary.id for episode in found if episode.summary.id not in scored],
        exact_share=1 - asked / sum(len(episode.steps) for episode in scorable),
        sample=sample,
    )


def in_sample_order(episodes: Sequence[RealEpisode], world: World, store: Store) -> list[tuple[str, int]]:
    """The steps that the model has to answer, shuffled in a fixed way. A sample is the first so many."""
    keyed = [
        (digest(place, number), episode.summary.id, number)
        for place, episode in enumerate(episodes)
        for number in replaying.model_steps(episode, history_without_model(world_of(episode.summary, world), store))
    ]
    return [(name, number) for _, name, number in sorted(keyed)]


def _paired(models: Sequence[str | Model], urls: Sequence[str]) -> list[tuple[str | Model | None, str | None]]:
    """One URL serves every model that needs one. Several go to such models in order."""
    given: list[str | Model | None] = [models] if isinstance(models, str) else list(models) or [None]
    urls = [urls] if isinstance(urls, str) else urls
    served = [at for at, model in enumerate(given) if not isinstance(model, Model) and kind_of(model) == "server"]
    served = served or list(range(len(given)))
    if len(urls) > 1 and len(urls) != len(served):
        raise InputError(f"Give one --base-url, or one for each of the {len(served)} models that run on a server.")
    by_place = dict(zip(served, urls if len(urls) > 1 else list(urls) * len(served), strict=False))
    return [(model, by_place.get(at)) for at, model in enumerate(given)]


@dataclass(frozen=True)
class Trial:
    """One model's turn. Its replies are shared through the store, so a second go asks only what is new."""

    world: World
    models: Models
    backends: Backends
    seed: int
    jobs: int
    on_progress: Callable[[str], object]

    async def on_true_history(
        self, episodes: Sequence[RealEpisode], only: Sequence[tuple[str, int]] | None
    ) -> list[Scored]:
        async def replay(episode: RealEpisode) -> list[replaying.Pair]:
            numbers = None if only is None else {number for name, number in only if name == episode.summary.id}
            return await replaying.on_true_history(episode, self._history(episode), self._check_model, numbers)

        return await self._scored("true history", episodes, replay)

    async def running_free(self, episodes: Sequence[RealEpisode]) -> list[Scored]:
        return await self._scored(
            "running free", episodes, lambda e: replaying.running_free(e, self._history(e), self._check_model)
        )

    async def _scored(
        self, stage: str, episodes: Sequence[RealEpisode], replay: Callable[[RealEpisode], Any]
    ) -> list[Scored]:
        done: dict[str, list[Scored]] = {}

        async def work(episode: RealEpisode) -> None:
            done[episode.summary.id] = [Scored.of(pair) for pair in await replay(episode)]
            self.on_progress(f"{self.backends.world_model.name}, {stage}: {len(done)}/{len(episodes)} episodes")

        await each(episodes, work, self.jobs)
        return [scored for episode in episodes for scored in done[episode.summary.id]]

    async def judge(self, episodes: Sequence[RealEpisode], scored: list[Scored]) -> int:
        """Adds the scores to the model's steps, and returns the number of calls that failed."""
        steps, failures = {episode.summary.id: episode.steps for episode in episodes}, []

        async def work(place: int) -> None:
            episode, _, real, simulated, *_ = scored[place].pair
            history = [replaying.as_exchange(step) for step in steps[episode][: real.number - 1]]
            action, truth = replaying.as_exchange(real)
            try:
                case = rubric.Case(history, action, replaying.as_exchange(simulated)[1], truth)
                scored[place] = scored[place]._replace(scores=(await rubric.evaluate(self.models.judge, case)).scores)
            except ModelError as error:
                failures.append(error)
                if len(failures) == 1:
                    logger.warning("A judge call failed: %s", error)

        places = [at for at, each in enumerate(scored) if each.pair.simulated.source in ("model", "cache")]
        self.on_progress(f"{self.backends.judge.name} is judging {len(places)} steps")
        await each(places, work, self.jobs)
        return len(failures)

    def _history(self, episode: RealEpisode) -> History:
        return History(
            world_of(episode.summary, self.world), self.seed, installed_plugins().domain, self.models.predictor
        )

    @property
    def _check_model(self) -> replaying.OnFailure:
        return partial(check_is_up, self.backends.world_model, self.backends.settings.timeout)
