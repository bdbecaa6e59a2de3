"""What a run found."""

import math
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Self

from aw_bridge.engine.log.steps import Record, Summary, Usage
from aw_bridge.engine.store.store import Entry, Store

Z_95 = 1.959964


class Tally(Record):
    """Pass counts and rewards over some episodes. Those with a simulator error count only in `left_out`."""

    scored: int
    """The number of episodes that had no simulator error."""
    passed: int
    """The number of scored episodes that passed."""
    left_out: int
    """The number of episodes that had a simulator error, and so no score."""
    pass_rate: float | None
    """The share of the scored episodes that passed. It is None if none was scored."""
    interval: tuple[float, float] | None
    """Wilson's 95% interval of the pass rate."""
    mean_reward: float | None
    """The mean reward of the episodes that have one."""
    exact: int | None = None
    """The number of scored episodes in which the world model had no part. It is None if that was not counted."""
    guessed: list[str] = []
    """The tools whose results the stand-in guessed, in episodes that were left out for that."""

    @classmethod
    def of(cls, summaries: Sequence[Summary], /, **more: object) -> Self:
        scored = [summary for summary in summaries if summary.status != "simulator_error"]
        passed = sum(summary.passed for summary in scored)
        rewards = [summary.reward for summary in scored if summary.reward is not None]
        return cls(
            scored=len(scored),
            passed=passed,
            left_out=len(summaries) - len(scored),
            pass_rate=passed / len(scored) if scored else None,
            interval=wilson(passed, len(scored)) if scored else None,
            mean_reward=sum(rewards) / len(rewards) if rewards else None,
            exact=sum(summary.exact for summary in scored),
            guessed=guessed_in(summaries),
            **more,
        )

    def reaches(self, share: float) -> bool:
        """Whether the pass rate is at least `share`. It is not if no episode was scored."""
        return self.pass_rate is not None and self.pass_rate >= share


class Cost(Record):
    """The calls that were made to a model, and their tokens."""

    calls: int
    prompt_tokens: int
    completion_tokens: int
    uncounted: int
    """The number of calls that failed, or whose tokens the provider did not report."""

    @classmethod
    def of(cls, used: Iterable[tuple[int, int | None, int | None]]) -> Self:
        """Add up rows of calls, prompt tokens and completion tokens."""
        rows = list(used)
        calls, prompt, completion = (sum(row[column] or 0 for row in rows) for column in range(3))
        uncounted = sum(row[0] for row in rows if not row[1])
        return cls(calls=calls, prompt_tokens=prompt, completion_tokens=completion, uncounted=uncounted)


NO_COST = Cost.of([])


class SavedReplay(Record):
    """A replay file that `run --save` wrote."""

    task: str | None
    episode: str
    file: str
    passed: bool
    problem: str | None
    """Why the file did not replay as it was recorded, or None if it did."""


class Report(Tally):
    """The result of `run`: the pass rate over all episodes and for each task, and what the run cost."""

    run: str
    """The run's id in the store."""
    name: str | None = None
    """The run's label, from `--name`."""
    seed: int
    """The run's seed, from which each episode's seed derives."""
    episodes: list[Summary]
    """The summary of each finished episode."""
    tasks: dict[str, Tally]
    """The figures of each task, by its id."""
    pass_hat_k: dict[int, float] = {}
    """pass^k, by k: the chance that k episodes of a task all pass, averaged over the tasks."""
    replays: list[SavedReplay] = []
    """The files that `save` wrote."""
    steps: int
    """The number of tool calls in all episodes."""
    world_model: Cost
    """The cost of the world model, including probes and the judge."""
    policy: Cost
    """The cost of the agent's own model."""
    user_model: Cost = NO_COST
    """The cost of the model that played the user."""
    kept: list[str]
    """The servers that were left real."""
    real: bool = False
    """Whether real servers answered all calls."""
    stopped: str | None
    """Why the run ended early, or None if it didn't."""

    @property
    def unscored_tasks(self) -> list[str]:
        """The tasks whose every episode had a simulator error."""
        return [task for task, tally in self.tasks.items() if not tally.scored]


def guessed_in(summaries: Iterable[Summary]) -> list[str]:
    """Return the tools whose results the stand-in guessed in any of these episodes."""
    return list(dict.fromkeys(tool for summary in summaries for tool in summary.guessed))


def wilson(passed: int, count: int) -> tuple[float, float]:
    """Return Wilson's 95% interval for the rate `passed / count`."""
    centre = (passed + Z_95**2 / 2) / (count + Z_95**2)
    half_width = Z_95 * math.sqrt(passed * (count - passed) / count + Z_95**2 / 4) / (count + Z_95**2)
    return (centre - half_width if passed else 0.0), (centre + half_width if passed < count else 1.0)


def newcombe(first: tuple[int, int], second: tuple[int, int], correlation: float = 0) -> tuple[float, float]:
    """Return Newcombe's 95% interval for the first rate minus the second, each given as passes and a count."""

    def margin(one: float, other: float) -> float:
        return math.sqrt(max(one**2 + other**2 - 2 * correlation * one * other, 0))

    rate, (low, high) = first[0] / first[1], wilson(*first)
    base, (base_low, base_high) = second[0] / second[1], wilson(*second)
    below, above = margin(rate - low, base_high - base), margin(high - rate, base - base_low)
    return max(rate - base - below, -1), min(rate - base + above, 1)


def pass_hat_k(tallies: Iterable[Tally]) -> dict[int, float]:
    """Estimate pass^k without bias, for k = 1, 2, 4, ... and the fewest scored episodes that a task has."""
    scored = [tally for tally in tallies if tally.scored]
    most = min((tally.scored for tally in scored), default=0)
    return {
        k: fmean(math.comb(tally.passed, k) / math.comb(tally.scored, k) for tally in scored)
        for k in sorted({2**power for power in range(most.bit_length())} | {most} - {0})
    }


def report_of(store: Store, entries: Sequence[Entry], **about: object) -> Report:
    """Build the report on these episodes. `about` has the fields that describe the run itself."""
    summaries = [entry.summary for entry in entries]
    by_task: dict[str, list[Summary]] = {}
    for summary in summaries:
        if summary.task:
            by_task.setdefault(summary.task, []).append(summary)
    tasks = {task: Tally.of(group) for task, group in by_task.items()}
    return Report.of(
        summaries,
        episodes=summaries,
        tasks=tasks,
        pass_hat_k=pass_hat_k(tasks.values() or [Tally.of(summaries)]),
        steps=sum(summary.step_count for summary in summaries),
        **costs_of(store, entries),
        **about,
    )


def _cost_of(usages: Iterable[Usage]) -> Cost:
    return Cost.of((usage.requests, usage.prompt_tokens, usage.completion_tokens) for usage in usages)


def costs_of(store: Store, entries: Sequence[Entry]) -> dict[str, Cost]:
    """Return a report's `world_model`, `policy` and `user_model` costs for these episodes."""
    usages = [step.usage for entry in entries for step in store.steps(entry.key) if step.usage]
    usages += [usage for entry in entries for verdict in entry.summary.checks for usage in verdict.usage]
    calls = (call for entry in entries for call in store.agents.calls(entry.key))
    return {
        "world_model": _cost_of(usages),
        "user_model": _cost_of(usage for entry in entries for usage in store.dialogue.user_usage(entry.key)),
        "policy": Cost.of((1, call.prompt_tokens, call.completion_tokens) for call in calls),
    }
