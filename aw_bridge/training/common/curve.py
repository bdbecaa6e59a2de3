"""The reward curve, as a picture and as a line of text."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import TypeAlias

from aw_bridge.training.common.report import Evaluation, TrainingReport, TrainingStep

CURVE = "rewards.svg"
_LEFT, _RIGHT, _TOP, _BOTTOM = 50, 620, 40, 290
_BARS = "▁▂▃▄▅▆▇█"
_COLOURS = ("#3b82f6", "#ea580c")
_MAX_DOTS = 60
Lines: TypeAlias = Mapping[str, Sequence[tuple[int, float]]]
"""Points of a position and a mean reward, by the line's name. Names are not escaped, so they must be our own text."""


def lines_of(report: TrainingReport) -> Lines:
    """Return the reward curves of the training tasks and of the held-out tasks."""
    named: dict[str, Sequence[TrainingStep | Evaluation]]
    named = {"training tasks": report.steps, "held-out tasks": report.evaluations}
    lines = {
        name: [(each.step, each.mean_reward) for each in tallies if each.mean_reward is not None]
        for name, tallies in named.items()
    }
    return {name: points for name, points in lines.items() if points}


def as_svg(unit: str, lines: Lines) -> str:
    """Draw reward curves as SVG. In a page it takes the text's colour, and a style sheet can hide its `paper`."""
    last = max((place for points in lines.values() for place, _ in points), default=0) or 1

    def x(place: float) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * place / last, 1)

    def y(reward: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * reward, 1)

    names = " and ".join(
        f'<tspan fill="{colour}">{name}</tspan>' for name, colour in zip(lines, _COLOURS, strict=False)
    )
    parts = [
        '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 640 330" role="img" fill="currentColor" '
        'font-family="sans-serif" font-size="13"><rect class="paper" width="640" height="330" fill="white"/>',
        f'<text x="{_LEFT}" y="22">Mean reward by {unit}: {names}</text>',
    ]
    for reward in (0, 0.25, 0.5, 0.75, 1):
        parts.append(f'<path d="M{_LEFT} {y(reward)}H{_RIGHT}" stroke="currentColor" opacity="0.15"/>')
        parts.append(f'<text x="{_LEFT - 8}" y="{y(reward) + 4}" text-anchor="end">{reward}</text>')
    for place in sorted({round(last * quarter / 4) for quarter in range(5)}):
        parts.append(f'<text x="{x(place)}" y="{_BOTTOM + 22}" text-anchor="middle">{place}</text>')
    for points, colour in zip(lines.values(), _COLOURS, strict=False):
        path = " ".join(f"{x(place)},{y(reward)}" for place, reward in points)
        parts.append(f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="1.5"/>')
        for place, reward in points if len(points) <= _MAX_DOTS else ():
            parts.append(f'<circle cx="{x(place)}" cy="{y(reward)}" r="3" fill="{colour}"/>')
    return "\n".join([*parts, "</svg>\n"])


def as_bars(report: TrainingReport, width: int = 50) -> str:
    """Draw the training rewards as a sparkline of at most `width` characters."""
    rewards = [step.mean_reward for step in report.steps if step.mean_reward is not None]
    size = max(-(-len(rewards) // width), 1)
    means = [fmean(rewards[at : at + size]) for at in range(0, len(rewards), size)]
    return "".join(_BARS[round(mean * (len(_BARS) - 1))] for mean in means)
