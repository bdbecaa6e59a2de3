"""`record`: the agent sees what it would without it, and the store gets the calls without their secrets."""

import json
import os
import sqlite3
import subprocess
import sys
from contextlib import asynccontextmanager, closing
from pathlib import Path

import anyio
import psutil
import pytest
from mcp import Client, MCPError
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared._httpx_utils import create_mcp_http_client

from aw_bridge.mcp_config.config import read_config
from aw_bridge.mcp_config.entries import Launch
from aw_bridge.mcp_config.secrets import recording_masker
from tests.support.agents import remote_server, stored_bytes
from tests.support.processes import MCP1, entry_parameters, eventually, run
from tests.support.real import STORE, episodes, shop_config
from tests.support.worlds import write_json

PICTURE = {"content": [{"type": "image", "data": "aGk=", "mimeType": "image/png"}], "structuredContent": {"n": 1.5}}
CALLS = [
    ("get_order", {"id": "B7"}),
    ("get_order", {}),
    ("get_order", {"id": "nope", "stray": [1]}),
    ("unlisted", {}),
    ("explode", {}),
    ("echo", {"say": "é \u2028 \x1b[0m " + "long " * 100_000}),
    ("echo", {"result": PICTURE}),
]


def request(number, tool, **arguments):
    params = {"name": tool, "arguments": arguments}
    return json.dumps({"jsonrpc": "2.0", "id": number, "method": "tools/call", "params": params}) + "\n"


def piped(config, text):
    entry = entry_parameters(config, "shop")
    return run(entry.command, *entry.args, input=text, env=os.environ | (entry.env or {}), check=False)


@asynccontextmanager
async def over_http(url, headers):
    async with create_mcp_http_client(headers) as http, streamable_http_client(url, http_client=http) as streams:
        yield streams


def seen_by_a_client(server, calls, mode="legacy"):
    async def go():
        async with Client(server, mode=mode) as client:
            seen = [client.server_info, client.instructions, await client.list_tools()]
            for tool, arguments in calls:
                try:
                    seen.append(await client.call_tool(tool, arguments))
                except MCPError as error:
                    seen.append((error.code, error.message))
            return seen

    return anyio.run(go)


def test_a_client_gets_identical_results_with_and_without_record(cli):
    cli("record", shop_config(), "-o", "rec.json")
    direct = seen_by_a_client(entry_parameters("mcp.json", "shop"), CALLS)
    assert seen_by_a_client(entry_parameters("rec.json", "shop"), CALLS) == direct
    assert direct[7] == (-32050, "The vault is sealed")

    [episode] = episodes(cli)
    assert episode["real"]
    assert [(step["tool"], step["arguments"], step["source"]) for step in episode["steps"]] == [
        (*call, "real") for call in CALLS
    ]
    assert [step["result"]["isError"] for step in episode["steps"]] == [False, True, True, True, True, False, False]
    assert episode["steps"][4]["error_code"] == -32050
    assert episode["steps"][6]["result"] == PICTURE | {"isError": False}
    assert "(real)" in cli("episodes", "list", "--real").out
    assert cli.json("episodes", "list", "--simulated") == []


def test_the_real_git_server_is_the_same_through_record(cli):
    run("git", "init", "-q", "repo")
    Path("repo/a.txt").write_text("a")
    write_json("mcp.json", {"mcpServers": {"git": {"command": str(MCP1 / "mcp-server-git"), "cwd": "repo"}}})
    cli("record", "mcp.json", "-o", "rec.json")
    calls = [("git_status", {"repo_path": "."}), ("git_show", {"repo_path": ".", "revision": "v1"}), ("git_log", {})]
    direct, through = (seen_by_a_client(entry_parameters(config, "git"), calls) for config in ("mcp.json", "rec.json"))
    assert through == direct
    assert "a.txt" in episodes(cli)[0]["steps"][0]["result"]["content"][0]["text"]


def test_bytes_stderr_and_the_environment_pass_as_they_are(cli):
    cli("record", shop_config(env={"PYTHONPATH": "/nowhere", "LC_ALL": "", "LANG": "C"}), "-o", "rec.json")
    read = {"jsonrpc": "2.0", "id": "r", "method": "resources/read", "params": {"uri": "docs://rules"}}
    text = f"hello\r\n{request(1, 'echo', say='$PYTHONPATH $LC_CTYPE')}{json.dumps(read)}"
    direct, through = piped("mcp.json", text), piped("rec.json", text)
    assert (through.stdout, through.stderr, through.returncode) == (direct.stdout, "The shop is open.\n", 0)
    last = episodes(cli)[0]["steps"][-1]
    assert (last["tool"], last["result"]["content"][0]["text"]) == ("resources/read", "The rules.")


def test_calls_are_not_queued_and_servers_of_one_agent_share_an_episode(cli):
    cli("record", shop_config(), "-o", "rec.json")
    assert "released: True" in piped("rec.json", request(1, "wait") + request(2, "release")).stdout
    piped("rec.json", request(1, "get_order", id="B7"))
    [episode] = episodes(cli)
    assert sorted(step["tool"] for step in episode["steps"]) == ["get_order", "release", "wait"]

    cli("episodes", "finish", episode["id"])
    piped("rec.json", request(1, "get_order", id="C9"))
    assert [episode["step_count"] for episode in episodes(cli)] == [3, 1]


def test_a_server_that_dies_mid_call_looks_the_same_and_its_steps_are_kept(cli):
    cli("record", shop_config(), "-o", "rec.json", "--episode", "one")
    calls = [("get_order", {"id": "B7"}), ("crash", {"why": "fun"})]
    direct, through = (seen_by_a_client(entry_parameters(c, "shop"), calls) for c in ("mcp.json", "rec.json"))
    assert through == direct
    assert direct[-1] == (-32000, "Connection closed")
    assert piped("rec.json", request(1, "crash")).returncode == 7
    [episode] = episodes(cli)
    assert [step["tool"] for step in episode["steps"]] == ["get_order"]
    assert episode["reason"] == "The call crash {} got no answer: the server 'shop' exited with code 7."


def test_a_slow_client_gets_a_last_long_reply_and_a_killed_proxy_takes_its_server_along(cli):
    cli("record", shop_config(), "-o", "rec.json")
    entry = entry_parameters("rec.json", "shop")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([entry.command, *entry.args], **pipes) as proxy:
        print(request(1, "echo", say="x " * 200_000) + request(2, "crash"), end="", file=proxy.stdin, flush=True)
        eventually(lambda: cli.json("episodes", "list"))
        with pytest.raises(subprocess.TimeoutExpired):
            proxy.wait(3)
        assert len(proxy.stdout.read()) > 400_000
    with subprocess.Popen([entry.command, *entry.args], **pipes) as proxy:
        print(request(1, "wait") + request(2, "echo", say="hi"), end="", file=proxy.stdin, flush=True)
        proxy.stdout.readline()
        [server] = psutil.Process(proxy.pid).children()
        proxy.kill()
        eventually(lambda: not server.is_running() or server.status() == psutil.STATUS_ZOMBIE, 30)


def test_a_store_that_is_locked_or_broken_does_not_reach_the_agent(cli):
    cli("record", shop_config(), "-o", "rec.json")
    piped("rec.json", request(1, "get_order", id="B7"))
    entry = entry_parameters("rec.json", "shop")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with closing(sqlite3.connect(STORE)) as other, subprocess.Popen([entry.command, *entry.args], **pipes) as proxy:
        other.execute("BEGIN IMMEDIATE")
        print(request(1, "get_order", id="C9"), end="", file=proxy.stdin, flush=True)
        assert "shipped" in proxy.stdout.readline()
        other.rollback()
    assert episodes(cli)[0]["step_count"] == 2

    STORE.write_text("not a database")
    done = piped("rec.json", request(1, "get_order", id="B7"))
    assert "delivered" in done.stdout
    assert "NOT recorded" in done.stderr


def test_secrets_reach_the_agent_and_not_the_store(cli):
    env = {"SHOP_KEY": 'pa"ss wörd', "TENANT": "acme-internal", "DEBUG": "1", "DATA": str(Path("data").absolute())}
    cli("record", shop_config(env=env | {"REGION": "europe"}), "-o", "rec.json", "--unmasked", "REGION")
    token = "ghp_" + "a1" * 18
    done = piped(
        "rec.json", request(1, "echo", say=f"$SHOP_KEY $TENANT $DEBUG $REGION $DATA {token}", note="acme-internal")
    )
    assert "acme-internal" in done.stdout
    [step] = episodes(cli)[0]["steps"]
    assert step["result"]["content"][0]["text"] == f"[redacted] [redacted] 1 europe {env['DATA']} [redacted]"
    assert not [secret for secret in (b"acme-internal", b"ss w", token.encode()) if secret in stored_bytes()]


@pytest.mark.parametrize(
    ("text", "stored"),
    [
        ('{"log": "a\\nsk-proj-abcdefghij0123456789xyz"}', '{"log": "a\\n[redacted]"}'),
        ("Authorization: Bearer abcdefghij0123456789.", "Authorization: Bearer [redacted]."),
        ("postgres://app:hunter22@db.internal/x", "postgres://app:[redacted]@db.internal/x"),
        ("a\n-----BEGIN RSA PRIVATE KEY-----\nMII\n-----END RSA PRIVATE KEY-----\nb", "a\n[redacted]\nb"),
        ('{"api_key": "abcdefgh12345678"}', '{"api_key": "[redacted]"}'),
        ("eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxMjMifQ.c2ln AKIAABCDEFGHIJKLMNOP", "[redacted] [redacted]"),
        ("url?k=p%40ss%20w and p@ss w", "url?k=[redacted] and [redacted]"),
        ("redis://:pw@localhost p%40ss+w p\\u0040ss w", "redis://:[redacted]@localhost [redacted] [redacted]"),
        ('{"password": "a\\"b", "key": "plain"}', '{"password": "[redacted]", "key": "plain"}'),
        ("inner-value in /home/kit/a.txt", "[redacted] in /home/kit/a.txt"),
        ("staging, stagingarea", "[redacted], stagingarea"),
        ("commit c32ed23c71f41413ad4586bb93903936c9ed7f21", "commit c32ed23c71f41413ad4586bb93903936c9ed7f21"),
    ],
)
def test_what_is_masked(text, stored):
    env = {"DB_PASSWORD": "p@ss w", "STAGE": "staging", "PWD": "/home/kit", "EXTRA": '{"X": "Token inner-value"}'}
    launch = Launch("stdio", False, ["x"], "", env, {}, None, None)
    listed = {"name": "staging", "description": "On staging."}
    assert recording_masker([launch]).mask_listing(listed) == listed | {"description": "On [redacted]."}
    masked = recording_masker([launch]).mask_likely({"a": [text], "token": "abcdefgh12345678"})
    assert masked == {"a": [stored], "token": "[redacted]"}


@pytest.mark.parametrize(("transport", "mode"), [("http", "legacy"), ("http", "auto"), ("sse", "legacy")])
def test_a_server_at_a_url_is_the_same_through_record(cli, transport, mode):
    key, calls = {"Authorization": "Bearer HEADER-SECRET"}, [("other", {"say": "The key is HEADER-SECRET."})]
    with remote_server(transport) as url:
        write_json("mcp.json", {"mcpServers": {"far": {"url": url, "headers": key}}})
        assert "stdio proxy" in cli("record", "mcp.json", "-o", "rec.json").out
        direct = sse_client(url, key) if transport == "sse" else over_http(url, key)
        entry = entry_parameters("rec.json", "far")
        assert seen_by_a_client(entry, calls, mode) == seen_by_a_client(direct, calls, mode)
    assert episodes(cli)[0]["steps"][0]["result"]["content"][0]["text"] == "The key is [redacted]."
    assert b"HEADER-SECRET" not in stored_bytes() + " ".join(entry.args).encode()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.json", '// mine\r\n{"servers": {"s": {"type": "stdio", "command": "x", "args": ["${A}"], "timeout": 5}}}'),
        ("b.json", '{"mcp": {"s": {"type": "local", "command": ["x", "${A}"], "timeout": 5}}}'),
        ("c.json", '{"context_servers": {"s": {"command": {"path": "x", "args": ["${A}"]}, "timeout": 5}}}'),
        ("d.toml", '[mcp_servers.s]\ncommand = "x"\nargs = ["${A}"]\ntimeout = 5\n'),
    ],
)
def test_an_entry_keeps_its_shape_its_variables_and_its_timeouts(cli, name, text):
    Path(name).write_text(text, encoding="utf-8-sig", newline="")
    cli("record", name, "-o", f"rec-{name}")
    [entry] = read_config(Path(f"rec-{name}")).entries
    command = entry.launch().command
    assert (command[0], command[-3:], entry.data["timeout"]) == (sys.executable, ["--", "x", "${A}"], 5)
    assert "recorded already" in cli.error("record", f"rec-{name}", "-o", f"again-{name}")


def test_bad_input_is_named(cli):
    assert "is the config itself" in cli.error("record", shop_config(), "-o", "mcp.json")
    assert "is not an episode id" in cli.error("record", "mcp.json", "-o", "rec.json", "--episode", "a b")
    write_json("oauth.json", {"mcpServers": {"far": {"url": "http://127.0.0.1:1/mcp", "auth": "oauth"}}})
    assert "--keep" in cli.error("record", "oauth.json", "-o", "rec.json")
    assert not Path("rec.json").exists()
    cli("record", shop_config(command="no-such-program"), "-o", "rec.json")
    assert "no-such-program, can't be started" in piped("rec.json", "").stderr
