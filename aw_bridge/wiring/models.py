"""Choosing the back end that a model's name stands for."""

import logging
import os
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple, Self

import anyio

from aw_bridge.engine.episodes.pipeline import Models
from aw_bridge.engine.episodes.user_model import UserModel
from aw_bridge.engine.extension.plugins import installed_plugins
from aw_bridge.engine.scoring.asking import Asker
from aw_bridge.engine.scoring.judge import Judge, NoJudge
from aw_bridge.engine.store.store import Store
from aw_bridge.engine.world.server import Server
from aw_bridge.engine.world.world import World
from aw_bridge.engine.world_model.predictor import Predictor
from aw_bridge.models import litellm
from aw_bridge.models.messages import GivenCopies
from aw_bridge.models.metered import Listener, Metered
from aw_bridge.models.model import Model, Reply, Request
from aw_bridge.models.openai_compatible import Endpoint, OpenAICompatible, Response
from aw_bridge.models.pool import Pool
from aw_bridge.models.retry import Retrying
from aw_bridge.models.settings import ModelSettings
from aw_bridge.util.errors import InputError, ModelError, install_command, is_installed, require_extra
from aw_bridge.util.values import JSON
from aw_bridge.wiring.options import (
    JUDGE,
    JUDGE_API_KEY,
    JUDGE_URL,
    USER_API_KEY,
    USER_MODEL,
    USER_URL,
    Options,
    kind_of,
    variable,
)
from aw_bridge.wiring.prompt_format import style_for
from aw_bridge_servers.embedded import discovery
from aw_bridge_servers.embedded.client import Embedded

logger = logging.getLogger(__name__)
_STAND_IN = discovery.PREFIX + discovery.DEFAULT_MODEL


class NoModel(Model):
    """The placeholder for when no model is available.

    Episodes can still be read and tools listed. Each call that needs a model fails, and says what is missing.
    """

    name = "no model"
    problem = (
        "no world model is configured. Pass --model and --base-url, "
        f"or get the embedded model with: {install_command('local')}"
    )

    async def complete(self, request: Request) -> Reply:
        raise ModelError(self.problem)


class _SpareStandIn(Embedded):
    """The stand-in for a world that should need no model. It warns only if a fault or a check turns out to ask it."""

    def __init__(self) -> None:
        super().__init__(_STAND_IN)
        self._announce = cache(stand_in)

    async def send(self, path: str, body: JSON | None = None) -> Response:
        self._announce()
        return await super().send(path, body)


def choose_model(
    settings: ModelSettings, api_key: str | None, url_flag: str = "--base-url", *, is_spare: bool = False
) -> Pool:
    """Return the pool of clients for a model, without retries.

    Nothing is contacted or started before its first request. `is_spare` means that the world should need no model, so a
    missing one is not warned about up front.
    """
    if settings.name is None and not is_installed(*discovery.MODULES):
        if not is_spare:
            logger.warning("Calls will fail: %s", NoModel.problem)
        return Pool({NoModel.name: NoModel()}, settings)
    if settings.name is None and is_spare:
        return Pool({_STAND_IN: _SpareStandIn()}, settings)
    name = settings.name or stand_in()
    if name.startswith(discovery.PREFIX):
        return Pool({name: Embedded(name)}, settings)
    if name.startswith(litellm.PREFIX):
        urls = settings.base_urls or [""]
        return Pool(
            {url or name: litellm.LiteLLM(name, url or None, api_key, settings.timeout) for url in urls}, settings
        )
    if settings.base_url is None:
        raise InputError(
            f"The model {name!r} needs {url_flag}, the address of the server that runs it. "
            f"Or write local:{name} to run it here, or litellm:PROVIDER/NAME for a hosted one."
        )
    # vLLM names a model that it loaded from a folder after that folder, whose weights can change.
    identity = discovery.weights_identity(Path(name)) if os.path.isfile(f"{name}/config.json") else None  # noqa: PTH113
    return Pool({url: OpenAICompatible(name, Endpoint(url, api_key), identity) for url in settings.base_urls}, settings)


class _Role(NamedTuple):
    """How users name a model other than the world model."""

    name: str
    flag: str
    url_flag: str
    variable: str
    url_variable: str
    key_variable: str


_JUDGE = _Role("judge", "--judge", "--judge-url", JUDGE, JUDGE_URL, JUDGE_API_KEY)
_USER = _Role("user model", "--user-model", "--user-url", USER_MODEL, USER_URL, USER_API_KEY)


def _choose_beside(
    options: Options,
    world_model: ModelSettings,
    role: _Role,
    given: str | Model | None,
    url: str | None,
    section: ModelSettings,
) -> tuple[Model | None, ModelSettings]:
    """Return a role's model, or None if none is named, and its settings. It may share the world model's server."""
    name, url = given if isinstance(given, str) else variable(role.variable), url or variable(role.url_variable)
    if (url or section.base_url) and not (name or section.name):
        key = f"{role.name.replace(' ', '_')}.name"
        raise InputError(f"The {role.name} has a URL but no name. Name its model with {role.flag}, or in `{key}`.")
    settings = Options(name, url, model_timeout=options.model_timeout).model_settings(section)
    if isinstance(given, Model):
        return given, settings
    if settings.name is None:
        return None, settings
    if settings.base_url is None and kind_of(settings.name) == kind_of(world_model.name) == "server":
        settings = settings.model_copy(update={"base_url": world_model.base_url})
    # The world model's key goes only to the world model's server.
    is_same_server = settings.base_url and settings.base_url == world_model.base_url
    api_key = variable(role.key_variable) or (options.api_key() if is_same_server else None)
    return Retrying(choose_model(settings, api_key, role.url_flag), settings.retries), settings


@dataclass(frozen=True)
class ChosenModels:
    """The world model, the judge and the user model, as the flags, the environment and the world choose them."""

    options: Options
    world_model: Model
    settings: ModelSettings
    judge: Model
    judge_settings: ModelSettings
    user: Model | None = None
    user_settings: ModelSettings = field(default_factory=ModelSettings)
    listeners: list[Listener] = field(default_factory=list)
    """The listeners that are told of each request that an episode or a check makes."""

    @classmethod
    def chosen(
        cls,
        world: World,
        model: str | Model | None = None,
        judge: str | Model | None = None,
        judge_url: str | None = None,
        user_model: str | Model | None = None,
        user_url: str | None = None,
        **flags: object,
    ) -> Self:
        """Choose the models for a world. `flags` are the fields of `Options`."""
        options = Options.in_force(model=model if isinstance(model, str) else None, **flags)
        settings = options.model_settings(world.model)
        if not isinstance(model, Model):
            pool = choose_model(settings, options.api_key(), is_spare=_is_all_exact(world))
            model = Retrying(pool, settings.retries)
        beside = partial(_choose_beside, options, settings)
        judge_model, judge_settings = beside(_JUDGE, judge, judge_url, world.judge)
        user, user_settings = beside(_USER, user_model, user_url, world.user_model)
        return cls(options, model, settings, judge_model or NoJudge(), judge_settings, user, user_settings)

    @classmethod
    def without_world(cls, **flags: Any) -> Self:
        """Choose the models from the flags and the environment alone."""
        return cls.chosen(World(servers={"none": Server()}), **flags)

    async def aclose(self) -> None:
        with anyio.CancelScope(shield=True):
            await self.world_model.aclose()
            await self.judge.aclose()
            if self.user:
                await self.user.aclose()

    def models(self, store: Store) -> Models:
        """Return the models as episodes use them, with their replies cached in `store`."""
        model = self._metered(self.world_model if self.pool else GivenCopies(self.world_model))
        judge = self.judge if isinstance(self.judge, NoJudge) else self._metered(self.judge)
        user = UserModel(Asker(_USER.name, self._metered(self.user), self.user_settings, store)) if self.user else None
        predictor = Predictor(
            model, style_for(model.name, self.settings), self.settings, store, is_stand_in=self.is_stand_in
        )
        return Models(predictor, Judge(judge, self.judge_settings, store), user)

    def _metered(self, model: Model) -> Metered:
        return Metered(model, _label_of(model), self.listeners)

    @property
    def is_stand_in(self) -> bool:
        """Whether the world model is the one that answers when none is named."""
        return self.pool is not None and self.settings.name is None

    @property
    def pool(self) -> Pool | None:
        """The pool of the world model's servers, or None if the caller passed its own `Model`."""
        return _pool_of(self.world_model)

    @property
    def labels(self) -> list[str]:
        """The names of the models that may be asked, as the user gave them."""
        return [_label_of(m) for m in (self.world_model, self.judge, self.user) if m and not isinstance(m, NoJudge)]


def _is_all_exact(world: World) -> bool:
    """Return whether code can answer every tool, with a program, SQL, or a corpus that serves its own sentences."""

    def is_exact(server: Server) -> bool:
        if server.program and all(server.program.answers(tool.name) for tool in server.tools):
            return True
        if world.state.sql and installed_plugins().domain(server.domain).uses_sql(server):
            return True
        return bool(server.options.get("corpus")) and server.options.get("pages") == "exact"

    return world.exact and all(map(is_exact, world.servers.values()))


def _label_of(model: Model) -> str:
    return pool.label if (pool := _pool_of(model)) else model.name


def _pool_of(model: Model) -> Pool | None:
    return model.model if isinstance(model, Retrying) and isinstance(model.model, Pool) else None


def model_for(
    role: str,
    given: str | Model | None,
    url: str | None,
    key: str,
    settings: ModelSettings,
    options: Options,
    closing: AsyncExitStack,
) -> tuple[Model, ModelSettings] | None:
    """Return the model and settings for a role with its own flags, such as --teacher and --teacher-url.

    Returns None if no model is named. `key` is the name of the environment variable that holds its API key. A model
    that is opened here is closed by `closing`.
    """
    if not isinstance(given, Model) and (url or settings.base_url) and not (given or settings.name):
        raise InputError(f"The {role} has a URL but no name. Name its model with --{role}.")
    named = Options(given if isinstance(given, str) else None, url, model_timeout=options.model_timeout)
    settings = named.model_settings(settings)
    if isinstance(given, Model):
        return given, settings
    if settings.name is None:
        return None
    model = Retrying(choose_model(settings, variable(key), f"--{role}-url"), settings.retries)
    closing.push_async_callback(model.aclose)
    return model, settings


def stand_in() -> str:
    """Warn that no model is configured, and return the name of the model that answers instead."""
    require_extra("local", *discovery.MODULES)
    logger.warning(
        "No model is configured, so %s answers where code can't. It is a small stand-in that gets facts wrong, and an "
        "episode in which it guesses a result gets no score. For real use, pass --model and --base-url.",
        discovery.DEFAULT_MODEL,
    )
    return _STAND_IN
