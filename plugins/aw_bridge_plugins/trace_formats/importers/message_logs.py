"""Lines with `messages`, and logged requests to the APIs of OpenAI and Anthropic."""

import re
from collections.abc import Iterator
from typing import Any

from aw_bridge.plugin import JSON, Fragment, Importer, Skipped, TraceCall
from aw_bridge_plugins.trace_formats.importers.definitions import tools_in
from aw_bridge_plugins.trace_formats.importers.fields import first, mapping, name_in, objects, parsed, time_in
from aw_bridge_plugins.trace_formats.importers.messages import events_in
from aw_bridge_plugins.trace_formats.importers.payloads import response_events

_ADVICE = "A log has a call's result only if it has the request after the call, with all its messages."
_PROVIDERS_ID = re.compile(r"(?:chatcmpl|resp|msg|req)[-_]")
_RANDOM_ID_CHARS = 20
_TIMES = ("timestamp", "start_time", "startTime", "created_at", "created", "time")


class MessageLogs(Importer):
    """Reads a whole conversation, or one request of a conversation with or without its response."""

    name = "messages"
    description = 'lines such as {"messages": [...], "tools": [...]}, and OpenAI or Anthropic requests and responses'
    envelopes = ("data", "conversations", "requests", "logs")

    def recognises(self, record: JSON) -> bool:
        request = _request(record)
        has_input = isinstance(request.get("input"), list) or ("input" in request and "model" in request)
        return "messages" in request or has_input or record.get("object") in ("response", "chat.completion")

    def read(self, record: JSON) -> Iterator[Fragment]:
        request, response = _request(record), _response(record)
        given = parsed(request["messages"]) if "messages" in request else request.get("input", [])
        if not isinstance(given, list) and "messages" in request:
            raise ValueError("`messages` is not a list")
        skipped: list[Skipped] = []
        history = events_in(given if isinstance(given, list) else {"role": "user", "content": given}, skipped)
        events = response_events(response, skipped)
        tools = tools_in(first(request, "tools", "functions") or mapping(response).get("tools"))
        for item in objects(given) + objects(mapping(response).get("output")):
            if item.get("type") == "mcp_list_tools":
                tools += tools_in(item.get("tools"), name_in(item, "server_label"))
        labels = mapping(request.get("metadata")) | mapping(record.get("metadata")) | record
        conversation = name_in(request, "conversation") or name_in(mapping(request.get("conversation")), "id")
        previous = name_in(request, "previous_response_id") or name_in(mapping(response), "previous_response_id")
        if previous or conversation:  # the provider keeps the history, so all of the input is new
            history, events = [], [*history, *events]
        fragment = Fragment(
            history,
            events,
            tools=tools,
            trace=conversation or name_in(labels, "conversation_id", "thread_id"),
            scope=name_in(labels, "episode", "episode_id", "session_id"),
            id=name_in(mapping(response), "id") or name_in(record, "id", "request_id"),
            parent=None if conversation else previous,
            started=time_in(record, *_TIMES) or time_in(mapping(response), *_TIMES),
            advice=_ADVICE,
            skipped=skipped,
        )
        is_transcript = request is record and response is None and "model" not in record
        yield fragment._replace(scope=_own_id(record, fragment) or fragment.scope) if is_transcript else fragment


def _request(record: JSON) -> JSON:
    request = mapping(parsed(first(record, "request", "request_body", "body", "kwargs")))
    request = mapping(parsed(request.get("body"))) or request
    return request if "messages" not in record and ("messages" in request or "input" in request) else record


def _response(record: JSON) -> Any:
    response = parsed(first(record, "response", "response_body", "completion"))
    if response is None and ("choices" in record or "output" in record):
        return {key: value for key, value in record.items() if key != "messages"}
    return parsed(mapping(response).get("body")) or response


def _own_id(record: JSON, fragment: Fragment) -> str | None:
    """Return a line's id if it names the conversation.

    A log gives each request of one conversation a new id. There, the calls' own random ids show what belongs together.
    """
    line_id = name_in(record, "id")
    calls = (event for event in fragment.history if isinstance(event, TraceCall))
    if not line_id or _PROVIDERS_ID.match(line_id) or any(len(call.id) >= _RANDOM_ID_CHARS for call in calls):
        return None
    return line_id
