"""The path of one request through the gateway.

The reply's bytes reach the agent as they come, unless it has to be translated, its tokens are wanted, or it may call a
real tool.
"""

import json
import time
from typing import Any

from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.types import Message, Receive, Scope, Send

from aw_bridge.engine.log.agent_start import SideCall
from aw_bridge.engine.log.model_calls import ModelCall
from aw_bridge.models.chat import error_message
from aw_bridge.util.values import JSON, as_mapping
from aw_bridge_servers.disconnects import until_disconnect
from aw_bridge_servers.gateway import apis, capture, gemini, gemini_translation, streams, translation
from aw_bridge_servers.gateway.caller import GatewayCaller
from aw_bridge_servers.gateway.exchange import DID_NOT_WAIT, Exchange, parsed
from aw_bridge_servers.gateway.offered import AgentTool, called_names, offered_tools
from aw_bridge_servers.gateway.routes import NOWHERE, Destination, Routes
from aw_bridge_servers.gateway.side_calls import service_at
from aw_bridge_servers.gateway.upstream import BrokenError, Upstream

_NOT_PASSED = {
    *("host", "connection", "keep-alive", "transfer-encoding", "te", "upgrade", "expect", "proxy-authorization"),
    *("content-length", "accept-encoding"),
}
_NOT_RETURNED = {*_NOT_PASSED, "content-encoding", "date", "server"}
_NOT_RECORDED = (
    "The agent asked its model's provider for {path}. Such requests are not recorded, and a replay "
    "contacts no provider. To let it, use --live."
)
_NOT_TRANSLATED = (
    "The agent's call to Gemini has to become a chat completion for the policy, but it has {what}. "
    "Change the request. Outside training, you can also leave out --policy-url."
)


class _Guard:
    """Puts a request and its reply before the caller, in a form that `offered` can read."""

    def __init__(self, caller: GatewayCaller, api: apis.Api, request: JSON) -> None:
        self._caller, self._is_gemini = caller, api is apis.GEMINI
        self._hides_tools = self._is_gemini and gemini.hides_tools(request)
        if self._is_gemini:
            request = translation.chat_request(api.name, request) | {"mcp_servers": gemini.hosted_servers(request)}
        self._request, self._offered = request, offered_tools(request)
        self._guarded = [tool for tool in self._offered if caller.may_be_real(tool)]
        self.holds_reply = bool(self._guarded) or self._hides_tools

    def refuses_request(self) -> str | None:
        return self._caller.refuses(self._request)

    async def refuses_reply(self, reply: Any) -> str | None:
        """Return why the agent must not get a reply, which may call a real tool, or None."""
        names = called_names(gemini_translation.chat_reply(as_mapping(reply)) if self._is_gemini else reply)
        called = [tool for tool in self._guarded if tool.name in names]
        if self._hides_tools and (hidden := sorted(names - {tool.name for tool in self._offered})):
            # Only the reply shows that the request had these tools.
            if refusal := self._caller.refuses({"tools": [{"name": name} for name in hidden]}):
                return refusal
            called += filter(self._caller.may_be_real, map(AgentTool, hidden))
        return await self._caller.refuses_calls(called) if called else None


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

    def answer_unrouted(self, caller: GatewayCaller, question: JSON) -> JSON:
        """Answer the hook, which asks whether the agent may call a model API that the gateway can't route."""
        if problem := self.routes.why_not_unrouted(question["api"], question["url"]):
            caller.stop(problem)
            return {"error": problem}
        return {}

    async def handle(
        self, caller: GatewayCaller, route: str, rest: str, scope: Scope, receive: Receive, send: Send
    ) -> None:
        """Serve one request of an agent. `route` and `rest` are the parts of its path after the agent's token."""
        request = Request(scope, receive)
        headers = {name: value for name, value in request.headers.items() if name not in _NOT_PASSED}
        if (to := self.routes.destination(request.method, route, rest, request.url.query, headers)) is None:
            return await _error(404, "there is no model provider at this address")(scope, receive, send)
        caller.note_credentials(
            [*headers.items(), *request.query_params.items(), *to.headers.items(), *to.url.query.items()]
        )
        try:
            body = await request.body()
        except ClientDisconnect:
            return None
        api = apis.GEMINI if to.gemini_call else apis.api_at(to.url.path)
        if api is None or request.method != "POST":
            return await self._handle_other(caller, request, to, body, send)
        payload = as_mapping(parsed(body)) | (to.gemini_call.as_fields if to.gemini_call else {})
        guard = _Guard(caller, api, payload)
        if earlier := caller.recorded(api.name, payload):
            with caller.asking_model() as steps:
                caller.record(earlier.model_copy(update={"after_step": steps, "request": payload}), is_outage=False)
            refusal = await guard.refuses_reply(earlier.response)
            response = _error(400, refusal) if refusal else _replayed(api, to, earlier, payload)
            return await response(scope, receive, send)
        if refusal := guard.refuses_request() or self._refuses_to_translate(caller, to, payload):
            return await _error(400, refusal)(scope, receive, send)
        sent = payload | ({"model": self.routes.model} if self.routes.model else {})
        body = json.dumps(sent).encode() if payload and self.routes.model and not to.gemini_call else body
        exchange, started, held = Exchange(), time.time(), _HeldResponse()
        out = held if guard.holds_reply else send
        upstream_api = apis.CHAT if to.gemini_call and self.routes.url else api
        with caller.asking_model() as steps:
            try:
                async with until_disconnect(request):
                    is_wanted = payload and await self._sources.wants_tokens(upstream_api, to)
                    if not (is_wanted and await self._as_chat(caller, request, api, to, sent, exchange, out)):
                        exchange = Exchange()
                        if upstream_api is api:
                            await self._forward(request, to, body, exchange, out)
                        else:
                            await self._as_chat(caller, request, api, to, sent, exchange, out, for_tokens=False)
                if guard.holds_reply and (refusal := await guard.refuses_reply(exchange.outcome(api, to)["response"])):
                    return await _error(400, refusal)(scope, receive, send)
                return await held.release(send)
            finally:
                fields = exchange.outcome(api, to)
                timing: JSON = {"started": round(started, 3), "seconds": round(time.time() - started, 3)}
                url = str(to.url.with_user(None).with_query(None))
                call = ModelCall(after_step=steps, api=api.name, url=url, request=payload, **fields | timing)
                caller.record(call, is_outage=met_outage(call))

    async def _handle_other(
        self, caller: GatewayCaller, request: Request, to: Destination, body: bytes, send: Send
    ) -> None:
        """Serve a request that is no model call. One for embeddings or the like is recorded, or is replayed."""
        service, exchange = service_at(request.method, to.url.path), Exchange()
        if service and (earlier := caller.recorded_side_call(service, parsed(body))):
            caller.record_side_call(earlier.model_copy(update={"request": parsed(body)}))
            return await _as_recorded(earlier.status, earlier.response)(request.scope, request.receive, send)
        if self.routes.url == NOWHERE or (service and self.routes.is_offline):
            if not service:
                caller.stop(_NOT_RECORDED.format(path=to.url.path))
            return await _error(400, "a replay has no reply to this")(request.scope, request.receive, send)
        async with until_disconnect(request):
            await self._forward(request, to, body, exchange, send)
        if service and request.method == "POST" and exchange.status != 404:  # agents probe for what a server has
            outcome: JSON = exchange.outcome(apis.CHAT, to) | {"text": ""}
            call = ModelCall(
                after_step=0, api="chat", url=str(to.url.with_user(None).with_query(None)), request={}, **outcome
            )
            caller.note_provider(call, is_outage=met_outage(call))
        if service and exchange.status and exchange.is_whole:
            response = parsed(exchange.body.decode(errors="replace"))
            caller.record_side_call(
                SideCall(service=service, request=parsed(body), status=exchange.status, response=response)
            )
        return None

    def _refuses_to_translate(self, caller: GatewayCaller, to: Destination, request: JSON) -> str | None:
        """Stop an agent whose Gemini call the policy can't take. Left to fail, it would be blamed for that."""
        if not (to.gemini_call and self.routes.url and (what := gemini_translation.untranslatable(request))):
            return None
        caller.stop(problem := _NOT_TRANSLATED.format(what=what))
        return problem

    async def _as_chat(
        self,
        caller: GatewayCaller,
        request: Request,
        api: apis.Api,
        to: Destination,
        sent: JSON,
        exchange: Exchange,
        send: Send,
        *,
        for_tokens: bool = True,
    ) -> bool:
        """Make the call as one unstreamed chat completion, and reply in the agent's own API.

        `for_tokens` asks for token ids, which servers lose in streams and in other APIs. Returns False if the server
        refuses to give them, in which case the call is still to be made.
        """
        held, routed = _HeldResponse(), apis.CHAT if to.gemini_call else api
        try:
            chat = translation.chat_request(api.name, sent, strict=True)
        except translation.UntranslatableError as error:
            refusal = _error(400, str(error))
            exchange.status, exchange.body, exchange.is_whole = 400, bytearray(refusal.body), True
            await refusal(request.scope, request.receive, send)
            return True
        body = json.dumps(capture.asking_for_tokens(caller.sampling(chat)) if for_tokens else chat).encode()
        await self._forward(request, capture.chat_destination(to, routed), body, exchange, held)
        text = exchange.body.decode(errors="replace")
        if for_tokens and self._sources.refused_tokens(to, routed, exchange.status, text):
            return False
        reply = as_mapping(parsed(text)) if exchange.is_whole and exchange.status == 200 else {}
        if not apis.objects(reply.get("choices")):
            if to.gemini_call:
                await _gemini_failure(exchange, text)(request.scope, request.receive, send)
            else:
                await held.release(send)
            return True
        if for_tokens:
            exchange.tokens, reply = capture.taken_out(reply, sent)
            if chat.get("n") in (None, 1):
                self._sources.note(to, routed, gave_tokens=exchange.tokens is not None)
        reply = gemini_translation.reply(reply, sent) if to.gemini_call else translation.reply_in(api.name, reply)
        exchange.body = bytearray(json.dumps(reply).encode())
        await _reply_response(api, to, reply, sent)(request.scope, request.receive, send)
        return True

    async def _forward(self, request: Request, to: Destination, body: bytes, exchange: Exchange, send: Send) -> None:
        try:
            await self._copy(request.method, to, body, exchange, send)
        except BrokenError as error:
            exchange.broken = str(error)
            if exchange.status is None:
                message = f"{to.url.origin()} is unreachable: {exchange.broken}"
                await _error(502, message)(request.scope, request.receive, send)
            # Otherwise the response is left unfinished, and so the agent's connection breaks as ours did.

    async def _copy(self, method: str, to: Destination, body: bytes, exchange: Exchange, send: Send) -> None:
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


def _replayed(api: apis.Api, to: Destination, call: ModelCall, request: JSON) -> Response:
    """Return the response that repeats a recorded call's reply."""
    if call.status is None:
        return _error(502, f"the recorded call got no reply: {call.error}")
    if call.status < 400 and isinstance(call.response, dict):
        return _reply_response(api, to, call.response, request)
    return _as_recorded(call.status, call.response)


def _as_recorded(status: int, body: Any) -> Response:
    return Response(body, status) if isinstance(body, str) else JSONResponse(body, status)


def met_outage(call: ModelCall) -> bool:
    """Whether a call failed through the provider's fault: a rate limit, a server error or a broken reply."""
    if call.status is not None and call.status >= 400:
        return call.status == 429 or call.status >= 500
    return call.error not in (None, DID_NOT_WAIT)


def _reply_response(api: apis.Api, to: Destination, reply: JSON, request: JSON) -> Response:
    """Return a finished reply as a response, which is a stream if the request asked for one."""
    if to.gemini_call and to.gemini_call.stream == "array":
        return JSONResponse([reply])
    if request.get("stream"):
        return Response(streams.written(api.name, reply), media_type="text/event-stream")
    return JSONResponse(reply)


def _gemini_failure(exchange: Exchange, text: str) -> Response:
    """Return the error for a Gemini client whose call got no chat completion from the policy.

    A redirect is not passed on, since the client would follow it with its Google key.
    """
    if exchange.status is not None and exchange.status < 400 and not exchange.broken:
        problem = f"it answered {exchange.status} without a chat completion: {error_message(text)}".rstrip(": ")
        exchange.status, exchange.body = 502, bytearray(_error(502, problem).body)
        return _error(502, problem)
    status = exchange.status if exchange.status and exchange.status >= 400 else 502
    return _error(status, f"the policy failed: {exchange.broken or error_message(text)}")


def _error(status: int, message: str) -> Response:
    """Return an error in a form that the clients of all four APIs read."""
    error = {"type": "api_error", "code": status, "message": f"aw-bridge: {message}"}
    return JSONResponse({"type": "error", "error": error}, status)
