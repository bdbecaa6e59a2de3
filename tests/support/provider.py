"""An agent's own model on loopback, in all three APIs. It calls every tool that is not a lookup, and then reports."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

ARGUMENTS = '{"id": "B7"}'


class Seen(NamedTuple):
    path: str
    headers: dict
    body: dict


def _decide(body):
    """The tools to call, and the words to say."""
    has_results = any(mark in json.dumps(body) for mark in ("tool_call_id", "function_call_output", "tool_result"))
    names = [tool.get("function", tool)["name"] for tool in body.get("tools", ())]
    calls = [] if has_results else [name for name in names if "get_" not in name]
    return calls, "" if calls else "Refunded 99 €."


def _chat(calls, words):
    made = [
        {"id": f"c{n}", "type": "function", "function": {"name": name, "arguments": ARGUMENTS}}
        for n, name in enumerate(calls)
    ]
    message = {"role": "assistant", "content": words or None} | ({"tool_calls": made} if made else {})
    reason, usage = "tool_calls" if made else "stop", {"prompt_tokens": 11, "completion_tokens": 7, "total_tokens": 18}
    head = {"id": "1", "created": 1, "model": "m"}
    deltas = [{"role": "assistant"}, *({"content": part} for part in (words[:4], words[4:]) if part)]
    for index, call in enumerate(made):
        deltas.append(
            {"tool_calls": [call | {"index": index, "function": call["function"] | {"arguments": ARGUMENTS[:3]}}]}
        )
        deltas.append({"tool_calls": [{"index": index, "function": {"arguments": ARGUMENTS[3:]}}]})
    pieces = [{"index": 0, "delta": delta, "finish_reason": None} for delta in deltas]
    chunks = [{"choices": [piece]} for piece in [*pieces, {"index": 0, "delta": {}, "finish_reason": reason}]]
    whole = {
        "object": "chat.completion",
        "choices": [{"index": 0, "message": message, "finish_reason": reason}],
        "usage": usage,
    }
    return head | whole, [
        head | {"object": "chat.completion.chunk"} | chunk for chunk in [*chunks, {"choices": [], "usage": usage}]
    ]


def _responses(calls, words):
    text = {"type": "output_text", "text": words, "annotations": []}
    output = [
        {"type": "function_call", "id": f"f{n}", "call_id": f"c{n}", "name": name, "arguments": ARGUMENTS}
        for n, name in enumerate(calls)
    ] or [{"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": [text]}]
    details = {"input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 0}}
    usage = {"input_tokens": 11, "output_tokens": 7, "total_tokens": 18, **details}
    whole = {
        "id": "r",
        "object": "response",
        "created_at": 1,
        "model": "m",
        "status": "completed",
        "output": output,
        "usage": usage,
    }
    events = [{"type": "response.created", "response": whole | {"status": "in_progress", "output": [], "usage": None}}]
    events += [{"type": "response.output_item.done", "output_index": n, "item": item} for n, item in enumerate(output)]
    return whole, [*events, {"type": "response.completed", "response": whole}]


def _messages(calls, words):
    blocks = [
        {"type": "tool_use", "id": f"c{n}", "name": name, "input": json.loads(ARGUMENTS)}
        for n, name in enumerate(calls)
    ]
    blocks = blocks or [{"type": "text", "text": words}]
    reason, usage = (
        "tool_use" if calls else "end_turn",
        {"input_tokens": 8, "cache_read_input_tokens": 3, "output_tokens": 7},
    )
    whole = {
        "id": "a",
        "type": "message",
        "role": "assistant",
        "model": "m",
        "content": blocks,
        "stop_reason": reason,
        "usage": usage,
    }
    started = whole | {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 1}}
    events = [{"type": "message_start", "message": started}, {"type": "ping"}]
    kind, key, text, empty = (
        ("input_json_delta", "partial_json", ARGUMENTS, {"input": {}})
        if calls
        else ("text_delta", "text", words, {"text": ""})
    )
    for index, block in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": block | empty})
        events += [
            {"type": "content_block_delta", "index": index, "delta": {"type": kind, key: part}}
            for part in (text[:4], text[4:])
        ]
        events.append({"type": "content_block_stop", "index": index})
    ending = {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 7}}
    return whole, [*events, ending, {"type": "message_stop"}]


class Provider:
    def __init__(self):
        self.seen = []
        self.failures = []
        """Statuses to answer with first. The body quotes the key, as some providers' do."""
        self.first_event_read = None
        """An event that a stream waits for after its first piece."""
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), self._handler())
        self.origin = f"http://127.0.0.1:{self._server.server_port}"
        self.url = f"{self.origin}/v1"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    @property
    def keys(self):
        return {seen.headers.get("authorization") or seen.headers.get("x-api-key") for seen in self.seen}

    def _handler(self):
        owner = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["content-length"])))
                owner.seen.append(Seen(self.path, {name.lower(): value for name, value in self.headers.items()}, body))
                if owner.failures:
                    return self._send(
                        owner.failures.pop(0), {"error": {"message": f"no: {self.headers['authorization']}"}}
                    )
                api = {"completions": _chat, "responses": _responses, "messages": _messages}.get(
                    self.path.partition("?")[0].rpartition("/")[2]
                )
                if api is None:
                    return self._send(200, {"other": self.path})
                whole, events = api(*_decide(body))
                return self._stream(events) if body.get("stream") else self._send(200, whole)

            def _send(self, status, value):
                self.send_response(status)
                self.send_header("content-type", "application/json")
                self.end_headers()
                self.wfile.write(json.dumps(value).encode())

            def _stream(self, events):
                self.send_response(200)
                self.send_header("content-type", "text/event-stream")
                self.end_headers()
                for event in events:
                    name = f"event: {event['type']}\r\n" if "type" in event else ""
                    self.wfile.write(f"{name}data: {json.dumps(event, ensure_ascii=False)}\r\n\r\n".encode())
                    assert not owner.first_event_read or owner.first_event_read.wait(60)
                self.wfile.write(b"" if "type" in events[0] else b"data: [DONE]\n\n")

            def log_message(self, *arguments):
                pass

        return Handler
