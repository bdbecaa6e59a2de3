"""The OpenAI Agents SDK, which uses the Responses API, with a server on each transport."""

import asyncio
import os
import sys

from agents import Agent, Runner
from agents.mcp import MCPServerSse, MCPServerStdio, MCPServerStreamableHttp

KEY = {"Authorization": "Bearer HEADER-SECRET"}


async def main():
    async with (
        MCPServerStdio(
            params={"command": "python3", "args": ["tripwire.py", "shop"]},
            client_session_timeout_seconds=float(os.environ.get("PATIENCE", "60")),
        ) as shop,
        MCPServerStreamableHttp(params={"url": os.environ["HTTP_SERVER"], "headers": KEY}) as web,
        MCPServerSse(params={"url": os.environ["SSE_SERVER"], "headers": KEY}) as old,
    ):
        agent = Agent(name="Assistant", instructions="Use the tools.", mcp_servers=[shop, web, old])
        result = Runner.run_streamed(agent, sys.argv[1])
        async for _ in result.stream_events():
            pass
        print(result.final_output)


asyncio.run(main())
