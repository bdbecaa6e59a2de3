"""An episode's clock. It follows from the world and the step, so that an episode can be repeated."""

import re
from contextlib import suppress
from datetime import datetime, timedelta

_DATE = re.compile(r"\d{4}-\d\d-\d\d")


def time_at(step: int, notes: str) -> datetime:
    """Each step takes a second, from nine o'clock on the first date in the state's notes."""
    start = datetime(2026, 1, 1)
    if found := _DATE.search(notes):
        with suppress(ValueError):
            start = datetime.fromisoformat(found[0])
    return start + timedelta(hours=9, seconds=step)
