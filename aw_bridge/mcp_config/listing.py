"""Connecting to a real MCP server, and asking what it offers."""

import os
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import IO, Any, TextIO, cast

import anyio
import httpx2
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp_types import CONNECTION_CLOSED, METHOD_NOT_FOUND
from pydantic import ValidationError

from aw_bridge.mcp_config.entries import Launch
from aw_bridge.mcp_config.server_lists import about_server, with_object_schema
from aw_bridge.util.errors import first_cause
from aw_bridge.util.values import JSON, as_mapping, shorten, to_json

_STDERR_CHARS = 4000
_MAX_PAGES = 10_000
_LISTS = {
    "tools/list": "tools",
    "resources/list": "resources",
    "resources/templates/list": "resourceTemplates",
    "prompts/list": "prompts",
}


class ListingError(Exception):
    """A server could not be listed. The message may hold the server's secrets."""


async def list_server(launch: Launch, timeout: float, warn: Callable[[str], object]) -> JSON:
    """Connect to a server, and return its identity, instructions and lists as a world stores them."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("AW_BRIDGE_")}
    with tempfile.TemporaryFile() as stderr:
        try:
            with anyio.fail_after(timeout):
                async with connect(replace(launch, env=inherited | launch.env), stderr) as client:
                    return await lists_of(client, warn)
        except Exception as error:
            raise ListingError(explain_with_stderr(error, launch, timeout, stderr)) from None


def explain_with_stderr(error: Exception, launch: Launch, timeout: float, stderr: IO[bytes]) -> str:
    """Describe a connection failure, followed by the end of the server's stderr."""
    stderr.seek(0)
    printed = stderr.read().decode(errors="replace").strip()[-_STDERR_CHARS:]
    cause = explain(first_cause(error), launch, timeout)
    return f"{cause}. Its stderr:\n{printed}" if printed else f"{cause}."


@asynccontextmanager
async def connect(launch: Launch, stderr: IO[bytes]) -> AsyncIterator[Client]:
    """Open a client session with a server, falling back to the newer handshake or the other HTTP transport."""
    # Try the legacy handshake first: nearly every server supports it, and some old ones crash on the newer probe.
    attempts, failures = [(launch, "legacy")], list[Exception]()
    for attempt, mode in attempts:
        is_open = False
        try:
            async with Client(transport(attempt, stderr), mode=mode, cache=None, middleware=[_repair_lists]) as client:
                is_open = True
                yield client
                return
        except Exception as error:
            if is_open:
                raise
            if not failures and isinstance(leaf := first_cause(error), MCPError) and leaf.code != CONNECTION_CLOSED:
                attempts.append((launch, "auto"))
            if not failures and launch.is_guess:
                attempts.append((launch.second_guess, "legacy"))
            failures.append(error)
    raise failures[0]


async def lists_of(client: Client, warn: Callable[[str], object]) -> JSON:
    """Fetch a connected server's identity and lists.

    Only the list of tools has to succeed. `warn` is told about anything that was left out, in a message that may hold
    secrets.
    """
    offers, about = client.server_capabilities, client.server_info
    info = about.model_dump(by_alias=True, mode="json", exclude_none=True) if about else {}
    listed = about_server(info, offers.model_dump(exclude_none=True), client.instructions)
    listed["tools"] = await _fetch_pages(client.list_tools, "tools", warn)
    optional: dict[str, Callable[..., Awaitable[Any]]] = {"prompts": client.list_prompts} if offers.prompts else {}
    if offers.resources:
        optional = {"resources": client.list_resources, "resource_templates": client.list_resource_templates} | optional
    for field, fetch in optional.items():
        try:
            with anyio.fail_after((anyio.current_effective_deadline() - anyio.current_time()) / 2):
                listed[field] = await _fetch_pages(fetch, field, warn)
        except (MCPError, ValidationError, TimeoutError) as error:
            cause = "it gave no answer" if isinstance(error, TimeoutError) else str(error).partition("\n")[0]
            warn(f"its list of {field.replace('_', ' ')} failed, and is left out: {shorten(cause, 300).rstrip('.')}")
    return listed


async def _repair_lists(message: Any, call_next: Callable[[Any], Awaitable[JSON]]) -> JSON:
    """Repair list results before the SDK validates them, since it would reject a whole list for one odd item."""
    result = await call_next(message)
    if (key := _LISTS.get(message.method)) is None or not isinstance(items := result.get(key) or [], list):
        return result
    if key == "tools":
        items = list(map(with_object_schema, items))
        for tool in map(as_mapping, items):
            if as_mapping(tool.get("outputSchema")).get("type") != "object" and "resultType" not in result:
                tool.pop("outputSchema", None)  # revisions before 2026 know only objects
    return result | {key: items}


@asynccontextmanager
async def transport(launch: Launch, stderr: IO[bytes]) -> AsyncIterator[Any]:
    """Open the SDK's read and write streams for a launch."""
    if launch.transport == "stdio":
        server = StdioServerParameters(
            command=launch.command[0],
            args=launch.command[1:],
            env=launch.env,
            cwd=launch.cwd,
            encoding_error_handler="replace",
        )
        async with stdio_client(server, cast(TextIO, stderr)) as streams:
            yield streams
    elif launch.transport == "sse":
        async with sse_client(launch.url, launch.headers, timeout=30, max_sse_event_size=None) as streams:
            yield streams
    else:
        hooks = {"response": [_raise_if_refused]}
        async with (
            httpx2.AsyncClient(headers=launch.headers, timeout=None, event_hooks=hooks) as http,
            streamable_http_client(launch.url, http_client=http, max_sse_event_size=None) as streams,
        ):
            yield streams


async def _raise_if_refused(response: httpx2.Response) -> None:
    """Raise for the HTTP errors that the SDK would report without their status code."""
    if response.request.method == "POST" and response.status_code in (401, 403, 404, 405):
        response.raise_for_status()


async def _fetch_pages(fetch: Callable[..., Awaitable[Any]], field: str, warn: Callable[[str], object]) -> list[JSON]:
    """Fetch every page of a list without duplicates, and stop if the pages never end."""
    items: dict[str, JSON] = {}
    cursor, seen = None, set[str]()
    while True:
        try:
            page = await fetch(cursor=cursor)
        except MCPError as error:
            if error.code == METHOD_NOT_FOUND and not items:
                return []
            raise
        listed = (item.model_dump(by_alias=True, mode="json", exclude_none=True) for item in getattr(page, field))
        count = len(items)
        items |= {to_json(item): item for item in listed}
        if not (cursor := page.next_cursor):
            return list(items.values())
        if cursor in seen or len(seen) >= _MAX_PAGES or (getattr(page, field) and len(items) == count):
            warn(
                f"its list of {field} never ends, since a page or its cursor repeats. The first {len(items)} are taken"
            )
            return list(items.values())
        seen.add(cursor)


def explain(error: BaseException, launch: Launch, timeout: float) -> str:
    """Describe the cause of a connection failure in a short phrase."""
    if isinstance(error, TimeoutError):
        return f"it gave no answer in {timeout:g} s (see --timeout)"
    if isinstance(error, FileNotFoundError):
        return f"the program {launch.command[0]!r} was not found"
    if isinstance(error, MCPError) and error.code == CONNECTION_CLOSED:
        return "it exited before it answered" if launch.transport == "stdio" else "it closed the connection"
    if isinstance(error, httpx2.HTTPStatusError):
        status = error.response.status_code
        hint = (
            ". It needs a token in the entry's headers: OAuth logins are not supported" if status in (401, 403) else ""
        )
        return f"it answered HTTP {status}{hint}"
    if isinstance(error, httpx2.TransportError):
        return f"it is unreachable ({str(error) or type(error).__name__})"
    return str(error).rstrip(".") or type(error).__name__
