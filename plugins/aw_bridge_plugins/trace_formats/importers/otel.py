"""OpenTelemetry spans, in the conventions of GenAI, Google ADK or OpenInference. One trace may mix them."""

from collections.abc import Iterator

from aw_bridge.plugin import JSON, Fragment, Importer
from aw_bridge_plugins.trace_formats.importers.fields import name_in
from aw_bridge_plugins.trace_formats.importers.gen_ai import read_gen_ai
from aw_bridge_plugins.trace_formats.importers.open_inference import read_open_inference
from aw_bridge_plugins.trace_formats.importers.spans import Span, is_span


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
        kind = name_in(span.attributes, "openinference.span.kind")
        if kind is None and record.get("span_kind") in ("LLM", "TOOL", "AGENT", "CHAIN"):  # as Phoenix exports it
            kind = record["span_kind"]
        has_gen_ai_call = not {"gen_ai.tool.call.arguments", "gcp.vertex.agent.tool_call_args"}.isdisjoint(
            span.attributes
        )
        fragment = read_open_inference(span, kind.upper()) if kind and not has_gen_ai_call else read_gen_ai(span)
        session = name_in(span.attributes, "gen_ai.conversation.id", "session.id", "gcp.vertex.agent.session_id")
        yield fragment._replace(
            trace=span.trace, session=session, id=span.id, parent=span.parent, started=span.started, ended=span.ended
        )
