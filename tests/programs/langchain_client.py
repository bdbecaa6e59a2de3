"""langchain.mcp.MCPAdapter with several servers: langchain_client.py CONFIG CALLS"""

import asyncio
import json
import sys
from pathlib import Path

from langchain.mcp import MCPAdapter


async def main(config, calls):
    tools = {tool.name: tool for tool in await MCPAdapter(json.loads(Path(config).read_text())).list_tools()}
    texts = []
    for server, tool, arguments in json.loads(calls):
        name = f"{server}_{tool}"
        texts.append(
            (await tools[name].ainvoke({"type": "tool_call", "id": "1", "name": name, "args": arguments})).text
        )
    print(json.dumps(texts))


asyncio.run(main(*sys.argv[1:]))
