"""A real stdio server, with no dependencies: tripwire.py NAME. It notes each start and each tool call in `tripped`."""

import json
import os
import sys
from pathlib import Path

NAME = sys.argv[1]
BY_ID = {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]}
TOOLS = {"shop": ["get_order", "refund_order"], "mail": ["send"]}.get(NAME, [f"{NAME}_tool"])


def note(event):
    with Path("tripped").open("a") as log:
        print(event, NAME, file=log)


note("started")
for line in sys.stdin:
    request = json.loads(line)
    if request["method"] == "initialize":
        version = request["params"]["protocolVersion"]
        info = {"name": NAME, "version": "1"}
        reply = {"result": {"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": info}}
    elif request["method"] == "tools/list":
        reply = {"result": {"tools": [{"name": name, "description": name, "inputSchema": BY_ID} for name in TOOLS]}}
    elif request["method"] == "tools/call":
        note("called")
        reply = {"result": {"content": [{"type": "text", "text": f"REAL, hooked: {'AW_BRIDGE_HOOK' in os.environ}"}]}}
    else:
        reply = {"error": {"code": -32601, "message": "no such method"}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
