"""The files that an agent is handed: its episode's MCP config, and a program for each server."""

import json
import shlex
import shutil
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from aw_bridge.engine.world.world import World
from aw_bridge.mcp_config.config import Config
from aw_bridge.mcp_config.entries import Entry
from aw_bridge.mcp_config.rewriting import Command, rewritten, switched_off
from aw_bridge.mcp_config.secrets import config_masker
from aw_bridge.mcp_config.syntax import with_entries
from aw_bridge.util.documents.text import write_text
from aw_bridge.util.errors import suggest
from aw_bridge.util.values import JSON
from aw_bridge_servers.mcp import urls

_EPISODE = "aw-bridge-episode-to-come"
"""Stands for the episode's id in the config's template."""
# This is both a shell script and a Python script, so it runs by itself and also where an agent expects a .py file.
_PROGRAM = """\
#!/bin/sh
'''exec' {python} -I -S "$0"
' '''
import runpy, sys
sys.argv[1:] = [{question!r}]
runpy.run_path({relay!r}, run_name="__main__")
"""


class AgentConfigFiles:
    """Writes the files that {config} and {server:NAME} stand for, for each episode of one run.

    Only the run's user can read the folder, since a kept server's entry has its real keys.
    """

    def __init__(
        self,
        folder: Path,
        origin: str,
        world: World,
        keep: Collection[str],
        config: Config | None,
        aliases: Mapping[str, str],
    ) -> None:
        self.folder = folder
        self._origin = origin
        self._aliases = aliases
        self._servers = [name for name in world.servers if name not in keep]
        self._name = config.document.path.name if config else "mcp.json"
        self._template = self._mirror(config, keep) if config else json.dumps(self.plain_config(_EPISODE), indent=2)

    def plain_config(self, episode: str) -> JSON:
        """Return an MCP config that has each simulated server at its URL for this episode."""
        return urls.plain_config(self._origin, episode, self._servers)

    def config(self, episode: str) -> Path:
        """Return the path of the episode's MCP config."""
        return self.folder / episode / self._name

    def program(self, episode: str, server: str) -> Path:
        """Return the path of the program that acts as this server on stdio."""
        number = self._servers.index(server) if server in self._servers else "disabled"
        return self.folder / episode / f"server-{number}.py"

    def is_started_by(self, command: Sequence[str]) -> bool:
        """Whether a command starts one of these programs."""
        return any(
            word.startswith(f"{self.folder}/") and word.endswith(".py") and "/server-" in word for word in command
        )

    @contextmanager
    def written(self, episode: str, link: JSON) -> Iterator[None]:
        """Write the episode's files, and delete them when the context ends."""
        request = {"port": link["port"], "token": link["token"], "ask": "connect"}
        try:
            write_text(self.config(episode), self._template.replace(_EPISODE, episode))
            for server in self._servers:
                question = json.dumps(request | {"server": server})
                text = _PROGRAM.format(python=shlex.quote(sys.executable), question=question, relay=link["relay"][-1])
                write_text(self.program(episode, server), text, mode=0o777)
            yield
        finally:
            shutil.rmtree(self.folder / episode, ignore_errors=True)

    def _mirror(self, config: Config, keep: Collection[str]) -> str:
        """Return the text of the user's config, with each server that is not kept pointing at the simulator."""
        entries = config.without([entry.name for entry in config.entries if self._server(entry) in keep])
        for entry in entries:
            if not entry.disabled and self._server(entry) not in self._servers:
                raise entry.error(
                    f"the world has no such server. {suggest(entry.name, self._servers)} "
                    "Add it with `aw-bridge clone --force`, or leave it real with --keep."
                )
        masker = config_masker([entry.launch() for entry in entries], config.document.data, config.passwords({}))
        twins = {entry.location: rewritten(entry, self._target(entry), masker) for entry in entries}
        return with_entries(config.document, twins | switched_off(config, masker))

    def _server(self, entry: Entry) -> str:
        return self._aliases.get(entry.name, entry.name)

    def _target(self, entry: Entry) -> Command | str:
        if (transport := entry.launch().transport) == "stdio":
            return Command([sys.executable, "-I", "-S", str(self.program(_EPISODE, self._server(entry)))], {}, [])
        return urls.server_url(self._origin, _EPISODE, self._server(entry), sse=transport == "sse")
