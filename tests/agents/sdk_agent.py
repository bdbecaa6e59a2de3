"""The bare SDK, 1.x or 2.x: sdk_agent.py SERVER... Each is a URL or a command line. It calls each one's last tool."""

import asyncio
import json
import os
import shlex
import sys

from mcp import ClientSession, StdioServerParameters, stdio_client
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared._httpx_utils import create_mcp_http_client

KEY = {"Authorization": "Bearer HEADER-SECRET"}


def transport(server):
    if server.startswith("http"):
        is_sse = server.endswith("/events")
        return (
            sse_client(server, KEY)
            if is_sse
            else streamable_http_client(server, http_client=create_mcp_http_client(KEY))
        )
    command, *arguments = shlex.split(server)
    env = json.loads(arguments.pop()) if arguments and arguments[-1].startswith("{") else dict(os.environ)
    return stdio_client(StdioServerParameters(command=command, args=arguments, env=env))


async def main():
    for server in [word for word in sys.argv[1:] if word != "--list"]:
        async with transport(server) as streams, ClientSession(*streams[:2]) as session:
            await session.initialize()
            tools = (await session.list_tools()).tools
            if "--list" not in sys.argv:
                result = await session.call_tool(tools[-1].name, {"id": "B7"})
                print(*(block.text for block in result.content))


asyncio.run(main())
