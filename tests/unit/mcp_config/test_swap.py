"""Every form of config comes back in its own form, launched differently."""

import json
import os
import sys
import tomllib
from pathlib import Path

import json5
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aw_bridge.util.documents.json_document import JsonDocument
from tests.support.worlds import write_json

MODEL = ["--model", "m", "--base-url", "http://127.0.0.1:1/v1"]
URL = "http://127.0.0.1:8765/e/current"
REAL = {"command": "real-server", "args": ["--token", "SECRET-arg"], "env": {"KEY": "SECRET-env"}, "cwd": "/real"}


@pytest.fixture(autouse=True)
def world():
    write_json("world.yaml", {"servers": {name: {"tools": []} for name in ("a", "b")}})


@pytest.fixture
def swap(cli):
    def swapped(config, *flags, name="mcp.json"):
        Path(name).parent.mkdir(exist_ok=True)
        text = config if isinstance(config, str | bytes) else json.dumps(config, indent=1)
        Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
        swapped.printed = "".join(cli("swap", name, "-o", "twin", "--force", *MODEL, *flags)[1:])
        swapped.text = Path("twin").read_bytes().decode()
        assert "SECRET" not in swapped.text + swapped.printed
        return tomllib.loads(swapped.text) if name.endswith(".toml") else json5.loads(swapped.text)

    return swapped


def words(server="a", *more):
    world, store = Path("world.yaml").absolute(), Path(".aw-bridge/episodes.db").absolute()
    return [
        sys.executable,
        "-P",
        "-m",
        "aw_bridge",
        "serve",
        str(world),
        "--server",
        server,
        *more,
        *MODEL,
        "--store",
        str(store),
    ]


def ours(server="a", *more):
    command, *arguments = words(server, *more)
    return {"command": command, "args": arguments}


@pytest.mark.parametrize(
    "container",
    [
        lambda entry: {"mcpServers": {"a": entry}, "theme": "dark"},
        lambda entry: {"servers": {"a": entry}},
        lambda entry: {"servers": [{"name": "a", **entry}]},
        lambda entry: {"mcp_servers": {"a": entry}, "servers": None},
        lambda entry: {"mcp": {"a": entry}},
        lambda entry: {"mcp": {"servers": {"a": entry}}, "editor.fontSize": 12},
        lambda entry: {"a": entry, "$schema": "x"},
        lambda entry: {"mcp": [{"name": "a", **entry}]},
        lambda entry: {"llm": {"baseUrl": "x"}, "agents": [{"servers": {"a": entry}, "mcp_servers": ["a"]}]},
        lambda entry: {"mcpServers": {"a": entry}, "useMcpServers": True},
        lambda entry: {"projects": {"/p": {"mcpServers": {"a": entry}}, "/q": {"mcpServers": {"a": entry}}}},
        lambda entry: {"projects": {"/p": {"mcpServers": {"a": entry}, "disabledMcpServers": ["x"]}}, "mcpServers": {}},
    ],
)
def test_containers(swap, container):
    assert swap(container(REAL)) == container(ours())


@pytest.mark.parametrize(
    ("entry", "twin"),
    [
        ({"command": "x"}, ours),
        ({"command": ["x", "SECRET"], "environment": {"K": "SECRET"}}, lambda: {"command": words()}),
        ({**REAL, "type": "stdio", "envFile": ".env", "note": "hi"}, lambda: {**ours(), "type": "stdio", "note": "hi"}),
        ({**REAL, "transport": "stdio", "url": None}, lambda: {**ours(), "transport": "stdio"}),
        ({"transport": {"type": "stdio", **REAL}}, lambda: {"transport": {"type": "stdio", **ours()}}),
        ({**REAL, "transport": {"type": "stdio"}}, lambda: {**ours(), "transport": {"type": "stdio"}}),
        ({**REAL, "description": "uses SECRET-env"}, lambda: {**ours(), "description": "uses [redacted]"}),
        ({"url": "https://u:SECRET@h.invalid/x?key=SECRET"}, lambda: {"url": f"{URL}/a/mcp"}),
        ({"url": "https://h.invalid/sse/?k=1", "headers": {"x": "SECRET"}}, lambda: {"url": f"{URL}/a/sse"}),
        ({"url": "${BASE}/sse", "type": "http"}, lambda: {"url": f"{URL}/a/mcp", "type": "http"}),
        ({"url": "x", "transport": "streamable_http"}, lambda: {"url": f"{URL}/a/mcp", "transport": "streamable_http"}),
        (
            {"serverUrl": "x", "auth": "SECRET", "oauth": {"id": "SECRET"}, "apiKey": "SECRET"},
            lambda: {"serverUrl": f"{URL}/a/mcp"},
        ),
        (
            {"url": "x", "options": {"token": "SECRET", "headers": {"h": "SECRET"}, "n": 1}},
            lambda: {"url": f"{URL}/a/mcp", "options": {"n": 1}},
        ),
        (
            {"transport": {"type": "sse", "url": "x", "headers": {"x": "SECRET"}}},
            lambda: {"transport": {"type": "sse", "url": f"{URL}/a/sse"}},
        ),
        (
            {"url": "x", "transportType": "sse"},
            lambda: {"url": f"{URL}/a/sse", "transportType": "sse", "timeout": 3600},
        ),
        ({"command": "x", "timeout": 30}, lambda: {**ours(), "timeout": 3600}),
        ({"command": "x", "timeout": 30000}, lambda: {**ours(), "timeout": 3_600_000}),
        (
            {"command": "x", "timeout": "60000", "idleTimeout": "30s", "timeoutRetries": 3},
            lambda: {**ours(), "timeout": "3600000", "idleTimeout": "3600s", "timeoutRetries": 3},
        ),
        ({"command": "x", "read_timeout": 1200}, lambda: {**ours(), "read_timeout": 3600}),
        (
            {"command": "x", "PGPASSWORD": "SECRET", "key": "a", "maxTokens": 9, "useAuth": True},
            lambda: {**ours(), "key": "a", "maxTokens": 9, "useAuth": True},
        ),
        (
            {"command": "x", "settings": {"pwd": 1234, "db": "pg://u:pw@h/db", "c": "Server=db;Password=SECRET1"}},
            lambda: {**ours(), "settings": {"db": "pg://u:[redacted]@h/db", "c": "Server=db;Password=[redacted]"}},
        ),
        (
            {
                "command": "x",
                "args": ["pg://postgres:postgres@h"],
                "allow": ["postgres_query"],
                "tools": {"get_key": {"ask": 1}},
            },
            lambda: {**ours(), "allow": ["postgres_query"], "tools": {"get_key": {"ask": 1}}},
        ),
        ({"command": "x", "timeout": 0}, lambda: {**ours(), "timeout": 0}),
        ({"command": "x", "timeout": 1800, "autoApprove": []}, lambda: {**ours(), "timeout": 3600, "autoApprove": []}),
        (
            {"url": "x", "sse_read_timeout": 300, "timeoutMs": 500},
            lambda: {"url": f"{URL}/a/mcp", "sse_read_timeout": 3600, "timeoutMs": 3_600_000},
        ),
    ],
)
def test_entries(swap, entry, twin):
    assert swap({"mcpServers": {"a": entry}}) == {"mcpServers": {"a": twin()}}


def test_a_config_that_is_not_all_stdio_shares_current_and_says_how(swap):
    twin = swap({"mcpServers": {"a": REAL, "b": {"url": "x"}}}, "--port", 9000)
    assert twin["mcpServers"] == {
        "a": ours("a", "--episode", "current"),
        "b": {"url": "http://127.0.0.1:9000/e/current/b/mcp"},
    }
    assert (
        f"aw-bridge serve {Path('world.yaml').absolute()} --http --host 127.0.0.1 --port 9000 --model m" in swap.printed
    )
    assert "aw-bridge episodes finish current" in swap.printed


def test_gemini(swap):
    servers = {"a": {"url": "https://h.invalid/events"}, "b": {"httpUrl": "x", "timeout": 500}, "c": REAL, "d": REAL}
    settings = {"allowed": ["a", "b", "c"], "excluded": ["c"]}
    lifted = {"timeout": 3_600_000}
    assert swap({"mcp": settings, "mcpServers": servers}) == {
        "mcp": settings,
        "mcpServers": {
            "a": {"url": f"{URL}/a/sse", **lifted},
            "b": {"httpUrl": f"{URL}/b/mcp", **lifted},
            "c": ours("c", "--episode", "current") | lifted,
            "d": ours("d", "--episode", "current") | lifted,
        },
    }


def test_opencode(swap):
    servers = {"a": {"type": "local", "command": ["x"]}, "b": {"type": "remote", "url": "x", "enabled": False}}
    assert swap({"mcp": servers | {"inherited": {"enabled": False}}})["mcp"] == {
        "a": {"type": "local", "command": words(), "timeout": 3_600_000},
        "b": {"type": "remote", "url": f"{URL}/b/mcp", "enabled": False, "timeout": 3_600_000},
        "inherited": {"enabled": False},
    }


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "text",
    [
        '# Mine.\nmodel = "x"\n[mcp_servers.a]\ncommand = "x"\n# K = "SECRET"\nenv_vars = ["K"]\ntool_timeout_sec = 5\n'
        '[mcp_servers.a.env]\nK = "SECRET"\n# OLD = "SECRET"\n\n# Next.\n[other]\nn = 1\n',
        '# Mine.\nmodel = "x"\n[mcp_servers]\na = {command = "x", env = {K = "SECRET"}}\n\n# Next.\n[other]\nn = 1\n',
        'model = "x"\nmcp_servers.a.command = "x"\nmcp_servers.a.env.K = "SECRET"\n[other]\nn = 1\n',
        'model = "x"\n[mcp_servers.a]\ncommand = "x"\n[other]\nn = 1\n[mcp_servers.a.env]\nK = "SECRET"\n',
    ],
)
def test_codex(swap, text, newline):
    lifted = {"startup_timeout_sec": 3600, "tool_timeout_sec": 3600}
    twin = swap(text.replace("\n", newline), name="config.toml")
    assert twin == {"model": "x", "mcp_servers": {"a": ours() | lifted}, "other": {"n": 1}}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_values_around_the_entries_stay(swap, encoding):
    head = '// Café, with a "quote" and a { brace.\r\n{\r\n'
    head += "\tllm: {temperature: .5, url: 'http://x//y', name: 'é /* \\ud83d */',},\r\n\t/* ' */ servers: {'a': "
    twin = swap((head + "{command: 'x', args: ['}',],}, // the clock\r\n\t},\r\n}\r\n").encode(encoding))
    llm = {"temperature": 0.5, "url": "http://x//y", "name": "é /* \ud83d */"}
    assert twin == json.loads(swap.text) == {"llm": llm, "servers": {"a": ours()}}


OLD = '{"url": "https://h.invalid/SECRET", "headers": {"X": "SECRET"}}'
A = '"a": {"command": "x"}'


@pytest.mark.parametrize(
    "text",
    [
        f'{{"mcpServers": {{\n// "old": {OLD},\n{A}}}}}',
        f'{{"mcpServers": {{{A} /*, "old": {OLD} */}}}}',
        f'// my password is SECRET\n{{"mcpServers": /* SECRET */ {{{A}}}}} // SECRET',
        f'{{"mcpServers": {{{A}, "// old": {OLD}, "_old": "SECRET", "#old": ["SECRET"]}}}}',
        f'{{"//": "SECRET", "_comment": ["SECRET"], "comment": "SECRET", "# SECRET": "", "mcpServers": {{{A}}}}}',
        '{"mcpServers": {"a": {"command": "x", "//env": {"K": "SECRET"}, "_note": "was SECRET"}}}',
        *(
            f'{{"mcpServers": {{{A}}}, "{key}": {{"old": {OLD}}}}}'
            for key in ("// mcpServers", "mcpServers_old", "mcpServers.bak", "disabledServers", "_servers", "inactive")
        ),
        f'{{"mcpServers": {{{A}}}, "_github": {OLD}, "disabled": [{OLD}]}}',
    ],
)
def test_what_is_commented_out_in_json_is_not_in_the_twin(swap, text):
    assert swap(text) == {"mcpServers": {"a": ours()}}
    assert "REAL" not in swap.printed


@pytest.mark.parametrize(
    "text",
    [
        '# [mcp_servers.old]\n# env = {K = "SECRET"}\n[mcp_servers.a]\ncommand = "x"\n',
        '[mcp_servers.a]\ncommand = "x"\n\n# [mcp_servers.old]\n# bearer_token = "SECRET"\n',
        '[mcp_servers] # SECRET\n# old = {url = "SECRET"}\na = {command = "x"} # SECRET\n',
        '[mcp_servers.a]\ncommand = "x"\n[mcp_servers_disabled.old]\nurl = "x"\nbearer_token = "SECRET"\n',
    ],
)
def test_what_is_commented_out_in_toml_is_not_in_the_twin(swap, text):
    lifted = {"startup_timeout_sec": 3600, "tool_timeout_sec": 3600}
    assert swap(text, name="config.toml") == {"mcp_servers": {"a": ours() | lifted}}


def test_a_kept_server_loses_only_its_comments(swap):
    text = f'{{"mcpServers": {{{A}, "backup": {{"command": "y", /* SECRET */ "env": {{"KEY": "k"}}}}}}}}'
    assert swap(text, "--keep", "backup")["mcpServers"]["backup"] == {"command": "y", "env": {"KEY": "k"}}


def test_settings_that_only_look_commented_out_stay(swap):
    settings = {"channels": {"#general": "C1"}, "_version": 2, "backup": {"days": 3}, "threshold": {"url": "x"}}
    assert swap({"mcpServers": {"a": REAL}, **settings}) == {"mcpServers": {"a": ours()}, **settings}


def test_a_password_input_keeps_its_default_only_if_a_kept_server_uses_it(swap):
    inputs = [{"id": "one", "password": True}, {"id": "two", "password": True, "default": "needed"}]
    servers = {name: {"command": "x", "args": [f"${{input:{id_}}}"]} for name, id_ in [("a", "one"), ("b", "two")]}
    config = {"inputs": [inputs[0] | {"default": "SECRET"}, inputs[1]], "servers": servers}
    assert swap(config, "--keep", "b")["inputs"] == inputs


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text("a\"'\\/*{}[]:, \né"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("a\"'\\/{:é", max_size=3), inner, max_size=3),
    max_leaves=8,
)


@given(VALUES, st.booleans())
def test_every_value_is_found_where_it_stands(value, as_json5):
    text = f"/* [ */ {json5.dumps(value, indent=1)} // }}" if as_json5 else json.dumps(value)
    document = JsonDocument(Path("x"), text)
    assert document.data == value
    for location, span in document.spans.items():
        expected = value
        for part in location:
            expected = expected[part]
        assert json5.loads(text[span.start : span.end]) == expected


@pytest.mark.parametrize(
    "config",
    [
        lambda b: {"mcpServers": {"a": REAL, "b": b | {"isActive": False}}},
        lambda b: {"mcpServers": {"a": REAL, "b": b}, "disabledMcpServers": ["b"]},
        lambda b: {"mcpServers": {"a": REAL, "b": b}, "excludeMCPServers": ["b"]},
        lambda b: {"mcpServers": {"a": REAL}, "disabledMcpServers": {"b": b}},
        lambda b: {"mcpServers": {"a": REAL}, "_mcpServers": {"b": b}},
    ],
)
def test_other_ways_to_disable_a_server(swap, config):
    swap(config(REAL))
    assert "Simulated: a.\nDisabled, and without their real launch settings: b." in swap.printed


def test_a_server_outside_the_container_is_pointed_out(cli):
    hooks = [{"type": "command", "command": "lint", "args": []}]
    path = write_json("mcp.json", {"mcpServers": {"a": REAL}, "stray": REAL, "hooks": hooks})
    [warning] = cli("swap", path, "-o", "twin", *MODEL).err.splitlines()
    assert "`stray` looks like a server" in warning


def test_disabled_and_kept_servers(swap):
    kept = {"url": "wss://h.invalid", "transport": "websocket"}
    twin = swap({"mcpServers": {"a": REAL, "off": {**REAL, "disabled": True}, "live": kept}}, "--keep", "live")
    assert twin["mcpServers"] == {"a": ours(), "off": ours("off") | {"disabled": True}, "live": kept}
    assert "Still REAL: live." in swap.printed


@pytest.mark.parametrize(
    ("name", "config", "passed_on"),
    [
        ("mcp.json", {"mcpServers": {"a": REAL}}, {"env": {"AW_BRIDGE_API_KEY": "${AW_BRIDGE_API_KEY}"}}),
        (".vscode/mcp.json", {"servers": {"a": REAL}}, {"env": {"AW_BRIDGE_API_KEY": "${env:AW_BRIDGE_API_KEY}"}}),
        (
            "o.json",
            {"mcp": {"a": {"type": "local", "command": ["x"]}}},
            {"environment": {"AW_BRIDGE_API_KEY": "{env:AW_BRIDGE_API_KEY}"}},
        ),
        ("c.toml", '[mcp_servers.a]\ncommand = "x"', {"env_vars": ["AW_BRIDGE_API_KEY"]}),
    ],
)
def test_the_model_key_is_referred_to_and_never_written(swap, monkeypatch, name, config, passed_on):
    monkeypatch.setenv("AW_BRIDGE_API_KEY", "SECRET-model")
    [servers] = swap(config, name=name).values()
    assert passed_on.items() <= servers["a"].items()
    assert "swap again with --api-key-file" in swap.printed


def test_settings_in_force_are_written_with_absolute_paths(swap, monkeypatch):
    Path("key").write_text("SECRET-model\n")
    monkeypatch.setenv("AW_BRIDGE_STORE", "runs/e.db")
    monkeypatch.setenv("AW_BRIDGE_MODEL", "overridden")
    arguments = swap({"a": REAL}, "--api-key-file", "key", "--seed", 0, "--episode", "run-1")["a"]["args"]
    flags = dict(zip(arguments[5::2], arguments[6::2], strict=True))
    assert flags == {
        "--server": "a",
        "--episode": "run-1",
        "--model": "m",
        "--base-url": MODEL[-1],
        "--api-key-file": str(Path("key").absolute()),
        "--store": str(Path("runs/e.db").absolute()),
        "--seed": "0",
    }


def test_nothing_is_overwritten_unasked_and_the_source_never(cli):
    source = write_json("mcp.json", {"a": REAL})
    source.chmod(0o600)
    Path("twin").write_text("mine")
    os.link(source, "link.json")
    assert "Pass --force" in cli.error("swap", source, "-o", "twin", *MODEL)
    assert "is the config itself" in cli.error("swap", source, "-o", "link.json", "--force", *MODEL)
    assert "is the world" in cli.error("swap", source, "-o", "world.yaml", "--force", *MODEL)
    assert (Path("twin").read_text(), json.loads(source.read_text())) == ("mine", {"a": REAL})
    cli("swap", source, "-o", "twin", "--force", *MODEL)
    assert Path("twin").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("", "1: the file is empty"),
        ("[]", "1: an MCP config is an object"),
        ('{"theme": 1}', "1: no MCP servers found"),
        ('{"mcpServers": {\n"a": {"command": "x"}\n"b": {}}}', "3: not valid JSON: unexpected '\"'"),
        ('{"mcpServers": {\n"a": {"command": “x”}}}', "2: not valid JSON: unexpected '“'"),
        ('{"mcpServers": {\n"a": {"command": "x"}', "2: not valid JSON: the file ends too early"),
        ('{"mcpServers": {\n"a": {"command": "x"},\n"a": {"command": "y"}}}', "3: the key 'a' appears twice"),
        ('{"mcpServers": {\n"a": "x"}}', "2: server 'a': an entry is an object"),
        ('{"mcpServers": {\n"a": {"cmd": "x"}}}', "2: server 'a': the entry has no `command` and no `url`"),
        (
            '{"mcpServers": {"a": {"command": "x"},\n"b": {"cmd": "x", "disabled": true}}}',
            "2: server 'b': the entry has no",
        ),
        ('{"a": {"command": "x"},\n"b": {"cmd": "x"}}', "2: server 'b': the entry has no"),
        ('{"mcpServers": {\n"a": {"command": "x", "url": "y"}}}', "2: server 'a': the entry has both"),
        ('{"mcpServers": {"a": {"url": "x",\n"type": "ws"}}}', "2: server 'a': the transport 'ws' is not"),
        (
            '{"mcpServers": {"a": {"url": "x",\n"type": "stdio"}}}',
            "2: server 'a': the transport 'stdio' needs a `command`",
        ),
        ('{"mcpServers": {"a": {"command": "x",\n"args": "y"}}}', "2: server 'a': `args` should be a list"),
        ('{"mcpServers": {"a": {"command": "x",\n"env": ["y"]}}}', "2: server 'a': `env` should map names"),
        ('{"servers": [\n{"command": "x"}]}', "2: this server has no `name`"),
        ('{"servers": {"a": {"command": "x"}}, "mcp": {\n"a": {"command": "y"}}}', "2: server 'a': another server"),
        ('{"mcp": {\n"serverCommand": "x"}}', "2: this starts a real server"),
        ('{"mcpServers": {"a": {"command": "x", "disabled": true}}}', "1: every server is disabled"),
        ('{"mcpServers": {\n"c": {"command": "x"}}}', "2: server 'c': the world world.yaml has no such server"),
        ('{"mcpServers": {"a": {"command": "x",\n"envs": {}}}}', "2: server 'a': `envs` is not understood"),
        ('{"mcpServers": {"a": {"command": "x",\n"b": {"command": "y"}}}}', "2: server 'a': `b` is another server"),
        ('{"mcpServers": {"a": {\n"command": "C:\\Users\\me"}}}', "2: not valid JSON: a backslash"),
        ("[mcp_servers.a]\ncommand = x", "2: not valid TOML"),
        (
            '[mcp_servers.b]\ncommand = "x"\nargs = []\n[mcp_servers.a]\ncommand = "x"\nargs = 1',
            "6: server 'a': `args`",
        ),
    ],
)
def test_a_broken_config_names_file_line_and_cause(cli, text, error):
    name = "c.toml" if text.startswith("[mcp_") else "c.json"
    Path(name).write_text(text)
    assert cli.error("swap", name, "-o", "twin", *MODEL).startswith(f"error: {name}:{error}")
    assert not Path("twin").exists()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--keep", "aa"], "Did you mean 'a'?"),
        (["--model", "m"], "needs --base-url"),
        (["--base-url", "localhost:8000"], "is not a base URL"),
        (["--base-url", "http://me:hunter2@h.invalid/v1"], "can't hold a password"),
        (["--model", "local:./no/such/folder"], "neither a folder nor a model"),
        ([*MODEL, "--store", "mcp.json"], "is not an aw-bridge store"),
        ([*MODEL, "-o", "twin.toml"], "should end in .json"),
        ([*MODEL, "--task", "t"], "no task 't'"),
        ([*MODEL, "--model-timeout", "soon"], "number of seconds"),
    ],
)
def test_bad_flags_fail_here_and_not_inside_the_client(cli, flags, cause):
    assert cause in cli.error("swap", write_json("mcp.json", {"a": REAL}), "-o", "twin", *flags)
    assert not Path("twin").exists()
