"""The rows that bear on a call, as hints for a small model."""

import json
from collections.abc import Sequence

from aw_bridge.plugin import Known, rows_about

_MOST_RECORDS = 3
_MOST_LINES = 6


def about(values: Sequence[str], known: Known, *, loosely: bool = False) -> list[str]:
    """The rows that have one of these values, or `loosely` the most of their words."""
    found = rows_about(known.records, values, loosely=loosely)[:_MOST_RECORDS]
    return _hints([json.dumps(each.row, ensure_ascii=False) for each in found])


def under(name: str, known: Known) -> list[str]:
    """The rows that have `name` as a value, such as an app's, each as a line of its other values."""
    rows = [each.row for each in rows_about(known.records, [name])]
    rows = [row for row in rows if isinstance(row, dict) and name in row.values()]
    fields = ([_plain(key, value) for key, value in row.items() if value != name] for row in rows[:_MOST_LINES])
    return _hints([", ".join(texts) for texts in fields])


def _plain(key: str, value: object) -> str:
    return ("" if value else "not ") + key if isinstance(value, bool) else str(value)


def _hints(rows: Sequence[str]) -> list[str]:
    return [f"Data: {row[:1000]}" for row in rows]
