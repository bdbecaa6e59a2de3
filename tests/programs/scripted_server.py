"""An MCP server on stdio that sends just what the JSON in SCRIPT says, valid or not. It uses no SDK.

`replies` has, by method, the whole reply. `results` has each tool's result.
"""

import json
import os
import sys
from pathlib import Path

SCRIPT = json.loads(Path(os.environ.get("SCRIPT", "script.json")).read_text())
Path("started.json").write_text(json.dumps({"argv": sys.argv[1:], "env": dict(os.environ)}))


def reply(method, params):
    if method in SCRIPT.get("replies", {}):
        return SCRIPT["replies"][method]
    if method == "initialize":
        info = {"name": "scripted", "version": "1"} | SCRIPT.get("info", {})
        offers = {"tools": {}} | SCRIPT.get("capabilities", {})
        return {"result": {"protocolVersion": "2025-11-25", "capabilities": offers, "serverInfo": info}}
    if method == "tools/list":
        return {"result": {"tools": SCRIPT.get("tools", []), **SCRIPT.get("page", {})}}
    if method == "tools/call":
        return {"result": SCRIPT["results"][params["name"]]}
    return {"error": {"code": -32601, "message": "Method not found"}}


for line in sys.stdin:
    request = json.loads(line)
    if "id" in request and (answer := reply(request["method"], request.get("params"))):
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
