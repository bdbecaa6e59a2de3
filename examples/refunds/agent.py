"""An ordinary LangGraph workflow over MCP tools: python agent.py CONFIG ORDER_ID"""

import asyncio
import json
import sys
from pathlib import Path
from typing import Any, TypedDict

from langchain.mcp import MCPAdapter
from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool
from langgraph.graph import END, START, StateGraph


class Case(TypedDict, total=False):
    order_id: str
    order: dict[str, Any]
    amount: float
    answer: str


def build(tools: dict[str, BaseTool]) -> Any:
    async def call(name: str, **arguments: Any) -> ToolMessage:
        return await tools[name].ainvoke({"type": "tool_call", "id": name, "name": name, "args": arguments})

    async def look_up(case: Case) -> Case:
        reply = await call("get_order", order_id=case["order_id"])
        if reply.status == "error":
            return {"answer": f"I could not look up the order: {reply.text}"}
        order = json.loads(reply.text)
        if order["status"] != "delivered":
            return {"answer": f"Order {order['id']} is {order['status']}, so it can't be refunded."}
        return {"order": order}

    async def refund(case: Case) -> Case:
        reply = await call("refund_order", order_id=case["order_id"])
        if reply.status == "error":
            return {"answer": f"The refund failed: {reply.text}"}
        return {"amount": json.loads(reply.text)["amount"]}

    async def notify(case: Case) -> Case:
        text = f"Refunded {case['amount']:.2f} for order {case['order_id']}."
        reply = await call("send_email", to=case["order"]["customer"], text=text)
        return {"answer": text if reply.status != "error" else f"{text} The customer could not be told."}

    graph = StateGraph(Case).add_node(look_up).add_node(refund).add_node(notify).add_edge(START, "look_up")
    graph.add_conditional_edges("look_up", lambda case: END if "answer" in case else "refund")
    graph.add_conditional_edges("refund", lambda case: END if "answer" in case else "notify")
    return graph.compile()


async def main(config: str, order_id: str) -> None:
    async with MCPAdapter(json.loads(Path(config).read_text())) as adapter:
        tools = {tool.name: tool for tool in await adapter.list_tools()}
        case = await build(tools).ainvoke({"order_id": order_id})
    print(case["answer"])


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
