"""Calling hosted providers through litellm."""

import json
import os
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

import anyio.to_thread

from aw_bridge.models import chat
from aw_bridge.models.model import ContextOverflowError, Model, Reply, Request
from aw_bridge.util.errors import ModelError, require_extra
from aw_bridge.util.values import JSON

PREFIX = "litellm:"
_VLLM_ONLY = ("top_k", "chat_template_kwargs")
"""Request fields that vLLM takes and most other providers refuse."""
_PRICES = (
    "input_cost_per_token",
    "output_cost_per_token",
    "cache_read_input_token_cost",
    "cache_creation_input_token_cost",
)


class LiteLLM(Model):
    """A model that is called through litellm."""

    _in_use = 0
    """How many instances use litellm. It keeps its HTTP clients for the whole process, so only the last closes them."""

    def __init__(self, name: str, base_url: str | None, api_key: str | None, timeout: float) -> None:
        require_extra("litellm", "litellm")
        self.name = name
        self._api_key = api_key
        self._options = {"api_base": base_url, "api_key": api_key, "timeout": timeout}
        self._sender = chat.ChatSender(name.removeprefix(PREFIX), self._chat)
        self._litellm: ModuleType | None = None

    async def complete(self, request: Request) -> Reply:
        return await self._sender.complete(request)

    async def _chat(self, body: JSON) -> Reply:
        # The import takes seconds, during which a server must go on answering.
        litellm = self._litellm or await anyio.to_thread.run_sync(_import_litellm)
        if self._litellm is None:
            self._litellm = litellm
            LiteLLM._in_use += 1
        fields = {field: value for field, value in body.items() if field not in _VLLM_ONLY}
        fields["messages"] = [dict(message) for message in body["messages"]]  # litellm changes them for some providers
        if body["model"].startswith("hosted_vllm/"):
            fields["extra_body"] = {field: body[field] for field in _VLLM_ONLY if field in body}
        try:
            response = await litellm.acompletion(**fields, **self._options, drop_params=True, max_retries=0)
        except Exception as error:
            raise self._failure(litellm, error) from None
        return chat.read_reply(response.model_dump(), self.name)

    def _failure(self, litellm: ModuleType, error: Exception) -> ModelError:
        text = str(error).replace(self._api_key, "[key]") if self._api_key else str(error)
        cause = getattr(error.__context__, "body", None) or getattr(error.__context__, "response", None)
        text += " (insufficient_quota)" if "insufficient_quota" in str(getattr(cause, "text", cause)) else ""
        response_headers = getattr(getattr(error, "response", None), "headers", {})
        headers = getattr(error, "litellm_response_headers", None) or response_headers
        failure = chat.failure(getattr(error, "status_code", None) or 400, text, headers.get("retry-after"), self.name)
        if isinstance(error, litellm.ContextWindowExceededError) and not isinstance(failure, ContextOverflowError):
            return ContextOverflowError(str(failure))
        return failure

    async def aclose(self) -> None:
        litellm, self._litellm = self._litellm, None
        if litellm is not None:
            LiteLLM._in_use -= 1
            if not LiteLLM._in_use:
                await litellm.close_litellm_async_clients()
                litellm.in_memory_llm_clients_cache.flush_cache()  # or it hands out the closed ones again


def listed_prices() -> dict[str, tuple[float, ...]]:
    """Return each model's prices from the list that litellm ships, or nothing if litellm is not installed.

    The prices are dollars per million tokens of input, output, cache reads and cache writes.
    """
    if (package := find_spec("litellm")) is None:  # importing it would take seconds
        return {}
    listed = json.loads(Path(str(package.origin)).with_name("model_prices_and_context_window_backup.json").read_bytes())
    return {
        name: tuple((entry[_PRICES[0]] if entry.get(key) is None else entry[key]) * 1e6 for key in _PRICES)
        for name, entry in listed.items()
        if None not in (entry.get(_PRICES[0]), entry.get(_PRICES[1]))
    }


def _import_litellm() -> ModuleType:
    """Import litellm, set to use the lists and tokenizers that it ships in place of downloading newer ones."""
    os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    os.environ.setdefault("LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS", "True")
    os.environ.setdefault("LITELLM_MODE", "PRODUCTION")  # or it loads whatever .env file is near
    import litellm

    litellm.disable_hf_tokenizer_download = True
    # This asks the Hugging Face hub for a `huggingface/` model's context length, and has no setting.
    vars(litellm.utils)["_get_max_position_embeddings"] = lambda model_name: None
    litellm.suppress_debug_info = True  # or it prints to stdout on errors
    return litellm
