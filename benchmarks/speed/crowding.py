"""A thousand episodes at once on one `serve --http`, with a model that takes ten seconds."""

import json
import time
from pathlib import Path

import aiohttp
import anyio
import shop
from processes import AW_BRIDGE, listening, peak_megabytes, scripted_server

from aw_bridge.models.file_limit import allow_many_connections

EPISODES, LATENCY = 1000, 10
_VERSION = "2026-07-28"
_META = {"io.modelcontextprotocol/protocolVersion": _VERSION, "io.modelcontextprotocol/clientCapabilities": {}}
_HEADERS = {
    "accept": "application/json, text/event-stream",
    "mcp-protocol-version": _VERSION,
    "mcp-method": "tools/call",
}


async def _play(session: aiohttp.ClientSession, url: str, number: int) -> None:
    """Plain requests, since a thousand of the SDK's clients would need more of the machine than the server does."""
    for tool, arguments in shop.calls(number):
        params = {"name": tool, "arguments": arguments, "_meta": _META}
        request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        async with session.post(f"{url}/e/{number}/shop/mcp", json=request, headers={"mcp-name": tool}) as response:
            text = await response.text()
        shop.Order(**json.loads(text[text.index("{") :])["result"]["structuredContent"])


async def _play_all(url: str) -> float:
    started = time.perf_counter()
    connector = aiohttp.TCPConnector(limit=0)
    async with (
        aiohttp.ClientSession(connector=connector, headers=_HEADERS) as session,
        anyio.create_task_group() as tasks,
    ):
        for number in range(EPISODES):
            tasks.start_soon(_play, session, url, number)
    return time.perf_counter() - started


def crowd() -> None:
    allow_many_connections()
    Path("world.json").write_text(json.dumps(shop.world()))
    serve = (*AW_BRIDGE, "serve", "world.json", "--http", "--port", 0, "--model", "scripted")
    with scripted_server(LATENCY) as url, listening(*serve, "--base-url", url) as server:
        seconds = anyio.run(_play_all, server.url)
        print(
            f"  {EPISODES * shop.CALLS:,} calls in {seconds:.0f} s, with {server.cpu_seconds:.0f} s of the server's CPU"
        )
        share, megabytes = shop.CALLS * LATENCY / seconds, peak_megabytes(server.pid)
    print(f"crowd: {share:.1%} of the ideal throughput, in {megabytes:.0f} MB; goal: at least 90%, under 500 MB")
