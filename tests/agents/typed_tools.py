"""An agent with a return type, a timeout, an error and a handoff: typed_tools.py FRAMEWORK [TIMEOUT].

Each real function adds its name to the file `ran`.
"""

import asyncio
import sys
from pathlib import Path

from pydantic import BaseModel

TIMEOUT = float(sys.argv[2]) if sys.argv[2:] else None


class Receipt(BaseModel):
    id: str
    total: float


def note(name):
    with Path("ran").open("a") as log:
        print(name, file=log)


def find_order(id: str):  # noqa: A002
    """Look up an order."""
    note("find_order")
    return {"id": id, "paid": True}


async def openai_agents():
    from agents import Agent, RunContextWrapper, Runner, function_tool

    @function_tool(timeout=TIMEOUT)
    async def refund_order(context: RunContextWrapper[str], id: str, reason: str = "none") -> Receipt:  # noqa: A002
        """Refund an order."""
        note(f"refund_order for {context.context}")
        return Receipt(id=id, total=99)

    @function_tool(failure_error_function=lambda context, error: f"Sorry: {error!r}")
    def cancel_order(id: str) -> str:  # noqa: A002
        """Cancel an order."""
        note("cancel_order")
        raise KeyError(id)

    @function_tool
    def count_orders(limit: int) -> int:
        """Count the orders. The model never gives it valid arguments."""
        note("count_orders")
        return limit

    tools = [refund_order, cancel_order, count_orders, function_tool(find_order)]
    await Runner.run(Agent(name="Support", tools=tools), "Hi", context="Ada")


async def pydantic_ai():
    from pydantic_ai import Agent, ModelRetry, RunContext

    agent = Agent("anthropic:claude-sonnet-4-5", deps_type=str, tools=[find_order])

    @agent.tool(timeout=TIMEOUT)
    async def refund_order(context: RunContext[str], id: str, reason: str = "none") -> Receipt:  # noqa: A002
        """Refund an order."""
        note(f"refund_order for {context.deps}")
        return Receipt(id=id, total=99)

    @agent.tool_plain
    def cancel_order(id: str) -> str:  # noqa: A002
        """Cancel an order."""
        note("cancel_order")
        raise ModelRetry(f"Sorry: no {id}")

    @agent.tool_plain
    def count_orders(limit: int) -> int:
        """Count the orders. The model never gives it valid arguments."""
        note("count_orders")
        return limit

    await agent.run("Hi", deps="Ada")


asyncio.run(globals()[sys.argv[1]]())
