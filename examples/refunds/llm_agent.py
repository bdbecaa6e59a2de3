"""LangChain's `create_agent`, with its server and its model named in the source: python llm_agent.py REQUEST"""

import asyncio
import sys
from pathlib import Path

from langchain.agents import create_agent
from langchain.mcp import MCPAdapter
from langchain_openai import ChatOpenAI


async def main(request: str) -> None:
    async with MCPAdapter(Path(__file__).with_name("shop_server.py")) as shop:
        agent = create_agent(
            ChatOpenAI(model="gpt-5-mini"),
            await shop.list_tools(),
            system_prompt="You work at a web shop's help desk. Say what you did, with any amount.",
        )
        result = await agent.ainvoke({"messages": request})
    print(result["messages"][-1].text)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
