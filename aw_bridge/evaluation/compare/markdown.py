"""A comparison as GitHub's Markdown, short enough for a comment on a pull request."""

import re
from collections.abc import Iterable, Sequence

from aw_bridge.evaluation.compare import wording
from aw_bridge.evaluation.compare.report import Comparison
from aw_bridge.util.values import shorten, visible

_MAX_ROWS, _MAX_ROWS_BY_CHANCE, _MAX_REASONS = 40, 10, 10
_MAX_CHARS = 200


def markdown(comparison: Comparison) -> str:
    before, after = (_code(side.label) for side in comparison.runs)
    parts = [f"### aw-bridge: {wording.headline(comparison)}", f"{after} against {before}"]
    for noun, rows in (("Task", comparison.tasks), ("Fault", comparison.faults)):
        shown, rest = wording.shown_rows(rows, _MAX_ROWS, _MAX_ROWS_BY_CHANCE)
        cells = [(_code(row.id).replace("|", "\\|"), *wording.pass_cells(row)) for row in shown]
        cells += [("**All tasks**", *wording.pass_cells(comparison))] if noun == "Task" else []
        if cells:
            parts += [_table((noun, *wording.PASS_HEADINGS), cells), rest]
    worse = [row for row in (*comparison.tasks, *comparison.faults) if row.change == "worse"][:_MAX_REASONS]
    reasons = [(row.id, row.example.problems[0]) for row in worse if row.example and row.example.problems]
    parts.append("\n".join(f"- {_code(name)} fails with {_code(problem)}" for name, problem in reasons))
    if measures := wording.measure_rows(comparison):
        parts.append(_table(wording.MEASURE_HEADINGS, measures).replace("$", "\\$"))
    return "\n\n".join(filter(None, [*parts, *wording.notes(comparison, _code)]))


def _code(text: str) -> str:
    """Quote a text as code, so that it can't become a link, a mention or HTML."""
    line = shorten(" ".join(visible(text).split()), _MAX_CHARS)
    fence = "`" * (max(map(len, re.findall("`+", line)), default=0) + 1)
    return f"{fence} {line} {fence}" if "`" in line or not line else f"`{line}`"


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (headings, ["---"] * len(headings), *rows))
