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

_DATE, _UNIX = r"\d{4}-\d\d-\d\d", r"[12]\d{9}(?:\d{3}){0,3}(?:\.\d+)?"
_ISO = rf"{_DATE}[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:\d\d)?"
_IN_A_FILE_NAME = rf"(?:{_DATE}|\d{{8}})[-_T](?:\d\d-\d\d-\d\d|\d{{6}})"
_TIME_OF_DAY = r"(\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))?(?:[ \u202f]?([AaPp])[Mm])?"
TIME = "|".join((_ISO, _IN_A_FILE_NAME, _DATE, _UNIX, re.sub(r"\((?!\?)", "(?:", _TIME_OF_DAY)))
"""Matches a date with or without its time, a Unix time in any usual unit, and a time of day. It has no groups."""
_MINUTE, _DAY = 60, 86400
_MAX_DRIFT, _MAX_DISTANCE = 10 * _MINUTE, 400 * _DAY


class _Span(NamedTuple):
    """The Unix times between which a clock was read, and the offset of its time zone in seconds."""

    start: float
    end: float
    offset: float

    @classmethod
    def of(cls, start: datetime, seconds: float) -> "_Span":
        offset = start.utcoffset()
        return cls(start.timestamp(), start.timestamp() + seconds + 1, offset.total_seconds() if offset else 0)

    def shows(self, token: str, *, in_utc: bool) -> bool:
        """Whether the clock showed this token, in UTC or in its own time zone."""
        at = _unix_time(token, 0 if in_utc else self.offset, self.start)
        return at is not None and self.start - _resolution(token) < at <= self.end


class ClockReadings:
    """Compares the times of one replay with those of its recording.

    `is_hooked` says that the agent surely has the recorded clock. The true date is then a change like any other.
    """

    def __init__(self, recording: RecordedEpisode, *, is_hooked: bool) -> None:
        starts = filter(None, (recording.recorded, recording.recorded_again))
        self._recorded = [_Span.of(start, recording.seconds) for start in starts]
        self._start, self._true_start = recording.recorded, datetime.now().astimezone()
        self._is_hooked, self._began = is_hooked, time.monotonic()

    def are_same(self, old: str, new: str) -> bool:
        """Whether two times are written alike, and differ only by the pace of the replay."""
        if _shape(old) != _shape(new):
            return False
        elapsed = time.monotonic() - self._began
        spans = [_Span.of(self._start, elapsed)]
        if not self._is_hooked or re.fullmatch(f"{_ISO}|{_UNIX}", new):  # no slip gives the true time to the minute
            spans.append(_Span.of(self._true_start, elapsed))
        for in_utc in (True, False):
            was_present = any(span.shows(old, in_utc=in_utc) for span in self._recorded)
            if was_present and any(span.shows(new, in_utc=in_utc) for span in spans):
                return True
        return self._has_drifted(old, new, elapsed)

    def _has_drifted(self, old: str, new: str, elapsed: float) -> bool:
        """Whether a time that was computed from the clock, such as a week ago, has moved as that clock did."""
        recorded = self._recorded[0]
        then, now = (_unix_time(token, 0, recorded.start) for token in (old, new))
        if then is None or now is None or then % _MINUTE == now % _MINUTE == 0:
            return False  # a round time was chosen, not read
        most_behind = min(recorded.end - recorded.start, _MAX_DRIFT)
        return abs(then - recorded.start) < _MAX_DISTANCE and -most_behind <= now - then <= elapsed + 1


def _shape(token: str) -> str:
    """Return how a time is written, without what the same code may write differently at another moment."""
    return re.sub(r"\d", "0", re.sub(r"\.\d+|^\d(?=\d:)|[AaPp](?=[Mm]$)", "", token))


def _resolution(token: str) -> int:
    """Return for how many seconds a clock shows a token."""
    if re.fullmatch(_DATE, token):
        return _DAY
    return _MINUTE if ":" in token and not re.search(r":\d\d:", token) else 1


def _unix_time(token: str, offset: float, near: float) -> float | None:
    """Read a token as a Unix time. `offset` applies if it names none, and a time of day is put on the nearest day."""
    if found := re.fullmatch(_TIME_OF_DAY, token):
        hour = int(found[1]) % 12 + (12 if found[4] in "Pp" else 0) if found[4] else int(found[1])
        seconds = hour * 3600 + int(found[2]) * 60 + float(found[3] or 0) - offset
        return seconds + round((near - seconds) / _DAY) * _DAY
    if re.fullmatch(_UNIX, token):
        return float(f"{token}e{10 - len(token.partition('.')[0])}")
    if re.fullmatch(_IN_A_FILE_NAME, token):
        digits = re.sub(r"\D", "", token)
        token = f"{digits[:8]}T{digits[8:]}"
    with suppress(ValueError, OverflowError):
        shown = datetime.fromisoformat(token)
        return shown.timestamp() if shown.tzinfo else shown.replace(tzinfo=UTC).timestamp() - offset
    return None
