"""The refund example's LangGraph workflow, both as a command and as a graph that stays up.

python graph_agent.py ORDER_ID
"""

import asyncio
import json
import os
import runpy
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from langchain.mcp import MCPAdapter

build = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "refunds" / "agent.py"))["build"]


@asynccontextmanager
async def graph() -> AsyncIterator[Any]:
    async with MCPAdapter(json.loads(Path(os.environ["AW_BRIDGE_CONFIG"]).read_text())) as adapter:
        yield build({tool.name: tool for tool in await adapter.list_tools()})


async def main(order_id: str) -> None:
    async with graph() as agent:
        print((await agent.ainvoke({"order_id": order_id}))["answer"])


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
