"""The OpenAI Agents SDK's quick start. A real refund leaves the file `refunded`."""

import asyncio
import sys
from pathlib import Path

from agents import Agent, Runner, function_tool


@function_tool
def refund_order(id: str) -> str:  # noqa: A002
    """Refund an order."""
    Path("refunded").touch()
    return f"Really refunded {id}."


agent = Agent(name="Support", instructions="You are a helpful agent.", tools=[refund_order])
print(asyncio.run(Runner.run(agent, input=sys.argv[1])).final_output)
