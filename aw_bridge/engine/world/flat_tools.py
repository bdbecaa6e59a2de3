"""One list of all a world's tools, for a policy that knows no servers."""

import re
from collections import Counter
from collections.abc import Collection
from itertools import count

from aw_bridge.engine.world.world import World
from aw_bridge.util.values import JSON

_MAX_CHARS = 64
_NOT_ALLOWED = re.compile(r"[^A-Za-z0-9_-]")


class FlatTools:
    """Gives each tool a unique name that model APIs accept.

    A tool keeps its own name if it can. If another server has that name too, or the name is `reserved`, the server's
    name is put in front.
    """

    def __init__(self, world: World, reserved: Collection[str] = ()) -> None:
        listed = [(server, tool) for server, tools in world.listed_tools().items() for tool in tools]
        owners = Counter(tool["name"] for _, tool in listed)
        unique = {name for name, number in owners.items() if number == 1 and name not in reserved}
        kept = {name for name in unique if len(name) <= _MAX_CHARS and not _NOT_ALLOWED.search(name)}
        self.owners: dict[str, tuple[str, str]] = {}
        """Each flat name's server, and the tool's name there."""
        self.functions: list[JSON] = []
        """The `name`, `description` and `parameters` of each tool."""
        for server, tool in listed:
            if (name := tool["name"]) not in kept:
                stem = _NOT_ALLOWED.sub("_", name if name in unique else f"{server}_{name}")
                names = (stem[: _MAX_CHARS - len(end)] + end for n in count(1) for end in [f"_{n}" if n > 1 else ""])
                name = next(each for each in names if all(each not in used for used in (kept, reserved, self.owners)))
            self.owners[name] = server, tool["name"]
            parameters = {"type": "object", "properties": {}} | tool["inputSchema"]
            self.functions.append({"name": name, "description": tool.get("description", ""), "parameters": parameters})
