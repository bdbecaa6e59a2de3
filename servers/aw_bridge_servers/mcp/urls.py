"""The URLs of a world's servers."""

import ipaddress
import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote

DEFAULT_HOST = "127.0.0.1"
DEFAULT_PORT = 8765

ROUTE = re.compile(r"(?:/k/[0-9a-f]+)?/e/(?P<episode>[^/]+)/(?P<server>.+)/(?P<endpoint>mcp|sse|messages)/?")


def origin(host: str, port: int) -> str:
    """Where a client on this machine finds a server that listens on `host`."""
    host = {"0.0.0.0": DEFAULT_HOST, "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def as_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def is_loopback(host: str) -> bool:
    return host in ("localhost", DEFAULT_HOST) or ((address := as_address(host)) is not None and address.is_loopback)


def server_url(base: str, episode: str, server: str, *, sse: bool = False) -> str:
    return f"{base}/e/{episode}/{quote(server, safe='')}/{'sse' if sse else 'mcp'}"


def plain_config(origin: str, episode: str, servers: Iterable[str]) -> dict[str, Any]:
    return {"mcpServers": {name: {"type": "http", "url": server_url(origin, episode, name)} for name in servers}}
