"""Gemini on loopback. It calls every tool that is not a lookup, and then reports."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.provider import Seen

KEY = "AIza-very-secret-1"
WORDS = "Refunded 99 €."
USAGE = {"promptTokenCount": 11, "candidatesTokenCount": 5, "thoughtsTokenCount": 2, "totalTokenCount": 18}
ABOUT = {"usageMetadata": USAGE, "modelVersion": "gemini-test", "responseId": "r"}
WRONG_KEY = {"code": 400, "message": f"{KEY} is not valid.", "details": [{"reason": "API_KEY_INVALID"}]}
OVERLOADED = {"code": 503, "message": "The model is overloaded.", "status": "UNAVAILABLE"}


def _reply(parts, **ending):
    return {"candidates": [{"content": {"role": "model", "parts": parts}, "index": 0} | ending]}


def _answers(body):
    """The whole reply, and the chunks of its stream."""
    declared = [each["name"] for tool in body.get("tools", ()) for each in tool.get("functionDeclarations", ())]
    names = [name for name in [*declared, body.get("cachedContent")] if name and "get_" not in name]
    if names and "functionResponse" not in json.dumps(body):
        calls = [{"functionCall": {"name": name, "args": {"id": "B7"}}, "thoughtSignature": "c2ln"} for name in names]
        parts, pieces = [{"text": "Let me see."}, *calls], [{"text": "Let me"}, {"text": " see."}, *calls]
    else:
        parts, pieces = [{"text": WORDS}], [{"text": WORDS[:4]}, {"text": WORDS[4:]}]
    chunks = [*(_reply([piece]) for piece in pieces[:-1]), _reply(pieces[-1:], finishReason="STOP") | ABOUT]
    return _reply(parts, finishReason="STOP") | ABOUT, chunks


class Gemini(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.seen = []
        self.failures = []
        """Errors to answer with first. A stream gets one after its first chunk."""
        self.origin = f"http://127.0.0.1:{self.server_port}"
        self.model_url = f"{self.origin}/v1beta/models/gemini-test"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.seen.append(Seen(self.path, {name.lower(): value for name, value in self.headers.items()}, body))
        whole, chunks = _answers(body)
        error = {"error": self.server.failures.pop(0)} if self.server.failures else None
        if ":streamGenerateContent" not in self.path:
            self._send(error["error"]["code"] if error else 200, "application/json", json.dumps(error or whole))
        elif "alt=sse" in self.path:
            events = [f"data: {json.dumps(chunk)}\r\n\r\n" for chunk in chunks]
            self._send(200, "text/event-stream", events[0] + json.dumps(error, indent=2) if error else "".join(events))
        else:
            self._send(200, "application/json", json.dumps([chunks[0], error] if error else chunks, indent=2))

    def _send(self, status, kind, text):
        self.send_response(status)
        self.send_header("content-type", kind)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *arguments):
        pass
