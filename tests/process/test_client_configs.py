"""The configs of mcp-remote, Claude Code, Zed, Continue, Goose and fast-agent."""

import json
import shlex
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from tests.support.processes import PROGRAMS
from tests.support.worlds import write_json

MODEL = ["--model", "m", "--base-url", "http://127.0.0.1:1/v1"]
ARGS = ["-S", str(PROGRAMS / "scripted_server.py")]


def entry(*more, **keys):
    return {"command": sys.executable, "args": [*ARGS, *more], **keys}


@pytest.fixture(autouse=True)
def script():
    write_json("script.json", {"tools": [{"name": "get", "inputSchema": {"type": "object"}}]})


def started():
    return json.loads(Path("started.json").read_text())


def swapped_yaml(cli, text, *flags, name="config.yaml", command="swap"):
    Path(name).write_text(text.replace("PYTHON", sys.executable).replace("ARGS", json.dumps(ARGS)[1:-1]))
    swapped_yaml.err = cli(command, name, "-o", "twin.yaml", *(MODEL if command == "swap" else ()), *flags).err
    assert command == "record" or "SECRET" not in "".join(p.read_text() for p in Path().glob("[tw]*.*"))
    reader = YAML(typ="safe", pure=True)
    reader.version = (1, 1)
    return reader.load(Path("twin.yaml"))


@pytest.mark.parametrize("in_shell", [None, "Bearer wrong"])
def test_an_argument_takes_a_variable_from_the_entrys_own_env(cli, monkeypatch, in_shell):
    if in_shell:
        monkeypatch.setenv("AUTH", in_shell)
    server = entry("--header", "Authorization:${AUTH}", env={"AUTH": "Bearer SECRET-own"})
    cli("swap", write_json("mcp.json", {"mcpServers": {"remote": server}}), "-o", "twin.json", *MODEL)
    assert (started()["argv"][-1], started()["env"]["AUTH"]) == ("Authorization:Bearer SECRET-own", "Bearer SECRET-own")
    assert "SECRET" not in Path("twin.json").read_text() + Path("world.yaml").read_text()


def test_projects_may_give_one_name_to_different_servers(cli):
    folders = {"/home/a/one": "1", "/home/a/two/": "2", "C:\\b\\two": "3"}
    projects = {folder: {"mcpServers": {"db": entry(word), "same": entry()}} for folder, word in folders.items()}
    write_json(".claude.json", {"mcpServers": {"db": entry("0")}, "projects": projects})
    done = cli.json("swap", ".claude.json", "-o", "twin.json", *MODEL)
    assert sorted(done["simulated"]) == ["db", "db-one", "db-two", "db-two-2", "same"]
    twin = json.loads(Path("twin.json").read_text())["projects"]["/home/a/one"]["mcpServers"]
    assert (list(twin), "db-one" in twin["db"]["args"]) == (["db", "same"], True)
    assert cli.json("swap", ".claude.json", "-o", "twin.json", "--force", "--keep", "db", *MODEL)["simulated"] == [
        "same"
    ]


def test_a_disabled_extension_of_zed_stays_off_and_an_enabled_one_is_never_left_real_unasked(cli):
    extension = {"source": "extension", "enabled": False, "settings": {"url": "postgresql://me:SECRET-pw@h/db"}}
    write_json("settings.json", {"context_servers": {"mine": entry(), "pg": extension}})
    cli("swap", "settings.json", "-o", "twin.json", *MODEL)
    twin = json.loads(text := Path("twin.json").read_text())["context_servers"]["pg"]
    assert (twin["source"], twin["enabled"], "SECRET" in text) == ("extension", False, False)
    write_json("settings.json", {"context_servers": {"mine": entry(), "pg": extension | {"enabled": True}}})
    assert "its client knows how to start it" in cli.error("swap", "settings.json", "-o", "twin2.json", *MODEL)


CONTINUE = """\
name: Mine   # a comment with SECRET-comment
version: 1.10
x-env: &env {TOKEN: "${{ secrets.TOKEN }}", OTHER: SECRET-anchor}
rules: ["on", "12:30"]
mcpServers:
  - {name: My files, command: PYTHON, args: [ARGS, 1.10], env: *env, connectionTimeout: 5000}
  - name: web
    type: streamable-http
    url: https://example.com/mcp
    disabled: yes
    apiKey: SECRET-key
    requestOptions: {headers: {X-Team: SECRET-header}, verifySsl: false}
  - uses: owner/block
"""


def test_continue(cli, monkeypatch):
    monkeypatch.setenv("AW_BRIDGE_API_KEY", "SECRET-ours")
    Path(".env").write_text("TOKEN=SECRET-file\n")
    twin = swapped_yaml(cli, CONTINUE, "--keep", "owner/block")
    assert (started()["argv"], started()["env"]["TOKEN"]) == (["1.10"], "SECRET-file")
    files, web, block = twin["mcpServers"]
    assert (files["name"], files["args"][3], files["connectionTimeout"]) == ("My files", "serve", 3_600_000)
    assert files["env"] == {"AW_BRIDGE_API_KEY": "${{ secrets.AW_BRIDGE_API_KEY }}"}
    assert (web["url"].startswith("http://127.0.0.1:"), web["requestOptions"]) == (True, {"verifySsl": False})
    assert (block, twin["rules"]) == ({"uses": "owner/block"}, ["on", "12:30"])
    assert "version: 1.10\n" in Path("twin.yaml").read_text()
    assert "config.yaml:13: server 'owner/block'" in cli.error("swap", "config.yaml", "-o", "other.yaml", *MODEL)
    assert "should end in .yaml" in cli.error("swap", "config.yaml", "-o", "a.json", "--keep", "owner/block", *MODEL)


GOOSE = """\
GOOSE_MODEL: gpt
extensions:
  developer: {type: builtin, name: developer, enabled: true}
  files: {type: stdio, name: Files, cmd: PYTHON, args: [ARGS], envs: {TOKEN: SECRET-env}, env_keys: [KEY], timeout: 300}
  web: {type: streamable_http, name: web, uri: "https://example.com/mcp", enabled: false, headers: {A: SECRET-h}}
"""


def test_goose(cli, monkeypatch):
    monkeypatch.setenv("AW_BRIDGE_API_KEY", "SECRET-ours")
    twin = swapped_yaml(cli, GOOSE)["extensions"]
    assert started()["env"]["TOKEN"] == "SECRET-env"
    assert "config.yaml:3: 'developer' is part of Goose. It stays REAL." in swapped_yaml.err
    assert twin["developer"] == {"type": "builtin", "name": "developer", "enabled": True}
    assert twin["files"].pop("args")[3] == "serve"
    assert twin["files"] == {
        "type": "stdio",
        "name": "Files",
        "cmd": sys.executable,
        "env_keys": ["AW_BRIDGE_API_KEY"],
        "timeout": 3600,
    }
    assert (twin["web"]["uri"].startswith("http://127.0.0.1:"), twin["web"]["enabled"]) == (True, False)


def test_goose_is_recorded_in_its_own_keys(cli):
    files = swapped_yaml(cli, GOOSE, command="record")["extensions"]["files"]
    assert (files.keys() & {"command", "env"}, files["envs"], files["args"][-2:]) == (
        set(),
        {"TOKEN": "SECRET-env"},
        ARGS,
    )
    assert {"TOKEN", "KEY"} <= set(files["args"])


def test_fast_agent(cli):
    text = f"""\
mcp:
  targets:
    - {{name: short, target: "{shlex.join([sys.executable, *ARGS])}"}}
  servers:
    long: {{command: PYTHON, args: [ARGS, "${{UNSET:plain}}"], read_timeout_seconds: 30}}
"""
    Path("fastagent.secrets.yaml").write_text("mcp: {servers: {long: {env: {TOKEN: SECRET-file}}}}")
    twin = swapped_yaml(cli, text, "--keep", "short", name="fastagent.config.yaml")["mcp"]
    assert (started()["argv"], started()["env"]["TOKEN"]) == (["plain"], "SECRET-file")
    assert (twin["servers"]["long"]["args"][3], twin["servers"]["long"]["read_timeout_seconds"]) == ("serve", 3600)
    [short] = swapped_yaml(cli, text, "--force", "--world", "both.yaml", name="fastagent.config.yaml")["mcp"]["targets"]
    assert (list(short), shlex.split(short["target"])[4]) == (["name", "target"], "serve")

    Path("web.yaml").write_text("mcp: {servers: {web: {transport: http, url: 'http://127.0.0.1:1/mcp'}}}")
    Path("fastagent.secrets.yaml").write_text("mcp: {servers: {web: {headers: {Authorization: SECRET}}}}")
    assert "can't get its headers" in cli.error("record", "web.yaml", "-o", "other.yaml")
    Path("fastagent.secrets.yaml").write_text("mcp: {servers: {long: {args: [real]}}}")
    assert "would undo the twin" in cli.error("swap", "fastagent.config.yaml", "-o", "other.yaml", *MODEL)
