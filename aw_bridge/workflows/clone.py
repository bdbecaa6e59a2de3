"""`clone`: listing a config's real servers into a world."""

import io
import json
import logging
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import anyio
from pydantic import ValidationError
from ruamel.yaml import YAML

from aw_bridge.engine.documents.base import dotted
from aw_bridge.engine.documents.text import refuse_overwrite, write_text
from aw_bridge.engine.errors import InputError
from aw_bridge.engine.values import JSON, clean
from aw_bridge.engine.world import WORLD_VERSION, Listed, Server, Tool
from aw_bridge.engine.world_file import LISTS
from aw_bridge.workflows.configs.config import Config
from aw_bridge.workflows.configs.entries import Entry, Launch
from aw_bridge.workflows.configs.secrets import MASK, Secrets
from aw_bridge.workflows.configs.variables import resolve
from aw_bridge.workflows.listing import ListingError, list_server

logger = logging.getLogger(__name__)

_ADVICE = """
# The more the world model is told about the start, the less it has to invent. For example:
#
# state:
#   notes: Today is 2026-03-02. Only delivered orders can be refunded.
#   files: {/app/main.py: "print('hi')\\n"}
#   records: {orders: [{id: B7, status: delivered, total: 99.0}]}
# instructions: List endpoints return at most 20 items.
"""


async def clone(
    config: Config, path: Path, *, keep: Collection[str], inputs: Mapping[str, str], timeout: float, force: bool
) -> dict[str, Server]:
    """Write the world at `path`, with a file of lists beside it for each server. On any failure nothing is written."""
    entries = [entry for entry in config.without(keep) if not entry.disabled]
    files = _list_files(path, [entry.name for entry in entries])
    if path.resolve() == config.document.path.resolve():
        raise InputError(f"{path} is the config itself. Choose another name for the world.")
    for target in (path, *files.values()):
        refuse_overwrite(target, force)
    launches = [resolve(entry, inputs) for entry in entries]
    secrets = Secrets(launches, config.document.data, inputs.values())
    outcomes: dict[str, Server | InputError] = {}

    async def list_one(entry: Entry, launch: Launch) -> None:
        logger.info("Listing %s (%s)", entry.name, launch.transport)
        try:
            outcomes[entry.name] = _server(entry.name, await list_server(launch, timeout), secrets)
        except ListingError as error:
            outcomes[entry.name] = entry.error(f"can't list it: {secrets.mask(str(error))}")

    async with anyio.create_task_group() as tasks:
        for entry, launch in zip(entries, launches, strict=True):
            tasks.start_soon(list_one, entry, launch)
    servers = {name: server for name in files if isinstance(server := outcomes[name], Server)}
    if failed := [str(outcomes[name]) for name in files if name not in servers]:
        raise InputError("\n".join([*failed, "Nothing was written. Fix the server, or leave it out with --keep NAME."]))
    _write(path, servers, files)
    return servers


def _list_files(world: Path, names: Sequence[str]) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for name in names:
        slug = re.sub(r"[^\w-]+", "_", name.lower())[:80]
        while (file := world.with_name(f"{world.stem}.{slug}.tools.json")) in files.values():
            slug += "_"
        files[name] = file
    return files


def _server(name: str, listed: JSON, secrets: Secrets) -> Server:
    try:
        listed = clean(listed)
        masked = secrets.mask(listed)
        # A client that meets a name twice keeps one of them too.
        masked["tools"] = list({tool["name"]: tool for tool in masked["tools"]}.values())
        tools = [Tool.model_validate(tool) for tool in masked["tools"]]
        server = Server.model_validate(masked | {"unchecked": [tool.name for tool in tools if tool.schema_problems()]})
    except ValidationError as error:
        first = error.errors()[0]
        raise ListingError(f"its lists are not valid ({dotted(first['loc'])}: {first['msg']}).") from None
    except ValueError as error:
        raise ListingError(f"its lists are not valid: {error}.") from None
    if secrets.mask(listed) != listed:
        logger.warning("Server %r quotes a secret in what it lists. The world has %s in its place.", name, MASK)
    if server.unchecked:
        logger.warning("Server %r has broken schemas, which go unchecked: %s", name, ", ".join(server.unchecked))
    return server


def _write(path: Path, servers: Mapping[str, Server], files: Mapping[str, Path]) -> None:
    world: JSON = {"version": WORLD_VERSION, "servers": {}}
    for name, server in servers.items():
        lists: dict[str, list[Listed]] = {key: getattr(server, key) for key in LISTS}
        lists = {key: items for key, items in lists.items() if items or key == "tools"}
        content = {LISTS[key]: [item.as_listed() for item in items] for key, items in lists.items()}
        write_text(files[name], _json(content))
        rest = server.model_dump(include={"info", "instructions", "unchecked"}, exclude_defaults=True)
        world["servers"][name] = {"domain": server.domain, **dict.fromkeys(lists, files[name].name), **rest}
    write_text(path, _json(world) if path.suffix.lower().startswith(".json") else _yaml(world) + _ADVICE)


def _json(value: JSON) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False) + "\n"


def _yaml(value: JSON) -> str:
    yaml, text = YAML(), io.StringIO()
    yaml.width = 2**30  # folding long lines has been known to change their spaces
    yaml.dump(value, text)
    return text.getvalue()
