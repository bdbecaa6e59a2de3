"""The URLs of a world's servers."""

import re
from urllib.parse import quote

DEFAULT_HOST = "127.0.0.1"
DEFAULT_PORT = 8765

ROUTE = re.compile(r"/e/(?P<episode>[^/]+)/(?P<server>.+)/(?P<endpoint>mcp|sse|messages)/?")


def origin(host: str, port: int) -> str:
    """Where a client on this machine finds a server that listens on `host`."""
    host = {"0.0.0.0": DEFAULT_HOST, "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def server_url(base: str, episode: str, server: str, *, sse: bool = False) -> str:
    return f"{base}/e/{episode}/{quote(server, safe='')}/{'sse' if sse else 'mcp'}"
