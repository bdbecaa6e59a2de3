"""An agent that starts in a moment, for tests of the run itself: plain.py CODE [ARGUMENT]...

It has no dependencies, so it takes its server from the episode's config. CODE sees `call`, `task` and `post`.
"""

import json
import os
import sys
import time  # noqa: F401
import urllib.request
from pathlib import Path

task = os.environ["AW_BRIDGE_TASK"]
servers = json.loads(Path(os.environ["AW_BRIDGE_CONFIG"]).read_text())["mcpServers"]


def post(url, body, **headers):
    headers = {"content-type": "application/json", "accept": "application/json, text/event-stream", **headers}
    with urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers)) as response:
        return response.read().decode()


def rpc(url, method, params):
    text = post(url, {"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
    return json.loads(text.rpartition("data:")[2])["result"]


def call(tool="refund_order", **arguments):
    result = rpc(servers["shop"]["url"], "tools/call", {"name": tool, "arguments": arguments or {"id": "B7"}})
    return result["content"][0]["text"]


if "NO CONTACT" not in sys.argv[1]:
    rpc(servers["shop"]["url"], "tools/list", {})
exec(sys.argv[1])
