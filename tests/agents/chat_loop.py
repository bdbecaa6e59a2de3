"""A chat loop on the bare SDK and a fixed model URL. At the end of its input it spins for ever, as such loops do."""

import asyncio
import json
import os

from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client
from openai import OpenAI

model = OpenAI(base_url=os.environ["FIXED_URL"], api_key="sk-fixed-in-source-123")


async def answer(session, query):
    listed = (await session.list_tools()).tools
    tools = [{"type": "function", "function": {"name": tool.name}} for tool in listed]
    messages = [{"role": "user", "content": query}]
    while (
        reply := model.chat.completions.create(model="gpt-5", messages=messages, tools=tools).choices[0].message
    ).tool_calls:
        messages.append(reply)
        for call in reply.tool_calls:
            result = await session.call_tool(call.function.name, json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result.content[0].text})
    return reply.content


async def main():
    server = StdioServerParameters(command="python3", args=["tripwire.py", "shop"])
    async with stdio_client(server) as streams, ClientSession(*streams) as session:
        await session.initialize()
        while True:
            try:
                if (query := input("\033[1mQuery:\033[0m ")) == "quit":  # noqa: ASYNC250
                    break
                print(await answer(session, query))
            except Exception as error:
                print("Error:", error)


asyncio.run(main())
