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
    """Return the origin at which a client on this machine finds a server that listens on `host`."""
    host = {"0.0.0.0": DEFAULT_HOST, "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def as_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    """Parse a host as an IP address, or return None if it is a name."""
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def is_loopback(host: str) -> bool:
    return host in ("localhost", DEFAULT_HOST) or ((address := as_address(host)) is not None and address.is_loopback)


def server_url(base: str, episode: str, server: str, *, sse: bool = False) -> str:
    """Return the URL at which an episode's server is served."""
    return f"{base}/e/{episode}/{quote(server, safe='')}/{'sse' if sse else 'mcp'}"


def plain_config(origin: str, episode: str, servers: Iterable[str]) -> dict[str, Any]:
    """Return an MCP client config that points at an episode's servers over HTTP."""
    return {"mcpServers": {name: {"type": "http", "url": server_url(origin, episode, name)} for name in servers}}
