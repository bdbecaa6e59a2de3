"""The ADK's quick start. A real refund leaves the file `refunded`."""

import asyncio
import sys
from pathlib import Path

from google.adk.agents import Agent
from google.adk.models.anthropic_llm import AnthropicLlm
from google.adk.runners import InMemoryRunner


def refund_order(id: str) -> dict:  # noqa: A002
    """Refund an order."""
    Path("refunded").touch()
    return {"status": "success", "report": f"Really refunded {id}."}


model = AnthropicLlm(model="claude-sonnet-4-5")
root_agent = Agent(name="support", model=model, instruction="You are a helpful agent.", tools=[refund_order])
asyncio.run(InMemoryRunner(root_agent).run_debug(sys.argv[1]))
