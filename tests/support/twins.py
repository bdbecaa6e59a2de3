"""Comparing a real server with its simulated twin."""

from pathlib import Path

from mcp import Client


async def offer(server):
    """All that a client learns of a server without calling it."""
    async with Client(server, mode="legacy") as client:
        found = {"instructions": client.instructions, "name": client.server_info.name}
        fetchers = {"tools": client.list_tools}
        if client.server_capabilities.resources:
            fetchers |= {"resources": client.list_resources, "resource_templates": client.list_resource_templates}
        if client.server_capabilities.prompts:
            fetchers |= {"prompts": client.list_prompts}
        for field, fetch in fetchers.items():
            pages = [await fetch()]
            while pages[-1].next_cursor:
                pages.append(await fetch(cursor=pages[-1].next_cursor))
            if items := [item.model_dump() for page in pages for item in getattr(page, field)]:
                found[field] = items
        return found


def snapshot(folder):
    return {path: path.read_bytes() if path.is_file() else None for path in Path(folder).rglob("*")}
