"""The web domain against the real Playwright MCP server, on a page that is served from loopback."""

import re
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters

from aw_bridge_plugins.domains.web.tools import TOOLS
from tests.support.playing import playing
from tests.support.worlds import write_json

pytestmark = [pytest.mark.interop, pytest.mark.anyio]

HEAD = '<!doctype html><link rel="icon" href="data:,">'
SHOP = f"""{HEAD}<title>Seed shop</title><h1>Seeds</h1><nav><a href="/about.html">About "us": it's</a></nav>
<form onsubmit="event.preventDefault(); note.textContent = 'Saved ' + who.value">
<label>Name <input id="who"></label><label><input type="checkbox"> Gift</label><button>Save</button></form>
<p id="note">Nothing yet [ref=e77]</p><button onclick="confirm('Sure?')">Delete</button>
<ul><li>One</li><li>Two <a href="#two">more</a></li><li>Three</li><li>Four</li><li>Five seeds</li></ul>"""


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


@pytest.fixture
def site():
    Path("site").mkdir()
    Path("site/index.html").write_text(SHOP)
    Path("site/about.html").write_text(f"{HEAD}<title>About</title><h1>About</h1><p>Since 1990.</p>")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory="site")) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.fixture
def real_server(npm_program, chromium):
    node, script = npm_program("playwright-mcp")
    flags = ["--headless", "--isolated", "--no-sandbox", "--image-responses", "omit", "--executable-path", chromium]
    return StdioServerParameters(command=node, args=[script, *flags], cwd=Path.cwd())


@pytest.fixture
def cloned(cli, real_server):
    write_json("mcp.json", {"mcpServers": {"browser": {"command": real_server.command, "args": real_server.args}}})
    cli("clone", "mcp.json", "-o", "world.yaml")
    return "world.yaml"


def shape(schema):
    """A schema without its words."""
    if isinstance(schema, list):
        return [shape(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    kept = {key: shape(schema[key]) for key in ("type", "enum", "items", "anyOf", "default") if key in schema}
    properties = {key: shape(value) for key, value in schema.get("properties", {}).items()}
    return kept | {"properties": properties, "required": sorted(schema.get("required", ()))}


async def test_our_tools_take_what_the_real_ones_take(real_server):
    async with Client(real_server) as real:
        listed = {tool.name: shape(tool.input_schema) for tool in (await real.list_tools()).tools}
    assert {name: shape(tool.input_schema) for name, tool in TOOLS.items()} == listed


async def test_observations_equal_the_real_servers(site, real_server, cloned):
    """The model's part is played by the real page. All the rest of each result is ours, and must be the same."""
    async with Client(real_server) as real, playing(cloned) as web:

        async def truth(tool, arguments):
            result = await real.call_tool(f"browser_{tool}", arguments)
            return result.is_error, result.content[0].text

        async def look(tool, **arguments):
            step = await web.exact(f"browser_{tool}", **arguments)
            assert (step.is_error, step.text) == await truth(tool, arguments), (tool, arguments)
            return step.text

        async def act(tool, **arguments):
            _, told = await truth(tool, arguments)
            failed, page = await truth("snapshot", {})
            step = await web.predicted(told if failed else page, f"browser_{tool}", **arguments)
            # The real server links a file with the snapshot. An agent can't open a simulated one, so ours is inline.
            inline = page[page.find("```yaml") :]
            assert step.text == (told if not failed else told.partition("\n### Snapshot")[0]).replace(
                next(iter(re.findall(r"- \[Snapshot\].*", told)), "\0"), inline
            )

        async def ref(label):
            return re.search(rf"{label}.*?\[ref=(\w+)\]", await look("snapshot"))[1]

        await look("snapshot")
        await look("click", target="e5")
        await act("navigate", url=site)
        name, gift, save = await ref('textbox "Name"'), await ref("checkbox"), await ref('button "Save"')
        for depth in (1, 2, 3):
            await look("snapshot", depth=depth)
        await look("snapshot", target=await ref("- list"))
        await look("snapshot", filename="page.md")
        for search in ({"text": "SEEDS"}, {"text": "e", "maxResults": 1}, {"text": "kale"}, {"regex": "/t(wo|hr)/i"}):
            await look("find", **search)
        for bad in ({}, {"regex": "("}, {"text": "a", "regex": "b"}, {"text": "a", "maxResults": 0}):
            await look("find", **bad)
        await look("click", target="e77")
        await look("drag", startTarget=name, endTarget="e500")
        await look("handle_dialog", accept=True)
        await look("file_upload")
        await look("take_screenshot", filename="shot.png")
        await act("type", target=name, text="it's")
        await act("type", target=name, text="Ada", submit=True)
        await act("type", target=name, text="!", slowly=True)
        await act("fill_form", fields=[{"target": gift, "name": "Gift", "type": "checkbox", "value": "true"}])
        await act("press_key", key="Tab")
        await act("press_key", key="Enter")
        await act("click", target=save, doubleClick=True, modifiers=["Shift"])
        await act("resize", width=900, height=700)
        await act("click", target=await ref('button "Delete"'))
        await look("snapshot")
        await look("click", target=save)
        await act("handle_dialog", accept=False)
        await act("hover", target=await ref("About"))
        await act("click", target=await ref("About"))
        assert "Since 1990." in await look("snapshot")
        await look("click", target=save)
        await act("navigate_back")
        await look("close")
        await look("snapshot")
