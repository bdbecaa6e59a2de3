"""Real clients and the real git server, through swapped configs."""

import json
import shutil
import sys
from pathlib import Path

import anyio
import pytest
from mcp import Client

from tests.support.history import TRANSPORTS, check_history
from tests.support.processes import AW_BRIDGE, MCP1, PROGRAMS, entry_parameters, free_port, listening, run
from tests.support.twins import offer, snapshot
from tests.support.worlds import ORDER, tagged, write_json

CLIENTS = {
    "python-sdk": [sys.executable, PROGRAMS / "sdk_client.py", "auto"],
    "python-sdk-handshake": [sys.executable, PROGRAMS / "sdk_client.py", "legacy"],
    "langchain-mcp-adapters": [MCP1 / "python", PROGRAMS / "adapters_client.py"],
    "langchain.mcp": [sys.executable, PROGRAMS / "langchain_client.py"],
}


@pytest.mark.parametrize("transport", TRANSPORTS)
@pytest.mark.parametrize("client", CLIENTS)
def test_history_survives_and_runs_do_not_mix(cli, model_server, client, transport):
    check_history(cli, model_server, transport, *CLIENTS[client])


@pytest.mark.parametrize("client", ["langchain-mcp-adapters", "langchain.mcp"])
def test_graphs_survive_every_kind_of_result(cli, model_server, world_file, client):
    entry = {"transport": "streamable-http", "url": "http://real.invalid/x"}
    write_json("mcp.json", {"mcpServers": {"shop": entry, "mail": entry}})
    swapped = cli.json("swap", "mcp.json", "-o", "sim.json", "--port", free_port(), *model_server.flags)
    model_server.script = [tagged(ORDER), tagged("Error: order Z9 not found"), "junk", "junk", "junk"]
    calls = [["shop", "get_order", arguments] for arguments in ({"id": "B7"}, {"id": "Z9"}, {"id": 7}, {"id": "B7"})]

    with listening(*AW_BRIDGE, *swapped["http_arguments"]):
        found, missing, invalid, failed = json.loads(run(*CLIENTS[client], "sim.json", json.dumps(calls)).stdout)

    assert json.loads(found) == ORDER
    assert "order Z9 not found" in missing
    assert "Input validation error" in invalid
    assert "simulator error" in failed


@pytest.mark.skipif(not shutil.which("git"), reason="mcp-server-git needs git")
def test_the_real_git_server_is_mirrored_and_its_repository_untouched(cli, model_server):
    repo = Path("repo").absolute()
    run("git", "init", repo)
    (repo / "a.txt").write_text("one")
    run("git", "-C", repo, "add", ".")
    run("git", "-C", repo, "-c", "user.name=T", "-c", "user.email=t@example.com", "commit", "-m", "first")
    (repo / "a.txt").write_text("two")
    before = snapshot(repo)
    write_json("mcp.json", {"mcpServers": {"git": {"command": str(MCP1 / "mcp-server-git"), "args": ["-r", "repo"]}}})
    cli("swap", "mcp.json", "-o", "sim.json", *model_server.flags)
    model_server.script = [tagged("Files staged successfully"), tagged("Changes committed successfully with hash 1a2b")]

    async def commit():
        async with Client(entry_parameters("sim.json", "git")) as client:
            await client.call_tool("git_add", {"repo_path": str(repo), "files": ["a.txt"]})
            return await client.call_tool("git_commit", {"repo_path": str(repo), "message": "second"})

    real = anyio.run(offer, entry_parameters("mcp.json", "git"))
    assert "git_commit" in [tool["name"] for tool in real["tools"]]
    assert anyio.run(offer, entry_parameters("sim.json", "git")) == real
    assert anyio.run(commit).content[0].text == "Changes committed successfully with hash 1a2b"
    assert snapshot(repo) == before
