"""Choosing the back end that a model's name stands for."""

import logging
import os
from pathlib import Path

from aw_bridge.backends import litellm
from aw_bridge.backends.openai_compatible import Endpoint, OpenAICompatible
from aw_bridge.engine.errors import InputError, ModelError, install_command, is_installed, require_extra
from aw_bridge.engine.world import ModelSettings
from aw_bridge.engine.world_model.backend import Model, Reply, Request
from aw_bridge_servers.embedded import home
from aw_bridge_servers.embedded.client import Embedded

logger = logging.getLogger(__name__)


class NoModel(Model):
    """Episodes can still be read and tools listed, and every call that needs a model says what is missing."""

    name = "no model"
    problem = (
        "no world model is configured. Pass --model and --base-url, "
        f"or get the embedded model with: {install_command('local')}"
    )

    async def complete(self, request: Request) -> Reply:
        raise ModelError(self.problem)


def choose_model(settings: ModelSettings, api_key: str | None) -> Model:
    """The back end, without retries. Nothing is contacted or started before its first request."""
    if settings.name is None and not is_installed(*home.MODULES):
        logger.warning("Calls will fail: %s", NoModel.problem)
        return NoModel()
    name = settings.name or stand_in()
    if name.startswith(home.PREFIX):
        return Embedded(name)
    if name.startswith(litellm.PREFIX):
        return litellm.LiteLLM(name, settings.base_url, api_key, settings.timeout)
    if settings.base_url is None:
        raise InputError(
            f"The model {name!r} needs --base-url, the address of the server that runs it. "
            f"Or write local:{name} to run it here, or litellm:PROVIDER/NAME for a hosted one."
        )
    # vLLM names a model that it loaded from a folder after that folder, whose weights can change.
    identity = home.weights_identity(Path(name)) if os.path.isfile(f"{name}/config.json") else None  # noqa: PTH113
    return OpenAICompatible(name, Endpoint(settings.base_url, api_key), identity)


def stand_in() -> str:
    """The name of the model that answers when none is configured."""
    require_extra("local", *home.MODULES)
    logger.warning(
        "No model is configured, so %s answers. It is a small stand-in that gets facts wrong: "
        "for real use, pass --model and --base-url.",
        home.DEFAULT_MODEL,
    )
    return home.PREFIX + home.DEFAULT_MODEL
