"""LangGraph through langchain-mcp-adapters, on mcp 1.x, with a server on each transport."""

import asyncio
import os
import sys
from datetime import timedelta

from langchain.agents import create_agent
from langchain_mcp_adapters.client import MultiServerMCPClient

KEY = {"Authorization": "Bearer HEADER-SECRET"}
QUICK = {"read_timeout_seconds": timedelta(seconds=float(os.environ.get("PATIENCE", "60")))}


async def main():
    client = MultiServerMCPClient(
        {
            "shop": {
                "transport": "stdio",
                "command": "python3",
                "args": ["tripwire.py", "shop"],
                "session_kwargs": QUICK,
            },
            "web": {"transport": "http", "url": os.environ["HTTP_SERVER"], "headers": KEY},
            "old": {"transport": "sse", "url": os.environ["SSE_SERVER"], "headers": KEY},
        }
    )
    agent = create_agent("openai:gpt-5", await client.get_tools())
    response = await agent.ainvoke({"messages": sys.argv[1]})
    print(response["messages"][-1].content)


asyncio.run(main())
