"""The reward curve, as a picture and as a line of text."""

from collections.abc import Sequence
from statistics import fmean

from aw_bridge.workflows.training.report import Evaluation, TrainingReport, TrainingStep

CURVE = "rewards.svg"
_LEFT, _RIGHT, _TOP, _BOTTOM = 50, 620, 40, 290
_BARS = "▁▂▃▄▅▆▇█"
_TRAINING, _HELD_OUT = "#2563eb", "#ea580c"


def as_svg(report: TrainingReport) -> str:
    last = len(report.steps)

    def x(step: float) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * step / last, 1)

    def y(reward: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * reward, 1)

    def line(tallies: Sequence[TrainingStep | Evaluation], colour: str, dot: int) -> str:
        points = [(x(tally.step), y(tally.mean_reward)) for tally in tallies if tally.mean_reward is not None]
        dots = "".join(f'<circle cx="{a}" cy="{b}" r="{dot}" fill="{colour}"/>' for a, b in points)
        return f'<polyline points="{" ".join(f"{a},{b}" for a, b in points)}" fill="none" stroke="{colour}"/>{dots}'

    parts = [
        '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 640 330" font-family="sans-serif" font-size="13">',
        '<rect width="640" height="330" fill="white"/>',
        f'<text x="{_LEFT}" y="22">Mean reward by step: <tspan fill="{_TRAINING}">training tasks</tspan>',
        f'<tspan fill="{_HELD_OUT}">and held-out tasks</tspan></text>' if report.evaluations else "</text>",
    ]
    for reward in (0, 0.25, 0.5, 0.75, 1):
        parts.append(f'<path d="M{_LEFT} {y(reward)}H{_RIGHT}" stroke="#ddd"/>')
        parts.append(f'<text x="{_LEFT - 8}" y="{y(reward) + 4}" text-anchor="end">{reward}</text>')
    for step in sorted({round(last * quarter / 4) for quarter in range(5)}):
        parts.append(f'<text x="{x(step)}" y="{_BOTTOM + 22}" text-anchor="middle">{step}</text>')
    return "\n".join([*parts, line(report.steps, _TRAINING, 2), line(report.evaluations, _HELD_OUT, 4), "</svg>\n"])


def as_bars(report: TrainingReport, width: int = 50) -> str:
    rewards = [step.mean_reward for step in report.steps if step.mean_reward is not None]
    size = max(-(-len(rewards) // width), 1)
    means = [fmean(rewards[at : at + size]) for at in range(0, len(rewards), size)]
    return "".join(_BARS[round(mean * (len(_BARS) - 1))] for mean in means)
