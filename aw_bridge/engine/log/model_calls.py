"""What the log keeps of the agent itself: its calls to its own model, and what it printed."""

from typing import Any

from aw_bridge.engine.log.steps import Record
from aw_bridge.util.values import JSON, members


class Tokens(Record):
    """What a model really read and wrote. Tokenizing the text again could give other ids."""

    prompt: list[int]
    sampled: list[int]
    logprobs: list[float]
    """Of each sampled token, before temperature and any other setting."""


class ModelCall(Record):
    """One request of the agent to its own model. Headers, and so keys, are no part of it."""

    after_step: int
    """How many steps the episode had when the request was made."""
    api: str
    """`chat`, `responses` or `messages`."""
    url: str
    """Where it went, without a query."""
    request: JSON
    """The body, as the agent sent it."""
    response: Any = None
    """The body. A stream is put together into the form that the API has without streaming."""
    status: int | None = None
    """None if there was no response."""
    error: str | None = None
    text: str = ""
    """What the model said, apart from reasoning and tool calls."""
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    """None if the provider did not count them."""
    tokens: Tokens | None = None
    """None if the provider gave no ids, or if they would spell out a key."""
    started: float = 0
    seconds: float = 0


class Output(Record):
    """What the agent printed. The middle of a flood is left out."""

    stdout: str = ""
    stderr: str = ""


def without_tokens(reply: JSON, *, ids: bool = True, logprobs: bool = True) -> JSON:
    """A chat completion without the token ids and logprobs that vLLM adds."""
    names = ("prompt_token_ids", "token_ids") * ids + ("logprobs", "prompt_logprobs") * logprobs
    items = (reply, *(choice for _, choice in members(reply.get("choices")) if isinstance(choice, dict)))
    whole, *choices = ({key: value for key, value in item.items() if key not in names} for item in items)
    return whole | {"choices": choices} if choices else whole
