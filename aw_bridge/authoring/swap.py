"""The `swap` command, which writes the simulated twin of an MCP config."""

import logging
import os
import shlex
import sys
from collections.abc import Collection, Mapping
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

from aw_bridge.authoring.clone.from_config import clone, snapshot_command
from aw_bridge.authoring.world_writer import LISTS_SUFFIX
from aw_bridge.engine.extension.plugins import installed_plugins
from aw_bridge.engine.loading.world_file import load_world
from aw_bridge.engine.store.store import CURRENT, Store, check_episode_id
from aw_bridge.engine.world.world import World
from aw_bridge.mcp_config.config import Config, read_config
from aw_bridge.mcp_config.entries import Entry
from aw_bridge.mcp_config.rewriting import Command, rewritten, switched_off
from aw_bridge.mcp_config.secrets import config_masker
from aw_bridge.mcp_config.syntax import SYNTAXES
from aw_bridge.mcp_config.variables import launches_of
from aw_bridge.models.settings import ModelSettings
from aw_bridge.service.access import Access
from aw_bridge.util.documents.text import refuse_overwrite, user_path
from aw_bridge.util.errors import InputError, suggest
from aw_bridge.wiring.models import choose_model
from aw_bridge.wiring.opening import world_path
from aw_bridge.wiring.options import API_KEY, Options
from aw_bridge.wiring.outputs import refuse_input, refuse_store, refuse_world
from aw_bridge_servers.embedded.discovery import PREFIX, LocalModel
from aw_bridge_servers.mcp import urls

logger = logging.getLogger(__name__)
_EMBEDDED_ENVIRONMENT = (
    *("AW_BRIDGE_HOME", "AW_BRIDGE_IDLE_SECONDS", "OMP_NUM_THREADS", "HF_HOME", "HF_HUB_CACHE", "HF_ENDPOINT"),
    *("HF_HUB_OFFLINE", "HF_HUB_DISABLE_XET", "HF_HUB_DOWNLOAD_TIMEOUT", "HF_HUB_ETAG_TIMEOUT", "XDG_CACHE_HOME"),
)
_CERTIFICATES = ("SSL_CERT_FILE", "SSL_CERT_DIR")


@dataclass(frozen=True)
class Serving:
    """How the twin's servers are to be served."""

    world: Path
    options: Options
    episode: str | None
    task: str | None
    seed: int | None
    host: str
    port: int

    def flags(self) -> list[str]:
        """Return these settings as flags of `serve`, whose process inherits neither our environment nor our folder."""
        options = replace(self.options, store=str(self.options.store_path))
        if options.api_key_file:
            options = replace(options, api_key_file=str(user_path(options.api_key_file).absolute()))
        if options.model and options.model.startswith(PREFIX):
            options = replace(options, model=PREFIX + LocalModel.named(options.model).source)
        values = asdict(options) | {"task": self.task, "seed": self.seed}
        return [
            word
            for name, value in values.items()
            if value is not None
            for word in (f"--{name.replace('_', '-')}", str(value))
        ]


@dataclass(frozen=True)
class Swapped:
    """A summary of the twin that `swap` wrote."""

    world: str
    cloned: bool
    simulated: list[str]
    disabled: list[str]
    episode: str | None
    http_arguments: list[str] | None
    """The arguments of the `aw-bridge` command that must be running, if any entry has a URL."""


async def swap(
    source: Path,
    target: Path,
    serving: Serving,
    *,
    keep: Collection[str],
    inputs: Mapping[str, str],
    timeout: float,
    force: bool,
    snapshot: bool,
) -> Swapped:
    """Write the simulated twin of the config `source` to `target`. If the world is missing, clone it first."""
    config = read_config(source)
    if str(serving.world) in installed_plugins().domains:
        serving = replace(serving, world=world_path(serving.world))
    entries = config.without(keep)
    check_target(config, target, serving.world, serving.options.store_path, force)
    if serving.episode is not None:
        check_episode_id(serving.episode)
    if serving.options.store_path.exists():
        Store(serving.options.store_path).close()

    # What would fail inside the client fails here instead, and before any real server is started.
    cloned = not serving.world.exists()
    if snapshot and not cloned:
        raise InputError(f"{serving.world} exists. To add a snapshot to it: {snapshot_command(source, serving.world)}")
    world = None if cloned else load_world(serving.world, installed_plugins())
    settings = serving.options.model_settings(world.model if world else ModelSettings())
    choose_model(settings, serving.options.api_key())
    if any(entry.launch().transport != "stdio" for entry in entries):
        Access.on(serving.host)
    if world is None:
        await clone(config, serving.world, keep=keep, inputs=inputs, timeout=timeout, force=force, snapshot=snapshot)
        world = load_world(serving.world, installed_plugins())
    enabled = [entry for entry in entries if not entry.disabled]
    _check_world(world, serving, enabled)

    needs_http = any(entry.launch().transport != "stdio" for entry in enabled)
    # A URL can't tell which process calls it, so stdio servers beside one must name the episode too.
    serving = replace(serving, episode=serving.episode or (CURRENT if needs_http else None))
    masker = config_masker([entry.launch() for entry in entries], config.document.data, config.passwords(inputs))
    targets = [_twin_target(entry, serving, settings) for entry in entries]
    twins = {entry.location: rewritten(entry, each, masker) for entry, each in zip(entries, targets, strict=True)}
    if any(isinstance(each, Command) and each.passed_on for each in targets):
        logger.warning(
            "The twin refers to %s, and does not hold it. If your client expands no variables in its config, "
            "as the MCP SDKs don't, swap again with --api-key-file.",
            API_KEY,
        )
    config.write_twin(target, twins | switched_off(config, masker))

    address = ["--host", serving.host, "--port", str(serving.port)]
    return Swapped(
        world=str(serving.world.absolute()),
        cloned=cloned,
        simulated=list(dict.fromkeys(entry.name for entry in enabled)),
        disabled=[entry.name for entry in entries if entry.disabled],
        episode=serving.episode,
        http_arguments=["serve", str(serving.world.absolute()), "--http", *address, *serving.flags()]
        if needs_http
        else None,
    )


def _deletions(store_path: Path, episode: str) -> int:
    if not store_path.exists():
        return 0
    with closing(Store(store_path)) as store:
        return store.deletions(episode)


def check_target(config: Config, target: Path, world: Path | None, store: Path, force: bool) -> None:
    """Raise InputError if a twin can't be written to `target`, above all if it would replace a file in use."""
    source = config.document.path
    if target.exists() and target.samefile(source):
        raise InputError(
            f"{target} is the config itself, and replacing it would lose its real commands and keys. "
            "For an agent that reads a fixed path, rename the config first and swap it to its old name."
        )
    if target.exists() and target.name.endswith(LISTS_SUFFIX):
        raise InputError(f"{target} is a part of a world. Choose another name for the new config.")
    if world:
        refuse_world(target, world)
    refuse_store(target, store)
    launches = launches_of(config).values()
    words = [Path(launch.cwd or ".", word) for launch in launches for word in launch.command if "\0" not in word]
    refuse_input(target, words, "a file that the config's servers use")
    if str(target) == "-":
        raise InputError("-o needs the name of a file.")
    if len({SYNTAXES[suffix] for path in (source, target) if (suffix := path.suffix.lower()) in SYNTAXES}) > 1:
        raise InputError(f"The twin has the syntax of {source}, so its name should end in {source.suffix}.")
    refuse_overwrite(target, force)


def _check_world(world: World, serving: Serving, entries: list[Entry]) -> None:
    for entry in entries:
        if entry.name not in world.servers:
            raise entry.error(
                f"the world {serving.world} has no such server. {suggest(entry.name, world.servers)} "
                "If the world has it under another name, rename it there. "
                f"To add it: {shlex.join(['aw-bridge', 'clone', str(entry.document.path), '-o', str(serving.world)])} "
                "--force. Or name another world with --world, or leave the server real with --keep."
            )
    if serving.task is not None:
        world.task(serving.task)


def _twin_target(entry: Entry, serving: Serving, settings: ModelSettings) -> Command | str:
    """Return the command or the URL at which the twin of an entry reaches the simulator."""
    transport = entry.launch().transport
    if transport != "stdio":
        episode = serving.episode or CURRENT
        access = Access.on(serving.host)._replace(deletions=partial(_deletions, serving.options.store_path))
        base = access.base(urls.origin(serving.host, serving.port), episode)
        return urls.server_url(base, episode, entry.name, sse=transport == "sse")
    # -P keeps whatever folder the client starts us in off the import path.
    words = [sys.executable, "-P", "-m", "aw_bridge", "serve", str(serving.world.absolute()), "--server", entry.name]
    words += ["--episode", serving.episode] if serving.episode else []
    copied: tuple[str, ...]
    if settings.name is None or settings.name.startswith(PREFIX):
        copied, passed_on = (*_EMBEDDED_ENVIRONMENT, *_CERTIFICATES), []
    else:
        copied = () if {url.partition(":")[0] for url in settings.base_urls} == {"http"} else _CERTIFICATES
        passed_on = [API_KEY] if serving.options.api_key() and not serving.options.api_key_file else []
    env = {name: value for name in copied if (value := os.environ.get(name)) and "@" not in value}
    return Command([*words, *serving.flags()], env, passed_on)
