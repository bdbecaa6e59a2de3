"""An episode's clock. It depends only on the world and the step number, so that an episode can be repeated."""

import re
from contextlib import suppress
from datetime import datetime, timedelta

_DATE = re.compile(r"\d{4}-\d\d-\d\d")


def time_at(step: int, notes: str) -> datetime:
    """Return the time at a step.

    The clock starts at 09:00 on the first date in `notes`, and each step takes a second.
    """
    start = datetime(2026, 1, 1)
    if found := _DATE.search(notes):
        with suppress(ValueError):
            start = datetime.fromisoformat(found[0])
    return start + timedelta(hours=9, seconds=step)
