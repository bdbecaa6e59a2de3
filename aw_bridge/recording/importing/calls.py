"""A call as several fragments show it, and the matching of results and tool spans with their calls."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from aw_bridge.engine.extension.importers import Fragment, TraceCall, TraceResult
from aw_bridge.engine.log.steps import error_result
from aw_bridge.recording.importing.identity import is_unique_id, short_digest
from aw_bridge.recording.importing.results import as_mcp, result_of
from aw_bridge.util.values import JSON, clean_text

Parents = Mapping[tuple[str | None, str | None], str | None]
"""The id of each span's parent, by the span's trace and id."""


@dataclass(eq=False)
class MergedCall:
    """Everything that the fragments of a conversation show of one call."""

    call: TraceCall
    trace: str | None
    time: float | None
    advice: str
    was_seen_made: bool = False
    """Whether a model's reply has the call. Otherwise only a later request or a tool span shows it."""
    shown: TraceResult | None = None
    """The result as the model was first shown it."""
    spans: list[Fragment] = field(default_factory=list)
    """The fragments of kind `tool` that show the call being run."""

    def add_result(self, result: TraceResult) -> None:
        if self.shown is None or self.shown.value is None:
            self.shown = result

    def add_span(self, span: Fragment) -> None:
        if not self.spans and span.started is not None:
            self.time = span.started
        self.spans.append(span)
        self.advice = span.advice
        if not isinstance(self.call.arguments, dict):
            self.call = self.call._replace(arguments=_call_in(span).arguments)

    @property
    def seconds(self) -> float:
        durations = (span.ended - span.started for span in self.spans if span.started and span.ended)
        return max(next(durations, 0), 0)

    def result(self) -> JSON | None:
        """Return the most faithful version of the result, or None if no fragment has one.

        That is the MCP result that the tool returned, or else the text that the model read, since a tracer may have
        wrapped or re-encoded the tool's output.
        """
        returned = [event for span in self.spans for event in span.events if isinstance(event, TraceResult)]
        versions = [self.shown, *returned] if self.shown else returned
        values = [version.value for version in versions if version.value is not None]
        errors = [version.error for version in versions if version.error is not None]
        result = next(filter(None, (as_mcp(version.value) for version in returned)), None)
        if result is None and values:
            result = result_of(next((value for value in values if isinstance(value, str)), values[0]))
        if result is None:
            return error_result(clean_text(max(errors, key=len))) if errors else None
        return result | {"isError": True} if errors else result


class OpenCalls:
    """The calls of one fragment that have no result yet."""

    def __init__(self) -> None:
        self._batches: list[list[MergedCall]] = []
        self._is_in_batch = False

    def add(self, call: MergedCall) -> None:
        if not self._is_in_batch:
            self._batches.append([])
        self._batches[-1].append(call)
        self._is_in_batch = True

    def end_batch(self) -> None:
        self._is_in_batch = False

    def take(self, result: TraceResult) -> MergedCall | None:
        """Remove and return the call of a result. Some models reuse ids, so the latest calls are tried first."""
        self._is_in_batch = False
        for index in reversed(range(len(self._batches))):
            batch = self._batches[index]
            if found := next((each for each in batch if _answers(result, each.call)), None):
                batch.remove(found)
                if not batch:
                    del self._batches[index]
                return found
        return None


def _answers(result: TraceResult, call: TraceCall) -> bool:
    return result.id == call.id if result.id and call.id else result.name in ("", call.name)


def add_tool_spans(calls: Sequence[MergedCall], spans: Iterable[Fragment], parents: Parents) -> list[MergedCall]:
    """Add each tool span to the call that it ran, and return new calls for the spans that no message shows."""
    waiting: dict[tuple[str | None, str], list[MergedCall]] = defaultdict(list)
    for each in sorted(calls, key=lambda each: not each.was_seen_made):
        waiting[each.trace, each.call.name].append(each)
    by_span: dict[tuple[str | None, str | None], MergedCall] = {}
    by_content: dict[str, MergedCall] = {}
    added = []
    # An outer span comes before the spans inside it, even if they start at the same time.
    for span in sorted(spans, key=lambda span: (span.started or 0, len(ancestors(span, parents)))):
        call = _call_in(span)
        content = short_digest(span.trace, call.name, call.id or call.arguments)
        outer = (by_span.get((span.trace, each)) for each in [*filter(None, [span.id]), *ancestors(span, parents)])
        found = next((each for each in outer if each and _is_same_call(each.call, call)), None)
        candidates = waiting[span.trace, call.name]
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


def ancestors(span: Fragment, parents: Parents) -> list[str]:
    """Return the ids of the spans that contain this one, the nearest first."""
    found: dict[str, None] = {}
    parent = span.parent
    while parent and parent not in found:
        found[parent] = None
        parent = parents.get((span.trace, parent))
    return list(found)


def _call_in(span: Fragment) -> TraceCall:
    return next(event for event in span.events if isinstance(event, TraceCall))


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
    call, first = _call_in(span), earlier.spans[0]
    if call.id:
        is_alike = None in (call.arguments, earlier.call.arguments) or call.arguments == earlier.call.arguments
        has_other_result = earlier.result() != MergedCall(call, None, None, "", spans=[span]).result()
        if is_unique_id(call.id) or (is_alike and not has_other_result):
            return True
    overlaps = span.started is not None and first.ended is not None and span.started < first.ended
    return overlaps and bool(call.id or earlier.was_seen_made or first.advice != span.advice)
