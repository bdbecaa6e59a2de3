"""Deciding which tools write. A name often says so, and otherwise the recordings do."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from aw_bridge.authoring.induction.recordings.calls import Episode, RecordedCall
from aw_bridge.engine.world.mcp_schema import Tool
from aw_bridge.util.tool_names import CREATES, names_a_write, words_of

_MAX_SUSPECTS = 30


def writing_tools(episodes: Sequence[Episode]) -> set[str]:
    """Return the tools that seem to change something.

    A tool with an unclear name writes if it only acknowledges its calls, or if another call's reply changes after it.
    """
    successes: defaultdict[str, list[RecordedCall]] = defaultdict(list)
    for call in (call for episode in episodes for call in episode if not call.tool.seems_to_read):
        successes[call.tool.name] += [] if call.seems_refused else [call]
    tools = {call.tool.name: call.tool for episode in episodes for call in episode}
    writers = {name for name, calls in successes.items() if _is_called_a_write(tools[name]) or _acknowledges(calls)}
    unexplained = [suspects for suspects in _suspects_of_changes(episodes) if suspects]
    while unexplained := [suspects for suspects in unexplained if writers.isdisjoint(suspects)]:
        votes = Counter(name for suspects in unexplained for name in sorted(suspects))
        writers.add(max(votes, key=lambda name: (not sounds_like_a_read(tools[name]), votes[name])))
    return writers


def _is_called_a_write(tool: Tool) -> bool:
    is_hinted = tool.annotations is not None and tool.annotations.read_only_hint is False
    return is_hinted or names_a_write(tool.name) or not CREATES.isdisjoint(words_of(tool.name)[:1])


def sounds_like_a_read(tool: Tool) -> bool:
    """Whether a tool with an unclear name, such as `hgetall`, probably reads."""
    opening = words_of(tool.description or "")[:1]
    return "get" in tool.name or any(word.rstrip("s") in ("get", "return", "list", "show", "check") for word in opening)


def _acknowledges(calls: Sequence[RecordedCall]) -> bool:
    """Whether the replies hold nothing but fixed words and the calls' own values."""
    wordings = {call.wording.replace("\0.0", "\0") for call in calls}
    return not calls or (len(wordings) == 1 and len({call.identity for call in calls}) > 1)


def _suspects_of_changes(episodes: Sequence[Episode]) -> list[frozenset[str]]:
    """For each reply that differs from an identical call's, return the earlier tools that may be the cause."""
    occurrences: defaultdict[tuple[str, str], list[tuple[frozenset[str], str]]] = defaultdict(list)
    for episode in episodes:
        earlier: list[RecordedCall] = []
        for call in episode:
            recent = earlier[-_MAX_SUSPECTS:]
            related = [other for other in recent if not call.named.isdisjoint(other.mentioned)] or recent
            occurrences[call.tool.name, call.identity].append((frozenset(c.tool.name for c in related), call.text))
            if not (call.tool.seems_to_read or call.is_error):
                earlier.append(call)
    found = []
    for seen in occurrences.values():
        before, usual = min(seen, key=lambda pair: len(pair[0]))
        found += [suspects | before for suspects, text in seen if text != usual]
    return found
