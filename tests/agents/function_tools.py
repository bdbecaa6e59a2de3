"""Agents with function tools beside no MCP server: function_tools.py FRAMEWORK WAY. A real refund leaves `refunded`."""

import asyncio
import os
import sys
from pathlib import Path

from pydantic import BaseModel

framework, way = sys.argv[1:]


def refund_order(id: str) -> str:  # noqa: A002
    """Refund an order."""
    Path("refunded").touch()
    return "Refunded."


class Receipt(BaseModel):
    id: str


async def openai_agents():
    from agents import Agent, Runner, function_tool, handoff

    billing = Agent(name="Billing")
    steering = {
        "tools": [billing.as_tool("ask_billing", "Ask.")],
        "handoffs": [handoff(billing, tool_name_override="up")],
    }
    await Runner.run(Agent(name="A", **{"tools": [function_tool(refund_order)]} if way == "real" else steering), "Hi")


async def pydantic_ai():
    from pydantic_ai import Agent, ToolOutput

    ways = {
        "real": {"tools": [refund_order]},
        "real-output": {"output_type": refund_order},
        "steering": {"output_type": [ToolOutput(Receipt, name="send_receipt"), str]},
    }
    await Agent("anthropic:claude-sonnet-4-5", **ways[way]).run("Hi")


async def adk():
    from google.adk.tools import FunctionTool

    await FunctionTool(refund_order).run_async(args={"id": "B7"}, tool_context=None)  # as for a call by Gemini


os.system(f"{sys.executable} {Path(__file__).with_name('plain.py')} pass")  # contacts the simulator
asyncio.run(globals()[framework]())
