"""LangGraph through langchain.mcp, with its servers in the fixed file mcp.json."""

import asyncio
import json
import sys
from pathlib import Path

from langchain.agents import create_agent
from langchain.mcp import MCPAdapter


async def main():
    async with MCPAdapter(json.loads(Path("mcp.json").read_text())) as adapter:
        agent = create_agent("openai:gpt-5", await adapter.list_tools())
        async for chunk, _ in agent.astream({"messages": sys.argv[1]}, stream_mode="messages"):
            print(chunk.text, end="")


asyncio.run(main())
