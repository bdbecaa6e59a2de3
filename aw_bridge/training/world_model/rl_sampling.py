"""The `rl` stage's side of a step: sampling groups of predictions, and scoring them."""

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


class Asked(NamedTuple):
    transition: Transition
    seed: int
    max_tokens: int


class Guess(NamedTuple):
    rows: list[TokenRow]
    reward: float | None


async def guesses(
    asked: Sequence[Asked], sampler: "Sampler", routes: Routes, rewards: Rewards, jobs: int
) -> list[Guess]:
    sampled: dict[int, tuple[Reply, TokenRow]] = {}
    async with sampler.current(routes) as current:
        endpoint = Endpoint(str(current.url), current.environment.get(POLICY_API_KEY))
        async with aclosing(OpenAICompatible(str(current.model), endpoint)) as server:

            async def sample(place: int) -> None:
                sampled[place] = await _sampled(server, asked[place])

            await each(range(len(asked)), sample, jobs)
    scores = await rewards.of([(one.transition, sampled[place][0]) for place, one in enumerate(asked)])
    return [Guess([sampled[place][1]], score) for place, score in enumerate(scores)]


def figures(played: Sequence[float | None], size: int) -> JSON:
    """Of a step's rewards, group after group."""
    groups = [{reward for reward in played[at : at + size] if reward is not None} for at in range(0, len(played), size)]
    scored = [reward for reward in played if reward is not None]
    return {
        "mean_reward": fmean(scored) if scored else None,
        "groups": len(groups),
        "equal_groups": sum(len(group) < 2 for group in groups),
        "unjudged": len(played) - len(scored),
    }


async def _sampled(server: OpenAICompatible, asked: Asked) -> tuple[Reply, TokenRow]:
    """From the model's own distribution, whatever its generation config says."""
    body = {"model": server.served_name, "messages": asked.transition.messages, "seed": asked.seed}
    body |= {"temperature": 1, "top_p": 1, "top_k": -1, "repetition_penalty": 1, "max_tokens": asked.max_tokens}
    response = await server.send("chat/completions", asking_for_tokens(body))
    if response.status != 200:
        raise ModelError(f"Sampling failed: {server.failure(response)}.")
    reply = chat.read_reply(response.data, server.endpoint.base_url)
    if (tokens := taken_out(response.data, body)[0]) is None:
        raise InputError(f"{server.endpoint.base_url} gives no token ids. Sample on vLLM, or leave --sampler-url out.")
    given = [0] * len(tokens.prompt)
    mask, logprobs = given + [1] * len(tokens.sampled), [*given, *tokens.logprobs]
    return reply, TokenRow(input_ids=tokens.prompt + tokens.sampled, loss_mask=mask, logprobs=logprobs, turns=1)
