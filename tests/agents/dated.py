"""An agent whose prompt has the date, its folder and its machine: dated.py TASK [ORDER]. It embeds its task first."""

import asyncio
import json
import os
import platform
import sys
import time
from datetime import date, datetime, timedelta
from pathlib import Path

from mcp import Client
from openai import OpenAI

now, openai = datetime.now(), OpenAI(base_url=os.environ["FIXED_URL"], api_key="sk-fixed-in-source-123")
prompt = f"""Today is {now:%A, %B %d}, and tomorrow is {date.today() + timedelta(days=1)}.
It is {time.strftime("%H:%M:%S %Z")}, or {now.astimezone().isoformat()}.
You work in {Path.cwd()} on {platform.platform()}."""
openai.post("/embeddings", body={"model": "e", "input": sys.argv[1]}, cast_to=object)
messages = [{"role": "system", "content": prompt}, {"role": "user", "content": sys.argv[1]}]
tools = [{"type": "function", "function": {"name": "refund_order"}}]


async def main():
    servers = json.loads(Path(os.environ["AW_BRIDGE_CONFIG"]).read_text())["mcpServers"]
    async with Client(servers["shop"]["url"]) as shop:
        while (
            reply := openai.chat.completions.create(model="m", messages=messages, tools=tools).choices[0].message
        ).tool_calls:
            arguments = {"id": [*sys.argv, "B7"][2], "since": int(time.time()) - 7 * 86400, "log": f"{Path.cwd()}/log"}
            result = await shop.call_tool("refund_order", arguments)
            messages.append(reply.to_dict())
            messages.append({"role": "tool", "tool_call_id": reply.tool_calls[0].id, "content": result.content[0].text})


asyncio.run(main())
