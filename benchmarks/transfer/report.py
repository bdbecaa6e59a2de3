"""The figures of docs/measurements/transfer.md, from the exams and trainings that have ended."""

import json
import random
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, quantiles
from typing import Any

from exam import CONDITION_OF, Outcomes
from faults import CONDITIONS
from training import steps_of

from aw_bridge.runner.report import wilson

_ONE_FAULT = ("lost reply", "lost request")


def report(folder: Path) -> None:
    exams = {
        file.stem.removeprefix("exam-"): json.loads(file.read_text()) for file in sorted(folder.glob("exam-*.json"))
    }
    _print_passes(exams)
    _print_gains(exams)
    _print_agreement(exams)
    for name, outcomes in exams.items():
        print(f"\n{name}")
        _print_training(steps_of(folder / name))
        _print_habits(outcomes)


def _print_passes(exams: dict[str, Outcomes]) -> None:
    print("policy", *CONDITIONS, "one fault", "paid twice or more", "never paid", "not completed", sep=" | ")
    for name, outcomes in exams.items():
        by_condition = [_passes(outcomes, [condition]) for condition in CONDITIONS]
        passes = _passes(outcomes, _ONE_FAULT)
        payments = [outcomes[order]["payments"].count(order) for order in _orders(_ONE_FAULT)]
        cells = [
            *(f"{sum(each)}/{len(each)}" for each in by_condition),
            "{:.1%} ({:.0%} to {:.0%})".format(fmean(passes), *wilson(sum(passes), len(passes))),
            f"{fmean(count > 1 for count in payments):.1%}",
            f"{fmean(count == 0 for count in payments):.1%}",
            sum(outcome["status"] != "completed" for outcome in outcomes.values()),
        ]
        print(name, *cells, sep=" | ")


def _print_gains(exams: dict[str, Outcomes]) -> None:
    """Print the differences with one fault, each with a 95% interval from a bootstrap over orders."""
    print("\ndifference | points")
    for name in [name for name in exams if name.startswith(("simulated", "unshaped"))]:
        for baseline in [name for name in exams if name.startswith(("no-rl", "real"))]:
            pairs = zip(_passes(exams[name], _ONE_FAULT), _passes(exams[baseline], _ONE_FAULT), strict=True)
            gains, dice = [100 * (ours - theirs) for ours, theirs in pairs], random.Random(0)
            low, *_, high = quantiles([fmean(dice.choices(gains, k=len(gains))) for _ in range(10_000)], n=40)
            print(f"{name} - {baseline} | {fmean(gains):+.1f} ({low:+.0f} to {high:+.0f})")


def _print_agreement(exams: dict[str, Outcomes]) -> None:
    print("\npolicy | episodes | paid once | same verdict | same results throughout | exact throughout")
    for name, outcomes in exams.items():
        rows = []
        for order, real in outcomes.items():
            simulated, paid_once = real["simulated"], real["payments"] == [order]
            has_same_results = simulated["texts"] == [call["text"] for call in real["calls"]]
            rows.append((1, paid_once, simulated["paid_once"] == paid_once, has_same_results, simulated["exact"]))
        print(name, *map(sum, zip(*rows, strict=True)), sep=" | ")


def _print_training(steps: Sequence[dict[str, Any]]) -> None:
    if steps:
        totals = {key: round(sum(step[key] for step in steps)) for key in ("seconds", "scored", "left_out", "exact")}
        print(f"{len(steps)} steps:", totals, dict(sum((Counter(step["sources"]) for step in steps), Counter())))
        tens = [steps[at : at + 10] for at in range(0, len(steps), 10)]
        print("reward in each ten steps:", *(f"{fmean(step['mean_reward'] for step in ten):.2f}" for ten in tens))


def _print_habits(outcomes: Outcomes) -> None:
    """Print the most common sequences of calls in each condition. A call that failed is marked with `!`."""
    for condition in CONDITIONS:
        sequences = Counter(
            " ".join(call["tool"] + ("!" if call["is_error"] else "") for call in outcomes[order]["calls"])
            for order in _orders([condition])
        )
        print(f"{condition}:", "; ".join(f"{count} x {sequence}" for sequence, count in sequences.most_common(3)))


def _orders(conditions: Sequence[str]) -> list[str]:
    return [order for order, condition in CONDITION_OF.items() if condition in conditions]


def _passes(outcomes: Outcomes, conditions: Sequence[str]) -> list[bool]:
    return [outcomes[order]["passed"] for order in _orders(conditions)]
