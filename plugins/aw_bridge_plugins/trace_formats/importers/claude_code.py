"""The session logs of Claude Code, which have one of Anthropic's messages on each line."""

import re
from collections.abc import Iterator

from aw_bridge.plugin import JSON, Fragment, Importer, TraceEvent, TraceTurn
from aw_bridge_plugins.trace_formats.importers.fields import mapping, name_in, time_in
from aw_bridge_plugins.trace_formats.importers.messages import events_in

_ADVICE = "Claude Code logs no result for a call that was interrupted, or is still running."
_WITHOUT_SESSION = ("summary", "file-history-snapshot")
_NOT_THE_USERS = ("isSidechain", "isMeta", "isCompactSummary", "isApiErrorMessage", "parent_tool_use_id")
_INSERTED = re.compile(
    r"<(system-reminder|command-\w+|local-command-\w+|ide_\w+|task-notification)>.*?(?:</\1>|\Z)\s*"
    r"|\[Request interrupted by user[^\]]*\]",
    re.DOTALL,
)
"""Matches the text that Claude Code itself adds to the user's messages."""


class ClaudeCode(Importer):
    """Reads one line of a session log, or of `claude -p --output-format stream-json`."""

    name = "claude-code"
    description = "Claude Code's session logs"

    def recognises(self, record: JSON) -> bool:
        has_session = "sessionId" in record or ("session_id" in record and "uuid" in record)
        is_other = not {"traceId", "messages"}.isdisjoint(record)
        return record.get("type") in _WITHOUT_SESSION or ("type" in record and has_session and not is_other)

    def read(self, record: JSON) -> Iterator[Fragment]:
        if record["type"] not in ("user", "assistant"):
            return
        events: list[TraceEvent] = []
        for event in events_in([{"role": record["type"]} | mapping(record.get("message"))]):
            if not isinstance(event, TraceTurn):
                events.append(event)
            elif not any(map(record.get, _NOT_THE_USERS)):
                text = _INSERTED.sub("", event.text).strip() if event.role == "user" else event.text
                events += [event._replace(text=text)] if text else []
        session, time = name_in(record, "sessionId", "session_id"), time_in(record, "timestamp")
        yield Fragment(events=events, trace=session, id=name_in(record, "uuid"), started=time, advice=_ADVICE)
