"""Servers whose lists fail, never end or break the protocol's rules, and what a twin offers beside tools."""

import json
import sys
from pathlib import Path

import anyio
import mcp_types as types
import pytest
from mcp import Client, MCPError

from tests.support.processes import PROGRAMS, entry_parameters
from tests.support.worlds import write_json

SERVER = {"command": sys.executable, "args": ["-S", str(PROGRAMS / "scripted_server.py")]}
GET = {"name": "get", "inputSchema": {"type": "object"}}
ALL = {"resources": {}, "prompts": {}}
PROMPTS = {"prompts/list": {"result": {"prompts": [{"name": "explain"}]}}}


def config(**script):
    write_json("script.json", {"tools": [GET]} | script)
    return write_json("mcp.json", {"mcpServers": {"s": SERVER}})


def through_twin(ask):
    async def go():
        async with Client(entry_parameters("sim.json", "s"), mode="legacy") as client:
            return await ask(client)

    return anyio.run(go)


@pytest.mark.parametrize(
    ("reply", "warning"),
    [
        ({"error": {"code": -32603, "message": "no database"}}, "list of resources failed, and is left out: no data"),
        ({"result": {"resources": None}}, ""),
        ({"result": {}}, ""),
        ({"result": {"resources": [{"title": "no uri"}]}}, "list of resources failed"),
        (None, "list of resources failed, and is left out: it gave no answer"),
    ],
)
def test_a_list_that_fails_costs_only_itself(cli, reply, warning):
    script = config(capabilities=ALL, replies=PROMPTS | {"resources/list": reply})
    done = cli("clone", script, "-o", "world.yaml", "--timeout", "60" if reply else "6")
    assert warning in done.err
    assert ("failed" in done.err) == bool(warning)
    [lists] = Path().glob("world*.json")
    assert list(json.loads(lists.read_text())) == ["tools", "prompts"]


def test_a_list_of_tools_that_fails_still_stops_everything(cli):
    script = config(replies={"tools/list": {"error": {"code": -32603, "message": "no database"}}})
    assert "can't list it: no database" in cli.error("clone", script, "-o", "world.yaml")


def test_a_cursor_that_repeats_ends_the_list(cli):
    done = cli("clone", config(page={"nextCursor": "1"}), "-o", "world.yaml")
    assert "cursor repeats. The first 1 are taken" in done.err
    assert "s (1 tool)" in done.out


def test_tools_whose_schemas_are_no_objects_are_listed_and_answer(cli, model_server):
    named = {"properties": {"n": {"type": "integer"}}}
    schemas = [{}, None, True, {"type": "array"}, {"type": ["object", "null"], **named}, {"anyOf": [named]}]
    tools = [{"name": f"t{at}", "inputSchema": schema} for at, schema in enumerate(schemas)]
    tools += [{"name": "bare"}, GET | {"outputSchema": {"type": "array"}}]
    cli("swap", config(tools=tools), "-o", "sim.json", *model_server.flags)

    async def ask(client):
        listed = (await client.list_tools()).tools
        failed = [(await client.call_tool(tool.name, {"n": "x"})).is_error for tool in listed]
        return [(tool.name, tool.input_schema["type"]) for tool in listed], failed

    listed, failed = through_twin(ask)
    assert listed == [(tool["name"], "object") for tool in tools]
    assert failed == [False, False, False, False, True, True, False, False]


@pytest.mark.filterwarnings("ignore:.*deprecated")
@pytest.mark.parametrize("offered", [True, False])
def test_a_twin_has_the_real_servers_logging_completions_and_identity(cli, model_server, offered):
    icon = {"src": "https://example.com/a.png", "mimeType": "image/png", "sizes": ["48x48"]}
    info = {"description": "Does things.", "websiteUrl": "https://example.com/", "icons": [icon]}
    capabilities = {"logging": {}, "completions": {}} if offered else {}
    cli("swap", config(info=info, capabilities=capabilities), "-o", "sim.json", *model_server.flags)

    async def ask(client):
        assert client.server_info.model_dump(by_alias=True, exclude_none=True).items() >= info.items()
        offers = client.server_capabilities
        assert (offers.logging is not None, offers.completions is not None) == (offered, offered)
        prompt = types.PromptReference(name="explain")
        if not offered:
            with pytest.raises(MCPError, match="not found"):
                await client.complete(prompt, {"name": "topic", "value": "a"})
            return
        await client.set_logging_level("debug")
        assert (await client.complete(prompt, {"name": "topic", "value": "a"})).completion.values == []

    through_twin(ask)
