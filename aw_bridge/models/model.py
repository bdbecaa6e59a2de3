"""What the engine needs from a model back end."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Literal

from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12

from aw_bridge.util.errors import ModelError
from aw_bridge.util.values import JSON


class Message(TypedDict):
    role: Literal["system", "user", "assistant"]
    content: str


@dataclass(frozen=True)
class Request:
    messages: list[Message]
    temperature: float
    top_p: float | None
    top_k: int | None
    """None leaves either to the server, as `bench` does."""
    max_tokens: int
    seed: int
    schema: JSON | None = None
    """Decode under this JSON Schema."""
    may_think: bool = True
    """False asks a model that can reason first not to. Not every server passes that on."""
    episode: int | None = field(default=None, compare=False)
    """The same for requests whose prompts continue one another, so that one server can keep their prefix."""


@dataclass(frozen=True)
class Reply:
    text: str | None
    reasoning: str | None = None
    finish_reason: str = "stop"
    prompt_tokens: int = 0
    cached_tokens: int = 0
    completion_tokens: int = 0
    cache_write_tokens: int = 0
    """Those of the prompt that the provider put into its cache, where that costs extra."""


class ContextOverflowError(ModelError):
    """The request does not fit the model's context."""

    def __init__(self, message: str, limit: int | None = None) -> None:
        super().__init__(message)
        self.limit = limit


class SchemaRefusedError(ModelError):
    """The server can't decode under this schema."""


class Model(ABC):
    """A world model: one method. It raises ModelError when it has no reply."""

    name: str
    """Replies are shared only between models of one name, so it must change when the weights do."""
    address: str = ""
    """Where it is served, if that tells it from other models of the same name."""

    @property
    def identity(self) -> str:
        """What its replies are shared under."""
        return f"{self.name} at {self.address}" if self.address else self.name

    @abstractmethod
    async def complete(self, request: Request) -> Reply: ...

    async def context_length(self) -> int | None:
        return None

    async def aclose(self) -> None:
        return None
