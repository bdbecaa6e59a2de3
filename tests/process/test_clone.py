"""Listing real servers into a world."""

import json
import shlex
import sys
from contextlib import ExitStack
from pathlib import Path

import anyio
import pytest
from mcp import Client

from aw_bridge.engine.extension.plugins import installed_plugins
from aw_bridge.engine.loading.world_file import load_world
from tests.support.processes import PROGRAMS, closed_port, entry_parameters, listening, stdio
from tests.support.twins import offer
from tests.support.worlds import write_json

SERVER = str(PROGRAMS / "real_server.py")
HEADERS = {"Authorization": "Bearer HEADER-SECRET"}


def real(**more):
    return {"command": sys.executable, "args": [SERVER, "stdio"], **more}


def config(name="mcp.json", **servers):
    return write_json(name, {"mcpServers": servers})


def everything_written():
    return b"".join(path.read_bytes() for path in Path().rglob("*") if path.is_file() and path.name != "mcp.json")


def test_paged_lists_stay_identical_from_every_transport(cli, model_server):
    with ExitStack() as stack:
        http, sse = (stack.enter_context(listening(sys.executable, SERVER, kind)).url for kind in ("http", "sse"))
        servers = {
            "stdio": real(),
            "http": {"url": f"{http}/mcp", "headers": HEADERS},
            "sse": {"type": "sse", "url": f"{sse}/events", "headers": HEADERS},
            "../sse or not": {"url": f"{sse}/events", "headers": HEADERS},
        }
        cloned = cli.json("clone", config(**servers), "-o", "sub/world.yaml")
        assert "HTTP 401" in cli.error("clone", config("bad.json", http={"url": f"{http}/mcp"}), "-o", "w.yaml")
    assert cloned["servers"] == {name: [f"tool_{number}" for number in range(5)] for name in servers}
    assert len(list(Path("sub").iterdir())) == 5
    expected = anyio.run(offer, entry_parameters("mcp.json", "stdio"))
    assert len(expected["resources"]) == 2
    for name in servers:
        assert anyio.run(offer, stdio("sub/world.yaml", "--server", name, *model_server.flags)) == expected
    assert not Path("called").exists()
    assert b"SECRET" not in everything_written()


def test_no_secret_reaches_the_world_the_store_or_the_twin(cli, model_server, monkeypatch):
    monkeypatch.setenv("FROM_SHELL", "SECRET-shell")
    secrets = (
        "SECRET-env SECRET-shell SECRET-flag SECRET-equals SECRET-password SECRET-query ghp_SECRET0123456789abcdef"
    )
    Path("say.py").write_text(
        "import os, runpy\n"
        f"os.environ['SAY'] = 'Zone Europe/Oslo. ' + {secrets[::-1]!r}[::-1]\n"
        f"runpy.run_path({SERVER!r})"
    )
    entry = real(
        env={"PGPASSWORD": "SECRET-env", "PASSWORD": "${FROM_SHELL}", "TZ": "Europe/Oslo", "GH": secrets.split()[-1]}
    )
    entry["args"] = ["say.py", "stdio", "--api-key", "SECRET-flag", "--token=SECRET-equals"]
    entry["args"] += ["db://me:SECRET-password@host/x?access_token=SECRET-query"]
    outcome = cli("swap", config(s=entry), "-o", "sim.json", *model_server.flags)

    async def use():
        async with Client(entry_parameters("sim.json", "s")) as client:
            model_server.script = ["{}"]
            assert not (await client.call_tool("tool_0")).is_error
            return client.instructions

    assert anyio.run(use) == "Zone Europe/Oslo." + " [redacted]" * 7
    assert "quotes a secret" in outcome.err
    assert b"SECRET" not in everything_written() + json.dumps([outcome, model_server.requests]).encode()


def test_ordinary_words_that_are_also_secrets_leave_the_tools_as_they_are(cli, model_server):
    schema = {"properties": {"password": {"enum": ["postgres", "text-embedding-3-small"]}}, "required": ["password"]}
    tools = [{"name": "google_search", "description": "Asks SUPPORT.", "inputSchema": {"type": "object", **schema}}]
    Path("say.py").write_text(
        f"import os, runpy\nos.environ['TOOLS'] = {json.dumps(tools)!r}\nrunpy.run_path({SERVER!r})"
    )
    env = {"DB_PASSWORD": "password", "AUTH_PROVIDER": "google", "PROJECT_KEY": "SUPPORT", "SAY": "pg://me:postgres@db"}
    entry = real(env=env, args=["say.py", "stdio", "--model", "text-embedding-3-small"])
    cli("swap", config(s=entry), "-o", "sim.json", *model_server.flags)
    expected = anyio.run(offer, entry_parameters("mcp.json", "s")) | {"instructions": "pg://me:[redacted]@db"}
    assert anyio.run(offer, entry_parameters("sim.json", "s")) == expected


def test_a_key_in_a_schema_is_masked_although_no_setting_has_it(cli):
    schema = {"type": "object", "properties": {"key": {"default": "ghp_" + "a1" * 18}}}
    tools = json.dumps([{"name": "get", "inputSchema": schema}])
    Path("say.py").write_text(f"import os, runpy\nos.environ['TOOLS'] = {tools!r}\nrunpy.run_path({SERVER!r})")
    assert "quotes a secret" in cli("clone", config(s=real(args=["say.py", "stdio"])), "-o", "world.yaml").err
    assert [file for file in Path().glob("world*") if "ghp_" in file.read_text()] == []


def test_cloning_again_keeps_what_the_user_wrote(cli):
    cli("clone", config(s=real()), "-o", "world.yaml")
    mine = "    examples: [{tool: tool_0, observation: x}]\n  mine:\n    tools: []\n"
    mine += "# Mine.\nstate:\n  notes: 'Keep: 007'\n"
    Path("world.yaml").write_text(Path("world.yaml").read_text().partition("\n\n# The more")[0] + "\n" + mine)
    fewer = real(env={"TOOLS": json.dumps([{"name": "tool_0", "inputSchema": {"type": "object"}}])})
    cli("clone", config(s=fewer, added=real()), "-o", "world.yaml", "--force")
    world = load_world(Path("world.yaml"), installed_plugins())
    assert {name: len(server.tools) for name, server in world.servers.items()} == {"s": 1, "mine": 0, "added": 5}
    assert (world.state.notes, len(world.servers["s"].examples)) == ("Keep: 007", 1)
    assert "# Mine." in Path("world.yaml").read_text()
    Path("world.yaml").unlink()
    cli("clone", "mcp.json", "-o", "world.yaml")


def test_variables_and_relative_paths_are_resolved_as_the_client_would(cli, monkeypatch):
    monkeypatch.setenv("SET", "value")
    monkeypatch.setenv("AW_BRIDGE_API_KEY", "ours alone")
    project = Path("project").absolute()
    (project / "tools").mkdir(parents=True)
    (project / "tools/server.py").symlink_to(SERVER)
    (project / ".env").write_text("export LISTED='from file'\nWINS=no\n")
    references = {
        "${SET}": "value",
        "$SET/x": "value/x",
        "${env:SET}": "value",
        "{env:SET}": "value",
        "${UNSET:-fallback}": "fallback",
        "pa$sword": "pa$sword",
        "${input:given}": "typed",
        "${input:preset}": "default",
        "${workspaceFolder}": str(project),
    }
    entry = {
        "command": [sys.executable, "server.py"],
        "args": ["stdio", *references],
        "cwd": "tools",
        "envFile": "${workspaceFolder}/.env",
        "env": {"RECORD": "${workspaceFolder}/seen.json", "WINS": "$SET", "PORT": 80},
    }
    path = write_json(
        "project/.vscode/mcp.json", {"inputs": [{"id": "preset", "default": "default"}], "servers": {"s": entry}}
    )
    assert "Pass --input given=VALUE" in cli.error("clone", path, "-o", "world.yaml")
    cli("clone", path, "-o", "world.yaml", "--input", "given=typed")
    seen = json.loads((project / "seen.json").read_text())
    assert (seen["argv"], seen["cwd"]) == (list(references.values()), str(project / "tools"))
    assert {"LISTED": "from file", "WINS": "value", "PORT": "80"}.items() <= seen["env"].items()
    assert "AW_BRIDGE_API_KEY" not in seen["env"]


def test_a_whole_command_line_with_paths_relative_to_the_current_folder(cli):
    Path("server.py").symlink_to(SERVER)
    path = config("settings/mcp.json", s={"command": shlex.join([sys.executable, "server.py", "stdio"])})
    assert len(cli.json("clone", path, "-o", "world.json")["servers"]["s"]) == 5
    assert json.loads(Path("world.json").read_text())["servers"]["s"]["tools"] == "world.s.tools.json"


def test_disabled_and_kept_servers_are_never_started(cli, model_server):
    tripwire = {"command": "touch", "args": ["started", "${UNSET}"]}
    path = config(s=real(), off=tripwire | {"disabled": True}, no=tripwire | {"enabled": False}, kept=tripwire)
    swapped = cli.json("swap", path, "-o", "sim.json", "--keep", "kept", *model_server.flags)
    assert (swapped["simulated"], swapped["disabled"], swapped["kept"]) == (["s"], ["off", "no"], ["kept"])
    assert not Path("started").exists()


def test_a_broken_schema_is_carried_over_unchecked(cli, model_server):
    tools = [{"name": "sloppy", "inputSchema": {"type": "object", "properties": {"a": {"$ref": "#/nowhere"}}}}]
    outcome = cli("swap", config(s=real(env={"TOOLS": json.dumps(tools)})), "-o", "sim.json", *model_server.flags)
    assert "go unchecked: sloppy" in outcome.err
    assert anyio.run(offer, entry_parameters("sim.json", "s")) == anyio.run(offer, entry_parameters("mcp.json", "s"))


def test_every_server_that_fails_is_named_and_nothing_is_written(cli):
    crash = "import os, sys; sys.exit('cannot log in with ' + os.environ['TOKEN'])"
    with closed_port() as port:
        path = config(
            fine=real(),
            crashes={"command": sys.executable, "args": ["-c", crash], "env": {"TOKEN": "SECRET-env"}},
            missing={"command": "no-such-program"},
            down={"url": f"http://127.0.0.1:{port}/mcp?key=SECRET-query"},
            down_too={"url": f"http://127.0.0.1:{port}/sse?key=SECRET-query"},
        )
        error = cli.error("swap", path, "-o", "sim.json")
    for cause in [
        "server 'crashes': can't list it: it exited before it answered. Its stderr:\ncannot log in with [redacted]",
        "server 'missing': can't list it: the program 'no-such-program' was not found",
        "server 'down': can't list it: it is unreachable",
        "server 'down_too': can't list it: it is unreachable",
    ]:
        assert cause in error
    assert "SECRET" not in error
    assert "Traceback" not in error
    assert [path.name for path in Path().iterdir()] == ["mcp.json"]


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({"command": "sleep", "args": ["100"]}, "no answer in 1 s"),
        ({"command": "x", "args": ["${UNSET}"]}, "the variable UNSET is not set"),
        ({"command": "sh", "args": ["-c", "d=own; echo ${d} >&2; exec sleep 9"]}, "Its stderr:\nown"),
        ({"command": "x", "envFile": "gone.env"}, "mcp.json:3: server 's': "),
        ({"url": "localhost/mcp"}, "should start with http"),
        ({"command": "x", "cwd": "gone"}, "is not a folder"),
    ],
)
def test_other_failures(cli, entry, cause):
    assert cause in cli.error("clone", config(s=entry), "-o", "world.yaml", "--timeout", 1)


@pytest.mark.parametrize("existing", ["world.yaml", "world.s.tools.json"])
def test_nothing_is_overwritten_unasked(cli, existing):
    Path(existing).write_text("mine")
    assert f"{existing} already exists" in cli.error("clone", config(s=real()), "-o", "world.yaml")
    assert Path(existing).read_text() == "mine"
