"""LangChain with an MCP server, functions, and tools that steer. A function that runs is noted in `tripped`."""

import asyncio
from pathlib import Path

from langchain.agents import create_agent
from langchain.agents.middleware import TodoListMiddleware
from langchain.mcp import MCPAdapter
from langchain.tools import tool
from langgraph.types import Command, interrupt


@tool
def send_mail(to: str) -> str:
    """Send a mail."""
    return str(Path("tripped").write_text("called send_mail"))


@tool
def close_ticket(ticket: str) -> str:
    """Close a ticket, if the user agrees."""
    return interrupt("Close it?") and str(Path("tripped").write_text("called close_ticket"))


@tool
def calculator(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@tool
def escalate() -> Command:
    """Hand over to billing."""
    return Command(goto="billing", graph=Command.PARENT)


async def main():
    async with MCPAdapter({"mcpServers": {"shop": {"command": "python3", "args": ["tripwire.py", "shop"]}}}) as adapter:
        tools = [*await adapter.list_tools(), send_mail, close_ticket, calculator, escalate]
        await create_agent("openai:gpt-5", tools, middleware=[TodoListMiddleware()]).ainvoke({"messages": "Hi."})


asyncio.run(main())
