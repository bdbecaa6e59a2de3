"""LangChain with MCP tools and tools of its own: own_tools.py WAY. A real refund leaves the file `refunded`."""

import asyncio
import json
import os
import sys
from pathlib import Path

from langchain.agents import create_agent
from langchain.agents.structured_output import ToolStrategy
from langchain.mcp import MCPAdapter
from langchain_core.tools import tool
from pydantic import BaseModel


@tool
def refund_order(id: str) -> str:  # noqa: A002
    """Refund an order."""
    Path("refunded").touch()
    return "Refunded."


@tool
def transfer_to_billing() -> str:
    """Ask the billing agent for help."""
    return "Transferred."


class Receipt(BaseModel):
    id: str


async def main(way):
    async with MCPAdapter(json.loads(Path(os.environ["AW_BRIDGE_CONFIG"]).read_text())) as adapter:
        served = await adapter.list_tools()
        if way == "same-name":
            agent = create_agent("openai:gpt-5", [served[0], refund_order])
        else:
            agent = create_agent("openai:gpt-5", [*served, transfer_to_billing], response_format=ToolStrategy(Receipt))
        await agent.ainvoke({"messages": "Refund B7."})


asyncio.run(main(sys.argv[1]))
