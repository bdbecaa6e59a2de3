"""The `model check` command's tests, which find what is wrong with a model endpoint by using it."""

import json
import time
from collections.abc import AsyncIterator
from dataclasses import replace
from typing import Literal, NamedTuple

import anyio

from aw_bridge.engine.domain import agentworld
from aw_bridge.engine.domain.scope import Scope
from aw_bridge.engine.extension.plugins import installed_plugins
from aw_bridge.engine.state.known import EpisodeState
from aw_bridge.engine.world.world import World
from aw_bridge.engine.world_model.style import PromptStyle
from aw_bridge.engine.world_model.window import DEFAULT_CHARS_PER_TOKEN
from aw_bridge.models.chat import NotFoundError
from aw_bridge.models.model import Message, Model, Reply, Request, SchemaRefusedError
from aw_bridge.models.openai_compatible import OpenAICompatible
from aw_bridge.models.pool import Pool
from aw_bridge.models.settings import ModelSettings
from aw_bridge.util.errors import ModelError, suggest
from aw_bridge.util.values import shorten
from aw_bridge.wiring.prompt_format import format_of, style_for

_MIN_CONTEXT = 4096
_MIN_AGENTWORLD_CONTEXT = 32_768  # a quarter of the context is kept for the reply, and it thinks at length
_LENGTH_SETTINGS = "--max-model-len (vLLM), --ctx-size (llama.cpp) or OLLAMA_CONTEXT_LENGTH"
_QUESTION = [Message(role="user", content="Name one colour, in one word.")]
_COLOUR = {
    "type": "object",
    "properties": {"colour": {"enum": ["red", "green"]}},
    "required": ["colour"],
    "additionalProperties": False,
}


class Finding(NamedTuple):
    """The result of one test of a model server."""

    topic: str
    level: Literal["ok", "warning", "problem"]
    detail: str


async def check_servers(pool: Pool, settings: ModelSettings, world: World | None) -> AsyncIterator[Finding]:
    """Test each server in the pool, and yield the findings. With a world, the context must also fit its prompts."""
    for member in pool.members:
        async for finding in _check_model(member.model, settings, world):
            yield finding


async def _check_model(model: Model, settings: ModelSettings, world: World | None) -> AsyncIterator[Finding]:
    """Yield the findings for one server, and stop at a problem that would only make the later tests fail too."""
    if isinstance(model, OpenAICompatible):
        listing = await _check_listing(model, settings)
        yield listing
        if listing.level == "problem":
            return
    context = settings.context_length or await model.context_length()
    yield _check_context(model.name, context, settings, world)
    request = Request(messages=_QUESTION, seed=0, **style_for(model.name, settings).sampling(settings))
    request = replace(request, max_tokens=min(request.max_tokens, (context or 16_384) // 4))
    started = time.monotonic()
    try:
        reply = await _ask(model, request, settings)
    except ModelError as error:
        yield Finding("reply", "problem", str(error))
        return
    yield _check_reply(reply, time.monotonic() - started, is_trained=format_of(settings.name) is not None)
    yield _check_reasoning(model.name, reply)
    yield await _check_constraint(model, replace(request, schema=_COLOUR), settings)


async def _ask(model: Model, request: Request, settings: ModelSettings) -> Reply:
    with anyio.move_on_after(settings.timeout):
        return await model.complete(request)
    raise ModelError(f"no answer in {settings.timeout:g} s")


async def _check_listing(model: OpenAICompatible, settings: ModelSettings) -> Finding:
    with anyio.move_on_after(settings.timeout):
        try:
            served = await model.served_models()
        except NotFoundError:
            return Finding("server", "warning", f"{model.endpoint.base_url} lists no models. Should it end in /v1?")
        except ModelError as error:
            return Finding("server", "problem", str(error))
        name = model.served_name
        if name in served or f"{name}:latest" in served:
            return Finding("server", "ok", f"{model.endpoint.base_url} serves {name}")
        return Finding("server", "problem", f"wrong model name: {name!r} is not served. {suggest(name, served)}")
    return Finding("server", "problem", f"the model server is unreachable: no answer in {settings.timeout:g} s")


def _check_context(name: str, context: int | None, settings: ModelSettings, world: World | None) -> Finding:
    if context is None:
        advice = "the server does not say, so it is learnt from the first overflow. Or set `model.context_length`"
        return Finding("context", "warning", advice)
    needed = _MIN_AGENTWORLD_CONTEXT if agentworld.is_agentworld(name) else _MIN_CONTEXT
    if world is not None:
        # The system message should leave as much again for history and the reply.
        needed = max(needed, 2 * _opening_tokens(world, style_for(name, settings)))
    if context < needed:
        advice = f"context too short: {context:,} tokens, and at least {needed:,} are needed. Raise {_LENGTH_SETTINGS}"
        return Finding("context", "problem", advice)
    return Finding("context", "ok", f"{context:,} tokens")


def _opening_tokens(world: World, style: PromptStyle) -> int:
    names = {server.domain for server in world.servers.values()}
    initial = EpisodeState(world).initial
    openings = [
        style.opening(world, initial, installed_plugins().domain(name), Scope.of(world, name)) for name in names
    ]
    longest = max(sum(len(message["content"]) for message in opening) for opening in openings)
    return int(longest / DEFAULT_CHARS_PER_TOKEN)


def _check_reply(reply: Reply, seconds: float, *, is_trained: bool) -> Finding:
    """Check the reply to a simple question.

    A model that was trained only to simulate tools may answer with nothing, or at any length.
    """
    if reply.finish_reason == "length" and not is_trained:
        return Finding("reply", "problem", f"a one-word answer was cut off after {reply.completion_tokens} tokens")
    if not ((reply.text or "").strip() or is_trained):
        return Finding("reply", "problem", "the reply has no text. Does the server's reasoning parser fit the model?")
    return Finding("reply", "ok", f"answered in {seconds:.1f} s")


def _check_reasoning(name: str, reply: Reply) -> Finding:
    if reply.reasoning:
        return Finding("reasoning", "ok", "kept apart from the answer")
    if agentworld.split_reasoning(reply.text or "")[0] is not None or agentworld.is_agentworld(name):
        return Finding(
            "reasoning",
            "problem",
            "no reasoning parser: the server does not keep thinking apart from the answer, so a schema would stop "
            "the model from thinking. Start vLLM with --reasoning-parser qwen3 (or the model's own parser)",
        )
    return Finding("reasoning", "ok", "the model does not think first, so it needs no parser")


async def _check_constraint(model: Model, request: Request, settings: ModelSettings) -> Finding:
    cost = "Tools with an output schema will fail more often"
    try:
        text = (await _ask(model, request, settings)).text or ""
        followed = json.loads(text) in ({"colour": "red"}, {"colour": "green"})
    except ModelError as error:
        return Finding("schemas", "warning" if isinstance(error, SchemaRefusedError) else "problem", f"{error}. {cost}")
    except ValueError:
        followed = False
    if followed:
        return Finding("schemas", "ok", "response_format constrains the reply")
    return Finding("schemas", "warning", f"response_format was ignored (the reply: {shorten(text, 60)!r}). {cost}")
