"""Finding the serial numbers that writes hand out, such as the id of each new ticket."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from aw_bridge.authoring.induction.names import names_an_id, stems
from aw_bridge.authoring.induction.recordings.calls import Episode, RecordedCall
from aw_bridge.authoring.induction.recordings.tables import LearntTable
from aw_bridge.authoring.induction.recordings.views import Sighting
from aw_bridge.util.tool_names import words_of

_NUMBER = re.compile(r"(?<!\d)(?<!\d[.:-])\d{1,15}(?!\d|[.:-]\d)|(?<=\d{4}-)\d{3,15}(?!\d)")
"""Matches a whole number that is no part of a decimal, a date or a time. It may follow a year, as in INV-2026-007."""
_LABEL = re.compile(r"[A-Za-z_]+[\W_]{0,5}(?:[A-Za-z]{1,8}[-_]?(?:\d{4}-)?)?$")
_MAX_NUMBERS = 12


@dataclass
class Counters:
    """A table with the last number that each series has handed out."""

    table: str = ""
    first: dict[str, int] = field(default_factory=dict)
    """The table's rows at the start."""
    issued: dict[RecordedCall, dict[str, int]] = field(default_factory=dict)

    def sightings(self, call: RecordedCall) -> Iterator[Sighting]:
        return (Sighting(self.table, name, number) for name, number in self.issued.get(call, {}).items())


def counters_in(episodes: Sequence[Episode], name: str, tables: Iterable[LearntTable]) -> Counters:
    """Find the numbers in successful writes' replies that start alike in every episode, and then count up."""
    numbers = {call: _numbers_in(call) for episode in episodes for call in episode}
    following = {_last_number(table) + 1: table.name for table in tables if table.kind != "values"}
    series = defaultdict(list)
    for (tool, label), first in _first_numbers(episodes, numbers).items():
        series[first, re.sub(r".*?([A-Za-z]+[-_])?$", r"\1", label, count=1)].append((tool, label))
    counters = Counters(name)
    for (first, _), slots in series.items():
        for group in [slots] if len(slots) == 1 or _steps(episodes, numbers, slots)[1] else [[slot] for slot in slots]:
            steps, labels = _steps(episodes, numbers, group), " ".join(label for _, label in group)
            is_next = first in following and not stems(following[first]).isdisjoint(stems(f"{labels} {group[0][0]}"))
            is_id = any(names_an_id(label) or re.search(r"[#-]$", label) for _, label in group)
            if not ((steps[1] > steps.total() / 4 and (is_id or is_next)) or (not steps and (is_next or is_id))):
                continue
            key = following[first] if is_next else "_".join(words_of(group[0][1])) or group[0][0]
            key += "_" * sum(other.rstrip("_") == key for other in counters.first)
            counters.first[key] = first - 1
            taken = _numbers_taken(episodes, numbers, group)
            for call, found in numbers.items():
                for label in (label for tool, label in group if tool == call.tool.name and label in found):
                    counters.issued.setdefault(call, {})[key] = found[label] + taken.get(call.tool.name, 1) - 1
    return counters


def _numbers_in(call: RecordedCall) -> dict[str, int]:
    """Return a reply's first whole numbers, each under the words just before it."""
    found: dict[str, int] = {}
    for match, _ in zip(_NUMBER.finditer(call.text), range(_MAX_NUMBERS), strict=False):
        label = _LABEL.search(call.text[max(match.start() - 30, 0) : match.start()])
        found.setdefault(label[0] if label else "", int(match[0]))
    return found


def _first_numbers(
    episodes: Sequence[Episode], numbers: dict[RecordedCall, dict[str, int]]
) -> dict[tuple[str, str], int]:
    """Return the number that each tool and label usually has first in an episode, if none is ever lower."""
    firsts: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
    echoes, counts = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
    for episode in episodes:
        seen = set()
        for call in episode:
            for label, number in numbers[call].items():
                slot = call.tool.name, label
                counts[slot] += 1
                echoes[slot] += any(re.search(rf"(?<!\d)0*{number}$", value) for value in call.named)
                if slot not in seen:
                    seen.add(slot)
                    firsts[slot].append(number)
    return {
        slot: min(found)
        for slot, found in firsts.items()
        if found.count(min(found)) >= max(2, 0.4 * len(found))
        and max(found) - min(found) < 1000
        and echoes[slot] < counts[slot] / 2
        and min(found) > 0
    }


def _steps(
    episodes: Sequence[Episode], numbers: dict[RecordedCall, dict[str, int]], slots: Sequence[tuple[str, str]]
) -> Counter[int]:
    """Count by how much each number of a series exceeds the one before it. A series of several tools must mix them."""
    steps = Counter[int]()
    for episode in episodes:
        found = [
            (tool, numbers[c][label])
            for c in episode
            for tool, label in slots
            if tool == c.tool.name and label in numbers[c]
        ]
        for (before, low), (after, high) in pairwise(found):
            if len(slots) == 1 or before != after:
                steps[high - low] += 1
    return steps


def _numbers_taken(
    episodes: Sequence[Episode], numbers: dict[RecordedCall, dict[str, int]], slots: Sequence[tuple[str, str]]
) -> dict[str, int]:
    """Return the tools that always use up several numbers, as a transfer does that writes two entries."""
    steps = defaultdict(set)
    for episode in episodes:
        found = [
            (tool, numbers[c][label])
            for c in episode
            for tool, label in slots
            if tool == c.tool.name and label in numbers[c]
        ]
        for (tool, low), (_, high) in pairwise(found):
            steps[tool].add(high - low)
    return {tool: min(own) for tool, own in steps.items() if len(own) == 1 and 1 < min(own) < 5}


def _last_number(table: LearntTable) -> int:
    found = (re.search(r"\d{1,15}$", key) for key, row in table.rows.items() if row is not None)
    return max((int(match[0]) for match in found if match), default=0)
