"""Which model answers, and how it is asked."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from aw_bridge.util.section import Section


def as_one_text(value: Any) -> Any:
    """Several URLs as flags and variables hold them."""
    is_texts = isinstance(value, list | tuple) and all(isinstance(item, str) for item in value)
    return (",".join(value) or None) if is_texts else value


class ModelSettings(Section):
    name: str | None = None
    """`NAME` (with `base_url`), `litellm:PROVIDER/NAME` or `local:HUB_NAME_OR_FOLDER`."""
    base_url: Annotated[str | None, BeforeValidator(as_one_text, json_schema_input_type=str | list[str] | None)] = None
    """One server, or a list of servers that all run the model."""
    prompt: Literal["auto", "full", "compact"] = "auto"
    """`auto` gives the compact prompt to models of under 4 billion parameters."""
    temperature: float | None = Field(default=None, ge=0)
    """For sampling. Its default goes by the prompt."""
    top_p: float | None = Field(default=None, gt=0, le=1)
    """Like `temperature`."""
    top_k: int | None = Field(default=None, ge=1)
    """Like `temperature`."""
    max_tokens: int | None = Field(default=None, ge=1)
    """The room for a reply, with its reasoning."""
    context_length: int | None = Field(default=None, ge=256)
    """For servers that don't report it."""
    timeout: float = Field(default=900, gt=0)
    """Seconds that one step may wait for the model, with retries but without its time in the queue."""
    retries: int = Field(default=4, ge=0)
    """Further tries after a connection error, a 429 or a 5xx."""
    attempts: int = Field(default=3, ge=1)
    """Replies to ask for before giving up on a step whose replies are unusable."""
    max_requests: int = Field(default=1024, ge=1)
    """Requests that one server has at a time. Further ones wait in a queue."""
    max_queue: int = Field(default=4096, ge=0)
    """Requests that may wait."""

    @property
    def base_urls(self) -> list[str]:
        return list(dict.fromkeys((self.base_url or "").replace(",", " ").split()))
