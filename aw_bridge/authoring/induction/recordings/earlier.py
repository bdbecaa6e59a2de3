"""Telling whether a call may show the effects of the writes before it."""

from collections.abc import Collection, Iterable, Sequence

from aw_bridge.authoring.induction.recordings.calls import Episode, RecordedCall


class EarlierWrites:
    """How many writes came before each call in its episode, and which values they mention."""

    def __init__(self, episodes: Sequence[Episode], writers: Collection[str]) -> None:
        self._first_mentions: dict[str, dict[str, int]] = {}
        """By episode and value, the number of the first write that mentions the value."""
        self._counts: dict[RecordedCall, int] = {}
        for episode in episodes:
            count, first = 0, self._first_mentions.setdefault(episode[0].episode, {})
            for call in episode:
                self._counts[call] = count
                if call.tool.name in writers and not call.is_error:
                    first.update(dict.fromkeys(call.mentioned - first.keys(), count))
                    count += 1

    def is_untouched(self, call: RecordedCall) -> bool:
        """Whether no write came before a call."""
        return not self._counts[call]

    def untouched(self, calls: Iterable[RecordedCall]) -> list[RecordedCall]:
        return list(filter(self.is_untouched, calls))

    def mention(self, call: RecordedCall, values: Collection[str]) -> bool:
        """Whether a write before a call mentions any of these values."""
        first, count = self._first_mentions[call.episode], self._counts[call]
        return any(first.get(value, count) < count for value in values)
