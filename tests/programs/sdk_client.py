"""The Python SDK, with a new connection for each call: sdk_client.py auto|legacy CONFIG CALLS"""

import json
import sys
from pathlib import Path

import anyio
from mcp import Client, StdioServerParameters
from mcp.client.sse import sse_client


async def main(mode, config, calls):
    servers, texts = json.loads(Path(config).read_text())["mcpServers"], []
    for server, tool, arguments in json.loads(calls):
        entry = servers[server]
        if "command" in entry:
            target = StdioServerParameters(command=entry["command"], args=entry["args"], env=entry.get("env"))
        else:
            target = sse_client(entry["url"]) if entry.get("transport") == "sse" else entry["url"]
        async with Client(target, mode=mode) as client:
            texts.append((await client.call_tool(tool, arguments)).content[0].text)
    print(json.dumps(texts))


anyio.run(main, *sys.argv[1:])
