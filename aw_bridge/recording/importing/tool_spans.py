"""Matching the spans of running tools with the calls that a conversation's messages show."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate

from aw_bridge.engine.extension.importers import Fragment, TraceCall
from aw_bridge.recording.importing.calls import MergedCall, call_in
from aw_bridge.recording.importing.identity import is_unique_id, short_digest


class ToolSpans:
    """A conversation's fragments of kind `tool`, and their place in the tree of spans."""

    def __init__(self, spans: Sequence[Fragment]) -> None:
        self._spans = spans
        self._ids = {(span.trace, span.id) for span in spans}
        self._parents: dict[tuple[str | None, str | None], str | None] = {}
        timed = sorted((span.started, span.ended) for span in spans if span.started and span.ended)
        self._starts = [started for started, _ in timed]
        self._latest_ends = list(accumulate((ended for _, ended in timed), max))

    def note_parent(self, fragment: Fragment) -> None:
        self._parents[fragment.trace, fragment.id] = fragment.parent

    def is_under_tool(self, fragment: Fragment) -> bool:
        """Whether one of the spans around a fragment is a tool's."""
        return bool(self._ids) and any((fragment.trace, each) in self._ids for each in self._ancestors(fragment))

    def is_during_tool(self, fragment: Fragment) -> bool:
        """Whether a fragment began and ended while a tool ran. Some tracers get the parents wrong."""
        earlier = bisect_left(self._starts, fragment.started or 0)
        return earlier > 0 and fragment.ended is not None and fragment.ended < self._latest_ends[earlier - 1]

    def add_to(self, calls: Sequence[MergedCall]) -> list[MergedCall]:
        """Add each span to the call that it ran, and return new calls for the spans that no message shows."""
        waiting: dict[tuple[str | None, str], list[MergedCall]] = defaultdict(list)
        for each in sorted(calls, key=lambda each: not each.is_in_reply):
            waiting[each.trace, each.call.name].append(each)
        by_span: dict[tuple[str | None, str | None], MergedCall] = {}
        by_content: dict[str, MergedCall] = {}
        added = []
        # An outer span comes before the spans inside it, even if they start at the same time.
        for span in sorted(self._spans, key=lambda span: (span.started or 0, len(self._ancestors(span)))):
            call = call_in(span)
            content = short_digest(span.trace, call.name, call.id or call.arguments)
            candidates = waiting[span.trace, call.name]
            outer = (by_span.get((span.trace, each)) for each in [span.id, *self._ancestors(span)] if each)
            found = next((each for each in outer if each and _is_same_call(each.call, call)), None)
            found = found or _take(candidates, call, is_strict=True)
            if found is None and (earlier := by_content.get(content)) and _is_repeated_span(earlier, span):
                found = earlier
            found = found or _take(candidates, call, is_strict=False)
            if found is None:
                added.append(found := MergedCall(call, span.trace, span.started, span.advice))
            found.add_span(span)
            by_span[span.trace, span.id] = by_content[content] = found
            by_content[short_digest(span.trace, call.name, call.arguments)] = found
        return added

    def _ancestors(self, span: Fragment) -> list[str]:
        """Return the ids of the spans that contain this one, the nearest first."""
        found: dict[str, None] = {}
        parent = span.parent
        while parent and parent not in found:
            found[parent] = None
            parent = self._parents.get((span.trace, parent))
        return list(found)


def _is_same_call(outer: TraceCall, inner: TraceCall) -> bool:
    """Whether a span inside another shows the same call. A framework may put its server's name before the tool's."""
    if outer.name == inner.name:
        return not (outer.id and inner.id) or outer.id == inner.id or outer.arguments == inner.arguments
    return outer.name.endswith(f"_{inner.name}") and outer.arguments == inner.arguments


def _take(candidates: list[MergedCall], call: TraceCall, *, is_strict: bool) -> MergedCall | None:
    """Remove and return the call that a span ran. Unless `is_strict`, a framework may have changed its arguments."""
    for each in candidates:
        if call.id and each.call.id:
            is_match = call.id == each.call.id
        else:
            is_match = call.arguments == each.call.arguments or not is_strict
        if is_match:
            candidates.remove(each)
            return each
    return None


def _is_repeated_span(earlier: MergedCall, span: Fragment) -> bool:
    """Whether a span with the id or the arguments of an earlier call is a second tracer's view of that call."""
    call, first = call_in(span), earlier.spans[0]
    if call.id:
        is_alike = None in (call.arguments, earlier.call.arguments) or call.arguments == earlier.call.arguments
        has_other_result = earlier.result() != MergedCall(call, None, None, "", spans=[span]).result()
        if is_unique_id(call.id) or (is_alike and not has_other_result):
            return True
    overlaps = span.started is not None and first.ended is not None and span.started < first.ended
    return overlaps and bool(call.id or earlier.is_in_reply or first.advice != span.advice)
