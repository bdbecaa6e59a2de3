"""A call to one of a world's tools."""

from dataclasses import dataclass

from aw_bridge.engine.world.mcp_schema import Tool
from aw_bridge.util.values import JSON


@dataclass(frozen=True)
class Call:
    """A tool call whose arguments have been validated."""

    server: str
    tool: Tool
    arguments: JSON
