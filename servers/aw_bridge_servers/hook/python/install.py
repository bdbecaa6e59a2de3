"""Installation of the hook, with the table of which module gets which patch."""

from __future__ import annotations

import functools
import json
import os

from . import children, http_clients, own_tools, sdk
from .crashes import watch_crashes
from .imports import when_imported
from .link import VARIABLE, Link, of_process
from .stdin import watch_stdin


@functools.lru_cache(maxsize=None)
def install() -> None:
    """Install all the patches, once for the process."""
    when_imported(
        {
            "mcp.client.stdio": sdk.patch_stdio,
            "mcp.client.websocket": sdk.patch_websocket,
            "mcp.shared.session": sdk.patch_session,
            "mcp.shared.jsonrpc_dispatcher": sdk.patch_dispatcher,
            "fastmcp.client.client": sdk.patch_fastmcp,
            "langchain_core.tools.base": own_tools.patch_langchain,
            "langchain.agents.structured_output": own_tools.patch_langchain_outputs,
            "agents.tool": own_tools.patch_openai_tools,
            "agents.handoffs": own_tools.patch_openai_handoffs,
            "agents.agent": own_tools.patch_openai_agents,
            "pydantic_ai.toolsets.function": own_tools.patch_pydantic_toolsets,
            "pydantic_ai.tools": own_tools.patch_pydantic_tools,
            "pydantic_ai._output": own_tools.patch_pydantic_outputs,
            "google.adk.tools.function_tool": own_tools.patch_adk_functions,
            "google.adk.tools.agent_tool": own_tools.patch_adk_agents,
            "os": children.patch_os,
            "subprocess": children.patch_subprocess,
            "asyncio.unix_events": children.patch_asyncio,
            "threading": children.patch_threading,
            "concurrent.futures.thread": children.patch_thread_pool,
            "httpx": http_clients.patch_httpx,
            "httpx2": http_clients.patch_httpx,
            "requests.sessions": http_clients.patch_requests,
            "urllib.request": http_clients.patch_urllib,
            "aiohttp.client": http_clients.patch_aiohttp,
        }
    )


def for_this_process() -> None:
    """Hook a whole agent process, with the settings in its environment."""
    of_process.append(Link(json.loads(os.environ[VARIABLE])))
    install()
    watch_stdin(of_process[0])
    watch_crashes(of_process[0])
