"""What `fidelity` found."""

import difflib
import json
from collections import defaultdict
from collections.abc import Callable, Sequence
from statistics import fmean, median_low
from typing import Any, NamedTuple, Self

from aw_bridge.engine.log.steps import Record
from aw_bridge.engine.results.comparing import Comparison, compare, shown
from aw_bridge.evaluation.bench.rubric import DIMENSIONS, percent
from aw_bridge.evaluation.fidelity.coverage import Counterexample, Coverage
from aw_bridge.evaluation.fidelity.passes import Pair
from aw_bridge.runner.report import wilson
from aw_bridge.util.values import JSON, parse_container, shorten

_MISS = Comparison(exact=False, masked=False, structure=False, outcome=False, similarity=0)
_MAX_DIFF_LINES = 30


class Scored(NamedTuple):
    """A real step and a simulated one, with how they compare."""

    pair: Pair
    comparison: Comparison
    scores: dict[str, float] | None = None
    """The judge's scores, if the step was judged."""

    @classmethod
    def of(cls, pair: Pair) -> Self:
        real, simulated = pair.real, pair.simulated
        if simulated.source == "simulator_error":
            return cls(pair, _MISS)
        return cls(pair, compare(real.result, simulated.result, real.arguments, pair.known))

    @property
    def tool(self) -> str:
        return f"{self.pair.real.server}: {self.pair.real.tool}"

    @property
    def by_model(self) -> bool:
        return self.pair.simulated.source == "simulator_error" or self.pair.simulated.exactness != "exact"


class Figures(Record):
    """How well some simulated steps match the real ones. Shares are from 0 to 1, and None if there is no step."""

    steps: int
    """The number of steps that were compared."""
    exact_match: float | None
    """The share of the steps whose result is the same as the real one."""
    masked_match: float | None
    """The share that match once made-up ids and times are masked."""
    interval: tuple[float, float] | None
    """Wilson's 95% interval of `masked_match`."""
    same_structure: float | None
    """The share whose result has the same structure as the real one."""
    same_outcome: float | None
    """The share that succeeded or failed as the real call did."""
    similarity: float | None
    """The mean similarity of the results' texts."""
    model_steps: int
    """The number of steps in which the world model had a part."""
    failed: int
    """The number of steps for which the model gave no usable reply. They count as misses."""
    judge: dict[str, float] | None
    """The five scores and their mean, `total`, from 0 to 100, over the steps that were judged."""

    @classmethod
    def of(cls, scored: Sequence[Scored], /, **more: Any) -> Self:
        def share(name: str) -> float | None:
            return fmean(getattr(each.comparison, name) for each in scored) if scored else None

        judged = [each.scores for each in scored if each.scores]
        means = {name: percent(fmean(scores[name] for scores in judged)) for name in DIMENSIONS} if judged else None
        return cls(
            steps=len(scored),
            exact_match=share("exact"),
            masked_match=share("masked"),
            interval=wilson(sum(each.comparison.masked for each in scored), len(scored)) if scored else None,
            same_structure=share("structure"),
            same_outcome=share("outcome"),
            similarity=share("similarity"),
            model_steps=sum(each.by_model for each in scored),
            failed=sum(each.pair.simulated.source == "simulator_error" for each in scored),
            judge=means and means | {"total": fmean(means.values())},
            **more,
        )


class Divergence(Record):
    """Where an episode first differed from its recording, running free."""

    episode: str
    step: int | None
    """The first step that does not match with ids and times masked, or None if all match."""
    tool: str | None


class FreeFigures(Figures):
    """The figures of some steps of a free run, in which the simulator sees its own earlier results."""

    diverged: int
    """The number of episodes whose first mismatch is among these steps."""
    first_divergence: int | None
    """The median step of those mismatches."""

    @classmethod
    def among(cls, scored: Sequence[Scored], divergences: Sequence[Divergence], /, **more: Any) -> Self:
        tools = {each.tool for each in scored}
        steps = [each.step for each in divergences if each.step and each.tool in tools]
        return cls.of(scored, diverged=len(steps), first_divergence=median_low(steps) if steps else None, **more)


class FreeRun(FreeFigures):
    """The figures of a whole free run, also by tool and by episode."""

    tools: dict[str, FreeFigures]
    episodes: list[Divergence]
    reads: Figures | None = None
    writes: Figures | None = None


class Miss(Record):
    """A step whose simulated result does not match the real one."""

    episode: str
    step: int
    tool: str
    arguments: Any
    source: str
    similarity: float
    diff: str


class ModelReport(Figures):
    """The fidelity of one world model. Apart from `true_episodes` and `free`, the figures are on the true history."""

    model: str
    """The world model's name."""
    true_episodes: float | None = None
    """The share of episodes in which every step has a masked match, running free. It is None with no free run."""
    true_interval: tuple[float, float] | None = None
    """Wilson's 95% interval of `true_episodes`."""
    reads: Figures | None = None
    """The figures of the steps that only read."""
    writes: Figures | None = None
    """The figures of the steps that write."""
    from_state: Figures
    """The figures of the exact answers: from known state, a program or a recording, or for invalid arguments."""
    from_model: Figures
    """The figures of the steps in which the world model had a part."""
    tools: dict[str, Figures]
    """The figures of each tool, under `SERVER: TOOL`."""
    free: FreeRun | None
    """The figures of the free run, in which the simulator sees its own earlier results, if there was one."""
    judge_failed: int
    """The number of judge calls that failed."""
    worst: list[Miss]
    """The worst misses, each with a diff."""


class FidelityReport(ModelReport):
    """The result of `fidelity`. Its own figures are those of the first model, and `models` has every model's."""

    run: str
    """The store keeps the report under this name."""
    models: list[ModelReport]
    """The report on each model, in the order in which they were given."""
    episodes: int
    """The number of real episodes that were used."""
    left_out: list[str]
    """The ids of the episodes that were left out because the world has learnt from them."""
    exact_share: float
    """The share of all the episodes' steps, sampled or not, that need no model."""
    sample: int | None
    """The size of the sample that was asked for, or None if every step was scored."""
    coverage: Coverage | None = None
    """How many of the episodes' steps are exact, predicted or wrong, running free with no model."""
    counterexamples: list[Counterexample] = []
    """Calls that code gets wrong or leaves to the model. If the world has learnt from episodes, they are of those."""

    def with_worst(self, most: int) -> Self:
        """Return a copy that keeps only the `most` worst misses of each model."""
        models = [model.model_copy(update={"worst": model.worst[:most]}) for model in self.models]
        return self.model_copy(update={"models": models, "worst": self.worst[:most]})


def model_report(
    model: str, scored: Sequence[Scored], free: Sequence[Scored] | None, judge_failed: int, worst: int
) -> ModelReport:
    """Build one model's report from its steps on the true history and running free, with `worst` misses."""
    ran_free = None if free is None else _free_run(free)
    stayed = [each.step is None for each in ran_free.episodes] if ran_free else []
    return ModelReport.of(
        scored,
        model=model,
        true_episodes=fmean(stayed) if stayed else None,
        true_interval=wilson(sum(stayed), len(stayed)) if stayed else None,
        **_reads_and_writes(scored),
        from_state=Figures.of([each for each in scored if not each.by_model]),
        from_model=Figures.of([each for each in scored if each.by_model]),
        tools={tool: Figures.of(group) for tool, group in sorted(_grouped(scored, lambda each: each.tool).items())},
        free=ran_free,
        judge_failed=judge_failed,
        worst=[_miss(each) for each in _ranked_misses(scored)[:worst]],
    )


def _reads_and_writes(scored: Sequence[Scored]) -> dict[str, Figures]:
    return {
        "reads": Figures.of([each for each in scored if not each.pair.is_write]),
        "writes": Figures.of([each for each in scored if each.pair.is_write]),
    }


def _grouped(scored: Sequence[Scored], key: Callable[[Scored], str]) -> dict[str, list[Scored]]:
    groups = defaultdict(list)
    for each in scored:
        groups[key(each)].append(each)
    return groups


def _free_run(scored: Sequence[Scored]) -> FreeRun:
    episodes = []
    for episode, steps in _grouped(scored, lambda each: each.pair.episode).items():
        first = next((each for each in steps if not each.comparison.masked), None)
        episodes.append(Divergence(episode=episode, step=first and first.pair.number, tool=first and first.tool))
    by_tool = sorted(_grouped(scored, lambda each: each.tool).items())
    tools = {tool: FreeFigures.among(group, episodes) for tool, group in by_tool}
    return FreeRun.among(scored, episodes, tools=tools, episodes=episodes, **_reads_and_writes(scored))


def _ranked_misses(scored: Sequence[Scored]) -> list[Scored]:
    """Rank the misses. Each tool's worst comes before any second worst, since a tool tends to go wrong in one way."""

    def badness(each: Scored) -> tuple[bool, float]:
        return each.comparison.outcome, each.comparison.similarity

    groups = _grouped(sorted((each for each in scored if not each.comparison.masked), key=badness), lambda e: e.tool)
    ranked = [(place, badness(each), each) for group in groups.values() for place, each in enumerate(group)]
    return [each for *_, each in sorted(ranked, key=lambda row: row[:2])]


def _miss(scored: Scored) -> Miss:
    episode, number, real, simulated, *_ = scored.pair
    lines = list(difflib.unified_diff(_lines(real.result), _lines(simulated.result), "real", "simulated", lineterm=""))
    left_out = len(lines) - _MAX_DIFF_LINES
    lines = [shorten(line, 300) for line in lines[:_MAX_DIFF_LINES]]
    if left_out > 0:
        lines.append(f"({left_out} more lines)")
    return Miss(
        episode=episode,
        step=number,
        tool=scored.tool,
        arguments=real.arguments,
        source=simulated.source,
        similarity=scored.comparison.similarity,
        diff="\n".join(lines),
    )


def _lines(result: JSON) -> list[str]:
    value = parse_container(text := shown(result))
    text = text if value is None else json.dumps(value, indent=2, ensure_ascii=False)
    lines = text.split("\n")[:2000]
    return ["(an error)", *lines] if result.get("isError") else lines
