"""`clone`: listing a config's real servers into a world."""

import logging
import shlex
from collections.abc import Collection, Mapping
from pathlib import Path

import anyio
from pydantic import ValidationError

from aw_bridge.engine.documents.base import dotted
from aw_bridge.engine.documents.text import refuse_overwrite
from aw_bridge.engine.errors import InputError
from aw_bridge.engine.plugins import installed_plugins
from aw_bridge.engine.values import JSON, clean
from aw_bridge.engine.world import Server
from aw_bridge.workflows.configs.config import Config
from aw_bridge.workflows.configs.entries import Entry, Launch
from aw_bridge.workflows.configs.secrets import MASK, Secrets
from aw_bridge.workflows.configs.variables import resolve
from aw_bridge.workflows.listing import ListingError, list_server
from aw_bridge.workflows.world_writer import write_world

logger = logging.getLogger(__name__)


async def clone(
    config: Config,
    path: Path,
    *,
    keep: Collection[str],
    inputs: Mapping[str, str],
    timeout: float,
    force: bool,
    snapshot: bool,
) -> dict[str, Server]:
    """Write the world at `path`, with a file of lists beside it for each server. On any failure nothing is written."""
    entries = list({entry.name: entry for entry in config.without(keep) if not entry.disabled}.values())
    if path.resolve() == config.document.path.resolve():
        raise InputError(f"{path} is the config itself. Choose another name for the world.")
    refuse_overwrite(path, force)
    launches = [resolve(entry, config.inputs(inputs)) for entry in entries]
    secrets = Secrets(launches, config.document.data, config.passwords(inputs))
    outcomes: dict[str, Server | InputError] = {}

    async def list_one(entry: Entry, launch: Launch) -> None:
        logger.info("Listing %s (%s)", entry.name, launch.transport)
        try:
            server = _server(entry.name, await list_server(launch, timeout), secrets)
            outcomes[entry.name] = _recognised(server, launch)
        except ListingError as error:
            outcomes[entry.name] = entry.error(f"can't list it: {secrets.mask_message(str(error))}")

    async with anyio.create_task_group() as tasks:
        for entry, launch in zip(entries, launches, strict=True):
            tasks.start_soon(list_one, entry, launch)
    names = [entry.name for entry in entries]
    servers = {name: server for name in names if isinstance(server := outcomes[name], Server)}
    if failed := [str(outcomes[name]) for name in names if name not in servers]:
        raise InputError("\n".join([*failed, "Nothing was written. Fix the server, or leave it out with --keep NAME."]))
    roots = {root: name for name, server in servers.items() for root in server.roots if Path(root).is_dir()}
    if snapshot and not roots:
        raise InputError(
            "--snapshot found no filesystem server with a folder on this machine. "
            "Leave it out, and name any folders under `state.folders` in the world."
        )
    again = snapshot_command(config.document.path, path)
    for root, name in () if snapshot else roots.items():
        if not servers[name].empty:
            logger.info("The model will invent what %s holds. To copy its real files: %s", root, again)
    write_world(path, servers, list(roots) if snapshot else [], force)
    return servers


def snapshot_command(config: Path, world: Path) -> str:
    return shlex.join(["aw-bridge", "clone", str(config), "-o", str(world), "--force", "--snapshot"])


def _recognised(server: Server, launch: Launch) -> Server:
    """The server under the first domain that knows it."""
    for name, domain in installed_plugins().domains.items():
        try:
            if (keys := domain.recognise(server, launch.command, Path(launch.cwd or ".").absolute())) is not None:
                return server.with_keys({"domain": name} | keys)
        except Exception as error:
            logger.warning("The domain %r failed while looking at a server: %s", name, error)
    return server


def _server(name: str, listed: JSON, secrets: Secrets) -> Server:
    try:
        listed = clean(listed)
        masked = secrets.mask(listed)
        # A client that meets a name twice keeps one of them too.
        unique = list({tool["name"]: tool for tool in masked["tools"]}.values())
        server = Server.model_validate(masked | {"tools": unique})
    except ValidationError as error:
        first = error.errors()[0]
        raise ListingError(f"its lists are not valid ({dotted(first['loc'])}: {first['msg']}).") from None
    except ValueError as error:
        raise ListingError(f"its lists are not valid: {error}.") from None
    server = server.model_copy(update={"unchecked": [tool.name for tool in server.tools if tool.schema_problems()]})
    if places := _places_that_differ(listed, masked):
        logger.warning("Server %r quotes a secret, which is now %s in: %s", name, MASK, ", ".join(places))
    if server.unchecked:
        logger.warning("Server %r has broken schemas, which go unchecked: %s", name, ", ".join(server.unchecked))
    return server


def _places_that_differ(listed: JSON, masked: JSON) -> list[str]:
    places = [key for key in listed if key != "tools" and listed[key] != masked[key]]
    return places + [new["name"] for old, new in zip(listed["tools"], masked["tools"], strict=True) if old != new]
