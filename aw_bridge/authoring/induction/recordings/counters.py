"""Finding the serial numbers that writes hand out, such as the id of each new ticket."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice, pairwise
from typing import TypeAlias

from aw_bridge.authoring.induction.names import names_an_id, stems, trailing_number
from aw_bridge.authoring.induction.recordings.calls import Episode, RecordedCall
from aw_bridge.authoring.induction.recordings.links import Sighting
from aw_bridge.authoring.induction.recordings.tables import LearntTable
from aw_bridge.util.tool_names import words_of

_NUMBER = re.compile(r"(?<!\d)(?<!\d[.:-])\d{1,15}(?!\d|[.:-]\d)|(?<=\d{4}-)\d{3,15}(?!\d)")
"""Matches a whole number that is no part of a decimal, a date or a time. It may follow a year, as in INV-2026-007."""
_LABEL = re.compile(r"[A-Za-z_]+[\W_]{0,5}(?:[A-Za-z]{1,8}[-_]?(?:\d{4}-)?)?$")
_MAX_NUMBERS, _MAX_LABEL_CHARS, _MAX_SPREAD, _MAX_TAKEN = 12, 30, 1000, 4
_USUALLY_FIRST = 0.4
"""The share of episodes in which a series must start at its lowest number."""

Slot: TypeAlias = tuple[str, str]
"""A place for a number in replies: a tool, and the words just before the number."""
Numbers: TypeAlias = dict[RecordedCall, dict[str, int]]
"""The numbers in each call's reply, by the words just before them."""


@dataclass
class Counters:
    """A table with the last number that each series has handed out."""

    table: str = ""
    first: dict[str, int] = field(default_factory=dict)
    """The table's rows at the start."""
    issued: dict[RecordedCall, dict[str, int]] = field(default_factory=dict)
    """The rows that each call has changed."""

    def sightings(self, call: RecordedCall) -> Iterator[Sighting]:
        return (Sighting(self.table, name, number) for name, number in self.issued.get(call, {}).items())


def counters_in(episodes: Sequence[Episode], name: str, tables: Iterable[LearntTable]) -> Counters:
    """Find the numbers in successful writes' replies that start alike in every episode, and then count up."""
    numbers = {call: _numbers_in(call) for episode in episodes for call in episode}
    following = {_last_number(table) + 1: table.name for table in tables if table.kind != "values"}
    counters = Counters(name)
    for first, slots in _series(episodes, numbers):
        tool, label = slots[0]
        words = stems(" ".join([*(own for _, own in slots), tool]))
        is_next = first in following and not stems(following[first]).isdisjoint(words)
        is_id = any(names_an_id(own) or re.search(r"[#-]$", own) for _, own in slots)
        steps = _steps(episodes, numbers, slots)
        counts_up = not steps or steps[1] > steps.total() * (0.25 if first > 1 else 0.8)
        if not (counts_up and (is_id or is_next)):
            continue
        key = following[first] if is_next else "_".join(words_of(label)) or tool
        key += "_" * sum(other.rstrip("_") == key for other in counters.first)
        counters.first[key] = first - 1
        taken = _numbers_taken(episodes, numbers, slots)
        for call in numbers:
            for number in _numbers_at(call, numbers, slots):
                counters.issued.setdefault(call, {})[key] = number + taken.get(call.tool.name, 1) - 1
    return counters


def _series(episodes: Sequence[Episode], numbers: Numbers) -> Iterator[tuple[int, list[Slot]]]:
    """Yield the first number and the slots of each series. Slots that start alike and count together share one."""
    alike = defaultdict(list)
    for (tool, label), first in _first_numbers(episodes, numbers).items():
        prefix = re.sub(r".*?([A-Za-z]+[-_])?$", r"\1", label, count=1)
        alike[first, prefix].append((tool, label))
    for (first, _), slots in alike.items():
        if _steps(episodes, numbers, slots)[1]:
            yield first, slots
        else:
            yield from ((first, [slot]) for slot in slots)


def _numbers_in(call: RecordedCall) -> dict[str, int]:
    """Return a reply's first whole numbers, each under the words just before it."""
    found: dict[str, int] = {}
    for match in islice(_NUMBER.finditer(call.text), _MAX_NUMBERS):
        label = _LABEL.search(call.text[max(match.start() - _MAX_LABEL_CHARS, 0) : match.start()])
        found.setdefault(label[0] if label else "", int(match[0]))
    return found


def _first_numbers(episodes: Sequence[Episode], numbers: Numbers) -> dict[Slot, int]:
    """Return the number that each tool and label usually has first in an episode, if none is ever lower."""
    firsts: defaultdict[Slot, list[int]] = defaultdict(list)
    echoes, counts = Counter[Slot](), Counter[Slot]()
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
        if found.count(min(found)) >= max(2, _USUALLY_FIRST * len(found))
        and max(found) - min(found) < _MAX_SPREAD
        and echoes[slot] < counts[slot] / 2
        and min(found) > 0
    }


def _steps(episodes: Sequence[Episode], numbers: Numbers, slots: Sequence[Slot]) -> Counter[int]:
    """Count by how much each number of a series exceeds the one before it. A series of several tools must mix them."""
    pairs = _successive(episodes, numbers, slots)
    return Counter(high - low for (before, low), (after, high) in pairs if len(slots) == 1 or before != after)


def _numbers_taken(episodes: Sequence[Episode], numbers: Numbers, slots: Sequence[Slot]) -> dict[str, int]:
    """Return the tools that always use up several numbers, as a transfer does that writes two entries."""
    steps = defaultdict(set)
    for (tool, low), (_, high) in _successive(episodes, numbers, slots):
        steps[tool].add(high - low)
    return {tool: min(own) for tool, own in steps.items() if len(own) == 1 and 1 < min(own) <= _MAX_TAKEN}


def _successive(
    episodes: Sequence[Episode], numbers: Numbers, slots: Sequence[Slot]
) -> Iterator[tuple[tuple[str, int], tuple[str, int]]]:
    """Yield each number of a series with the next one in its episode, both with the tool that gave them."""
    for episode in episodes:
        yield from pairwise((call.tool.name, n) for call in episode for n in _numbers_at(call, numbers, slots))


def _numbers_at(call: RecordedCall, numbers: Numbers, slots: Sequence[Slot]) -> list[int]:
    return [numbers[call][label] for tool, label in slots if tool == call.tool.name and label in numbers[call]]


def _last_number(table: LearntTable) -> int:
    return max((trailing_number(key) or 0 for key in table.present_keys()), default=0)
