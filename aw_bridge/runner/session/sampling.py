"""How the agent's model samples in a rollout, whatever the agent asks for."""

from typing import NamedTuple

from aw_bridge.util.values import JSON, derive_seed

_LIMITS = ("max_tokens", "max_completion_tokens")
_BIASES = ("frequency_penalty", "presence_penalty", "logit_bias", "min_p", "n")


class SamplingOverrides(NamedTuple):
    """The sampling settings that replace the agent's own in a rollout.

    The agent's own temperature or seed would make a group's rollouts all alike, or not true samples of its model.
    """

    seed: int
    temperature: float = 1
    max_tokens: int | None = None

    def applied(self, request: JSON, number: int) -> JSON:
        """Return the request with these settings. `number` counts the episode's requests, so each has its own seed."""
        limits = [limit for limit in (self.max_tokens, *map(request.get, _LIMITS)) if isinstance(limit, int)]
        # Spelled out, since vLLM would otherwise take them from the model's generation_config.json.
        plain = {"temperature": self.temperature, "top_p": 1, "top_k": 0, "repetition_penalty": 1}
        kept = {name: value for name, value in request.items() if name not in (*_LIMITS, *_BIASES)}
        return kept | plain | {"seed": derive_seed(self.seed, number)} | ({"max_tokens": min(limits)} if limits else {})
