"""What a run found."""

import math
from collections.abc import Iterable, Sequence
from typing import Self

from aw_bridge.engine.log.steps import Record, Summary
from aw_bridge.engine.store.store import Entry, Store

_Z = 1.959964


class Tally(Record):
    """Episodes with a simulator error count only in `left_out`."""

    scored: int
    passed: int
    left_out: int
    pass_rate: float | None
    interval: tuple[float, float] | None
    """Wilson's 95% interval of the pass rate."""
    mean_reward: float | None
    exact: int | None = None
    """Of the scored episodes, those in which the world model had no part. None if that was not counted."""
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


class Cost(Record):
    calls: int
    prompt_tokens: int
    completion_tokens: int
    uncounted: int
    """Calls that failed, or whose tokens the provider did not report."""

    @classmethod
    def of(cls, used: Iterable[tuple[int, int | None, int | None]]) -> Self:
        rows = list(used)
        calls, prompt, completion = (sum(row[column] or 0 for row in rows) for column in range(3))
        uncounted = sum(row[0] for row in rows if not row[1])
        return cls(calls=calls, prompt_tokens=prompt, completion_tokens=completion, uncounted=uncounted)


class Report(Tally):
    run: str
    seed: int
    episodes: list[Summary]
    tasks: dict[str, Tally]
    steps: int
    world_model: Cost
    """With probes and the judge."""
    policy: Cost
    """The agent's own model."""
    kept: list[str]
    """The servers that were left real."""
    real: bool = False
    """Whether real servers answered all calls."""
    stopped: str | None
    """Why the run ended early."""


def guessed_in(summaries: Iterable[Summary]) -> list[str]:
    return list(dict.fromkeys(tool for summary in summaries for tool in summary.guessed))


def wilson(passed: int, count: int) -> tuple[float, float]:
    centre = (passed + _Z**2 / 2) / (count + _Z**2)
    reach = _Z * math.sqrt(passed * (count - passed) / count + _Z**2 / 4) / (count + _Z**2)
    return (centre - reach if passed else 0.0), (centre + reach if passed < count else 1.0)


def report_of(store: Store, entries: Sequence[Entry], **about: object) -> Report:
    summaries = [entry.summary for entry in entries]
    by_task: dict[str, list[Summary]] = {}
    for summary in summaries:
        if summary.task:
            by_task.setdefault(summary.task, []).append(summary)
    return Report.of(
        summaries,
        episodes=summaries,
        tasks={task: Tally.of(group) for task, group in by_task.items()},
        steps=sum(summary.step_count for summary in summaries),
        **costs_of(store, entries),
        **about,
    )


def costs_of(store: Store, entries: Sequence[Entry]) -> dict[str, Cost]:
    usages = [step.usage for entry in entries for step in store.steps(entry.key) if step.usage]
    usages += [usage for entry in entries for verdict in entry.summary.checks for usage in verdict.usage]
    calls = (call for entry in entries for call in store.agents.calls(entry.key))
    return {
        "world_model": Cost.of((usage.requests, usage.prompt_tokens, usage.completion_tokens) for usage in usages),
        "policy": Cost.of((1, call.prompt_tokens, call.completion_tokens) for call in calls),
    }
