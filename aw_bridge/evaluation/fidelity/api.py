"""The `fidelity` function, which the command of that name also uses."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import aclosing, closing
from dataclasses import dataclass
from functools import partial
from typing import Any

import anyio

from aw_bridge.engine.answering.answerer import Answerer
from aw_bridge.engine.domain.history import History
from aw_bridge.engine.episodes.pipeline import Models
from aw_bridge.engine.extension.plugins import installed_plugins
from aw_bridge.engine.store.runs import Run
from aw_bridge.engine.store.store import Store, new_episode_id
from aw_bridge.engine.world.world import World
from aw_bridge.evaluation.bench import rubric
from aw_bridge.evaluation.fidelity import passes
from aw_bridge.evaluation.fidelity.coverage import CodeReport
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
    """Score the simulator against a store's real episodes, and keep the report in that store.

    Each recorded call is sent to the simulator, and its result is compared with the real one. Episodes that the world
    has learnt from are left out.

    Args:
        world: As for `run`.
        models: The world models to score and compare, each a name or a `Model`. By default, the one that `run` uses.
        base_urls: The models' servers: one URL for all, or one for each model that runs on a server.
        episodes: The ids of the real episodes to use. By default, all that fit the world.
        sample: Score only this many of the steps that need the model. A sample has no free run.
        free: Whether to also run free, answering each call after the simulator's own earlier results.
        judged: Whether to add the judge's five scores for the model's steps. `judge` or `judge_url` implies it.
        judge: The judge model, as a name or a `Model`.
        judge_url: The judge's server.
        worst: How many of each model's worst misses the report has.
        jobs: How many episodes are scored at a time.
        seed: The world model's seed.
        store: The store with the real episodes. The default is AW_BRIDGE_STORE, or else `.aw-bridge/episodes.db`.
        api_key_file: A file with the model server's key, in place of AW_BRIDGE_API_KEY.
        model_timeout: How many seconds a step waits for the model, as a string such as `"60"`.
        on_progress: Called with a line of text as the work goes on.

    Raises:
        InputError: There is no real episode that can score the world.
        ModelError: A world model's server is down.

    Examples:
        >>> report = await aw_bridge.fidelity("world.yaml", sample=100)
        >>> print(report.masked_match, report.interval)
    """
    loaded, origin = read_world(world)
    flags: dict[str, Any] = {"store": store, "api_key_file": api_key_file, "model_timeout": model_timeout}
    with closing(open_store(Options.in_force(**flags).store_path)) as episode_store:
        found = real_episodes(episode_store, loaded, episodes)
        scorable = [episode for episode in found if episode.summary.id not in (loaded.learnt_from or ())]
        if not scorable:
            raise InputError(
                "The world has learnt from every one of these real episodes (see its `learnt_from`), so they can't "
                f"score it. It takes others. {HOW_TO_RECORD}"
            )
        model_steps = in_sample_order(scorable, loaded, episode_store)
        only = None if sample is None else model_steps[:sample]
        if only == []:
            raise InputError("No step of these episodes needs the model, so there is none to sample.")
        candidates = [
            ChosenModels.chosen(loaded, model, judge, judge_url, base_url=url, **flags)
            for model, url in _pair_with_urls(models, base_urls)
        ]
        reports = []
        for candidate in candidates:
            async with aclosing(candidate.models(episode_store)) as engine:
                if judged:
                    engine.judge.require("--judged")
                scorer = FidelityRun(loaded, engine, candidate, seed, jobs, on_progress or (lambda _: None))
                scored = await scorer.on_true_history(scorable, only)
                failed = await scorer.judge(scorable, scored) if judged or judge or judge_url else 0
                ran_free = await scorer.running_free(scorable) if free and only is None else None
                reports.append(
                    model_report(candidate.world_model.name, scored, ran_free, failed, max(worst, _KEPT_MISSES))
                )
        code = await anyio.to_thread.run_sync(CodeReport.of, found, loaded, abandon_on_cancel=True)
        report = _report(reports, found, scorable, len(model_steps), sample).model_copy(update=dict(code))
        episode_store.runs.save(Run(report.run, origin, loaded.hash, "", seed, 1))
        episode_store.runs.keep_report(report.run, report)
        episode_store.runs.end(report.run)
    return report.with_worst(worst)


def code_fidelity(world: StrPath, episodes: Sequence[str], store: StrPath | None) -> CodeReport:
    """Score a world's code alone against a store's real episodes. No model is used, and nothing is stored."""
    loaded = read_world(world)[0]
    with closing(open_store(Options.in_force(store=store).store_path)) as episode_store:
        return CodeReport.of(real_episodes(episode_store, loaded, episodes), loaded)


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
    """Return the episode id and number of each step that needs the model, shuffled in a fixed way.

    A sample of N steps is the first N of them.
    """
    keyed = [
        (digest(place, number), episode.summary.id, number)
        for place, episode in enumerate(episodes)
        for number in passes.model_steps(episode, answerer_without_model(world_of(episode.summary, world), store))
    ]
    return [(name, number) for _, name, number in sorted(keyed)]


def _pair_with_urls(models: Sequence[str | Model], urls: Sequence[str]) -> list[tuple[str | Model | None, str | None]]:
    """Pair each model with its URL. One URL serves every model that needs one, and several go to them in order."""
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
    """Scores one world model. Its replies are cached in the store, so a second run asks only what is new."""

    world: World
    models: Models
    chosen_models: ChosenModels
    seed: int
    jobs: int
    on_progress: Callable[[str], object]

    async def on_true_history(
        self, episodes: Sequence[RealEpisode], only: Sequence[tuple[str, int]] | None
    ) -> list[Scored]:
        """Score each step, answered after the real results before it. `only` limits that to some steps."""

        async def replay(episode: RealEpisode) -> list[passes.Pair]:
            numbers = None if only is None else {number for name, number in only if name == episode.summary.id}
            return await passes.on_true_history(episode, self._answerer(episode), self._check_model, numbers)

        return await self._score_episodes("true history", episodes, replay)

    async def running_free(self, episodes: Sequence[RealEpisode]) -> list[Scored]:
        """Score each step, answered after the simulator's own results before it."""
        return await self._score_episodes(
            "running free", episodes, lambda e: passes.running_free(e, self._answerer(e), self._check_model)
        )

    async def _score_episodes(
        self, label: str, episodes: Sequence[RealEpisode], replay: Callable[[RealEpisode], Any]
    ) -> list[Scored]:
        done: dict[str, list[Scored]] = {}

        async def work(episode: RealEpisode) -> None:
            done[episode.summary.id] = [Scored.of(pair) for pair in await replay(episode)]
            self.on_progress(f"{self.chosen_models.world_model.name}, {label}: {len(done)}/{len(episodes)} episodes")

        await each(episodes, work, self.jobs)
        return [scored for episode in episodes for scored in done[episode.summary.id]]

    async def judge(self, episodes: Sequence[RealEpisode], scored: list[Scored]) -> int:
        """Add the judge's scores to the model's steps in `scored`, and return the number of calls that failed."""
        steps, failures = {episode.summary.id: episode.steps for episode in episodes}, []

        async def work(index: int) -> None:
            episode, _, real, simulated, *_ = scored[index].pair
            history = [passes.as_exchange(step) for step in steps[episode][: real.number - 1]]
            action, truth = passes.as_exchange(real)
            try:
                case = rubric.Case(history, action, passes.as_exchange(simulated)[1], truth)
                scored[index] = scored[index]._replace(scores=(await rubric.evaluate(self.models.judge, case)).scores)
            except ModelError as error:
                failures.append(error)
                if len(failures) == 1:
                    logger.warning("A judge call failed: %s", error)

        indexes = [at for at, each in enumerate(scored) if each.pair.simulated.source in ("model", "cache")]
        self.on_progress(f"{self.chosen_models.judge.name} is judging {len(indexes)} steps")
        await each(indexes, work, self.jobs)
        return len(failures)

    def _answerer(self, episode: RealEpisode) -> Answerer:
        history = History(world_of(episode.summary, self.world), self.seed, installed_plugins().domain)
        return Answerer(history, self.models.predictor)

    @property
    def _check_model(self) -> passes.OnFailure:
        return partial(check_is_up, self.chosen_models.world_model, self.chosen_models.settings.timeout)
