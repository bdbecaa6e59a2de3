"""Plays each row twice at once with OpenEnv's own clients, well and badly: openenv_client.py URL ROWS"""

import asyncio
import json
import sys
from pathlib import Path

from openenv.core import GenericEnvClient
from openenv.core.env_server.mcp_types import CallToolAction
from openenv.core.mcp_client import MCPToolClient

url, rows = sys.argv[1], [json.loads(line) for line in Path(sys.argv[2]).read_text().splitlines()]


async def generic(row, refunds):
    async with GenericEnvClient(base_url=url) as env:
        order = (await env.reset(**row)).observation["prompt"].split()[-1].rstrip(".")
        for _ in range(refunds):
            result = await env.step({"type": "call_tool", "tool_name": "refund_order", "arguments": {"id": order}})
        answer = {"answer": result.observation["result"]["data"]}
        last = await env.step({"type": "call_tool", "tool_name": "submit", "arguments": answer})
        return result.done, last.done, last.reward, (await env.state())["step_count"]


async def typed(row):
    async with MCPToolClient(base_url=url) as env:
        await env.reset(**row)
        names, answer = [tool.name for tool in await env.list_tools()], await env.call_tool("refund_order", id="B7")
        return names, (await env.step(CallToolAction(tool_name="submit", arguments={"answer": answer}))).reward


async def main():
    print(json.dumps(await asyncio.gather(typed(rows[0]), *(generic(row, n) for row in rows for n in (1, 2)))))


asyncio.run(main())
