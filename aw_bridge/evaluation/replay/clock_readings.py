"""Whether two times in an agent's calls are the same reading of its clock.

A replayed agent gets the recorded clock, so its dates come out equal however it spells them. That clock runs, though,
and a replay is quicker than its recording, so seconds and minutes may still differ.
"""

import re
import time
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

from aw_bridge.evaluation.replay.recorded_episode import RecordedEpisode

_TIME_OF_DAY = r"(\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))?(?:[ \u202f]?([AaPp])[Mm])?"
_ISO = r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:\d\d)?)?"
_UNIX = r"[12]\d{9}(?:\d{3})?(?:\.\d+)?"
TIME = "|".join((_ISO, _UNIX, re.sub(r"\((?!\?)", "(?:", _TIME_OF_DAY)))
"""Matches an ISO date or time, a Unix time in seconds or milliseconds, and a time of day. It has no groups."""
_SLACK, _QUARTER_HOUR, _DAY = 60, 900, 86400
_MAX_DRIFT, _MAX_DISTANCE = 600, 400 * _DAY
_ON_THE_MINUTE = re.compile(r"^(?:\d{4}-\d\d-\d\d|(?:.*[T ])?\d\d?:\d\d(?::00(?:\.0+)?)?(?![:.\d]).*)$")


class _Span(NamedTuple):
    """The Unix times between which a clock was read, and the offset of its time zone in seconds."""

    start: float
    end: float
    offset: float

    @classmethod
    def of(cls, start: datetime, seconds: float) -> "_Span":
        offset = start.utcoffset()
        return cls(start.timestamp(), start.timestamp() + seconds, offset.total_seconds() if offset else 0)

    def shows(self, token: str) -> bool:
        """Whether the clock showed this token, in its own time zone or in UTC."""
        length = _DAY if re.fullmatch(r"\d{4}-\d\d-\d\d", token) else 0
        readings = (_unix_time(token, offset, self.start) for offset in (0, self.offset))
        return any(at is not None and self.start - _SLACK - length < at < self.end + _SLACK for at in readings)


class ClockReadings:
    """Compares the times of one replay with those of its recording."""

    def __init__(self, recording: RecordedEpisode) -> None:
        starts = filter(None, (recording.recorded, recording.recorded_again))
        self._recorded = [_Span.of(start, recording.seconds) for start in starts]
        self._starts = recording.recorded, datetime.now().astimezone()  # the hook can't set a native program's clock
        self._began = time.monotonic()

    def are_same(self, old: str, new: str) -> bool:
        """Whether both are the present, or both lie the same whole number of quarter hours from it."""
        spans = [_Span.of(start, time.monotonic() - self._began) for start in self._starts]
        if any(span.shows(old) for span in self._recorded) and any(span.shows(new) for span in spans):
            return True
        recorded, replayed = self._recorded[0], spans[0]
        then, now = (_unix_time(token, 0, recorded.start) for token in (old, new))
        if then is None or now is None or all(map(_ON_THE_MINUTE.match, (old, new))):
            return False  # a round time was chosen, not read
        distance = round((now - (replayed.start + replayed.end) / 2) / _QUARTER_HOUR) * _QUARTER_HOUR
        is_near = abs(distance) < _MAX_DISTANCE and abs(then - now) < _MAX_DRIFT
        readings = (recorded, then - distance), (replayed, now - distance)
        return is_near and all(span.start - 1 <= at <= span.end + 1 for span, at in readings)


def _unix_time(token: str, offset: float, near: float) -> float | None:
    """Read a token as a Unix time. `offset` applies if it names none, and a time of day is put on the nearest day."""
    if found := re.fullmatch(_TIME_OF_DAY, token):
        hour = int(found[1]) % 12 + (12 if found[4] in "Pp" else 0) if found[4] else int(found[1])
        seconds = hour * 3600 + int(found[2]) * 60 + float(found[3] or 0) - offset
        return seconds + round((near - seconds) / _DAY) * _DAY
    if re.fullmatch(_UNIX, token):
        return float(token) / (1000 if float(token) > 1e11 else 1)
    with suppress(ValueError, OverflowError):
        shown = datetime.fromisoformat(token)
        return shown.timestamp() if shown.tzinfo else shown.replace(tzinfo=UTC).timestamp() - offset
    return None
