"""The real MCP server, on streamable HTTP: python desk_server.py PORT"""

import json
import sys

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from tickets import WANTS

server = MCPServer("desk", log_level="CRITICAL")


def known(ticket: str) -> str:
    if ticket not in WANTS:
        raise ToolError(f"no ticket {ticket}")
    return ticket


@server.tool(structured_output=False)
def get_ticket(id: str) -> str:  # noqa: A002
    """Read a ticket."""
    return json.dumps({"id": id, "wants": WANTS[known(id)]})


@server.tool(structured_output=False)
def refund(id: str) -> str:  # noqa: A002
    """Pay the money back."""
    return f"Refunded {known(id)}."


@server.tool(structured_output=False)
def replace(id: str) -> str:  # noqa: A002
    """Send a new item."""
    return f"Replaced {known(id)}."


if __name__ == "__main__":
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
