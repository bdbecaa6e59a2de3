"""Picking the records that bear on a call, as hints for a small model."""

import json
import re
from collections.abc import Sequence
from typing import Any

from aw_bridge.plugin import State

_MOST_RECORDS = 3
_MOST_LINES = 6


def about(text: str, state: State) -> list[str]:
    """The records that have the most words of `text`."""
    words = _words(text)
    shared = {row: len(words & _words(row)) for row in _rows(state)}
    return _hints(sorted(filter(shared.__getitem__, shared), key=lambda row: -shared[row])[:_MOST_RECORDS])


def holding(values: Sequence[str], state: State) -> list[str]:
    """The records that have one of `values` as a whole value."""
    wanted = [json.dumps(value, ensure_ascii=False) for value in values]
    return _hints([row for row in _rows(state) if any(value in row for value in wanted)][:_MOST_RECORDS])


def under(name: str, state: State) -> list[str]:
    """The records that have `name` as a value, such as an app's, each as a line of its other values."""
    rows = [row for rows in _collections(state) for row in rows if isinstance(row, dict) and name in row.values()]
    fields = ([_plain(key, value) for key, value in row.items() if value != name] for row in rows[:_MOST_LINES])
    return _hints([", ".join(texts) for texts in fields])


def _plain(key: str, value: object) -> str:
    return ("" if value else "not ") + key if isinstance(value, bool) else str(value)


def _collections(state: State) -> list[list[Any]]:
    return [rows if isinstance(rows, list) else [rows] for rows in state.records.values()]


def _rows(state: State) -> list[str]:
    return [json.dumps(row, ensure_ascii=False) for rows in _collections(state) for row in rows]


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w{4,}", text.lower()))


def _hints(rows: Sequence[str]) -> list[str]:
    return [f"Data: {row[:1000]}" for row in rows]
