"""Samplers, which answer model calls with the weights that are being trained."""

import re
import secrets
import tempfile
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, aclosing, asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import anyio
import torch
from anyio.to_thread import run_sync

from aw_bridge.models.chat import error_message
from aw_bridge.models.openai_compatible import Endpoint, OpenAICompatible
from aw_bridge.util.errors import InputError, ModelError
from aw_bridge.util.values import as_mapping
from aw_bridge_servers.embedded.app import EmbeddedApp
from aw_bridge_servers.embedded.generator import Generator
from aw_bridge_servers.gateway.routes import POLICY_API_KEY, Routes
from aw_bridge_servers.listening import listen, serving
from aw_bridge_servers.mcp.urls import DEFAULT_HOST, origin


class Sampler(ABC):
    """Serves the weights that are being trained."""

    @abstractmethod
    def current(self, routes: Routes) -> AbstractAsyncContextManager[Routes]:
        """Serve the current weights, and yield the gateway's routes to them. The weights must not change meanwhile."""


class InProcess(Sampler):
    """Samples with the embedded server, on the same model object that the trainer holds."""

    def __init__(self, model: Any, tokenizer: Any) -> None:
        self._model = model
        self._key = secrets.token_urlsafe()
        self._generator = Generator(model.get_base_model(), tokenizer)
        self._app = EmbeddedApp("policy", self._key, self._load)

    def _load(self, name: str) -> Generator:
        """Return the generator. This runs in the sampling thread, which starts on the first GPU and must be moved."""
        if self._model.device.type == "cuda":
            torch.cuda.set_device(self._model.device)
        return self._generator

    @asynccontextmanager
    async def current(self, routes: Routes) -> AsyncIterator[Routes]:
        # Merged layers are a third quicker. With fewer bits, merging and unmerging would wear the weights down.
        merges, was_training = self._model.dtype == torch.float32, self._model.training
        self._model.eval()
        if merges:
            self._model.merge_adapter()
        try:
            with listen(DEFAULT_HOST, 0) as listener:
                url, environment = f"{origin(*listener.getsockname())}/v1", {POLICY_API_KEY: self._key}
                async with serving(self._app, listener):
                    yield replace(routes, url=url, model="policy", environment={**routes.environment, **environment})
        finally:
            with anyio.CancelScope(shield=True):
                await run_sync(self._app.wait_until_idle)
            self._generator.reader.forget()
            if merges:
                self._model.unmerge_adapter()
            self._model.train(was_training)


class Vllm(Sampler):
    """Samples on a vLLM server. Each step's adapter is loaded under a new name, since the prefix cache goes by name."""

    def __init__(self, model: Any, folder: Path, how_to_start: str) -> None:
        self._model, self._folder, self._how_to_start = model, folder, how_to_start

    @asynccontextmanager
    async def current(self, routes: Routes) -> AsyncIterator[Routes]:
        name = f"aw-bridge-{secrets.token_hex(8)}"
        server = OpenAICompatible(name, Endpoint(str(routes.url), routes.environment.get(POLICY_API_KEY)))
        with tempfile.TemporaryDirectory(prefix="adapter-", dir=self._folder) as adapter:
            await run_sync(self._model.save_pretrained, adapter)
            Path(adapter).chmod(self._folder.stat().st_mode)  # vLLM may run as another user
            async with aclosing(server):
                try:
                    await self._check_version(server)
                    response = await server.send("load_lora_adapter", {"lora_name": name, "lora_path": adapter})
                except ModelError as error:
                    raise ModelError(f"The policy's server is down: {error}. {self._how_to_start}") from None
                if response.status != 200:
                    raise InputError(
                        f"{routes.url} did not load the adapter in {self._folder} ({response.status}: "
                        f"{error_message(response.text)}). {self._how_to_start}"
                    )
                try:
                    yield replace(routes, model=name)
                finally:
                    with anyio.move_on_after(10, shield=True), suppress(ModelError):
                        await server.send("unload_lora_adapter", {"lora_name": name})

    async def _check_version(self, server: OpenAICompatible) -> None:
        """Refuse a vLLM that would silently ignore a Qwen3.5 adapter.

        vLLM keeps that model's layers under `language_model.`, and up to 0.35 it skips an adapter without that prefix.
        """
        if not self._model.config.model_type.startswith("qwen3_5"):
            return
        version = str(as_mapping((await server.send("../version")).data).get("version"))
        if (found := re.match(r"0\.(\d+)\.", version)) and int(found[1]) < 36:
            raise InputError(f"vLLM {version} would silently ignore this model's adapter. Upgrade it to 0.36 or later.")
