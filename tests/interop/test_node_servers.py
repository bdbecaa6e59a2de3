import json
from pathlib import Path

import anyio
import pytest
from mcp import Client

from tests.support.processes import entry_parameters
from tests.support.twins import offer, snapshot
from tests.support.worlds import tagged, write_json

pytestmark = pytest.mark.interop


@pytest.fixture
def swapped(cli, model_server, npm_program):
    real = Path("real").absolute()
    real.mkdir()
    (real / "notes.txt").write_text("the real notes")
    (real / "memory.jsonl").write_text('{"type":"entity","name":"Real","entityType":"person","observations":[]}')
    servers = {
        "files": {"command": npm_program("mcp-server-filesystem"), "args": [str(real)]},
        "memory": {
            "command": npm_program("mcp-server-memory"),
            "env": {"MEMORY_FILE_PATH": str(real / "memory.jsonl")},
        },
        "everything": {"command": npm_program("mcp-server-everything")},
    }
    for entry in servers.values():
        entry["command"], entry["args"] = entry["command"][0], [*entry["command"][1:], *entry.get("args", [])]
    write_json("mcp.json", {"mcpServers": servers})
    before = snapshot(real)
    cli("swap", "mcp.json", "-o", "sim.json", *model_server.flags)
    yield real
    assert snapshot(real) == before


def test_lists_are_equal(swapped):
    for name in ("files", "memory", "everything"):
        real = anyio.run(offer, entry_parameters("mcp.json", name))
        assert len(real["tools"]) > 5
        assert anyio.run(offer, entry_parameters("sim.json", name)) == real


def test_writes_are_simulated_in_the_real_servers_shapes(swapped, model_server):
    ada = {"name": "Ada", "entityType": "person", "observations": ["likes tea"]}
    model_server.script = [tagged({"entities": [ada]})]

    async def call(server, tool, arguments):
        async with Client(entry_parameters("sim.json", server)) as client:
            return await client.call_tool(tool, arguments)

    wrote = anyio.run(call, "files", "write_file", {"path": str(swapped / "notes.txt"), "content": "overwritten"})
    created = anyio.run(call, "memory", "create_entities", {"entities": [ada]})
    refused = anyio.run(call, "memory", "create_entities", {"entities": [{"name": "Bo"}]})

    assert wrote.content[0].text == f"Successfully wrote to {swapped}/notes.txt"
    assert wrote.structured_content == {"content": wrote.content[0].text}
    assert created.structured_content == {"entities": [ada]}
    assert refused.is_error
    assert len(model_server.requests) == 1
    assert "overwritten" in json.dumps(model_server.requests[0]["messages"])
