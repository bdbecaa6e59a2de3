"""langchain-mcp-adapters' get_tools() in a graph: adapters_client.py CONFIG CALLS"""

import asyncio
import json
import sys
from pathlib import Path

from langchain_core.messages import AIMessage
from langchain_mcp_adapters.client import MultiServerMCPClient
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode


async def main(config, calls):
    tools = await MultiServerMCPClient(json.loads(Path(config).read_text())["mcpServers"]).get_tools()
    graph = StateGraph(MessagesState).add_node("tools", ToolNode(tools)).add_edge(START, "tools").compile()
    texts = []
    for _, tool, arguments in json.loads(calls):
        message = AIMessage("", tool_calls=[{"id": "1", "name": tool, "args": arguments}])
        texts.append((await graph.ainvoke({"messages": [message]}))["messages"][-1].text)
    print(json.dumps(texts))


asyncio.run(main(*sys.argv[1:]))
