"""Choosing the episodes to search for rules in, when there are more than the search needs."""

import re
from collections import Counter
from collections.abc import Hashable, Sequence

from aw_bridge.authoring.induction.recordings.calls import Episode, RecordedCall

_ENOUGH_STEPS = 1500
_ENOUGH_OF_A_KIND = 20
_MAX_STEPS = 2 * _ENOUGH_STEPS
_NAMES_AND_NUMBERS = re.compile(r'"[^"]*"|\S*[\d@]\S*|\b[A-Z][a-z]+')


def enough_of(episodes: Sequence[Episode]) -> list[Episode]:
    """Return the first episodes, and those of the others that have a rare kind of call or of reply.

    The rules that are found are still tested on every episode.
    """
    chosen, seen, steps = [], Counter[Hashable](), 0
    for episode in episodes:
        kinds = list(map(_kind, episode))
        has_a_rare_call = any(seen[kind] < _ENOUGH_OF_A_KIND for kind in kinds)
        if steps < _ENOUGH_STEPS or (has_a_rare_call and steps < _MAX_STEPS):
            chosen.append(episode)
            seen.update(kinds)
            steps += len(episode)
    return chosen


def _kind(call: RecordedCall) -> Hashable:
    words = _NAMES_AND_NUMBERS.sub("", call.wording[:200]) if call.seems_refused and call.reply.form == "text" else ""
    return call.tool.name, frozenset(call.arguments), call.seems_refused, words
