"""The rows that are relevant to a call, as hints for a small model."""

import json
from collections.abc import Sequence

from aw_bridge.plugin import Known, rows_about

_MAX_RECORDS = 3
_MAX_LINES = 6


def for_values(values: Sequence[str], known: Known, *, loosely: bool = False) -> list[str]:
    """Return hints for the rows that have one of these values, or with `loosely` the most of their words."""
    found = rows_about(known.records, values, loosely=loosely)[:_MAX_RECORDS]
    return _hints([json.dumps(each.row, ensure_ascii=False) for each in found])


def for_name(name: str, known: Known) -> list[str]:
    """Return hints for the rows that have `name`, such as an app's, as a value. Each lists the row's other values."""
    rows = [each.row for each in rows_about(known.records, [name])]
    rows = [row for row in rows if isinstance(row, dict) and name in row.values()]
    fields = ([_field_as_text(key, value) for key, value in row.items() if value != name] for row in rows[:_MAX_LINES])
    return _hints([", ".join(texts) for texts in fields])


def _field_as_text(key: str, value: object) -> str:
    return ("" if value else "not ") + key if isinstance(value, bool) else str(value)


def _hints(rows: Sequence[str]) -> list[str]:
    return [f"Data: {row[:1000]}" for row in rows]
