"""Installation of the hook, with the table of which module gets which patch."""

from __future__ import annotations

import functools
import importlib
import json
import os
from typing import Any, Callable

from . import children, http_clients, sdk, unrouted
from .crashes import watch_crashes
from .imports import when_imported
from .link import VARIABLE, Link, of_process
from .stdin import watch_stdin


def _for_tools(framework: str, patch: str) -> Callable[[Any], None]:
    """Return a patch from `tools/` that is loaded when it is needed, since most processes use no framework."""
    return lambda module: getattr(importlib.import_module(f"{__package__}.tools.{framework}"), patch)(module)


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
            "langchain_core.tools.base": _for_tools("langchain", "patch_tools"),
            "langchain.agents.structured_output": _for_tools("langchain", "patch_outputs"),
            "langgraph.types": _for_tools("approval", "patch_interrupt"),
            "agents.tool": _for_tools("openai_agents", "patch_tools"),
            "agents.handoffs": _for_tools("openai_agents", "patch_handoffs"),
            "agents.agent": _for_tools("openai_agents", "patch_agents"),
            "pydantic_ai.toolsets.function": _for_tools("pydantic_ai", "patch_toolsets"),
            "pydantic_ai.tools": _for_tools("pydantic_ai", "patch_definitions"),
            "pydantic_ai._output": _for_tools("pydantic_ai", "patch_outputs"),
            "google.adk.tools.function_tool": _for_tools("adk", "patch_tools"),
            "google.adk.agents.llm_agent": _for_tools("adk", "patch_agents"),
            "google.adk.tools.agent_tool": _for_tools("adk", "patch_agent_tools"),
            "os": children.patch_os,
            "subprocess": children.patch_subprocess,
            "asyncio.unix_events": children.patch_asyncio,
            "asyncio.base_events": children.patch_event_loop,
            "threading": children.patch_threading,
            "concurrent.futures.thread": children.patch_thread_pool,
            "httpx": http_clients.patch_httpx,
            "httpx2": http_clients.patch_httpx,
            "requests.sessions": http_clients.patch_requests,
            "urllib.request": http_clients.patch_urllib,
            "aiohttp.client": http_clients.patch_aiohttp,
            **unrouted.PATCHES,
        }
    )


def for_this_process() -> None:
    """Hook a whole agent process, with the settings in its environment."""
    of_process.append(Link(json.loads(os.environ[VARIABLE])))
    if recorded := of_process[0].clock:
        from . import clock

        clock.install()
        if recorded["zone"] and os.environ.get("TZ") in (None, recorded["zone"]):  # or the agent chose its own
            clock.enter_zone(recorded)
    install()
    watch_stdin(of_process[0])
    watch_crashes(of_process[0])
