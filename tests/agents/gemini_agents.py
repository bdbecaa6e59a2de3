"""Agents on Gemini, each with one MCP server: gemini_agents.py genai|adk whole|stream TASK."""

import asyncio
import sys

from mcp import ClientSession, StdioServerParameters, stdio_client

framework, streams, task = sys.argv[1], sys.argv[2] == "stream", sys.argv[3]
MODEL = "gemini-2.5-flash"
SHOP = StdioServerParameters(command="python3", args=["tripwire.py", "shop"])


async def genai():
    from google import genai
    from google.genai import types

    async with stdio_client(SHOP) as pipes, ClientSession(*pipes) as session:
        await session.initialize()
        listed = [tool.model_dump(by_alias=True) for tool in (await session.list_tools()).tools]
        declared = [{"name": tool["name"], "parameters_json_schema": tool["inputSchema"]} for tool in listed]
        config = {"system_instruction": "Use the tools.", "tools": [{"function_declarations": declared}]}
        client, message = genai.Client(), task
        chat = client.chats.create(model=MODEL, config=config)
        while message:
            chunks = list(chat.send_message_stream(message)) if streams else [chat.send_message(message)]
            message = []
            for call in (call for chunk in chunks for call in chunk.function_calls or ()):
                result = {"result": (await session.call_tool(call.name, call.args)).content[0].text}
                message.append(types.Part.from_function_response(name=call.name, response=result))


async def adk():
    from google.adk.agents import LlmAgent, RunConfig
    from google.adk.agents.run_config import StreamingMode
    from google.adk.runners import InMemoryRunner
    from google.adk.tools.mcp_tool import McpToolset, StdioConnectionParams

    tools = [McpToolset(connection_params=StdioConnectionParams(server_params=SHOP, timeout=60))]
    async with InMemoryRunner(LlmAgent(name="shop", model=MODEL, instruction="Use the tools.", tools=tools)) as runner:
        mode = StreamingMode.SSE if streams else StreamingMode.NONE
        await runner.run_debug(task, run_config=RunConfig(streaming_mode=mode))


asyncio.run(globals()[framework]())
