"""Every other provider, through litellm."""

import os
from types import ModuleType

import anyio.to_thread

from aw_bridge.backends import chat
from aw_bridge.engine.errors import ModelError, require_extra
from aw_bridge.engine.world_model.backend import ContextOverflowError, Model, Reply, Request

PREFIX = "litellm:"


class LiteLLM(Model):
    def __init__(self, name: str, base_url: str | None, api_key: str | None, timeout: float) -> None:
        require_extra("litellm", "litellm")
        self.name = name
        self._model = name.removeprefix(PREFIX)
        self._api_key = api_key
        self._options = {"api_base": base_url, "api_key": api_key, "timeout": timeout}
        self._litellm: ModuleType | None = None

    async def complete(self, request: Request) -> Reply:
        # The import takes seconds, during which a server must go on answering.
        litellm = self._litellm = self._litellm or await anyio.to_thread.run_sync(_import_litellm)
        body = chat.request_body(self._model, request)
        top_k = body.pop("top_k")  # litellm would send it to providers that refuse it
        if self._model.startswith("hosted_vllm/"):
            body["extra_body"] = {"top_k": top_k}
        try:
            response = await litellm.acompletion(**body, **self._options, drop_params=True, max_retries=0)
        except Exception as error:
            raise self._failure(litellm, error, request) from None
        return chat.read_reply(response.model_dump(), self.name)

    def _failure(self, litellm: ModuleType, error: Exception, request: Request) -> ModelError:
        text = str(error).replace(self._api_key, "[key]") if self._api_key else str(error)
        headers = getattr(error, "litellm_response_headers", None) or getattr(
            getattr(error, "response", None), "headers", {}
        )
        status = getattr(error, "status_code", None) or 400
        failure = chat.failure(status, text, headers.get("retry-after"), request, self.name)
        if isinstance(error, litellm.ContextWindowExceededError) and not isinstance(failure, ContextOverflowError):
            return ContextOverflowError(str(failure))
        return failure

    async def aclose(self) -> None:
        if self._litellm is not None:
            await self._litellm.close_litellm_async_clients()


def _import_litellm() -> ModuleType:
    # Without these, importing litellm fetches a price list and loads whatever .env file is near.
    os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    os.environ.setdefault("LITELLM_MODE", "PRODUCTION")
    import litellm

    litellm.suppress_debug_info = True  # or it prints to stdout on errors
    return litellm
