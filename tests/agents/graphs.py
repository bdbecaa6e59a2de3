"""LangGraph graphs with no model, which refund the order that a turn names. The shop is `tripwire.py`, over MCP."""

import asyncio
import os
import re
import sys
import time
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TypedDict

from langgraph.config import get_store
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt
from mcp import Client, StdioServerParameters

SHOP = StdioServerParameters(command=sys.executable, args=["tripwire.py", "shop"])


@asynccontextmanager
async def refunds():
    """One connection serves all episodes."""
    async with Client(SHOP) as shop:

        async def refund(state):
            text = state["messages"][-1].text
            if "CRASH" in text:
                os._exit(3)
            if "HANG" in text:
                await asyncio.sleep(600)
            order = re.findall(r"B\d+", text)[0]
            if "ASK" in text and interrupt(f"Refund {order}?") != "yes":
                return {"messages": [("ai", "Left as it is.")]}
            result = await shop.call_tool("refund_order", {"id": order})
            earlier = len(await get_store().asearch(("refunds",)))
            await get_store().aput(("refunds",), order, {})
            print("refunded", order)
            counts = f"messages {len(state['messages'])}, remembered {earlier}, process {os.getpid()}"
            return {"messages": [("ai", f"{result.content[0].text} ({counts})")]}

        yield StateGraph(MessagesState).add_node(refund).add_edge(START, "refund").compile()


def replying(words):
    graph = StateGraph(MessagesState).add_node("reply", lambda state: {"messages": [("ai", words())]})
    return graph.add_edge(START, "reply")


def meet():
    """Wait for an episode in another process."""
    Path(f"{os.getpid()}.here").touch()
    while len(here := list(Path().glob("*.here"))) < 2:
        time.sleep(0.05)
    return f"{len(here)} have met."


meeting = replying(meet)


class Question(TypedDict):
    question: str
    verdict: str


plain = StateGraph(Question).add_node("echo", lambda state: {"verdict": state["question"]}).add_edge(START, "echo")
