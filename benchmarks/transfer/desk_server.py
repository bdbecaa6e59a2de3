"""The real MCP server, on streamable HTTP: python desk_server.py LEDGER PORT

The ledger file has a line for each payment. Emptying it resets the server.
"""

import json
import sys
from pathlib import Path

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from orders import ORDERS

server = MCPServer("desk", log_level="CRITICAL")
ledger = Path(sys.argv[1])


@server.tool(structured_output=False, annotations=ToolAnnotations(read_only_hint=True))
def get_order(order: str) -> str:
    """Read an order."""
    if order not in ORDERS:
        raise ToolError(f"no order {order}")
    refunds = ledger.read_text().split().count(order)
    return json.dumps(ORDERS[order] | ({"refunds": refunds, "status": "refunded"} if refunds else {}))


@server.tool(structured_output=False)
def refund(order: str) -> str:
    """Pay an order back."""
    if order not in ORDERS:
        raise ToolError(f"no order {order}")
    with ledger.open("a") as file:
        print(order, file=file)
    return f"Refunded {order}."


if __name__ == "__main__":
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[2]))
