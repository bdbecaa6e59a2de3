"""The steps by which every command that starts an agent gets its executor."""

import os
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, aclosing, asynccontextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any

from aw_bridge.engine.world.world import World
from aw_bridge.mcp_config.config import read_config
from aw_bridge.runner.agents.choice import INTERFACE_FLAGS, agent_command
from aw_bridge.runner.agents.function import AgentFunction
from aw_bridge.runner.backends.backend import CallBackend
from aw_bridge.runner.backends.real import RealBackend
from aw_bridge.runner.backends.simulated import SimulatedBackend
from aw_bridge.runner.config import RunConfig
from aw_bridge.runner.executor import EpisodeExecutor
from aw_bridge.util.errors import InputError, first_cause, suggest
from aw_bridge.util.values import JSON
from aw_bridge.wiring.models import ChosenModels, NoModel
from aw_bridge.wiring.opening import StrPath, make_runtime, read_world
from aw_bridge.wiring.options import Options, checked_url
from aw_bridge_servers.gateway.routes import POLICY_API_KEY

MODEL_FLAGS = ["judge", "judge_url", "user_model", "user_url", *(field.name for field in fields(Options))]
"""The flags that choose the models and the store."""
RUN_FLAGS = [field.name.removeprefix("mcp_") for field in fields(RunConfig) if field.name != "clock"]
RUN_FLAGS += INTERFACE_FLAGS


def make_config(agent: AgentFunction | Sequence[StrPath], **flags: Any) -> tuple[RunConfig, JSON]:
    """Split a command's flags into a `RunConfig` and the values of the `MODEL_FLAGS`."""
    if isinstance(agent, str):
        raise InputError("A command is started without a shell, so give it as a list of words.")
    if unknown := flags.keys() - {*RUN_FLAGS, *MODEL_FLAGS}:
        raise InputError(f"There is no argument {min(unknown)!r}. {suggest(min(unknown), [*RUN_FLAGS, *MODEL_FLAGS])}")
    models = {name: flags.pop(name) for name in MODEL_FLAGS if name in flags}
    interface = {name: value for name in INTERFACE_FLAGS if (value := flags.pop(name, None))}
    if callable(agent) and interface:
        raise InputError(f"`{min(interface)}` goes with a command, and this agent is a function.")
    file, url = flags.pop("config", None), flags.pop("policy_url", None)
    config = RunConfig(
        agent if callable(agent) else agent_command([os.fspath(word) for word in agent], **interface),
        mcp_config=read_config(Path(file)) if file else None,
        policy_url=url and checked_url(url, add_version=True, key=POLICY_API_KEY),
        tasks=as_list(flags.pop("tasks", ())),
        keep=list(dict.fromkeys(as_list(flags.pop("keep", ())))),
        ray_env=as_list(flags.pop("ray_env", ())),
        **flags,
    )
    return config, models


def refuse_flags(flags: Mapping[str, Any], *names: str) -> None:
    """Raise InputError if the user gave one of these flags, which the calling function sets by itself."""
    if given := flags.keys() & set(names):
        raise InputError(f"There is no argument {min(given)!r} here.")


def as_list(values: Sequence[str]) -> list[str]:
    """Return the strings as a list. A single string becomes a list of one."""
    return [values] if isinstance(values, str) else list(values)


def open_run(
    world: StrPath | Mapping[str, Any], config: RunConfig, model_flags: JSON
) -> AbstractAsyncContextManager[EpisodeExecutor]:
    """Load the world, check the config against it, and return a context that gives the run's executor."""
    loaded, origin = read_world(world)
    config.check(loaded)
    backend = RealBackend() if config.real else SimulatedBackend()
    return open_executor(loaded, origin, models_for(loaded, config, model_flags), config, backend)


def models_for(world: World, config: RunConfig, flags: JSON) -> ChosenModels:
    """Choose a run's models. On real servers there is no world model, only a judge and a user model."""
    return ChosenModels.chosen(world, **(flags | {"model": NoModel()} if config.real else flags))


@asynccontextmanager
async def open_executor(
    world: World, origin: str, models: ChosenModels, config: RunConfig, backend: CallBackend
) -> AsyncIterator[EpisodeExecutor]:
    """Open the store and the models, and yield an executor that uses them."""
    async with aclosing(make_runtime(lambda: world, origin, models)) as runtime:
        try:
            yield EpisodeExecutor(runtime, models, config, backend)
        except ExceptionGroup as group:
            raise first_cause(group) from None
