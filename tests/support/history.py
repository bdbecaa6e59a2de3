"""The check that every client has to pass on every transport."""

import json
from contextlib import ExitStack

from tests.support.processes import AW_BRIDGE, free_port, listening, run
from tests.support.worlds import shop, write_json

TRANSPORTS = ["stdio", "streamable_http", "sse"]


def check_history(cli, model_server, transport, *client):
    """Swap a config of two servers, and run `client` on it twice. The model answers with all that it has seen."""
    write_json("world.yaml", shop())
    real = {"command": "never-started", "args": []} if transport == "stdio" else {"url": "http://real.invalid/x"}
    label = "streamable-http" if transport == "streamable_http" else transport
    write_json("mcp.json", {"mcpServers": {name: {"transport": label, **real} for name in ("shop", "mail")}})
    swapped = cli.json("swap", "mcp.json", "-o", "sim.json", "--port", free_port(), *model_server.flags)

    def agent(*ids):
        calls = [
            [*tool, {"id": value}]
            for tool, value in zip([("shop", "refund_order"), ("mail", "send")] * 2, ids, strict=False)
        ]
        return json.loads(run(*client, "sim.json", json.dumps(calls)).stdout)

    with ExitStack() as stack:
        if transport != "stdio":
            stack.enter_context(listening(*AW_BRIDGE, *swapped["http_arguments"]))
        assert agent("a1", "a2", "a3") == ["seen a1", "seen a1 a2", "seen a1 a2 a3"]
        if transport != "stdio":
            cli("episodes", "finish", "current")
        assert agent("b1", "b2") == ["seen b1", "seen b1 b2"]
    assert [episode["step_count"] for episode in cli.json("episodes", "list")] == [3, 2]
