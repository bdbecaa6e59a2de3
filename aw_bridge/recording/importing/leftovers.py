"""The results, calls and turns of a conversation that merging finds no place for."""

from collections import Counter
from collections.abc import Iterable, Sequence

from aw_bridge.engine.extension.importers import Fragment, TraceCall, TraceEvent, TraceResult, TraceTurn
from aw_bridge.recording.importing.calls import MergedCall, call_in
from aw_bridge.recording.importing.identity import event_key, is_unique_id, short_digest
from aw_bridge.util.values import leaves

_WITHOUT_CALL = "tool results whose call is not in the trace"
_SECOND_RESULT = "tool results that differ from an earlier result of what seems to be the same call"
_ONLY_IN_SUMMARY = "calls that only an agent's input or output shows, and no span of a model or a tool"
_NOT_SHOWN_TO_MODEL = "user messages that an agent was given, and that no request to a model has"
_NOT_FROM_USER = "user messages that seem to come from a guardrail or another agent"


class Leftovers:
    """Collects what merging sets aside, so that the user can be told what an episode lacks."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        """After `settle`, how many things of each kind were left out."""
        self._results: dict[str, TraceResult] = {}
        self._second_results: set[str] = set()
        self._dropped_texts: set[str] = set()

    @property
    def has_calls(self) -> bool:
        """Whether the trace shows that a call was made which the episode lacks."""
        return _WITHOUT_CALL in self.counts or _ONLY_IN_SUMMARY in self.counts

    def add_result(self, result: TraceResult) -> None:
        """Keep a result whose call has not been seen."""
        self._results[event_key(result)] = result

    def compare_result(self, call: MergedCall, result: TraceResult) -> None:
        """Keep a result that differs from the one a call has. With an id such as `call_1`, it may be another call's."""
        earlier = call.shown.value if call.shown else None
        is_different = isinstance(earlier, str) and isinstance(result.value, str) and earlier != result.value
        if is_different and not is_unique_id(call.call.id):
            self._second_results.add(event_key(result))

    def add_turns(self, events: Iterable[TraceEvent]) -> None:
        """Keep the user's turns among events that were dropped on a guess."""
        self._dropped_texts |= _user_texts(events)

    def settle(self, calls: Sequence[MergedCall], turns: Sequence[TraceTurn], summaries: Sequence[Fragment]) -> None:
        """Give each result to the call with its id, and count whatever the merged calls and turns still lack."""
        summarised = [event for summary in summaries for event in (*summary.history, *summary.events)]
        if not (summarised or self._results or self._second_results or self._dropped_texts):
            return
        by_id = {each.id: call for call in calls for each in (*map(call_in, call.spans), call.call) if each.id}
        for result in (*self._results.values(), *summarised):
            if isinstance(result, TraceResult) and result.id in by_id:
                by_id[result.id].add_result(result)
        kept_results = {event_key(call.shown) for call in calls if call.shown}
        kept_calls = {short_digest(call.call.name, call.call.arguments) for call in calls}
        other_calls = {
            short_digest(event.name, event.arguments)
            for event in summarised
            if isinstance(event, TraceCall) and event.id not in by_id
        }
        # A prompt may quote the user's words, and an inner agent's prompt is an argument of the call that ran it.
        arguments = leaves([call.call.arguments for call in calls])
        kept_text = "\n".join([*(turn.text for turn in turns), *map(str, arguments)])
        asked = _user_texts(summarised) - self._dropped_texts
        counts = {
            _WITHOUT_CALL: len(self._results.keys() - kept_results),
            _SECOND_RESULT: len(self._second_results - kept_results),
            _ONLY_IN_SUMMARY: len(other_calls - kept_calls),
            _NOT_FROM_USER: sum(text not in kept_text for text in self._dropped_texts),
            _NOT_SHOWN_TO_MODEL: sum(text not in kept_text for text in asked),
        }
        self.counts.update({what: number for what, number in counts.items() if number})


def _user_texts(events: Iterable[TraceEvent]) -> set[str]:
    return {event.text.strip() for event in events if isinstance(event, TraceTurn) and event.role == "user"}
