"""Langfuse's traces and observations, from its API, its downloads or its exports to blob storage."""

from collections.abc import Iterator

from aw_bridge.plugin import JSON, Fragment, Importer, Skipped, TraceCall
from aw_bridge_plugins.trace_formats.importers.definitions import tools_in
from aw_bridge_plugins.trace_formats.importers.fields import input_of, mapping, name_in, objects, parsed, time_in
from aw_bridge_plugins.trace_formats.importers.payloads import (
    request_events,
    response_events,
    tool_output,
    with_summary,
)

_ADVICE = (
    "Langfuse records arguments and results with LANGFUSE_OBSERVE_DECORATOR_IO_CAPTURE_ENABLED=true, unless "
    "capture_input or capture_output is off. An export also needs its observations, with the field group `io`."
)
_TYPES = {*"TOOL GENERATION SPAN EVENT AGENT CHAIN RETRIEVER EVALUATOR EMBEDDING GUARDRAIL".split()}


class Langfuse(Importer):
    """Reads one observation, or one trace with any observations that it holds."""

    name = "langfuse"
    description = "Langfuse traces and observations"
    envelopes = ("data", "observations", "trace", "traces")

    def recognises(self, record: JSON) -> bool:
        return "id" in record and (_is_observation(record) or _is_trace(record))

    def read(self, record: JSON) -> Iterator[Fragment]:
        if _is_observation(record):
            yield _observation(record, None)
            return
        trace, observations = name_in(record, "id"), objects(record.get("observations"))
        yield from (_observation(observation, trace) for observation in observations)
        session, started = name_in(record, "sessionId", "session_id"), time_in(record, "timestamp")
        fragment = Fragment(trace=trace, session=session, started=started, advice=_ADVICE)
        skipped: list[Skipped] = []
        yield with_summary(fragment, record.get("input"), record.get("output"), skipped)._replace(skipped=skipped)


def _is_observation(record: JSON) -> bool:
    return str(record.get("type")).upper() in _TYPES and ("traceId" in record or "trace_id" in record)


def _is_trace(record: JSON) -> bool:
    has_project = not {"projectId", "project_id", "htmlPath", "bookmarked"}.isdisjoint(record)
    has_shape = "timestamp" in record and (has_project or {"sessionId", "input", "output"} <= record.keys())
    return "observations" in record or (has_shape and "messages" not in record)


def _observation(record: JSON, trace: str | None) -> Fragment:
    kind, given, output = str(record.get("type")).upper(), record.get("input"), record.get("output")
    skipped: list[Skipped] = []
    fragment = Fragment(
        kind="summary",
        trace=name_in(record, "traceId", "trace_id") or trace,
        session=name_in(record, "sessionId", "session_id"),
        id=name_in(record, "id"),
        parent=name_in(record, "parentObservationId", "parent_observation_id"),
        started=time_in(record, "startTime", "start_time"),
        ended=time_in(record, "endTime", "end_time"),
        advice=_ADVICE,
        skipped=skipped,
    )
    if kind == "TOOL":
        if not (name := name_in(record, "name")):
            skipped.append(Skipped("a tool's observation with no name"))
            return fragment
        message = name_in(record, "statusMessage", "status_message") or ""
        result = tool_output(output, message if str(record.get("level")).upper() == "ERROR" else None)
        return fragment._replace(kind="tool", events=[TraceCall(name, input_of(given), result.id), result])
    if kind == "GENERATION":
        given = parsed(given)
        # The LangChain integration adds each tool's definition to the messages.
        in_messages = [each["content"] for each in objects(given) if "function" in mapping(each.get("content"))]
        tools = tools_in(mapping(given).get("tools") or in_messages or mapping(record.get("metadata")).get("tools"))
        return fragment._replace(
            kind="model", history=request_events(given, skipped), events=response_events(output, skipped), tools=tools
        )
    if kind == "AGENT" or fragment.parent is None:
        return with_summary(fragment, given, output, skipped)
    return fragment
