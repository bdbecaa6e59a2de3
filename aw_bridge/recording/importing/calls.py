"""A call as several fragments show it, and the matching of results with their calls."""

from dataclasses import dataclass, field

from aw_bridge.engine.extension.importers import Fragment, TraceCall, TraceResult
from aw_bridge.engine.log.steps import error_result
from aw_bridge.recording.importing.results import as_mcp, result_of
from aw_bridge.util.values import JSON, clean_text


@dataclass(eq=False)
class MergedCall:
    """Everything that the fragments of a conversation show of one call."""

    call: TraceCall
    trace: str | None
    time: float | None
    advice: str
    is_in_reply: bool = False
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
            self.call = self.call._replace(arguments=call_in(span).arguments)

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
            result = result_of(next(filter(_is_verbatim, values), values[0]))
        if result is None:
            return error_result(clean_text(max(errors, key=len))) if errors else None
        return result | {"isError": True} if errors else result


def _is_verbatim(value: object) -> bool:
    """Whether a result is text or blocks. Any other value has lost the layout of its JSON."""
    return isinstance(value, str) or bool((as_mcp(value) or {}).get("content"))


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
            if found := next((each for each in batch if is_result_of(result, each.call)), None):
                batch.remove(found)
                if not batch:
                    del self._batches[index]
                return found
        return None


def is_result_of(result: TraceResult, call: TraceCall) -> bool:
    """Whether a result fits a call: by id if both have one, and otherwise by the tool's name."""
    return result.id == call.id if result.id and call.id else result.name in ("", call.name)


def call_in(span: Fragment) -> TraceCall:
    """Return the call in a fragment of kind `tool`."""
    return next(event for event in span.events if isinstance(event, TraceCall))
