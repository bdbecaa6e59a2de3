"""Pydantic AI's quick start. A real refund leaves the file `refunded`."""

import sys
from pathlib import Path

from pydantic_ai import Agent, RunContext

agent = Agent("anthropic:claude-sonnet-4-5", deps_type=int, instructions="You are a support agent.")


@agent.tool
async def refund_order(ctx: RunContext[int], id: str) -> str:  # noqa: A002
    """Refund an order."""
    Path("refunded").touch()
    return f"Really refunded {id}."


print(agent.run_sync(sys.argv[1], deps=123).output)
