"""What the example agents share: an MCP client for the server whose command is given on the command line."""

import asyncio
import os
import sys
import textwrap
from collections.abc import Awaitable, Callable
from typing import Any

from mcp import Client, StdioServerParameters


class Tools:
    def __init__(self, client: Client) -> None:
        self._client = client
        self.failed = False
        """Whether the last call did."""

    async def __call__(self, name: str, **arguments: Any) -> str:
        print(f"> {name} {arguments}", file=sys.stderr)
        result = await self._client.call_tool(name, arguments)
        text = "\n".join(block.text for block in result.content if block.type == "text")
        print(textwrap.indent(text, "    "), file=sys.stderr)
        self.failed = result.is_error
        return text


def run(agent: Callable[[Tools], Awaitable[str]]) -> None:
    """Calls and results go to stderr, and the agent's answer to stdout."""
    if len(sys.argv) < 2:
        sys.exit(f"Usage: python {sys.argv[0]} SERVER_COMMAND...")
    server = StdioServerParameters(command=sys.argv[1], args=sys.argv[2:], env=dict(os.environ))

    async def main() -> str:
        async with Client(server) as client:
            return await agent(Tools(client))

    print(asyncio.run(main()))
