"""The `clone CONFIG` command, which lists a config's real servers into a world."""

import logging
import shlex
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

import anyio
from pydantic import ValidationError

from aw_bridge.authoring.world_writer import check_can_write_world, write_world
from aw_bridge.engine.extension.plugins import installed_plugins
from aw_bridge.engine.sql.seed import image_of_file
from aw_bridge.engine.world.server import Server
from aw_bridge.mcp_config.config import Config
from aw_bridge.mcp_config.entries import Launch
from aw_bridge.mcp_config.fingerprints import fingerprints
from aw_bridge.mcp_config.listing import ListingError, list_server
from aw_bridge.mcp_config.secrets import config_masker
from aw_bridge.mcp_config.variables import launches_of, resolve
from aw_bridge.util.documents.base import dotted
from aw_bridge.util.errors import InputError
from aw_bridge.util.secrets.files import MASK
from aw_bridge.util.secrets.masker import Masker
from aw_bridge.util.secrets.schemas import with_masked_schemas
from aw_bridge.util.values import JSON, clean

logger = logging.getLogger(__name__)
NOTHING_WRITTEN = "Nothing was written. Fix the server, or leave it out with --keep NAME."


class Cloned(NamedTuple):
    """The servers that were written into the world, and the names of those that were left out."""

    servers: dict[str, Server]
    left_out: list[str]


async def clone(
    config: Config,
    path: Path,
    *,
    keep: Collection[str],
    inputs: Mapping[str, str],
    timeout: float,
    force: bool,
    snapshot: bool,
) -> Cloned:
    """List a config's servers, and write them into the world at `path`. A failure writes nothing.

    Each server's lists go into a file beside the world.
    """
    entries = {entry.name: entry for entry in config.without(keep) if not entry.disabled}
    if path.resolve() == config.document.path.resolve():
        raise InputError(f"{path} is the config itself. Choose another name for the world.")
    check_can_write_world(path, force)
    launches = {name: resolve(entry, config.inputs(inputs)) for name, entry in entries.items()}
    masker = config_masker(launches.values(), config.document.data, config.passwords(inputs))
    outcomes: dict[str, Server | InputError] = {}

    async def list_one(name: str) -> None:
        try:
            outcomes[name] = await clone_server(name, launches[name], masker, timeout)
        except ListingError as error:
            outcomes[name] = entries[name].error(f"can't list it: {masker.message(str(error))}")

    async with anyio.create_task_group() as tasks:
        for name in entries:
            tasks.start_soon(list_one, name)
    servers = {name: server for name in entries if isinstance(server := outcomes[name], Server)}
    if failed := [str(outcomes[name]) for name in entries if name not in servers]:
        raise InputError("\n".join([*failed, NOTHING_WRITTEN]))
    kept = {name: launch for name, launch in launches_of(config).items() if name in keep}
    hint = snapshot_command(config.document.path, path)
    return save_servers(path, servers, launches | kept, force=force, snapshot=snapshot, snapshot_hint=hint)


async def clone_server(name: str, launch: Launch, masker: Masker, timeout: float) -> Server:
    """List one real server, mask its secrets, and assign it a domain. Raises ListingError."""
    logger.info("Listing %s (%s)", name, launch.transport)
    listed = await list_server(
        launch, timeout, lambda text: logger.warning("Server %r: %s.", name, masker.message(text))
    )
    server = build_server(name, listed, masker)
    keys = {key: value for key, value in _domain_keys(server, launch).items() if key != "sql"}
    return server.with_keys(keys) if keys else server


def save_servers(
    path: Path,
    servers: Mapping[str, Server],
    launches: Mapping[str, Launch],
    *,
    force: bool,
    snapshot: bool,
    snapshot_hint: str,
) -> Cloned:
    """Write listed servers into a world, with their fingerprints, their database and any snapshot.

    `launches` also includes the servers that are left out. `snapshot_hint` tells the user how to ask for a snapshot.
    """
    domain_keys = {name: _domain_keys(servers[name], launches[name]) for name in servers if name in launches}
    databases = {name: keys["sql"] for name, keys in domain_keys.items() if "sql" in keys}
    roots = {root: name for name, server in servers.items() for root in server.roots if Path(root).is_dir()}
    if snapshot and not (roots or databases):
        raise InputError(
            "--snapshot found no filesystem server with a folder on this machine. "
            "Leave it out, and name any folders under `state.folders` in the world."
        )
    for root, name in roots.items():
        if not snapshot and not servers[name].empty:
            logger.info("The model will invent what %s holds. To copy its real files: %s", root, snapshot_hint)
    known = {
        name: fingerprints(launch, launches.values(), strict=name not in servers) for name, launch in launches.items()
    }
    servers, database = _with_one_database(servers, databases)
    write_world(path, servers, known, list(roots) if snapshot else [], force, database)
    return Cloned(dict(servers), [name for name in launches if name not in servers])


def snapshot_command(config: Path, world: Path) -> str:
    return shlex.join(["aw-bridge", "clone", str(config), "-o", str(world), "--force", "--snapshot"])


def _with_one_database(
    servers: Mapping[str, Server], paths: Mapping[str, str]
) -> tuple[Mapping[str, Server], tuple[str, bytes] | None]:
    """Return the servers, and the name and database image of the first server that has a SQL database.

    A world has only one SQL database, so a server that uses another is changed to be answered by the model.
    """
    plugins, database = installed_plugins(), None
    users = [name for name, server in servers.items() if plugins.domain(server.domain).uses_sql(server)]
    first = next(iter(paths), None)
    try:
        database = (first, image_of_file(Path(paths[first]))) if first else None
    except (InputError, OSError) as error:
        logger.warning("The database of %r is not copied: %s", first, error)
    if users and not database:
        logger.warning("To have %r answered with no model, name a SQL script or a database in `state.sql`.", users[0])
    sharing = [name for name in paths if first and Path(paths[name]).resolve() == Path(paths[first]).resolve()]
    others = [name for name in users if name not in (sharing or users[:1])]
    for name in others:
        logger.warning("A world has one SQL database, so the model answers for %r.", name)
    return {**servers, **{name: servers[name].with_keys({"options": {"sqlite": False}}) for name in others}}, database


def _domain_keys(server: Server, launch: Launch) -> JSON:
    """Return the world keys from the first domain that recognises the server."""
    for name, domain in installed_plugins().domains.items():
        try:
            if (keys := domain.recognise(server, launch.command, Path(launch.cwd or ".").absolute())) is not None:
                return {"domain": name} | keys
        except Exception as error:
            logger.warning("The domain %r failed while looking at a server: %s", name, error)
    return {}


def build_server(name: str, listed: JSON, masker: Masker) -> Server:
    """Build a `Server` from its lists, with secrets masked. Raises ListingError if the lists are invalid."""
    try:
        listed = clean(listed)
        tools = [with_masked_schemas(tool, masker.mask_likely) for tool in listed["tools"]]
        masked = masker.mask_known(listed | {"tools": tools})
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
