"""The session logs of Claude Code, which have one of Anthropic's messages on each line."""

import re
from collections.abc import Iterator

from aw_bridge.plugin import JSON, Fragment, Importer, Skipped, TraceEvent, TraceTurn
from aw_bridge_plugins.trace_formats.importers.fields import mapping, name_in, time_in
from aw_bridge_plugins.trace_formats.importers.messages import events_in

_ADVICE = "Claude Code logs no result for a call that was interrupted, or is still running."
_WITHOUT_SESSION = ("summary", "file-history-snapshot")
_NOT_THE_USERS = ("isSidechain", "isMeta", "isCompactSummary", "isApiErrorMessage", "parent_tool_use_id")
_BOOKKEEPING = {
    *_WITHOUT_SESSION,
    *"system result progress attachment queue-operation permission-mode last-prompt custom-title ai-title".split(),
    *"agent-name tag pr-link stream_event tool_progress tool_use_summary rate_limit_event".split(),
}
_INSERTED = re.compile(
    r"<(system-reminder|command-\w+|local-command-\w+|ide_\w+|task-notification)>.*?(?:</\1>\s*|(?P<unclosed>\Z))"
    r"|\[Request interrupted by user[^\]]*\]",
    re.DOTALL,
)
"""Matches the text that Claude Code itself adds to the user's messages."""
_PROMPT_COMMAND = re.compile(
    r"<command-message>[^<]*</command-message>\s*<command-name>([^<]*)</command-name>"
    r"(?:\s*<command-args>(.*)</command-args>)?",
    re.DOTALL,
)
"""Matches a slash command that prompts the agent. One such as `/clear` is logged with its name first."""


class ClaudeCode(Importer):
    """Reads one line of a session log, or of `claude -p --output-format stream-json`."""

    name = "claude-code"
    description = "Claude Code's session logs"

    def recognises(self, record: JSON) -> bool:
        has_session = "sessionId" in record or ("session_id" in record and "uuid" in record)
        is_other = not {"traceId", "messages"}.isdisjoint(record)
        return record.get("type") in _WITHOUT_SESSION or ("type" in record and has_session and not is_other)

    def read(self, record: JSON) -> Iterator[Fragment]:
        session, time = name_in(record, "sessionId", "session_id"), time_in(record, "timestamp")
        if (message := _message(record)) is None:
            if (kind := str(record["type"])) not in _BOOKKEEPING:
                unknown = Skipped(f"a line of type {kind!r}", may_be_call="message" in record or "content" in record)
                yield Fragment(kind="summary", trace=session, skipped=[unknown])
            return
        skipped: list[Skipped] = []
        events: list[TraceEvent] = []
        for event in events_in(message, skipped):
            if not isinstance(event, TraceTurn):
                events.append(event)
            elif record["type"] != "progress" and not any(map(record.get, _NOT_THE_USERS)):
                text = _as_typed(event.text) if event.role == "user" else event.text
                events += [event._replace(text=text)] if text else []
        yield Fragment(
            events=events, trace=session, id=name_in(record, "uuid"), started=time, advice=_ADVICE, skipped=skipped
        )


def _message(record: JSON) -> JSON | None:
    """Return the message on a line, or None if the line has none."""
    kind, attachment, data = str(record["type"]), mapping(record.get("attachment")), mapping(record.get("data"))
    if kind in ("user", "assistant"):
        message = record.get("message") or record
        return {"role": kind} | (message if isinstance(message, dict) else {"content": message})
    if attachment.get("type") == "queued_command":  # the user typed it while the agent was working
        return {"role": "user", "content": attachment.get("prompt")}
    if kind == "progress" and data.get("type") == "agent_progress":  # a subagent's message
        inner = mapping(data.get("message"))
        return mapping(inner.get("message")) or inner
    return None


def _as_typed(text: str) -> str:
    """Return a user's message without what Claude Code added. A tag that is never closed is the user's own text."""
    if command := _PROMPT_COMMAND.match(text):
        return " ".join(command.groups("")).strip()
    return _INSERTED.sub(lambda match: "" if match["unclosed"] is None else match[0], text).strip()
