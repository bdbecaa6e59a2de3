"""`serve`, on the wire."""

import json
import shlex
import signal
import subprocess
import sys
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

import anyio
import anyio.to_thread
import httpx2
import pytest
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.sse import sse_client
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS, MODERN_PROTOCOL_VERSIONS

from tests.support.model_server import completion
from tests.support.processes import AW_BRIDGE, closed_port, eventually, free_port, listening, run, started, stdio
from tests.support.worlds import ORDER, shop, tagged, write_json

ACCEPT = {"accept": "application/json, text/event-stream"}
CALL = {
    "jsonrpc": "2.0",
    "id": 2,
    "method": "tools/call",
    "params": {"name": "refund_order", "arguments": {"id": "B7"}},
}
INITIALIZED = {"jsonrpc": "2.0", "method": "notifications/initialized"}
CANCEL = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 2}}


def initialize(version="2025-11-25"):
    params = {"protocolVersion": version, "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    return {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params}


def event(response):
    return json.loads([line for line in response.text.splitlines() if line.startswith("data: ")][-1][6:])


def statuses(cli):
    return [episode["status"] for episode in cli.json("episodes", "list")]


@pytest.fixture
def http(world_file, model_server):
    with listening(*AW_BRIDGE, "serve", world_file, "--http", "--port", 0, "--grace", 0, *model_server.flags) as server:
        yield server


@contextmanager
def raw_stdio(world, model_server, version="2025-11-25", **options):
    command = [*AW_BRIDGE, "serve", world, "--server", "shop", *model_server.flags]
    with started(*command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options) as process:
        process.send = lambda message: print(json.dumps(message), file=process.stdin, flush=True)
        process.receive = lambda: json.loads(process.stdout.readline())
        process.send(initialize(version))
        assert process.receive()["result"]["protocolVersion"] == version
        process.send(INITIALIZED)
        yield process


@pytest.fixture(params=["stdio", "http", "sse"])
def connect(request, model_server):
    @asynccontextmanager
    async def connected(world, server="shop", **options):
        path = write_json("world.yaml", world)
        if request.param == "stdio":
            async with Client(stdio(path, "--server", server, *model_server.flags), **options) as client:
                yield client
            return
        with listening(*AW_BRIDGE, "serve", path, "--http", "--port", 0, *model_server.flags) as process:
            url = f"{process.url}/e/one/{server}"
            async with Client(
                f"{url}/mcp" if request.param == "http" else sse_client(f"{url}/sse"), **options
            ) as client:
                yield client

    return connected


@pytest.mark.parametrize("version", HANDSHAKE_PROTOCOL_VERSIONS)
def test_every_handshake_revision_on_stdio(world_file, model_server, version):
    with raw_stdio(world_file, model_server, version) as server:
        server.send(CALL)
        assert server.receive()["result"]["content"] == [{"type": "text", "text": "seen B7"}]


def test_every_handshake_revision_on_http_and_sse(http):
    for version in HANDSHAKE_PROTOCOL_VERSIONS:
        url = f"{http.url}/e/h{version}/shop/mcp"
        opened = httpx2.post(url, json=initialize(version), headers=ACCEPT)
        assert event(opened)["result"]["protocolVersion"] == version
        headers = ACCEPT | {"mcp-session-id": opened.headers["mcp-session-id"], "mcp-protocol-version": version}
        assert event(httpx2.post(url, json=CALL, headers=headers))["result"]["content"][0]["text"] == "seen B7"
        assert httpx2.get(url, headers=headers).status_code == 405

        with httpx2.stream("GET", f"{http.url}/e/s{version}/shop/sse") as stream:
            data = (line[6:] for line in stream.iter_lines() if line.startswith("data: "))
            endpoint = http.url + next(data)
            httpx2.post(endpoint, json=initialize(version))
            assert json.loads(next(data))["result"]["protocolVersion"] == version
            httpx2.post(endpoint, json=INITIALIZED)
            httpx2.post(endpoint, json=CALL)
            assert json.loads(next(data))["result"]["content"][0]["text"] == "seen B7"


@pytest.mark.anyio
@pytest.mark.parametrize("mode", ["legacy", *MODERN_PROTOCOL_VERSIONS])
async def test_a_whole_conversation(connect, model_server, mode):
    world = shop()
    world["servers"]["shop"] |= {
        "resources": [{"name": "terms", "uri": "docs://terms", "mimeType": "text/markdown"}],
        "resource_templates": [{"name": "user", "uriTemplate": "users://{id}"}],
        "prompts": [{"name": "apology", "arguments": [{"name": "to", "required": True}]}],
    }
    progress = []

    async def on_progress(done, total, message):
        progress.append(done)
        if len(progress) == 2:
            model_server.released.set()

    huge = tagged("é" * 200_000)  # six bytes each, where a transport escapes it
    model_server.script = [model_server.stall, tagged(ORDER), completion("a \ud83d b"), huge, huge, huge]
    model_server.script += [tagged("# Terms"), tagged("Error: no such user"), tagged("Dear Sam")]
    async with connect(world, mode=mode) as client:
        slow = await client.call_tool("refund_order", {"id": "B7"}, progress_callback=on_progress)
        assert (slow.content[0].text, progress[:2]) == ("seen B7", [1, 2])
        assert (await client.call_tool("get_order", {"id": "B7"})).structured_content == ORDER

        for tool, arguments, cause in [("nope", {}, "Unknown tool: nope"), ("get_order", None, '"id" is a required')]:
            refused = await client.call_tool(tool, arguments)
            assert refused.is_error
            assert cause in refused.content[0].text
        assert len(model_server.requests) == 2

        assert (await client.call_tool("refund_order", {"id": "B8"})).content[0].text == "a \ufffd b"
        too_large = await client.call_tool("refund_order", {"id": "B9"})
        assert too_large.is_error
        assert "too large" in too_large.content[0].text

        [terms] = (await client.read_resource("docs://terms")).contents
        assert (terms.text, terms.mime_type) == ("# Terms", "text/markdown")
        for uri, cause in [("users://7", "no such user"), ("other://x", "Resource not found")]:
            with pytest.raises(MCPError, match=cause):
                await client.read_resource(uri)
        assert (await client.get_prompt("apology", {"to": "Sam"})).messages[0].content.text == "Dear Sam"
        with pytest.raises(MCPError, match="Missing required argument: to"):
            await client.get_prompt("apology")
    assert model_server.script == []


@pytest.mark.anyio
@pytest.mark.parametrize(("mode", "structured"), [("auto", [1, 2]), ("legacy", None)])
async def test_output_that_is_no_object_is_structured_only_where_the_revision_allows(model_server, mode, structured):
    tool = {"name": "numbers", "inputSchema": {}, "outputSchema": {"type": "array"}}
    world = write_json("world.json", {"servers": {"s": {"tools": [tool]}}})
    model_server.script = [tagged([1, 2])]
    async with Client(stdio(world, *model_server.flags), mode=mode) as client:
        result = await client.call_tool("numbers")
    assert (result.content[0].text, result.structured_content) == ("[1, 2]", structured)


@pytest.mark.parametrize("how", ["cancels", "closes stdin", "terminates"])
def test_a_stdio_client_that_gives_up_is_the_simulators_failure(cli, world_file, model_server, how):
    model_server.script = [model_server.stall]
    with raw_stdio(world_file, model_server) as server:
        server.send(CALL)
        assert model_server.asked.wait(60)
        if how == "cancels":
            server.send(CANCEL)
        else:
            server.stdin.close() if how == "closes stdin" else server.terminate()
            server.wait(30)
        eventually(lambda: statuses(cli) == ["simulator_error"])
    [episode] = cli.json("episodes", "list")
    [step] = cli.json("episodes", "show", episode["id"])["steps"]
    assert step["source"] == "simulator_error"
    assert "gave up" in step["result"]["content"][0]["text"]


@pytest.mark.parametrize("how", ["cancels", "disconnects", "is cut off by shutdown"])
def test_an_http_client_that_gives_up_is_the_simulators_failure(cli, http, model_server, how):
    model_server.script = [model_server.stall]
    url = f"{http.url}/e/one/shop/mcp"
    headers = ACCEPT | {"mcp-session-id": httpx2.post(url, json=initialize(), headers=ACCEPT).headers["mcp-session-id"]}
    with httpx2.stream("POST", url, json=CALL, headers=headers):
        assert model_server.asked.wait(60)
        httpx2.post(url, json=CANCEL, headers=ACCEPT | {"mcp-session-id": "another-client"})
        assert statuses(cli) == ["running"]
        if how != "disconnects":
            httpx2.post(url, json=CANCEL, headers=headers) if how == "cancels" else http.terminate()
            eventually(lambda: statuses(cli) == ["simulator_error"])
    eventually(lambda: statuses(cli) == ["simulator_error"])


@pytest.mark.anyio
async def test_an_sdk_client_that_times_out_is_the_simulators_failure(connect, model_server):
    model_server.script = [model_server.stall]
    async with connect(shop()) as client:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(client.call_tool, "refund_order", {"id": "lost"})
            await anyio.to_thread.run_sync(model_server.asked.wait, 60)
            tasks.cancel_scope.cancel()
        assert (await client.call_tool("refund_order", {"id": "next"})).content[0].text == "seen next"
    assert json.loads(run(*AW_BRIDGE, "episodes", "list", "--json").stdout)[0]["status"] == "simulator_error"


def test_a_killed_server_leaves_no_lock_and_no_half_step(cli, world_file, model_server):
    model_server.script = [model_server.stall]
    with raw_stdio(world_file, model_server) as server:
        server.send(CALL)
        assert model_server.asked.wait(60)
        server.kill()
    with raw_stdio(world_file, model_server) as server:
        server.send(CALL)
        assert server.receive()["result"]["content"][0]["text"] == "seen B7"
    assert [(row["step_count"], row["status"]) for row in cli.json("episodes", "list")] == [(1, "simulator_error")]


def test_bad_bytes_and_printing_plugins_do_not_corrupt_stdio(world_file, model_server, monkeypatch):
    Path("site/noisy-1.dist-info").mkdir(parents=True)
    Path("site/noisy-1.dist-info/METADATA").write_text("Name: noisy\nVersion: 1\n")
    Path("site/noisy-1.dist-info/entry_points.txt").write_text("[aw_bridge]\nnoisy = noisy\n")
    Path("site/noisy.py").write_text("print('hello from an import')\nraise RuntimeError('out of order')")
    monkeypatch.setenv("PYTHONPATH", "site")
    with raw_stdio(world_file, model_server, stderr=subprocess.PIPE) as server:
        server.stdin.buffer.write(b"\xff\xfe not json\n")
        server.send(CALL | {"id": 9, "params": {"name": "refund_order", "arguments": {"id": "\ud83d"}}})
        assert server.receive()["id"] == 9
        server.send(CALL)
        assert server.receive()["result"]["content"][0]["text"] == "seen B7"
        server.stdin.close()
        assert server.stdout.read() == ""
        assert "The plugin 'noisy' (noisy) failed to load: RuntimeError: out of order" in server.stderr.read()


@pytest.mark.anyio
async def test_launchers_between_agent_and_server_do_not_split_the_episode(world_file, model_server):
    serve = [*AW_BRIDGE, "serve", str(world_file), "--server", "shop", *model_server.flags]
    launchers = [
        serve,
        ["sh", "-c", f"{shlex.join(serve)}; true"],
        ["sh", "-ec", f"cat | {shlex.join(serve)}"],
        [str(Path(sys.executable).with_name("aw-bridge")), *serve[3:]],
    ]
    if sys.platform == "linux":
        launchers.append([sys.executable, "-c", "import subprocess, sys; subprocess.run(sys.argv[1:])", *serve])
    for number, (command, *arguments) in enumerate(launchers):
        async with Client(StdioServerParameters(command=command, args=arguments)) as client:
            result = await client.call_tool("refund_order", {"id": str(number)})
        assert result.content[0].text.split() == ["seen", *map(str, range(number + 1))]


@pytest.mark.anyio
async def test_sibling_processes_take_turns_in_one_episode(world_file, model_server):
    answers = []

    async def call(server, tool, name):
        async with Client(stdio(world_file, "--server", server, *model_server.flags)) as client:
            for number in range(5):
                answers.append((await client.call_tool(tool, {"id": f"{name}{number}"})).content[0].text)

    async with anyio.create_task_group() as tasks:
        for sibling in [("shop", "refund_order", "a"), ("mail", "send", "b"), ("shop", "refund_order", "c")]:
            tasks.start_soon(call, *sibling)
    answers.sort(key=len)
    assert answers == [answers[-1][: 4 + 3 * turns] for turns in range(1, 16)]


def call_over_http(url, episode, value):
    message = CALL | {"params": {"name": "refund_order", "arguments": {"id": value}}}
    result = event(httpx2.post(f"{url}/e/{episode}/shop/mcp", json=message, headers=ACCEPT))["result"]
    return result["content"][0]["text"]


def test_ids_keep_runs_apart_and_a_finished_id_is_refused(cli, http):
    assert [call_over_http(http.url, *call) for call in ["xa", "yb", "xc"]] == ["seen a", "seen b", "seen a c"]
    cli("episodes", "finish", "x")
    assert "Episode x has finished" in call_over_http(http.url, "x", "d")
    cli("episodes", "fork", "x", "--at", 1, "--id", "z")
    assert call_over_http(http.url, "z", "e") == "seen a e"
    cli("episodes", "delete", "y")
    assert call_over_http(http.url, "y", "f") == "seen f"


def test_a_long_lived_host_gets_a_new_episode_after_finish(cli, world_file, model_server):
    with raw_stdio(world_file, model_server) as server:
        server.send({"jsonrpc": "2.0", "id": 5, "method": "tools/list"})
        server.receive()
        assert statuses(cli) == []
        for _ in range(2):
            server.send(CALL)
            assert server.receive()["result"]["content"][0]["text"] == "seen B7"
            cli("episodes", "finish", cli.json("episodes", "list")[-1]["id"])
    assert statuses(cli) == ["completed", "completed"]


def test_an_episode_outlives_the_server_and_keeps_its_world(world_file, model_server):
    serve = [*AW_BRIDGE, "serve", world_file, "--http", "--port", free_port(), *model_server.flags]
    with listening(*serve) as server:
        call_over_http(server.url, "current", "a")
        server.send_signal(signal.SIGINT)
        assert server.wait(30) == 130
        assert "Traceback" not in server.stderr.read()
    write_json(world_file, shop(state={"notes": "Edited since."}))
    with listening(*serve) as server:
        assert call_over_http(server.url, "current", "b") == "seen a b"
        call_over_http(server.url, "new", "c")
    before, resumed, new = (request["messages"][0]["content"] for request in model_server.requests)
    assert resumed == before
    assert "Edited since." in new


def test_a_running_server_starts_new_episodes_in_the_edited_world(http, world_file, model_server):
    call_over_http(http.url, "old", "a")
    world_file.write_text("servers: [half edited")
    assert call_over_http(http.url, "old", "b") == "seen a b"
    assert "world.yaml:1: not valid YAML" in call_over_http(http.url, "new", "c")
    write_json(world_file, shop(state={"notes": "Edited since."}))
    assert call_over_http(http.url, "new", "c") == "seen c"
    assert ["Edited since." in str(request) for request in model_server.requests] == [False, False, True]


def test_web_pages_and_foreign_names_are_refused(http):
    for path, method in [("mcp", "POST"), ("sse", "GET"), ("messages", "POST")]:
        for headers, status in [
            ({"host": "evil.example"}, 421),
            ({"host": "127.0.0.1.evil.example"}, 421),
            ({"origin": "http://evil.example"}, 403),
            ({"origin": "null"}, 403),
        ]:
            url = f"{http.url}/e/one/shop/{path}"
            assert httpx2.request(method, url, json=CALL, headers=ACCEPT | headers).status_code == status
    allowed = ACCEPT | {"host": "localhost:1", "origin": "http://localhost:6274"}
    assert httpx2.post(f"{http.url}/e/one/shop/mcp", json=initialize(), headers=allowed).status_code == 200


def test_bad_urls_say_what_is_wrong(cli, http):
    for path, status, cause in [
        ("/e/${RUN}/shop/mcp", 400, "variable that was not expanded"),
        ("/e/one/shpo/mcp", 404, "Did you mean 'shop'?"),
        ("/mcp", 404, "/e/EPISODE/SERVER/mcp"),
    ]:
        response = httpx2.post(http.url + path, json=CALL, headers=ACCEPT)
        assert (response.status_code, cause in response.text) == (status, True), response.text
    assert statuses(cli) == []


@pytest.mark.anyio
async def test_any_server_name_has_a_url_that_takes_both_transports(model_server):
    world = write_json("w.json", {"servers": {"@team/wiki é": {"tools": [{"name": "t"}]}}})
    with listening(*AW_BRIDGE, "serve", world, "--http", "--port", 0, *model_server.flags) as server:
        base = f"{server.url}/e/one/%40team%2Fwiki%20%C3%A9"
        for target in (f"{base}/mcp", f"{base}/sse", sse_client(f"{base}/sse"), sse_client(f"{base}/mcp")):
            async with Client(target) as client:
                assert not (await client.call_tool("t")).is_error


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "Pass --server with one of: shop, mail"),
        (["--server", "shpo"], "Did you mean 'shop'?"),
        (["--server", "shop", "--episode", "${RUN}"], "variable that was not expanded"),
        (["--server", "shop", "--task", "nope"], "no task 'nope'"),
        (["--server", "shop", "--port", "1"], "go with --http"),
        (["--http", "--server", "shop"], "the URL names the server"),
    ],
)
def test_bad_usage(world_file, model_server, arguments, cause):
    done = run(*AW_BRIDGE, "serve", world_file, *arguments, *model_server.flags, check=False, stdin=subprocess.DEVNULL)
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr


def test_a_port_in_use_is_named(cli, world_file, model_server):
    with closed_port() as port:
        assert "Choose another with --port" in cli.error(
            "serve", world_file, "--http", "--port", port, *model_server.flags
        )
