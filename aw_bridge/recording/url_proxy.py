"""Recording a real server that is at a URL."""

import asyncio
import sys
import threading
from contextlib import suppress
from typing import Any

import anyio
from mcp.shared import inbound
from mcp.shared.message import ClientMessageMetadata, SessionMessage
from mcp_types import PROTOCOL_VERSION_META_KEY, jsonrpc_message_adapter

from aw_bridge.mcp_config.entries import Launch
from aw_bridge.mcp_config.listing import explain, transport
from aw_bridge.recording.process_proxy import lines, send
from aw_bridge.recording.tap import Tap
from aw_bridge.util.errors import InputError, first_cause
from aw_bridge.util.secrets.masker import Masker
from aw_bridge.util.values import JSON, as_mapping

_DRAIN_SECONDS = 2.0


class UrlProxy:
    """Acts as a stdio server, and relays all its messages to one session of a real server at a URL."""

    def __init__(self, tap: Tap, client_fd: int) -> None:
        self._tap = tap
        self._client_fd = client_fd
        self._requests: asyncio.Queue[bytes] = asyncio.Queue()
        self._unanswered: list[bytes] | None = []
        """The client's lines until the server first answers, and then None.

        They are resent if the transport was wrong.
        """

    async def relay(self, name: str, launch: Launch, masker: Masker) -> None:
        """Relay until the client closes its input. If the transport is a guess and fails, try the other one."""
        threading.Thread(target=self._read, args=(asyncio.get_running_loop(),), daemon=True).start()
        how = ""
        try:
            for attempt in (launch, launch.second_guess) if launch.is_guess else (launch,):
                try:
                    return await self._session(attempt)
                except Exception as error:
                    how = how or f"failed: {explain(first_cause(error), launch, 0)}"
                    if self._unanswered is None:
                        break
            raise InputError(f"The real server {name!r} {masker.message(how)}.")
        finally:
            self._tap.close(how or "was no longer connected")

    def _read(self, loop: asyncio.AbstractEventLoop) -> None:
        with suppress(RuntimeError):  # the loop has ended
            for line in lines(sys.stdin.fileno()):
                loop.call_soon_threadsafe(self._requests.put_nowait, line)
            loop.call_soon_threadsafe(self._requests.put_nowait, b"")

    async def _session(self, launch: Launch) -> None:
        async with transport(launch, sys.stderr.buffer) as (incoming, outgoing), anyio.create_task_group() as tasks:
            tasks.start_soon(self._pass_requests, outgoing, tasks.cancel_scope)
            async for reply in incoming:
                if isinstance(reply, SessionMessage):
                    self._unanswered = None
                    line = reply.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n"
                    await anyio.to_thread.run_sync(self._pass_reply, line)
            raise ConnectionError("it closed the connection")

    def _pass_reply(self, line: bytes) -> None:
        self._tap.from_server(line)
        send(self._client_fd, line)

    async def _pass_requests(self, outgoing: Any, session: anyio.CancelScope) -> None:
        resend = list(self._unanswered or ())
        while line := resend.pop(0) if resend else await self._next_request():
            try:
                message = jsonrpc_message_adapter.validate_json(line, by_name=False)
            except ValueError:
                continue  # a stdio server passes over such a line too
            headers = self._headers(message.model_dump(by_alias=True))
            await outgoing.send(SessionMessage(message, ClientMessageMetadata(headers=headers)))
        with anyio.move_on_after(_DRAIN_SECONDS):
            while self._tap.is_waiting:  # noqa: ASYNC110
                await anyio.sleep(0.02)
        session.cancel()

    async def _next_request(self) -> bytes:
        line = await self._requests.get()
        self._tap.from_client(line)
        if self._unanswered is not None:
            self._unanswered.append(line)
        return line

    def _headers(self, message: JSON) -> dict[str, str]:
        """Return the headers that an HTTP client would have sent with this message."""
        method, params = message.get("method"), as_mapping(message.get("params"))
        if not isinstance(version := as_mapping(params.get("_meta")).get(PROTOCOL_VERSION_META_KEY), str):
            agreed = self._tap.version if method != "initialize" else None
            return {inbound.MCP_PROTOCOL_VERSION_HEADER: agreed} if agreed else {}
        headers = {inbound.MCP_PROTOCOL_VERSION_HEADER: version, inbound.MCP_METHOD_HEADER: str(method)}
        if isinstance(name := params.get(inbound.NAME_BEARING_METHODS.get(str(method), "")), str):
            headers[inbound.MCP_NAME_HEADER] = inbound.encode_header_value(name)
            if method == "tools/call":
                mirrored = inbound.x_mcp_header_map(as_mapping(self._tap.tools.get(name)).get("inputSchema"))
                headers |= inbound.mcp_param_headers(mirrored, as_mapping(params.get("arguments")))
        return headers
