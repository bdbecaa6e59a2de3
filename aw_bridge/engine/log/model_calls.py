"""The log's records of the agent itself: its calls to its own model, and what it printed."""

from typing import Any

from aw_bridge.engine.log.steps import Record
from aw_bridge.util.values import JSON, members


class Tokens(Record):
    """The token ids that a model really read and wrote. Tokenizing the text again could give different ids."""

    prompt: list[int]
    sampled: list[int]
    logprobs: list[float]
    """The log probability of each sampled token, before temperature or any other setting is applied."""


class ModelCall(Record):
    """One request from the agent to its own model. Headers are not kept, so neither are API keys."""

    after_step: int
    """How many steps the episode had when the request was made."""
    api: str
    """The API that was called: `chat`, `responses`, `messages` or `gemini`."""
    url: str
    """The URL that the request went to, without its query string."""
    request: JSON
    """The request body, as the agent sent it. Gemini's also gets `model` and `stream`, which its URL held."""
    response: Any = None
    """The response body. A stream is assembled into the API's non-streaming form."""
    status: int | None = None
    """The HTTP status, or None if there was no response."""
    error: str | None = None
    """What went wrong, or None if the reply reached the agent."""
    text: str = ""
    """What the model said, apart from reasoning and tool calls."""
    prompt_tokens: int | None = None
    """The number of tokens in the prompt, or None if the provider did not count them."""
    completion_tokens: int | None = None
    """The number of tokens in the reply, or None if the provider did not count them."""
    tokens: Tokens | None = None
    """The token ids, or None if the provider gave none or if they would reveal a secret."""
    started: float = 0
    """When the request was made, as a Unix time."""
    seconds: float = 0
    """How long the call took."""


class Output(Record):
    """What the agent printed. The middle of a very long output is left out."""

    stdout: str = ""
    stderr: str = ""


def without_tokens(reply: JSON, *, ids: bool = True, logprobs: bool = True) -> JSON:
    """Return a chat completion without the token ids and logprobs that vLLM adds."""
    names = ["prompt_token_ids", "token_ids"] if ids else []
    if logprobs:
        names += ["logprobs", "prompt_logprobs"]
    items = (reply, *(choice for _, choice in members(reply.get("choices")) if isinstance(choice, dict)))
    whole, *choices = ({key: value for key, value in item.items() if key not in names} for item in items)
    return whole | {"choices": choices} if choices else whole
