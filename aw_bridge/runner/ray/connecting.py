"""Connecting to Ray, and what goes to its nodes: the current folder, the config and some variables."""

import asyncio
import logging
import os
import re
import sys
import threading
from collections.abc import AsyncIterator, Sequence
from concurrent.futures import Future
from contextlib import asynccontextmanager
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import anyio
import ray
from anyio import to_thread
from ray import cloudpickle

from aw_bridge.engine.world.world import World
from aw_bridge.runner.agents.command import AgentCommand
from aw_bridge.runner.agents.resident.graph import Graph
from aw_bridge.runner.agents.resident.graph_source import find_graph
from aw_bridge.runner.config import RunConfig
from aw_bridge.runner.ray import local
from aw_bridge.runner.ray.worker import WorkerConfig
from aw_bridge.util.errors import InputError
from aw_bridge.util.secrets.files import SECRET_FILES
from aw_bridge.util.values import JSON, shorten

_WAIT_SECONDS = 20
_SENT = ("OPENAI_", "ANTHROPIC_")
"""The prefixes of the environment variables that every node gets."""
_EXCLUDED = (".aw-bridge", ".git", ".venv*", "venv", "__pycache__", *SECRET_FILES, "credentials.json", "secrets.[jty]*")
"""Files that are not uploaded. Ray keeps the copy in its shared store and on each node, so it must hold no keys."""


@asynccontextmanager
async def connected_to_ray(address: str | None, own_files: Sequence[Path]) -> AsyncIterator[None]:
    """Stay connected to Ray while the context lasts.

    A program that has called `ray.init` keeps its own connection. `own_files`, such as the store, are not uploaded.
    """
    if ray.is_initialized():
        yield
        return
    await _check_reachable(address)
    connected, leaving = Future[None](), threading.Event()

    def stay_connected() -> None:
        """Hold the connection in a thread of its own. Linux ends a local Ray when the thread that started it ends."""
        try:
            _connect(address, own_files)
            connected.set_result(None)
            leaving.wait()
        except InputError as error:
            connected.set_exception(error)
        ray.shutdown()

    (thread := threading.Thread(target=stay_connected, daemon=True)).start()
    try:
        await asyncio.shield(asyncio.wrap_future(connected))
        yield
    finally:
        leaving.set()
        with anyio.CancelScope(shield=True):
            await to_thread.run_sync(thread.join, _WAIT_SECONDS)


async def _check_reachable(address: str | None) -> None:
    """Raise InputError if nothing listens at the address. Ray itself would keep trying for minutes."""
    if not (match := re.fullmatch(r"(?:ray://)?\[?([^/]+?)]?:(\d{1,5})", address or os.environ.get("RAY_ADDRESS", ""))):
        return
    try:
        with anyio.fail_after(_WAIT_SECONDS):
            await (await anyio.connect_tcp(match[1], int(match[2]))).aclose()
    except (OSError, OverflowError):
        raise InputError(f"No Ray answers at {match[0]}. Give the address that `ray start --head` printed.") from None


def _connect(address: str | None, own_files: Sequence[Path]) -> None:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    here = Path.cwd()
    own = [f"/{name}{tail}" for path in own_files if (name := _relative_path(path, here)) for tail in ("", "-*")]
    environments = [f"/{marker.parent.name}" for marker in here.glob("*/pyvenv.cfg")]
    options: JSON = {
        "runtime_env": {"working_dir": str(here), "excludes": [*_EXCLUDED, *environments, *own]},
        "logging_level": logging.ERROR,
        "log_to_driver": False,
    }
    try:
        if local.is_needed(address):
            local.start(options)
        else:
            ray.init(address, **options)
    except Exception as error:  # Ray has no base class for these
        cause = shorten(" ".join(str(error).split()), 600)
        where = f" at {address}" if address else ""
        raise InputError(f"Can't use Ray{where}: {cause}") from None


def worker_config(world: World, config: RunConfig) -> WorkerConfig:
    """Return what each node's worker needs to run the agent. Raises InputError if that can't be sent."""
    if missing := [name for name in config.ray_env if name not in os.environ]:
        raise InputError(f"--ray-env takes the name of a variable that is set here, and {missing[0]!r} is none.")
    dotenv = dict(config.routes().dotenv)
    if isinstance(agent := config.agent, AgentCommand):
        if isinstance(graph := agent.resident, Graph):
            dotenv |= find_graph(graph.target).variables
            agent = replace(agent, resident=replace(graph, target=_portable_word(graph.target)))
        config = replace(config, agent=replace(agent, words=list(map(_portable_word, agent.words))))
    try:
        cloudpickle.dumps(config.agent)  # type: ignore[no-untyped-call]
    except Exception as error:
        raise InputError(f"The agent can't be sent to other nodes, since it can't be pickled: {error}") from None
    variables = {name: value for name, value in os.environ.items() if name.startswith(_SENT) or name in config.ray_env}
    from_dotenv = {name: os.environ.get(name, value) for name, value in dotenv.items()}
    return WorkerConfig(world.stored, config, from_dotenv | variables, sys.executable, version("aw-bridge"))


def _portable_word(word: str) -> str:
    """Make an absolute path inside the current folder relative, since each node has its copy somewhere else.

    Paths in a virtual environment are left alone, because that is not copied.
    """
    name = _relative_path(Path(word), Path.cwd()) if os.path.isabs(word) and word != sys.executable else None  # noqa: PTH117
    return f"./{name}" if name and not Path(Path(name).parts[0], "pyvenv.cfg").exists() else word


def _relative_path(path: Path, folder: Path) -> str | None:
    return path.absolute().relative_to(folder).as_posix() if folder in path.absolute().parents else None
