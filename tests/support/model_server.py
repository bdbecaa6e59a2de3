"""A scripted OpenAI-compatible server on loopback."""

import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.worlds import tagged

MODEL = "test-model"


@dataclass
class Raw:
    """A response as it is. With status 0, the connection is dropped."""

    status: int
    body: object = ""
    headers: dict = field(default_factory=dict)


def completion(content, finish_reason="stop", **message):
    choice = {
        "index": 0,
        "message": {"role": "assistant", "content": content, **message},
        "finish_reason": finish_reason,
    }
    return Raw(200, {"id": "1", "object": "chat.completion", "created": 1, "model": MODEL, "choices": [choice]})


def recite(body):
    """Answers with every `id` argument in the transcript, so that a client can see what the model was told."""
    turns = "".join(message["content"] for message in body["messages"] if message["role"] == "user")
    return tagged("seen " + " ".join(re.findall(r'"id": "(\w+)"', turns)))


class ModelServer:
    def __init__(self):
        self.script = []
        self.requests = []
        self.keys = []
        self.models = Raw(200, {"data": [{"id": MODEL, "max_model_len": 65536}]})
        self.asked = threading.Event()
        self.released = threading.Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), self._handler())
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        self.flags = ["--model", MODEL, "--base-url", self.url]
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def stall(self, body):
        """A script item that answers only once `released` is set."""
        self.released.wait(120)
        return recite(body)

    def close(self):
        self.released.set()
        self._server.shutdown()
        self._server.server_close()

    def _answer(self, body, key):
        self.requests.append(body)
        self.keys.append(key)
        item = self.script.pop(0) if self.script else recite
        self.asked.set()
        item = item(body) if callable(item) else item
        return completion(item) if isinstance(item, str) else item

    def _handler(self):
        owner = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                self._send(owner.models if self.path == "/v1/models" else Raw(404))

            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["content-length"])))
                known = self.path == "/v1/chat/completions"
                self._send(owner._answer(body, self.headers["authorization"]) if known else Raw(404))

            def _send(self, raw):
                if not raw.status:
                    return
                data = (raw.body if isinstance(raw.body, str) else json.dumps(raw.body)).encode()
                headers = {"content-type": "application/json", "content-length": len(data), **raw.headers}
                try:
                    self.send_response(raw.status)
                    for name, value in headers.items():
                        self.send_header(name, value)
                    self.end_headers()
                    self.wfile.write(data)
                except OSError:
                    pass  # the client left

            def log_message(self, *arguments):
                pass

        return Handler
