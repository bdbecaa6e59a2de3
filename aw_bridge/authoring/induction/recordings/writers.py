"""Deciding which tools write. A name often says so, and otherwise the recordings do."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from aw_bridge.authoring.induction.recordings.calls import Episode, RecordedCall
from aw_bridge.engine.world.mcp_schema import Tool
from aw_bridge.util.tool_names import CREATES, names_a_write, words_of

_MAX_SUSPECTS, _LEAST_ODDS = 30, 0.2
_READ_HANDICAP = 4
"""How strongly a tool that looks like a read is cleared of the changes that follow it."""
_READING_VERBS = {"get", "list", "show", "check", "read", "describe", "search", "look"}
_MORE_VERBS = CREATES | {"set", "record", "log", "change", "archive", "deposit", "withdraw"}


def writing_tools(episodes: Sequence[Episode]) -> set[str]:
    """Return the tools that seem to change something.

    A tool with an unclear name writes if it only acknowledges its calls, or if another call's reply changes after it.
    """
    successes: defaultdict[str, list[RecordedCall]] = defaultdict(list)
    for call in (call for episode in episodes for call in episode if not call.tool.seems_to_read):
        successes[call.tool.name] += [] if call.seems_refused else [call]
    tools = {call.tool.name: call.tool for episode in episodes for call in episode}
    writers = {name for name, calls in successes.items() if _is_called_a_write(tools[name]) or _acknowledges(calls)}
    changed, unchanged = _calls_before_replies(episodes)
    praise = Counter(name for suspects in unchanged for name in suspects)
    # A read rarely takes more than a key, and a write taken for a read does more harm than the other way round.
    writers |= {
        name for name, calls in successes.items() if not sounds_like_a_read(tools[name]) and _takes_content(calls)
    }
    while changed := [suspects for suspects in changed if suspects and writers.isdisjoint(suspects)]:
        blame = Counter(name for suspects in changed for name in sorted(suspects))
        odds = {}
        for name, count in blame.items():
            looks_like_a_read = sounds_like_a_read(tools[name]) or _lists(successes[name])
            handicap = _READ_HANDICAP * count if looks_like_a_read else 0
            odds[name] = count / (count + praise[name] + handicap)
        if odds[likeliest := max(odds, key=lambda name: (odds[name], blame[name]))] < _LEAST_ODDS:
            break
        writers.add(likeliest)
    return writers


def _is_called_a_write(tool: Tool) -> bool:
    """Whether a tool's hints, name or description say that it writes."""
    is_hinted = tool.annotations is not None and tool.annotations.read_only_hint is False
    verbs = {*words_of(tool.name)[:-1], *(word.removesuffix("s") for word in words_of(tool.description or "")[:1])}
    has_verb = any(names_a_write(verb) or verb in _MORE_VERBS for verb in verbs)
    return is_hinted or names_a_write(tool.name) or (has_verb and not sounds_like_a_read(tool))


def _takes_content(calls: Sequence[RecordedCall]) -> bool:
    """Whether calls have several arguments, and get one object or one line back, which a search would not."""
    return not _lists(calls) and all(len(call.arguments) > 1 for call in calls)


def _lists(calls: Sequence[RecordedCall]) -> bool:
    """Whether replies are lists, or texts with a varying number of lines."""
    lengths = {call.text.count("\n") for call in calls if call.reply.form == "text"}
    return len(lengths) > 1 or any(isinstance(call.reply.value, list) for call in calls)


def sounds_like_a_read(tool: Tool) -> bool:
    """Whether a tool with an unclear name, such as `hgetall`, probably reads."""
    if re.search(r"check_?(?:in|out)", tool.name, re.IGNORECASE):
        return False
    description = tool.description or ""
    opening = [*words_of(tool.name)[:1], *words_of(description)[:1]]
    has_verb = any(word.rstrip("s") in _READING_VERBS for word in opening)
    return has_verb or description.startswith("Returns ") or re.search("get|details|info", tool.name) is not None


def _acknowledges(calls: Sequence[RecordedCall]) -> bool:
    """Whether the replies hold nothing but fixed words and the calls' own values."""
    wordings = {call.wording.replace("\0.0", "\0") for call in calls}
    return not calls or (len(wordings) == 1 and len({call.identity for call in calls}) > 1)


def _calls_before_replies(episodes: Sequence[Episode]) -> tuple[list[frozenset[str]], list[frozenset[str]]]:
    """Return the tools before each reply that differs from an identical call's, and before each one that does not."""
    occurrences: defaultdict[tuple[str, str], list[tuple[frozenset[str], frozenset[str], str]]] = defaultdict(list)
    for episode in episodes:
        earlier: list[RecordedCall] = []
        for call in episode:
            recent = earlier[-_MAX_SUSPECTS:]
            related = frozenset(other.tool.name for other in recent if not call.named.isdisjoint(other.mentioned))
            suspects = related or frozenset(other.tool.name for other in recent)
            occurrences[call.tool.name, call.identity].append((suspects, related, call.text))
            if not (call.tool.seems_to_read or call.is_error):
                earlier.append(call)
    changed, unchanged = [], []
    for seen in occurrences.values():
        before, _, usual = min(seen, key=lambda each: len(each[0]))
        if len({text for suspects, _, text in seen if not suspects}) < 2:  # or else it varies by itself
            changed += [suspects | before for suspects, _, text in seen if text != usual]
            unchanged += [related - before for _, related, text in seen if text == usual]
    return changed, unchanged
