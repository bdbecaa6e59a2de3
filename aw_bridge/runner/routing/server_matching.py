"""Which of a world's servers an agent means when it opens a real one."""

import logging
import re
import shlex
from collections.abc import Collection
from itertools import pairwise
from pathlib import PurePath
from urllib.parse import unquote, urlsplit

from aw_bridge.engine.world.world import World
from aw_bridge.mcp_config.config import Config
from aw_bridge.mcp_config.entries import Launch
from aw_bridge.mcp_config.fingerprints import describe_launch, fingerprints, label, match_score
from aw_bridge.mcp_config.variables import launches_of
from aw_bridge.recording.proxy import is_proxy
from aw_bridge.util.errors import InputError
from aw_bridge_servers.mcp import urls

logger = logging.getLogger(__name__)
RECORDING = "That is a config which `record` wrote. A run records by itself, so use the config that it was made from."


class ServerMatcher:
    """Recognises the servers that an agent opens, by their fingerprints."""

    def __init__(self, world: World, keep: Collection[str], config: Config | None) -> None:
        self._world = world
        self._keep = keep
        self.used_keep_patterns: set[str] = set()
        """The values of `--keep` that have matched one of the agent's tools."""
        self._known = {name: list(stored) for name, stored in world.left_out.items()}
        """The fingerprints of each known server, by its name."""
        self._known |= {name: list(server.fingerprints) for name, server in world.servers.items()}
        launches = launches_of(config) if config else {}
        self.aliases = {
            name: known
            for name, launch in launches.items()
            if name not in self._known and (known := self.known(launch))
        }
        """The world's names for the config's servers, where they differ."""
        for name, launch in launches.items():
            if name not in self.aliases:
                self._known.setdefault(name, []).extend(fingerprints(launch, launches.values(), strict=name in keep))

    def known(self, launch: Launch) -> str | None:
        """Return the name of the server that this launch opens, simulated or not, or None if it is unknown."""
        scores = {name: match_score(launch, stored) for name, stored in self._known.items()}
        best = [name for name, score in scores.items() if score == max(scores.values()) > 0]
        if len(best) > 1:
            raise InputError(
                f"The agent opened `{describe_launch(launch)}`, which could be any of the servers {', '.join(best)}: "
                "only secrets tell them apart. Give the agent {config} or {server:NAME}, or take the `fingerprints` of "
                "all but one out of the world."
            )
        return best[0] if best else self.simulated_name(launch)

    def name_at_address(self, url: str) -> str | None:
        """Return the name of the server that is really at this URL, whatever the headers or the query are."""
        launch = Launch("http", False, [], url, env={}, headers={}, cwd=None, env_file=None)
        addresses = {name: [each.partition("&")[0] for each in stored] for name, stored in self._known.items()}
        found = [name for name, stored in addresses.items() if match_score(launch, stored)]
        return min(found, key=lambda name: name in self._keep, default=None)

    def require_name(self, launch: Launch) -> str:
        """Return the name of a server that is in the world or is kept. Raises InputError for any other."""
        if (name := self.known(launch)) is None and is_proxy(launch):
            raise InputError(RECORDING)
        unused = [word for word in self._keep if word not in self._known]
        if name is None and (name := next((w for w in unused if w == label(launch) or match_score(launch, [w])), None)):
            self._known[name] = fingerprints(launch, strict=True)  # so that no other server is left real by this word
        if name is not None and (name in self._keep or name in self._world.servers):
            return name
        server = describe_launch(launch)
        problem = f"The agent opened a server that the world lacks, and was stopped before it used it: {server}"
        remedies = ["To add it to the world: aw-bridge clone -o WORLD --force -- AGENT..."]
        if name is None:
            remedies.append(f"If it is one of the world's, give that one: fingerprints: [{fingerprints(launch)[-1]}]")
            remedies.append(f"If its arguments change from run to run: fingerprints: [{label(launch)}@*]")
        word = name or (fingerprints(launch, strict=True)[-1] if label(launch) in self._known else label(launch))
        remedies.append(f"To leave it real: --keep {shlex.quote(word)}")
        raise InputError("\n  ".join([problem, *remedies]))

    def warn_of_unused(self) -> None:
        """Warn about each value of `--keep` that matched no server and no tool."""
        for name in sorted(set(self._keep) - self._known.keys() - self.used_keep_patterns):
            logger.warning("--keep %s had no effect: the agent used no server or tool of that name.", name)

    def simulated_name(self, launch: Launch) -> str | None:
        """Return the server's name if the launch already points at aw-bridge, as those of a swapped config do."""
        servers = self._world.servers
        if route := urls.ROUTE.fullmatch(unquote(urlsplit(launch.url).path)):
            return route["server"] if route["server"] in servers else None
        words = [re.sub(r"\.exe$", "", PurePath(word).name).replace("_", "-") for word in launch.command]
        if ("aw-bridge", "serve") not in pairwise(words):
            return None
        given = dict(pairwise(launch.command)).get("--server") or (next(iter(servers)) if len(servers) == 1 else None)
        return given if given in servers else None
