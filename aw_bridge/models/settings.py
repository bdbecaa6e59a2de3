"""Which model answers, and how it is asked."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from aw_bridge.util.section import Section


def as_one_text(value: Any) -> Any:
    """Join a list of URLs with commas, as flags and environment variables hold them. Other values are unchanged."""
    is_texts = isinstance(value, list | tuple) and all(isinstance(item, str) for item in value)
    return (",".join(value) or None) if is_texts else value


class ModelSettings(Section):
    """A world's `model`, `judge` or `user_model` section: which model to use, and how to call it."""

    name: str | None = None
    """The model: `NAME` (with `base_url`), `litellm:PROVIDER/NAME` or `local:HUB_NAME_OR_FOLDER`."""
    base_url: Annotated[str | None, BeforeValidator(as_one_text, json_schema_input_type=str | list[str] | None)] = None
    """The URL of the model's server, or a list of servers that all run the model."""
    prompt: Literal["auto", "full", "compact"] = "auto"
    """The prompt format. `auto` gives the compact prompt to models of under 4 billion parameters."""
    temperature: float | None = Field(default=None, ge=0)
    """The sampling temperature. The default depends on the prompt format."""
    top_p: float | None = Field(default=None, gt=0, le=1)
    """The nucleus sampling threshold. The default depends on the prompt format."""
    top_k: int | None = Field(default=None, ge=1)
    """How many of the likeliest tokens to sample from. The default depends on the prompt format."""
    max_tokens: int | None = Field(default=None, ge=1)
    """The most tokens that a reply may have, including its reasoning."""
    context_length: int | None = Field(default=None, ge=256)
    """The length of the model's context in tokens, for servers that don't report it."""
    timeout: float = Field(default=900, gt=0)
    """Seconds that one step may wait for the model. Retries count towards this, but time in the queue does not."""
    retries: int = Field(default=4, ge=0)
    """How many times to retry after a connection error, a 429 or a 5xx."""
    attempts: int = Field(default=3, ge=1)
    """How many replies to ask for before giving up on a step whose replies are unusable."""
    max_requests: int = Field(default=1024, ge=1)
    """The most requests that one server gets at a time. Further ones wait in a queue."""
    max_queue: int = Field(default=4096, ge=0)
    """The most requests that may wait in the queue."""

    @property
    def base_urls(self) -> list[str]:
        return list(dict.fromkeys((self.base_url or "").replace(",", " ").split()))
