"""`fidelity`, for programs and for the command."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import aclosing, closing
from dataclasses import dataclass
from functools import partial
from typing import Any

from aw_bridge.engine.answering.answerer import Answerer
from aw_bridge.engine.domain.history import History
from aw_bridge.engine.episodes.pipeline import Models
from aw_bridge.engine.extension.plugins import installed_plugins
from aw_bridge.engine.store.runs import Run
from aw_bridge.engine.store.store import Store, new_episode_id
from aw_bridge.engine.world.world import World
from aw_bridge.evaluation.bench import rubric
from aw_bridge.evaluation.fidelity import passes
from aw_bridge.evaluation.fidelity.report import FidelityReport, ModelReport, Scored, model_report
from aw_bridge.models.model import Model
from aw_bridge.recording.real_episodes import (
    HOW_TO_RECORD,
    RealEpisode,
    answerer_without_model,
    open_store,
    real_episodes,
    world_of,
)
from aw_bridge.runner import defaults
from aw_bridge.util.errors import InputError, ModelError
from aw_bridge.util.values import digest
from aw_bridge.wiring.concurrency import check_is_up, each
from aw_bridge.wiring.models import ChosenModels
from aw_bridge.wiring.opening import StrPath, read_world
from aw_bridge.wiring.options import Options, kind_of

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
            ChosenModels.chosen(loaded, model, judge, judge_url, base_url=url, **flags)
            for model, url in _paired(models, base_urls)
        ]
        reports = []
        for backends in chosen:
            async with aclosing(backends.models(opened)) as both:
                if judged:
                    both.judge.require("--judged")
                trial = FidelityRun(loaded, both, backends, seed, jobs, on_progress or (lambda _: None))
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
        for number in passes.model_steps(episode, answerer_without_model(world_of(episode.summary, world), store))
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
class FidelityRun:
    """One model's turn. Its replies are shared through the store, so a second go asks only what is new."""

    world: World
    models: Models
    backends: ChosenModels
    seed: int
    jobs: int
    on_progress: Callable[[str], object]

    async def on_true_history(
        self, episodes: Sequence[RealEpisode], only: Sequence[tuple[str, int]] | None
    ) -> list[Scored]:
        async def replay(episode: RealEpisode) -> list[passes.Pair]:
            numbers = None if only is None else {number for name, number in only if name == episode.summary.id}
            return await passes.on_true_history(episode, self._answerer(episode), self._check_model, numbers)

        return await self._scored("true history", episodes, replay)

    async def running_free(self, episodes: Sequence[RealEpisode]) -> list[Scored]:
        return await self._scored(
            "running free", episodes, lambda e: passes.running_free(e, self._answerer(e), self._check_model)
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
            answerer = [passes.as_exchange(step) for step in steps[episode][: real.number - 1]]
            action, truth = passes.as_exchange(real)
            try:
                case = rubric.Case(answerer, action, passes.as_exchange(simulated)[1], truth)
                scored[place] = scored[place]._replace(scores=(await rubric.evaluate(self.models.judge, case)).scores)
            except ModelError as error:
                failures.append(error)
                if len(failures) == 1:
                    logger.warning("A judge call failed: %s", error)

        places = [at for at, each in enumerate(scored) if each.pair.simulated.source in ("model", "cache")]
        self.on_progress(f"{self.backends.judge.name} is judging {len(places)} steps")
        await each(places, work, self.jobs)
        return len(failures)

    def _answerer(self, episode: RealEpisode) -> Answerer:
        history = History(world_of(episode.summary, self.world), self.seed, installed_plugins().domain)
        return Answerer(history, self.models.predictor)

    @property
    def _check_model(self) -> passes.OnFailure:
        return partial(check_is_up, self.backends.world_model, self.backends.settings.timeout)
