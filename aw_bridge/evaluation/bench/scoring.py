"""`bench score`: judged rows as figures from 0 to 100, by upstream's rules."""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from aw_bridge.evaluation.bench.rows import Row, rows_in
from aw_bridge.evaluation.bench.rubric import DIMENSIONS, percent
from aw_bridge.util.errors import InputError
from aw_bridge.util.values import JSON


def score(path: Path) -> JSON:
    """Return the figures of a file of judged rows, overall and for each domain.

    The overall figure is a mean over rows, not domains. A row that failed is counted, but is in no mean.
    """
    rows = rows_in([path])
    if not any("failed" in row.values for row in rows):
        raise InputError(f"{path} has no judged row. Give a file that `aw-bridge bench judge` wrote.")
    domains = {name: _figures([row for row in rows if row.domain == name]) for name in sorted({r.domain for r in rows})}
    return _figures(rows) | {"domains": domains}


def _figures(rows: Sequence[Row]) -> JSON:
    scored = [row for row in rows if not _has_failed(row) and _value(row, "total_score")]

    def mean(key: str) -> float | None:
        values = [value for row in scored if (value := _value(row, key))]
        return percent(fmean(values)) if values else None

    counts = {"rows": len(rows), "scored": len(scored), "failed": len(rows) - len(scored)}
    return {"overall": mean("total_score")} | {name: mean(name) for name in DIMENSIONS} | counts


def _has_failed(row: Row) -> bool:
    """Whether judging the row failed. A row that was never judged counts as failed."""
    if (failed := row.values.get("failed", 1)) not in (0, 1):
        raise InputError(f"{row.place}: `failed` should be the number 0 or 1.")
    return bool(failed)


def _value(row: Row, key: str) -> float:
    """Return one of the row's scores, or 0 if it is missing."""
    value = row.values.get(key) or 0
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= 5:
        raise InputError(f"{row.place}: `{key}` should be a number from 1 to 5.")
    return value
