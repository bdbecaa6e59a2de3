"""Google's ADK on Anthropic's API, with a server on each transport."""

import asyncio
import os
import sys

from google.adk.agents import LlmAgent
from google.adk.models.anthropic_llm import AnthropicLlm
from google.adk.runners import InMemoryRunner
from google.adk.tools.mcp_tool import (
    McpToolset,
    SseConnectionParams,
    StdioConnectionParams,
    StreamableHTTPConnectionParams,
)
from mcp import StdioServerParameters

KEY = {"Authorization": "Bearer HEADER-SECRET"}
SHOP = StdioServerParameters(command="python3", args=["tripwire.py", "shop"])

connections = [
    StdioConnectionParams(server_params=SHOP, timeout=60),
    StreamableHTTPConnectionParams(url=os.environ["HTTP_SERVER"], headers=KEY, timeout=60),
    SseConnectionParams(url=os.environ["SSE_SERVER"], headers=KEY, timeout=60),
]
agent = LlmAgent(
    name="assistant",
    model=AnthropicLlm(model="claude-sonnet-4-5"),
    instruction="Use the tools.",
    tools=[McpToolset(connection_params=connection) for connection in connections],
)


async def main():
    async with InMemoryRunner(agent) as runner:
        await runner.run_debug(sys.argv[1])


asyncio.run(main())
