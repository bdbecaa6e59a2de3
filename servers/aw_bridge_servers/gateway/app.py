"""The path of one request through the gateway.

The reply's bytes reach the agent as they come, unless its tokens are wanted or it may call a real tool.
"""

import json
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import AbstractContextManager, asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import anyio
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.types import Message, Receive, Scope, Send

from aw_bridge.engine.log.model_calls import ModelCall, Tokens
from aw_bridge.models.chat import error_message
from aw_bridge.util.values import JSON, as_mapping, clean, shorten
from aw_bridge_servers.gateway import apis, capture, streams, translation
from aw_bridge_servers.gateway.offered import AgentTool, called_names, offered_tools
from aw_bridge_servers.gateway.routes import NOWHERE, POLICY_API_KEY, Destination, Routes
from aw_bridge_servers.gateway.upstream import BrokenError, Upstream

_NOT_PASSED = {
    *("host", "connection", "keep-alive", "transfer-encoding", "te", "upgrade", "expect", "proxy-authorization"),
    *("content-length", "accept-encoding"),
}
_NOT_RETURNED = {*_NOT_PASSED, "content-encoding", "date", "server"}
_DID_NOT_WAIT = "the agent did not wait for the reply"
_WITHHELD = f"The agent's key was meant for another host, so it was kept back. Set {POLICY_API_KEY}."


class GatewayCaller(ABC):
    """The gateway's view of one agent, which it asks about and tells of that agent's model calls."""

    @abstractmethod
    def note_credentials(self, named: Iterable[tuple[str, str]]) -> None:
        """Take note of a request's headers and query parameters, which include keys that must never be stored."""

    @abstractmethod
    def refuses(self, request: JSON) -> str | None:
        """Return why this model call must not be made, or None."""

    def may_be_real(self, tool: AgentTool) -> bool:
        """Whether a reply that calls this tool has to pass `refuses_calls` before the agent gets it."""
        return False

    async def refuses_calls(self, tools: Sequence[AgentTool]) -> str | None:
        """Return why the agent must not get a reply that calls these tools, or None."""
        return None

    def sampling(self, request: JSON) -> JSON:
        """Return the request with the sampling settings that a trainer wants in place of the agent's."""
        return request

    def recorded(self, api: str, request: JSON) -> ModelCall | None:
        """Return an earlier call whose reply is to be given again instead of asking a provider, or None."""
        return None

    def needs_provider(self, path: str) -> None:
        """Take note that a replayed agent requested something other than a model call, which is never recorded."""
        return

    @abstractmethod
    def asking_model(self) -> AbstractContextManager[int]:
        """Return a context that lasts until the call is recorded, and that yields the number of steps so far."""

    def record(self, call: ModelCall, *, is_outage: bool) -> None:
        """Record a finished call. An outage is the provider's failure, which says nothing about the agent."""
        return


@dataclass
class _Exchange:
    """The part of a response that has come back so far."""

    status: int | None = None
    is_stream: bool = False
    body: bytearray = field(default_factory=bytearray)
    is_whole: bool = False
    broken: str | None = None
    tokens: Tokens | None = None


class _HeldResponse:
    """Stands in for ASGI's `send`, and holds a response back until it is released."""

    def __init__(self) -> None:
        self._messages: list[Message] = []

    async def __call__(self, message: Message) -> None:
        self._messages.append(message)

    async def release(self, send: Send) -> None:
        for message in self._messages:
            await send(message)


class Gateway:
    """The proxy that forwards agents' model calls to their providers, and records them."""

    def __init__(self, routes: Routes, upstream: Upstream | None = None) -> None:
        self.routes = routes
        self.upstream = upstream or Upstream()
        self._sources = capture.TokenSources(routes, self.upstream)

    async def aclose(self) -> None:
        await self.upstream.aclose()

    async def handle(
        self, caller: GatewayCaller, route: str, rest: str, scope: Scope, receive: Receive, send: Send
    ) -> None:
        """Serve one request of an agent. `route` and `rest` are the parts of its path after the agent's token."""
        request = Request(scope, receive)
        headers = {name: value for name, value in request.headers.items() if name not in _NOT_PASSED}
        if (to := self.routes.destination(route, rest, request.url.query, headers)) is None:
            return await _error(404, "there is no model provider at this address")(scope, receive, send)
        caller.note_credentials([*headers.items(), *to.headers.items(), *to.url.query.items()])
        try:
            body = await request.body()
        except ClientDisconnect:
            return None
        api = apis.api_at(to.url.path) if request.method == "POST" else None
        if api is None:
            if self.routes.url == NOWHERE:
                caller.needs_provider(rest)
                return await _error(400, "a replay has no reply to this")(scope, receive, send)
            async with _until_disconnect(request):
                await self._forward(request, to, body, _Exchange(), send)
            return None
        payload = as_mapping(_parsed(body))
        guarded = [tool for tool in offered_tools(payload) if caller.may_be_real(tool)]
        if earlier := caller.recorded(api.name, payload):
            with caller.asking_model() as steps:
                caller.record(earlier.model_copy(update={"after_step": steps, "request": payload}), is_outage=False)
            response = await _refusal(caller, guarded, earlier.response) or _replayed(api, earlier, payload)
            return await response(scope, receive, send)
        if refusal := caller.refuses(payload):
            return await _error(400, refusal)(scope, receive, send)
        sent = payload | ({"model": self.routes.model} if self.routes.model else {})
        body = json.dumps(sent).encode() if payload and self.routes.model else body
        exchange, started, held = _Exchange(), time.time(), _HeldResponse()
        out = held if guarded else send
        with caller.asking_model() as steps:
            try:
                async with _until_disconnect(request):
                    is_wanted = payload and await self._sources.wants_tokens(api, to)
                    if not (is_wanted and await self._capture(caller, request, api, to, sent, exchange, out)):
                        exchange = _Exchange()
                        await self._forward(request, to, body, exchange, out)
                if guarded and (refused := await _refusal(caller, guarded, _outcome(api, to, exchange)["response"])):
                    return await refused(scope, receive, send)
                return await held.release(send)
            finally:
                fields = _outcome(api, to, exchange)
                timing: JSON = {"started": round(started, 3), "seconds": round(time.time() - started, 3)}
                url = str(to.url.with_user(None).with_query(None))
                call = ModelCall(after_step=steps, api=api.name, url=url, request=payload, **fields | timing)
                caller.record(call, is_outage=met_outage(call))

    async def _capture(
        self,
        caller: GatewayCaller,
        request: Request,
        api: apis.Api,
        to: Destination,
        sent: JSON,
        exchange: _Exchange,
        send: Send,
    ) -> bool:
        """Make the call as one unstreamed chat completion that asks for token ids, and reply in the agent's own API.

        Servers lose the ids in streams and in other APIs. Returns False if the server refuses to give ids, in which
        case the call is still to be made.
        """
        held = _HeldResponse()
        try:
            chat = translation.chat_request(api.name, sent, strict=True)
        except translation.UntranslatableError as error:
            refusal = _error(400, str(error))
            exchange.status, exchange.body, exchange.is_whole = 400, bytearray(refusal.body), True
            await refusal(request.scope, request.receive, send)
            return True
        body = json.dumps(capture.asking_for_tokens(caller.sampling(chat))).encode()
        await self._forward(request, capture.chat_destination(to, api), body, exchange, held)
        if self._sources.refused_tokens(to, api, exchange.status, exchange.body.decode(errors="replace")):
            return False
        reply = as_mapping(_parsed(bytes(exchange.body))) if exchange.is_whole and exchange.status == 200 else {}
        if not apis.objects(reply.get("choices")):
            await held.release(send)
            return True
        exchange.tokens, reply = capture.taken_out(reply, sent)
        if chat.get("n") in (None, 1):
            self._sources.note(to, api, gave_tokens=exchange.tokens is not None)
        reply = translation.reply_in(api.name, reply)
        exchange.body = bytearray(json.dumps(reply).encode())
        await _reply_response(api, reply, sent)(request.scope, request.receive, send)
        return True

    async def _forward(self, request: Request, to: Destination, body: bytes, exchange: _Exchange, send: Send) -> None:
        try:
            await self._copy(request.method, to, body, exchange, send)
        except BrokenError as error:
            exchange.broken = str(error)
            if exchange.status is None:
                message = f"{to.url.origin()} is unreachable: {exchange.broken}"
                await _error(502, message)(request.scope, request.receive, send)
            # Otherwise the response is left unfinished, and so the agent's connection breaks as ours did.

    async def _copy(self, method: str, to: Destination, body: bytes, exchange: _Exchange, send: Send) -> None:
        async with self.upstream.request(method, to, body) as incoming:
            exchange.status = incoming.status
            exchange.is_stream = dict(incoming.headers).get(b"content-type", b"").startswith(b"text/event-stream")
            headers = [(name, value) for name, value in incoming.headers if name.decode() not in _NOT_RETURNED]
            await send({"type": "http.response.start", "status": incoming.status, "headers": headers})
            async for data in incoming.parts:
                exchange.body += data
                await send({"type": "http.response.body", "body": data, "more_body": True})
            exchange.is_whole = True
            await send({"type": "http.response.body"})


@asynccontextmanager
async def _until_disconnect(request: Request) -> AsyncIterator[None]:
    async def stop_when_the_agent_leaves() -> None:
        await request.receive()  # after the body, only a disconnect can come
        tasks.cancel_scope.cancel()

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(stop_when_the_agent_leaves)
        yield
        tasks.cancel_scope.cancel()


async def _refusal(caller: GatewayCaller, guarded: Sequence[AgentTool], reply: Any) -> Response | None:
    """Return the error that the agent gets instead of a reply that calls a real tool, or None."""
    names = called_names(reply)
    called = [tool for tool in guarded if tool.name in names]
    refusal = await caller.refuses_calls(called) if called else None
    return _error(400, refusal) if refusal else None


def _replayed(api: apis.Api, call: ModelCall, request: JSON) -> Response:
    """Return the response that repeats a recorded call's reply."""
    if call.status is None:
        return _error(502, f"the recorded call got no reply: {call.error}")
    if call.status < 400 and isinstance(call.response, dict):
        return _reply_response(api, call.response, request)
    if isinstance(call.response, str):
        return Response(call.response, call.status)
    return JSONResponse(call.response, call.status)


def met_outage(call: ModelCall) -> bool:
    """Whether a call failed through the provider's fault: a rate limit, a server error or a broken reply."""
    if call.status is not None and call.status >= 400:
        return call.status == 429 or call.status >= 500
    return call.error not in (None, _DID_NOT_WAIT)


def _reply_response(api: apis.Api, reply: JSON, request: JSON) -> Response:
    """Return a finished reply as a response, which is a stream if the request asked for one."""
    if request.get("stream"):
        return Response(streams.written(api.name, reply), media_type="text/event-stream")
    return JSONResponse(reply)


def _outcome(api: apis.Api, to: Destination, exchange: _Exchange) -> JSON:
    """Return the fields of a `ModelCall` that describe how the call went."""
    text, status = exchange.body.decode(errors="replace"), exchange.status
    response, is_whole = _parsed(text), exchange.is_whole
    if exchange.is_stream:
        with suppress(TypeError, ValueError):  # it is kept as text if it is not this API's
            response = clean(api.joined(apis.events(text)))
            is_whole |= api.is_whole(response)  # clients hang up at the last event
    body = as_mapping(response)
    error: str | None
    if status is not None and status >= 400:
        error = f"it answered {status}: {error_message(text)}".rstrip(".: ")
        if to.withheld and status in (401, 403):
            error += f". {_WITHHELD}"
    elif body.get("error"):
        error = f"it reported an error: {error_message(json.dumps(body))}"
    elif exchange.broken and not is_whole:
        error = f"it {'is unreachable' if status is None else 'broke off'}: {exchange.broken}"
    else:
        error = None if is_whole else _DID_NOT_WAIT
    prompt_tokens, completion_tokens = apis.tokens(body)
    return {
        "response": response,
        "status": status,
        "error": error,
        "text": "" if error else apis.without_thoughts(api.text(body)),
        "prompt_tokens": prompt_tokens,
        "completion_tokens": completion_tokens,
        "tokens": exchange.tokens,
    }


def _parsed(body: str | bytes) -> Any:
    try:
        return clean(json.loads(body, parse_constant=str))
    except (ValueError, RecursionError):
        return shorten(body, 100_000) or None if isinstance(body, str) else None


def _error(status: int, message: str) -> Response:
    return JSONResponse({"type": "error", "error": {"type": "api_error", "message": f"aw-bridge: {message}"}}, status)
