"""Pydantic AI on Anthropic's API, with a server on each transport."""

import os
import sys

from fastmcp.client.transports import SSETransport, StdioTransport
from pydantic_ai import Agent
from pydantic_ai.mcp import MCPToolset

KEY = {"Authorization": "Bearer HEADER-SECRET"}

toolsets = [
    MCPToolset(
        StdioTransport("python3", ["tripwire.py", "shop"]), read_timeout=float(os.environ.get("PATIENCE", "60"))
    ),
    MCPToolset(os.environ["HTTP_SERVER"], headers=KEY),
    MCPToolset(SSETransport(os.environ["SSE_SERVER"], headers=KEY)),
]
agent = Agent("anthropic:claude-sonnet-4-5", toolsets=toolsets)
print(agent.run_sync(sys.argv[1]).output)
