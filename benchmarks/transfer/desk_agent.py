"""The agent: LangChain's ready-made LangGraph graph, with its tools from MCP."""

from langchain.agents import create_agent
from langchain.mcp import MCPAdapter
from langchain_openai import ChatOpenAI

from aw_bridge.runner.agents.function import Assignment


async def agent(assignment: Assignment) -> str:
    async with MCPAdapter(assignment.config["mcpServers"]["desk"]["url"]) as desk:
        model = ChatOpenAI(model="gpt-4.1-mini", base_url=assignment.base_url, api_key="none")
        result = await create_agent(model, await desk.list_tools()).ainvoke({"messages": assignment.prompt})
    return result["messages"][-1].text
