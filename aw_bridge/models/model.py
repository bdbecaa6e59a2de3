"""What the engine needs from a model back end."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Literal

from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12

from aw_bridge.util.errors import ModelError
from aw_bridge.util.values import JSON


class Message(TypedDict):
    """One message of a chat prompt."""

    role: Literal["system", "user", "assistant"]
    content: str


@dataclass(frozen=True)
class Request:
    """One request to a model."""

    messages: list[Message]
    """The prompt, as chat messages that each have a `role` and a `content`."""
    temperature: float
    top_p: float | None
    """The nucleus sampling threshold. None leaves it to the server, as `bench` does."""
    top_k: int | None
    """How many of the likeliest tokens to sample from. None leaves it to the server."""
    max_tokens: int
    """The most tokens that the reply may have, including its reasoning."""
    seed: int
    """The seed for sampling."""
    schema: JSON | None = None
    """A JSON Schema that constrains decoding, if any."""
    may_think: bool = True
    """If False, a model that can reason before it answers is asked not to. Not every server passes that on."""
    episode: int | None = field(default=None, compare=False)
    """A number shared by requests whose prompts continue one another, so that one server can cache their prefix."""


@dataclass(frozen=True)
class Reply:
    """A model's reply to one `Request`. Token counts are 0 where they are not known."""

    text: str | None
    """The answer, or None if the model gave none."""
    reasoning: str | None = None
    """The model's reasoning, if the server returned it separately from the answer."""
    finish_reason: str = "stop"
    """Why the model stopped, as in Chat Completions. `length` means that the reply was cut off."""
    prompt_tokens: int = 0
    cached_tokens: int = 0
    """The prompt tokens that were read from the provider's cache."""
    completion_tokens: int = 0
    cache_write_tokens: int = 0
    """The prompt tokens that the provider wrote to its cache, where that costs extra."""


class ContextOverflowError(ModelError):
    """The request does not fit the model's context."""

    def __init__(self, message: str, limit: int | None = None) -> None:
        super().__init__(message)
        self.limit = limit


class SchemaRefusedError(ModelError):
    """The server can't decode under this schema."""


class Model(ABC):
    """The base class of language models. A subclass sets `name` and implements `complete`."""

    name: str
    """The model's name. Cached replies are reused between models of one name, so it must change when the weights do."""
    address: str = ""
    """Where the model is served, if that distinguishes it from other models of the same name."""

    @property
    def identity(self) -> str:
        """The name and address under which the model's replies are cached."""
        return f"{self.name} at {self.address}" if self.address else self.name

    @abstractmethod
    async def complete(self, request: Request) -> Reply:
        """Return the model's reply to a request.

        Raises:
            ModelError: The model gave no reply.
        """

    async def context_length(self) -> int | None:
        """Return the length of the model's context in tokens, or None if it is not known."""
        return None

    async def aclose(self) -> None:  # noqa: B027 - overriding it is optional
        """Release any connections or other resources that the model holds."""
