"""One span, whether it was saved as OTLP, by Jaeger or Tempo, or as a flat object."""

from collections.abc import Iterator
from typing import Any

from aw_bridge.plugin import JSON
from aw_bridge_plugins.trace_formats.importers.fields import first, mapping, name_in, objects, time_in

_TRACE_IDS = ("traceId", "traceID", "trace_id", "context.trace_id")
_SPAN_IDS = ("spanId", "spanID", "span_id", "context.span_id")
_FAILED = (2, "2", "ERROR", "STATUS_CODE_ERROR", "StatusCode.ERROR", "Error", "error")


def is_span(record: JSON) -> bool:
    ids = _ids(record)
    has_content = not {"name", "operationName", "attributes"}.isdisjoint(record)
    return has_content and name_in(ids, *_TRACE_IDS) is not None and name_in(ids, *_SPAN_IDS) is not None


def _ids(record: JSON) -> JSON:
    return mapping(first(record, "context", "spanContext")) or record


class Span:
    """A span's ids, times and attributes, under the same names for every exporter."""

    def __init__(self, record: JSON) -> None:
        self.trace, self.id = name_in(_ids(record), *_TRACE_IDS), name_in(_ids(record), *_SPAN_IDS)
        reference = next(iter(objects(record.get("references"))), mapping(record.get("parentSpanContext")))
        self.parent = name_in(record, "parentSpanId", "parent_span_id", "parent_id") or name_in(reference, *_SPAN_IDS)
        self.name = name_in(record, "name", "operationName") or ""
        self.started = time_in(record, "startTimeUnixNano", "start_time_unix_nano", "startTime", "start_time")
        self.ended = time_in(record, "endTimeUnixNano", "end_time_unix_nano", "endTime", "end_time")
        if self.started and not self.ended and isinstance(microseconds := record.get("duration"), int):
            self.ended = self.started + microseconds / 1e6
        self.events = [_event(event) for event in objects(first(record, "events", "span_events", "logs"))]
        """The name and the attributes of each event."""
        self.attributes: JSON = {}
        """The span's attributes, and those of its events."""
        for _, attributes in self.events:
            self.attributes |= attributes
        self.attributes |= _attributes(first(record, "attributes", "tags"))
        columns = {key.removeprefix("attributes."): record[key] for key in record if key.startswith("attributes.")}
        self.attributes |= _attributes(columns)
        self._record = record

    @property
    def error(self) -> str | None:
        """The message of a span that is marked as failed, which may be empty. It is None for any other span."""
        attributes, status = self.attributes, mapping(self._record.get("status"))
        codes = (first(status, "code", "status_code"), first(self._record, "status_code", "status"))
        is_failed = any(code in _FAILED for code in (*codes, attributes.get("otel.status_code")))
        if not (is_failed or attributes.get("error.type") or attributes.get("error") in (True, "true")):
            return None
        message = name_in(status, "message", "description") or name_in(self._record, "status_message")
        return message or name_in(attributes, "otel.status_description", "exception.message", "error.type") or ""

    def listed(self, prefix: str) -> list[JSON]:
        return numbered(self.attributes, prefix)


def numbered(attributes: JSON, prefix: str) -> list[JSON]:
    """Return the list that was flattened to attributes such as `PREFIX.0.role`, as objects such as `{"role": ...}`."""
    items: dict[int, JSON] = {}
    start = f"{prefix}."
    for key, value in attributes.items():
        if key.startswith(start):
            number, _, rest = key.removeprefix(start).partition(".")
            if number.isdecimal():
                items.setdefault(int(number), {})[rest] = value
    return [items[number] for number in sorted(items)]


def _event(event: JSON) -> tuple[str, JSON]:
    attributes = _attributes(first(event, "attributes", "fields"))
    return name_in(event, "name", "event_name") or name_in(attributes, "event") or "", attributes


def _attributes(given: Any) -> JSON:
    if isinstance(given, list):
        return {str(pair.get("key")): _value(pair.get("value")) for pair in objects(given)}
    attributes = dict(mapping(given))
    for key, value in mapping(given).items():
        if "." not in key or key.startswith("llm."):
            attributes.update(_flattened(key, value))
    return attributes


def _flattened(key: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Yield each part of a nested attribute under its dotted name. Phoenix exports attributes nested."""
    yield key, value
    for name, item in value.items() if isinstance(value, dict) else enumerate(objects(value)):
        yield from _flattened(f"{key}.{name}", item)


def _value(value: Any) -> Any:
    """Return the plain value of an OTLP attribute. Jaeger's are plain already."""
    if not isinstance(value, dict):
        return value
    kind, inner = next(iter(value.items()), ("", None))
    if kind.startswith("array"):
        return [_value(item) for item in objects(mapping(inner).get("values"))]
    if kind.startswith("kvlist"):
        return _attributes(objects(mapping(inner).get("values")))
    return int(inner) if kind.startswith("int") and isinstance(inner, str) else inner
