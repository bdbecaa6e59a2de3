"""An agent that is a web service, under `--url`."""

import json
import socket
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field

import aiohttp
import anyio
import psutil
from yarl import URL

from aw_bridge.runner.agents.resident.body import filled, read_body
from aw_bridge.runner.agents.resident.interface import Channel, Reply, Resident, TurnFailedError
from aw_bridge.runner.agents.resident.replies import reply_in, reply_in_stream, server_sent_events
from aw_bridge.util.errors import InputError
from aw_bridge.util.secrets.masker import Masker
from aw_bridge.util.secrets.variables import header_parts
from aw_bridge.util.values import JSON, shorten
from aw_bridge_servers.agent.process import WHOLE_BYTES

_PORT = "{port}"
_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_EXAMPLE = "--url 'http://127.0.0.1:{port}/chat' -- uvicorn app:app --port {port}"
_WRONG_REQUEST = (*range(300, 400), 401, 403, 404, 405, 415, 422)
"""The statuses which, before any turn has succeeded, say that the flags don't fit the service."""
_POLL_SECONDS, _WRONG_PORT_SECONDS = 0.05, 10
_ports_in_use: set[int] = set()
"""The ports that were chosen for services which may not be listening yet."""


@dataclass(frozen=True)
class Service(Resident):
    """The values of `--url`, `--body`, `--reply` and `--header`."""

    url: str
    body: str | None = None
    reply: str | None = None
    headers: tuple[tuple[str, str], ...] = field(default=(), repr=False)  # they may hold keys

    @property
    def most_processes(self) -> int | None:
        return None if _PORT in self.url else 1

    @property
    def failed_start(self) -> str:
        return f"The service never listened at {self.url}."

    @property
    def template(self) -> object:
        if self.body is not None:
            return read_body(self.body)
        if self.url.rstrip("/").endswith("/chat/completions"):
            return {"model": "agent", "messages": "{messages}"}
        raise InputError("""--url needs --body, the JSON to post, as in --body '{"message": "{message}"}'.""")

    def address(self, port: int, episode: str = "episode") -> URL:
        try:
            url = URL(self.url.replace(_PORT, str(port)).replace("{episode}", episode))
        except ValueError as error:
            raise InputError(f"--url is not a URL: {error}. Write it as in {_EXAMPLE}") from None
        if url.scheme != "http" or url.host not in _LOOPBACK:
            raise InputError(
                f"--url must be plain HTTP on this machine. A service elsewhere has no hook, and would use its real "
                f"tools. Have aw-bridge start it, as in {_EXAMPLE}"
            )
        return url

    def check(self) -> None:
        url, _ = self.address(1), self.template
        if _PORT not in self.url and _is_listened_at(url):
            raise InputError(
                f"Something already listens at {url.origin()}. It has no hook and would use its real tools, so nothing "
                f"was sent to it. Have aw-bridge start the service on a port of its own, as in {_EXAMPLE}"
            )

    @asynccontextmanager
    async def open(self, words: Sequence[str]) -> AsyncIterator[Channel]:
        self.check()
        port = next(port for port in _free_ports() if port not in _ports_in_use)
        _ports_in_use.add(port)
        try:
            # A connection is not kept, since the service might close it just as a turn is sent.
            connector, cookies = aiohttp.TCPConnector(force_close=True), aiohttp.CookieJar(unsafe=True)
            timeout = aiohttp.ClientTimeout()
            async with aiohttp.ClientSession(connector=connector, cookie_jar=cookies, timeout=timeout) as client:
                yield _ServiceChannel(self, words, self.address(port).port or port, client)
        finally:
            _ports_in_use.discard(port)


class _ServiceChannel(Channel):
    may_work_after_replying = True

    def __init__(self, service: Service, words: Sequence[str], port: int, client: aiohttp.ClientSession) -> None:
        self.command, self.variables = [word.replace(_PORT, str(port)) for word in words], {"PORT": str(port)}
        self._service, self._template, self._port, self._client = service, service.template, port, client
        self.credentials = header_parts(service.headers)
        self._has_replied = False

    async def wait_until_ready(self, processes: Callable[[], list[psutil.Process]] | None) -> None:
        url, seconds_on_another = self._service.address(self._port), 0.0
        while True:
            is_up = _is_listened_at(url)
            ports = _listening_ports(processes()) if processes else {self._port} if is_up else set()
            if is_up and self._port in ports:
                return
            if is_up:
                raise InputError(
                    f"A process that the service's command did not start listens at {url.origin()}. It has no hook "
                    "and would use its real tools, so nothing was sent to it."
                )
            if ports and (seconds_on_another := seconds_on_another + _POLL_SECONDS) > _WRONG_PORT_SECONDS:
                raise InputError(
                    f"The service listens on port {min(ports)}, and not at {url.origin()}. Pass it {_PORT} in its "
                    "command, or have it read the variable PORT."
                )
            await anyio.sleep(_POLL_SECONDS)

    async def send(self, episode: str, messages: Sequence[JSON]) -> Reply:
        if len(messages) == 1:
            self._client.cookie_jar.clear()
        url, body = self._service.address(self._port, episode), filled(self._template, episode, messages)
        headers = [(name, value.replace("{episode}", episode)) for name, value in self._service.headers]
        try:
            async with self._client.post(url, json=body, headers=headers, allow_redirects=False) as response:
                text = await _text_of(response)
        except aiohttp.ClientError:
            raise TurnFailedError("it closed the connection before its reply was complete") from None
        if response.status >= 300:
            raise self._error_for(url, response.status, text)
        self._has_replied = True
        return Reply(self._words(response.content_type, text))

    def _error_for(self, url: URL, status: int, text: str) -> InputError | TurnFailedError:
        masker = Masker()
        masker.add_headers(self._service.headers)
        text = masker.message(text)  # it may quote the request
        if status not in _WRONG_REQUEST or self._has_replied:
            return TurnFailedError(f"it answered with HTTP {status}: {shorten(text, 300)}")
        advice = "It needs the right key in --header." if status in (401, 403) else "Check --url and --body."
        return InputError(f"The service answered {url.path} with HTTP {status}: {shorten(text, 500)}\n{advice}")

    def _words(self, content_type: str, text: str) -> str:
        path = self._service.reply
        if content_type == "text/event-stream":
            return reply_in_stream(server_sent_events(text), path)
        if "json" not in content_type:
            return text
        if not any(mark in content_type for mark in ("ndjson", "jsonl")):
            with suppress(ValueError):
                return reply_in(json.loads(text), path)
        return reply_in_stream((("", line) for line in text.split("\n") if line.strip()), path)


async def _text_of(response: aiohttp.ClientResponse) -> str:
    body = bytearray()
    async for chunk in response.content.iter_any():
        body += chunk
        if len(body) > WHOLE_BYTES:
            raise TurnFailedError(f"its reply is longer than {WHOLE_BYTES >> 20} MiB")
    return body.decode(response.charset or "utf-8", errors="replace")


def _free_ports() -> Iterator[int]:
    while True:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        yield port


def _is_listened_at(url: URL) -> bool:
    """Whether a connection is accepted. Nothing is sent on it."""
    with suppress(OSError), socket.create_connection((url.host, url.port or 80), timeout=1):
        return True
    return False


def _listening_ports(processes: Sequence[psutil.Process]) -> set[int]:
    ports = set()
    for process in processes:
        with suppress(psutil.Error):
            ports |= {each.laddr.port for each in process.net_connections("tcp") if each.status == psutil.CONN_LISTEN}
    return ports
