"""Sampling and scoring groups of predictions for a step of the `rl` stage."""

from collections.abc import Sequence
from contextlib import aclosing
from statistics import fmean
from typing import TYPE_CHECKING, NamedTuple

from aw_bridge.engine.log.token_rows import TokenRow
from aw_bridge.models import chat
from aw_bridge.models.model import Reply
from aw_bridge.models.openai_compatible import Endpoint, OpenAICompatible
from aw_bridge.training.world_model.data import Transition
from aw_bridge.training.world_model.rewards import Rewards
from aw_bridge.util.errors import InputError, ModelError
from aw_bridge.util.values import JSON
from aw_bridge.wiring.concurrency import each
from aw_bridge_servers.gateway.capture import asking_for_tokens, taken_out
from aw_bridge_servers.gateway.routes import POLICY_API_KEY, Routes

if TYPE_CHECKING:
    from aw_bridge.training.common.samplers import Sampler


class SampleRequest(NamedTuple):
    """A request for one sampled prediction."""

    transition: Transition
    seed: int
    max_tokens: int


class Prediction(NamedTuple):
    """The tokens of a sampled prediction, and its reward."""

    rows: list[TokenRow]
    reward: float | None


async def sample_predictions(
    requests: Sequence[SampleRequest], sampler: "Sampler", routes: Routes, rewards: Rewards, jobs: int
) -> list[Prediction]:
    """Sample a prediction for each request with the current weights, and score them."""
    sampled: dict[int, tuple[Reply, TokenRow]] = {}
    async with sampler.current(routes) as current:
        endpoint = Endpoint(str(current.url), current.environment.get(POLICY_API_KEY))
        async with aclosing(OpenAICompatible(str(current.model), endpoint)) as server:

            async def sample(index: int) -> None:
                sampled[index] = await _sample_reply(server, requests[index])

            await each(range(len(requests)), sample, jobs)
    scores = await rewards.of([(request.transition, sampled[index][0]) for index, request in enumerate(requests)])
    return [Prediction([sampled[index][1]], score) for index, score in enumerate(scores)]


def reward_figures(rewards: Sequence[float | None], group_size: int) -> JSON:
    """Summarise a step's rewards, which are given group after group."""
    groups = [set(rewards[at : at + group_size]) - {None} for at in range(0, len(rewards), group_size)]
    scored = [reward for reward in rewards if reward is not None]
    return {
        "mean_reward": fmean(scored) if scored else None,
        "groups": len(groups),
        "equal_groups": sum(len(group) < 2 for group in groups),
        "unjudged": len(rewards) - len(scored),
    }


async def _sample_reply(server: OpenAICompatible, request: SampleRequest) -> tuple[Reply, TokenRow]:
    """Sample one reply from the model's own distribution, whatever its generation config says."""
    body = {"model": server.served_name, "messages": request.transition.messages, "seed": request.seed}
    body |= {"temperature": 1, "top_p": 1, "top_k": -1, "repetition_penalty": 1, "max_tokens": request.max_tokens}
    response = await server.send("chat/completions", asking_for_tokens(body))
    if response.status != 200:
        raise ModelError(f"Sampling failed: {server.failure(response)}.")
    reply = chat.read_reply(response.data, server.endpoint.base_url)
    if (tokens := taken_out(response.data, body)[0]) is None:
        raise InputError(f"{server.endpoint.base_url} gives no token ids. Sample on vLLM, or leave --sampler-url out.")
    given = [0] * len(tokens.prompt)
    mask, logprobs = given + [1] * len(tokens.sampled), [*given, *tokens.logprobs]
    return reply, TokenRow(input_ids=tokens.prompt + tokens.sampled, loss_mask=mask, logprobs=logprobs, turns=1)
