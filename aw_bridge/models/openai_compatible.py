"""vLLM, SGLang, llama.cpp, Ollama and other OpenAI-compatible servers, called directly."""

import json
import re
import urllib.error
import urllib.request
from contextlib import suppress
from http.client import HTTPException
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import urlsplit

import anyio

from aw_bridge.models import chat
from aw_bridge.models.file_limit import allow_many_connections
from aw_bridge.models.messages import Continuation
from aw_bridge.models.model import Model, Reply, Request
from aw_bridge.models.retry import TransientError
from aw_bridge.util.errors import ModelError
from aw_bridge.util.limits import MAX_MODEL_BYTES
from aw_bridge.util.values import JSON, as_mapping, members, shorten

if TYPE_CHECKING:
    import aiohttp

_CONNECT_SECONDS = 10
_NAME_SECONDS = 3
_LENGTH_KEYS = ("max_model_len", "context_length", "context_window", "max_context_length")
_OLLAMA_NAME = re.compile(r"[^:]+:[\w.-]+")
"""Matches the names of Ollama's models, which end in a tag."""


class Endpoint(NamedTuple):
    """A server's base URL, and its API key if it needs one."""

    base_url: str
    api_key: str | None = None


class Response(NamedTuple):
    """An HTTP response, read in full."""

    status: int
    text: str
    retry_after: str | None

    @property
    def data(self) -> Any:
        """The body parsed as JSON, or the text itself if it is not JSON."""
        try:
            return json.loads(self.text)
        except (ValueError, RecursionError):
            return self.text


class OpenAICompatible(Model):
    """A client of one model on one OpenAI-compatible server."""

    def __init__(self, name: str, endpoint: Endpoint, identity: str | None = None) -> None:
        self.name = identity or name
        self.served_name = name
        self.endpoint = endpoint
        self._sender = chat.ChatSender(name, self._chat)
        self._session: aiohttp.ClientSession | None = None
        self._listed: JSON | None = None

    async def complete(self, request: Request) -> Reply:
        return await self._sender.complete(request)

    async def _chat(self, body: JSON) -> Reply:
        response = await self.send("chat/completions", body)
        if response.status != 200:
            raise self.failure(response)
        return chat.read_reply(response.data, self.endpoint.base_url)

    async def served_models(self) -> dict[str, JSON]:
        """Return the server's description of each of its models, by name."""
        response = await self.send("models")
        if response.status != 200:
            raise self.failure(response)
        try:
            return {str(model["id"]): model for model in response.data["data"]}
        except (KeyError, TypeError, AttributeError):
            where = self.endpoint.base_url
            raise ModelError(f"{where}/models is not a list of models: {shorten(response.text, 120)!r}") from None

    async def context_length(self) -> int | None:
        # If this fails, the request itself says why, and an overflow still tells us the length.
        if self._listed is None:
            with anyio.move_on_after(_CONNECT_SECONDS):
                try:
                    self._listed = _own_entry(await self.served_models(), self.served_name)
                except ModelError as error:
                    self._listed = None if isinstance(error, TransientError) else {}
        if self._listed and _OLLAMA_NAME.fullmatch(str(self._listed.get("id"))) and not _context_length(self._listed):
            with suppress(ModelError):
                self._listed = await self._loaded_in_ollama(self._listed["id"])
        return _context_length(self._listed or {})

    async def _loaded_in_ollama(self, name: str) -> JSON:
        """Have Ollama load a model, and return its description.

        Ollama fixes a model's context length when it loads it, and reports that only in its own API.
        """
        await self.send("../api/generate", {"model": name})  # with no prompt, this only loads it
        loaded = members(as_mapping((await self.send("../api/ps")).data).get("models"))
        return next((model for _, model in loaded if as_mapping(model).get("name") == name), {})

    def failure(self, response: Response) -> ModelError:
        """Return the error for a response that was not successful."""
        return chat.failure(response.status, response.text, response.retry_after, self.endpoint.base_url)

    async def send(self, path: str, body: JSON | None = None) -> Response:
        """POST `body` to a path below the base URL, or GET that path if there is no body."""
        import aiohttp  # it takes a fifth of a stdio server's start-up time, and listing tools does not need it

        self._session = self._session or new_session(proxy_for(self.endpoint.base_url))
        base_url, key = self.endpoint
        headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {key}"} if key else {})
        method, data = ("GET", None) if body is None else ("POST", _encoded(body))
        try:
            async with self._session.request(method, f"{base_url}/{path}", data=data, headers=headers) as response:
                content = bytearray()
                async for part in response.content.iter_any():
                    content += part
                    if len(content) > MAX_MODEL_BYTES:
                        raise TransientError(f"{base_url} answered with more than {MAX_MODEL_BYTES >> 20} MiB")
                text = content.decode(errors="replace")
        except (aiohttp.ClientError, TimeoutError) as error:
            raise TransientError(f"the model server at {base_url} is unreachable: {unreachable_cause(error)}") from None
        if key and response.status != 200:
            text = text.replace(key, "[key]")  # some servers quote the key that they refuse
        return Response(response.status, text, response.headers.get("Retry-After"))

    async def aclose(self) -> None:
        if self._session is not None:
            await self._session.close()
            self._session = None


def _encoded(body: JSON) -> bytes:
    if not isinstance(messages := body.get("messages"), Continuation):
        return json.dumps(body).encode()
    rest = json.dumps({name: value for name, value in body.items() if name != "messages"})
    return messages.as_json(b'{"messages": ', f", {rest[1:]}".encode())


def _own_entry(served: dict[str, JSON], name: str) -> JSON:
    """Return the named model's entry, or else the server's only entry, since llama.cpp answers to any name."""
    only = next(iter(served.values())) if len(served) == 1 else {}
    return served.get(name) or served.get(f"{name}:latest") or only


def _context_length(model: JSON) -> int | None:
    lengths = (*map(model.get, _LENGTH_KEYS), as_mapping(model.get("meta")).get("n_ctx"))
    return next((length for length in lengths if type(length) is int and length > 0), None)


def only_model(endpoint: Endpoint) -> str | None:
    """Return the name of the server's model, if the server answers quickly and has just one."""
    request, proxy = urllib.request.Request(f"{endpoint.base_url}/models"), proxy_for(endpoint.base_url)
    if endpoint.api_key:
        request.add_unredirected_header("Authorization", f"Bearer {endpoint.api_key}")
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({request.type: proxy} if proxy else {}))
    try:
        with opener.open(request, timeout=_NAME_SECONDS) as response:
            [model] = json.loads(response.read(MAX_MODEL_BYTES))["data"]
        return str(model["id"])
    except urllib.error.HTTPError as error:
        error.close()
    except (OSError, HTTPException, ValueError, LookupError, TypeError):
        pass  # the first call says what is wrong
    return None


def new_session(proxy: str | None = None) -> "aiohttp.ClientSession":
    """Create an HTTP session with no cookies and no limit on connections."""
    import aiohttp

    allow_many_connections()
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=4),  # uvicorn hangs up after 5 s
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT_SECONDS),
        cookie_jar=aiohttp.DummyCookieJar(),
        proxy=proxy,
    )


def unreachable_cause(error: Exception) -> str:
    """Return a short reason for a connection error."""
    return getattr(getattr(error, "os_error", None), "strerror", None) or str(error) or type(error).__name__


def proxy_for(url: str) -> str | None:
    """Return the system's HTTP proxy for a URL, or None. Loopback addresses never use one."""
    parts = urlsplit(url)
    host = parts.hostname or "localhost"
    if host in ("localhost", "::1") or host.startswith("127.") or urllib.request.proxy_bypass(host):
        return None
    return urllib.request.getproxies().get(parts.scheme)
