"""The shop on the MCP SDK's lowest level, with a fixed reply: python noop_server.py TOOLS_FILE [--http]"""

import json
import sys
from pathlib import Path
from typing import Any

import anyio
import mcp_types as types
from mcp.server.lowlevel import Server

ORDER = {"id": "B7", "status": "delivered", "items": ["spade", "rake"], "total": 99.5}
TOOLS = json.loads(Path(sys.argv[1]).read_text())


async def list_tools(context: Any, params: Any) -> types.ListToolsResult:
    return types.ListToolsResult.model_validate({"tools": TOOLS})


async def call_tool(context: Any, params: Any) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=json.dumps(ORDER))], structured_content=ORDER)


server = Server("noop", on_list_tools=list_tools, on_call_tool=call_tool, get_tool_input_schema=lambda tool: None)


async def serve_stdio() -> None:
    from mcp.server.stdio import stdio_server

    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


def serve_http() -> None:
    import socket

    import uvicorn

    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    uvicorn.Server(uvicorn.Config(server.streamable_http_app(stateless_http=True), log_level="error")).run([listener])


if __name__ == "__main__":
    serve_http() if "--http" in sys.argv else anyio.run(serve_stdio)
