"""OpenTelemetry spans, in the conventions of GenAI, Google ADK or OpenInference. One trace may mix them."""

from collections.abc import Iterator

from aw_bridge.plugin import JSON, Fragment, Importer, Skipped
from aw_bridge_plugins.trace_formats.importers.fields import name_in
from aw_bridge_plugins.trace_formats.importers.gen_ai import read_gen_ai
from aw_bridge_plugins.trace_formats.importers.open_inference import read_open_inference
from aw_bridge_plugins.trace_formats.importers.spans import Span, is_span

_GEN_AI_ARGUMENTS = ("gen_ai.tool.call.arguments", "gcp.vertex.agent.tool_call_args")
_OTHER_KINDS = ("traceloop.span.kind", "langfuse.observation.type", "langsmith.span.kind", "mlflow.spanType")
"""The attributes in which other conventions say that a span is a tool's."""


class OpenTelemetry(Importer):
    """Reads one span."""

    name = "otel"
    description = "OpenTelemetry GenAI, Google ADK and OpenInference spans, as OTLP, Jaeger, Tempo or flat objects"
    envelopes = (
        *("resourceSpans", "resource_spans", "scopeSpans", "scope_spans", "instrumentationLibrarySpans"),
        *("batches", "spans", "data", "trace", "traces", "result"),
    )

    def recognises(self, record: JSON) -> bool:
        return is_span(record)

    def read(self, record: JSON) -> Iterator[Fragment]:
        span = Span(record)
        skipped: list[Skipped] = []
        fragment = _read_span(span, record, skipped)._replace(skipped=skipped)
        session = name_in(span.attributes, "gen_ai.conversation.id", "session.id", "gcp.vertex.agent.session_id")
        yield fragment._replace(
            trace=span.trace, session=session, id=span.id, parent=span.parent, started=span.started, ended=span.ended
        )


def _read_span(span: Span, record: JSON, skipped: list[Skipped]) -> Fragment:
    """Read a span in the convention that it follows. One that follows both is read in the one that has its content."""
    attributes = span.attributes
    kind = name_in(attributes, "openinference.span.kind")
    if kind is None and record.get("span_kind") in ("LLM", "TOOL", "AGENT", "CHAIN"):  # as Phoenix exports it
        kind = record["span_kind"]
    if kind and attributes.keys().isdisjoint(_GEN_AI_ARGUMENTS):
        fragment = read_open_inference(span, kind.upper(), skipped)
        if fragment.history or fragment.events:
            return fragment
        other = read_gen_ai(span, skipped)
        return other if other.history or other.events else fragment
    fragment = read_gen_ai(span, skipped)
    if fragment.kind != "tool" and (key := _other_tool_mark(attributes)):
        skipped.append(Skipped(f"a tool's span in an unknown convention (`{key}`)"))
    return fragment


def _other_tool_mark(attributes: JSON) -> str | None:
    """Return the attribute by which a convention that is not read marks a span as a tool's, or None."""
    marks = [key for key in _OTHER_KINDS if str(attributes.get(key)).strip('"').lower() == "tool"]
    return next((key for key in (*marks, "ai.toolCall.name") if key in attributes), None)
