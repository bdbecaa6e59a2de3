"""Getting a model call's token ids and logprobs, in the way that vLLM gives them."""

import json
from contextlib import suppress

import anyio
from pydantic import ValidationError
from yarl import URL

from aw_bridge.engine.log.model_calls import Tokens, without_tokens
from aw_bridge.util.values import JSON, as_mapping
from aw_bridge_servers.gateway.apis import GEMINI, Api, objects
from aw_bridge_servers.gateway.routes import Destination, Routes
from aw_bridge_servers.gateway.upstream import BrokenError, Upstream

_PROBE_SECONDS = 120  # a server may still be loading its model
_BUSY = (429, 502, 503, 504)


class TokenSources:
    """Tracks which servers give token ids. Hosted APIs refuse a request for them, so they are never asked."""

    def __init__(self, routes: Routes, upstream: Upstream) -> None:
        self._routes, self._upstream = routes, upstream
        self._known: dict[URL, bool] = {}
        self._proven: set[URL] = set()

    async def wants_tokens(self, api: Api, to: Destination) -> bool:
        """Whether to ask this destination for token ids. The first time, that may take a look at its list of models."""
        if api is GEMINI:
            return False
        if self._routes.tokens is not None:
            return self._routes.tokens
        if api.name != "chat" or not (self._routes.url or to.url.scheme == "http"):
            return False
        if (url := _sibling_url(to, api, "/models")) not in self._known:
            # If there is no answer, nothing is noted: the call itself will show what is wrong.
            with suppress(BrokenError):
                is_like_vllm = False
                with anyio.move_on_after(_PROBE_SECONDS):
                    is_like_vllm = await _is_like_vllm(to._replace(url=url), self._upstream)
                self._known[url] = is_like_vllm
        return self._known.get(url, False)

    def note(self, to: Destination, api: Api, *, gave_tokens: bool) -> None:
        """Record whether a server gave token ids. Once it has, it is always asked for them."""
        url = _sibling_url(to, api, "/models")
        if gave_tokens:
            self._proven.add(url)
        self._known[url] = url in self._proven

    def refused_tokens(self, to: Destination, api: Api, status: int | None, text: str) -> bool:
        """Whether a server that only seemed to give ids has refused to. It is then not asked again."""
        is_refusal = status in (400, 422) and ("token_ids" in text or "logprobs" in text)
        if refused := is_refusal and self._routes.tokens is None:
            self.note(to, api, gave_tokens=False)
        return refused


async def _is_like_vllm(to: Destination, upstream: Upstream) -> bool:
    async with upstream.request("GET", to, b"") as incoming:
        if incoming.status in _BUSY:
            raise BrokenError("it is busy")
        body = await incoming.read()
    try:
        cards = objects(as_mapping(json.loads(body)).get("data"))
    except (ValueError, RecursionError):
        return False
    return any(card.get("owned_by") == "vllm" or card.get("max_model_len") for card in cards)


def _sibling_url(to: Destination, api: Api, path: str) -> URL:
    return to.url.with_path(to.url.path.rstrip("/").removesuffix(api.path) + path, keep_query=True)


def chat_destination(to: Destination, api: Api) -> Destination:
    """Return the same server's Chat Completions endpoint, with the key as a bearer token."""
    key = {"authorization": f"Bearer {to.headers['x-api-key']}"} if "x-api-key" in to.headers else {}
    return to._replace(url=_sibling_url(to, api, "/chat/completions"), headers=key | to.headers)


def asking_for_tokens(request: JSON) -> JSON:
    """Return the request without streaming, and asking for token ids and logprobs."""
    kept = {name: value for name, value in request.items() if name not in ("stream", "stream_options")}
    return kept | {"return_token_ids": True, "logprobs": True}


def taken_out(reply: JSON, asked: JSON) -> tuple[Tokens | None, JSON]:
    """Return a reply's tokens, and the reply without the ids and the logprobs that the agent did not ask for."""
    choices = objects(reply["choices"])
    tokens = None
    with suppress(ValidationError):
        logprobs = [entry.get("logprob") for entry in objects(as_mapping(choices[0].get("logprobs")).get("content"))]
        ids = {"prompt": reply.get("prompt_token_ids"), "sampled": choices[0].get("token_ids")}
        found = Tokens.model_validate(ids | {"logprobs": logprobs})
        # With several choices, nothing says which one the agent continues with.
        tokens = found if len(choices) == 1 and found.prompt and len(found.sampled) == len(logprobs) else None
    return tokens, without_tokens(reply, ids=not asked.get("return_token_ids"), logprobs=not asked.get("logprobs"))
