"""The real MCP server, on streamable HTTP: python desk_server.py PORT"""

import json
import sys

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from tickets import ORDERS

server = MCPServer("desk", log_level="CRITICAL")


@server.tool(structured_output=False)
def get_ticket(ticket: str) -> str:
    """Read a ticket."""
    if ticket not in ORDERS:
        raise ToolError(f"no ticket {ticket}")
    return json.dumps({"id": ticket, "order": ORDERS[ticket]})


@server.tool(structured_output=False)
def refund(order: str) -> str:
    """Pay an order back."""
    if order not in ORDERS.values():
        raise ToolError(f"no order {order}")
    return f"Refunded {order}."


if __name__ == "__main__":
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
