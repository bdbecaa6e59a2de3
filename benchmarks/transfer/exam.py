"""The exam on the real server, and its figures. Every arm gets the same tickets, faults and sampling seeds."""

import json
import random
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, quantiles

import anyio
import desk
from desk_agent import agent
from tickets import EXAM, ORDERS

import aw_bridge
from aw_bridge.runner.report import wilson
from aw_bridge.util.documents.text import write_text

CONDITIONS = ("plain", "faults")
_COLUMNS = {
    "passed, no faults": ("plain", "passed"),
    "passed, with faults": ("faults", "passed"),
    "refunded in the end, with faults": ("faults", "refunded"),
}
_COMPARED = [("simulated", "real"), ("faults", "real"), ("faults", "simulated"), ("warmed", "simulated")]
_AT_ONCE = 5
"""So few that the policy's server still remembers a ticket's plain episode when its faulty one begins alike."""


def sit(folder: Path, arm: str) -> None:
    anyio.run(_sit, folder, arm)


async def _sit(folder: Path, arm: str) -> None:
    file = folder / f"exam-{arm}.json"
    results = json.loads(file.read_text()) if file.exists() else {condition: {} for condition in CONDITIONS}
    if not (starts := [at for at in range(0, len(EXAM), _AT_ONCE) if EXAM[at] not in results["plain"]]):
        return
    model = str((folder / arm).resolve())
    serve = desk.aw_bridge_command("model", "serve", "--model", f"local:{model}", "--port")
    with desk.real_server(folder) as config, desk.listening(*serve) as policy:
        how = {"policy_url": policy, "policy_model": model, "group_size": 1, "store": folder / "exam.db"}
        how |= desk.LIMITS | {"real": True, "real_faults": True, "config": config}
        for at in starts:
            for condition in CONDITIONS:
                world = desk.world(folder, EXAM[at : at + _AT_ONCE], faults=condition == "faults")
                for episode in await aw_bridge.rollout(world, agent, seed=at, **how):
                    if episode.reward is None:
                        raise SystemExit(f"Episode {episode.id} could not be scored: {episode.error}")
                    results[condition][episode.task] = _outcome(episode)
            write_text(file, json.dumps(results))
            print(f"exam of {arm}: {at + _AT_ONCE}/{len(EXAM)}", flush=True)


def _outcome(episode: aw_bridge.Rollout) -> dict:
    due = ("refund", {"order": ORDERS[episode.task]})
    return {
        "passed": episode.passed,
        "refunded": any(step.succeeded and (step.tool, step.arguments) == due for step in episode.steps),
        "struck": any(step.fault for step in episode.steps),
        "calls": [step.tool + (f" ({step.fault})" if step.fault else "") for step in episode.steps],
    }


def report(folder: Path, arms: Sequence[str]) -> None:
    """Of the arms that have finished their exam."""
    results = {arm: json.loads(file.read_text()) for arm in arms if (file := folder / f"exam-{arm}.json").exists()}
    arms = [arm for arm in results if len(results[arm]["faults"]) == len(EXAM)]
    trained = [arm for arm in arms if arm != "no-rl"]
    pairs = filter(set(arms).issuperset, [*((arm, "no-rl") for arm in trained), *_COMPARED])
    columns = {
        arm: [[results[arm][condition][ticket][measure] for ticket in EXAM] for condition, measure in _COLUMNS.values()]
        for arm in arms
    }
    print("arm", *_COLUMNS, "passed where a fault struck", sep=" | ")
    for arm in arms:
        struck = [episode["passed"] for episode in results[arm]["faults"].values() if episode["struck"]]
        print(arm, *map(_rate, columns[arm]), f"{sum(struck)}/{len(struck)}", sep=" | ")
    print("\ndifference, in points", *_COLUMNS, sep=" | ")
    for better, worse in pairs:
        print(f"{better} - {worse}", *map(_gain, columns[better], columns[worse]), sep=" | ")
    for arm in trained:
        steps = json.loads((folder / arm / "training.json").read_text())["steps"]
        totals = {name: round(sum(step[name] for step in steps)) for name in ("seconds", "scored", "left_out", "split")}
        sources = sum((Counter(step["sources"]) for step in steps), Counter())
        gap = max(step["logprob_gap"] or 0 for step in steps)
        print(f"\n{arm}: {totals}, later turns {sum(s['later_turns'] for s in steps)}, {dict(sources)}, gap {gap:.1e}")
        print(f"{len(steps)} steps, episodes passed in each:", *(step["passed"] for step in steps))


def _rate(passed: Sequence[bool]) -> str:
    return "{:.1%} ({:.0%} to {:.0%})".format(fmean(passed), *wilson(sum(passed), len(passed)))


def _gain(better: Sequence[bool], worse: Sequence[bool]) -> str:
    """With a 95% interval from a bootstrap over tickets."""
    gains, dice = [100 * (a - b) for a, b in zip(better, worse, strict=True)], random.Random(0)
    low, *_, high = quantiles([fmean(dice.choices(gains, k=len(gains))) for _ in range(10_000)], n=40)
    return f"{fmean(gains):+.1f} ({low:+.0f} to {high:+.0f})"
