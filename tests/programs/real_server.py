"""A real MCP server with paged lists: real_server.py stdio|http|sse. A tool call leaves the file `called`."""

import json
import logging
import os
import socket
import sys
from pathlib import Path

import anyio
import mcp_types as types
import uvicorn
from mcp.server.lowlevel import Server
from mcp.server.sse import SseServerTransport
from mcp.server.stdio import stdio_server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.responses import Response

NODE = {"type": "object", "properties": {"next": {"anyOf": [{"$ref": "#/$defs/Node"}, {"type": "null"}]}}}
TOOLS = json.loads(os.environ.get("TOOLS", "null")) or [
    {
        "name": f"tool_{number}",
        "title": f"Tool {number}",
        "description": f'Número {number}:\n  two lines, "quotes" and {{braces}} ',
        "inputSchema": {**NODE, "$defs": {"Node": NODE}, "x-order": [2, 1], "default": None},
        "outputSchema": {"$schema": "http://json-schema.org/draft-07/schema#", "type": "object"},
        "annotations": {"readOnlyHint": number % 2 == 0, "title": "T"},
        "_meta": {"example.com/owner": "ops"},
    }
    for number in range(5)
]


async def list_tools(context, params):
    start = int(params.cursor or 0)
    cursor = str(start + 2) if start + 2 < len(TOOLS) else None
    return types.ListToolsResult.model_validate({"tools": TOOLS[start : start + 2], "nextCursor": cursor})


async def call_tool(context, params):
    Path(os.environ.get("CALLED_IN", "."), "called").touch()
    said = (params.arguments or {}).get("say")
    return types.CallToolResult(content=[types.TextContent(text=said)] if said else [])


async def list_resources(context, params):
    resource = types.Resource(
        name=f"doc{params.cursor or ''}", uri=f"docs://{params.cursor or 'a'}", mime_type="text/markdown"
    )
    return types.ListResourcesResult(resources=[resource], next_cursor=None if params.cursor else "b")


async def list_templates(context, params):
    return types.ListResourceTemplatesResult(
        resource_templates=[types.ResourceTemplate(name="user", uri_template="users://{id}/profile")]
    )


async def list_prompts(context, params):
    argument = types.PromptArgument(name="topic", required=True)
    return types.ListPromptsResult(
        prompts=[types.Prompt(name="explain", description="Explains.", arguments=[argument])]
    )


server = Server(
    "real",
    version="1.10",
    instructions=os.environ.get("SAY", "  Use tool_0 first: it's #1.\r\n\tThen \u2028 stop. \n\n"),
    on_list_tools=list_tools,
    on_call_tool=call_tool,
    on_list_resources=list_resources,
    on_list_resource_templates=list_templates,
    on_list_prompts=list_prompts,
)


async def main(transport):
    options = server.create_initialization_options()
    if transport == "stdio":
        if record := os.environ.get("RECORD"):
            Path(record).write_text(json.dumps({"argv": sys.argv[2:], "cwd": str(Path.cwd()), "env": dict(os.environ)}))
        async with stdio_server() as streams:
            return await server.run(*streams, options)
    manager, sse = StreamableHTTPSessionManager(server), SseServerTransport("/messages")

    async def app(scope, receive, send):
        if (b"authorization", b"Bearer HEADER-SECRET") not in scope["headers"]:
            await Response(status_code=401)(scope, receive, send)
        elif transport == "http":
            await manager.handle_request(scope, receive, send)
        elif scope["path"] == "/messages":
            await sse.handle_post_message(scope, receive, send)
        elif scope["method"] == "GET":
            async with sse.connect_sse(scope, receive, send) as streams:
                await server.run(*streams, options)
        else:
            await Response(status_code=405)(scope, receive, send)

    listener = socket.create_server(("127.0.0.1", 0))
    print(f"http://127.0.0.1:{listener.getsockname()[1]}", file=sys.stderr, flush=True)
    logging.disable()  # nobody reads on, and a full pipe would stop the server
    async with manager.run():
        config = uvicorn.Config(app, lifespan="off", log_level="critical", timeout_graceful_shutdown=1)
        return await uvicorn.Server(config).serve([listener])


anyio.run(main, sys.argv[1])
