"""`serve --http`, and the plainest client of it."""

import json

import httpx2

from tests.support.processes import AW_BRIDGE, listening

ACCEPT = {"accept": "application/json, text/event-stream"}


def serving(model_server, *flags, world="world.yaml", **options):
    return listening(*AW_BRIDGE, "serve", world, "--http", "--port", 0, *model_server.flags, *flags, **options)


def call_of(tool="refund_order", **arguments):
    return {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}


def text_in(response):
    return json.loads(response.text.rpartition("data:")[2])["result"]["content"][0]["text"]


def refund(url, name, http=httpx2, **headers):
    return text_in(http.post(url, json=call_of(id=name), headers=ACCEPT | headers, timeout=120).raise_for_status())
