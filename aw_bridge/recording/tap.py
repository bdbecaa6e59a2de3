"""Watching the messages between a client and a real server. No message is changed, and none causes an error."""

import json
import logging
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

from aw_bridge.engine.log.steps import GET_PROMPT, READ_RESOURCE
from aw_bridge.mcp_config.server_lists import about_server
from aw_bridge.recording import replies
from aw_bridge.recording.recorder import Recorder
from aw_bridge.util.values import JSON, as_mapping, clean, to_json

logger = logging.getLogger(__name__)
_CALLS = ("tools/call", READ_RESOURCE, GET_PROMPT)
_UNFINISHED = ("input_required", "task")


class _Request(NamedTuple):
    method: str
    params: JSON
    started: float

    @property
    def call(self) -> tuple[str, Any]:
        """The step's tool and arguments."""
        arguments = self.params.get("arguments")
        if self.method == READ_RESOURCE:
            return self.method, {"uri": self.params.get("uri")}
        if self.method == GET_PROMPT:
            return self.method, {"name": self.params.get("name"), "arguments": arguments or {}}
        return str(self.params.get("name")), {} if arguments is None else arguments


class Tap:
    """Matches a client's requests with a real server's replies, and hands each completed call to the recorder."""

    def __init__(self, recorder: Recorder) -> None:
        self.tools: dict[str, JSON] = {}
        self.version: str | None = None
        """The protocol revision that a handshake agreed on."""
        self._recorder = recorder
        self._about: JSON = {}
        self._pending: dict[str, _Request] = {}

    @property
    def is_waiting(self) -> bool:
        """Whether any request is still unanswered."""
        return bool(self._pending)

    def from_client(self, line: bytes) -> None:
        """Note the requests and cancellations in a line that the client sent."""
        for message in _messages(line):
            params = as_mapping(message.get("params"))
            if message.get("method") == "notifications/cancelled":
                self._pending.pop(to_json(params.get("requestId")), None)
            elif "id" in message and isinstance(message.get("method"), str):
                self._pending[to_json(message["id"])] = _Request(message["method"], params, time.time())

    def from_server(self, line: bytes) -> None:
        """Handle the replies in a line that the server sent."""
        for message in _messages(line):
            if "method" not in message and (request := self._pending.pop(to_json(message.get("id")), None)):
                self._handle_reply(request, message)

    def close(self, how: str) -> None:
        """Close the recorder. `how` says how the connection ended.

        A call that got no result does not become a step, but the episode names it.
        """
        for request in list(self._pending.values()):
            if request.method in _CALLS:
                self._recorder.unanswered(*request.call, how)
        self._recorder.close()

    def _handle_reply(self, request: _Request, message: JSON) -> None:
        result = as_mapping(message.get("result"))
        if request.method in ("initialize", "server/discover") and result:
            info = result.get("serverInfo") or as_mapping(result.get("_meta")).get("io.modelcontextprotocol/serverInfo")
            self.version = result.get("protocolVersion")
            self._about = about_server(
                as_mapping(info), as_mapping(result.get("capabilities")), result.get("instructions")
            )
        elif request.method == "tools/list" and isinstance(result.get("tools"), list):
            self.tools = self.tools | {str(as_mapping(tool).get("name")): tool for tool in result["tools"]}
        elif request.method in _CALLS and result.get("resultType") not in _UNFINISHED and "task" not in result:
            tool, arguments = request.call
            failed = message.get("error") is not None
            draft = replies.of_error(as_mapping(message["error"])) if failed else replies.of_result(tool, result)
            self._recorder.add(tool, arguments, draft, request.started, self._about | {"tools": self.tools})


def _messages(line: bytes) -> Iterator[JSON]:
    try:
        value = json.loads(line.decode(errors="replace"), parse_constant=str)
    except (ValueError, RecursionError):
        return  # some servers print other things too
    try:
        yield from map(as_mapping, clean(value if isinstance(value, list) else [value]))
    except ValueError as error:
        logger.warning("A message was passed on but not recorded: %s.", error)
