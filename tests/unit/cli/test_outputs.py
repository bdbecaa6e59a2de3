"""No output replaces an input, or a file that we did not write."""

from pathlib import Path

import pytest

from tests.support.agents import TASK, plain
from tests.support.recording import saved
from tests.support.worlds import SHOP_TOOLS, write_json

AGENT = plain("call(); print(99)")
STORE = ".aw-bridge/episodes.db"


@pytest.fixture
def played(cli, model_server):
    write_json("tools.json", SHOP_TOOLS)
    write_json("world.json", {"servers": {"shop": {"tools": "tools.json"}}, "tasks": [TASK]})
    write_json("mcp.json", {"mcpServers": {"shop": {"command": "python", "args": ["server.py"]}}})
    Path("server.py").write_text("print()")
    Path("index.html").write_text("<!doctype html><title>Mine</title>")
    Path("link.html").symlink_to("world.json")
    return cli.json("run", "world.json", *model_server.flags, "--html", "report.html", *AGENT)["episodes"][0]["id"]


def test_what_would_be_lost_is_refused_before_any_work(cli, model_server, played):
    replay = saved(played)
    commands = [
        *(["run", "world.json", "--html", name] for name in ("world.json", "tools.json", "index.html", "link.html")),
        ["run", "world.json", "--html", STORE],
        ["run", "world.json", "--store", "new.db", "--html", "new.db"],
        ["stress", "world.json", "--junit", "world.json"],
        ["stress", "world.json", "--junit", "report.html"],
        ["stress", "world.json", "--junit", "both", "--html", "both"],
        ["replay", replay, "--live", "--force", "-o", "world.json"],
    ]
    commands = [[*command, *model_server.flags, *AGENT] for command in commands]
    for name in ("world.json", "tools.json", STORE):
        commands.append(["export", "--format", "chat", "--force", "-o", name])
        commands.append(["swap", "mcp.json", "--world", "world.json", "--force", "-o", name])
    write_json("vscode.json", {"servers": {"shop": {"command": "shop"}}})
    commands += [["clone", "mcp.json", "--force", "-o", name] for name in ("index.html", "vscode.json", "tools.json")]
    commands.append(["swap", "mcp.json", "--world", "world.json", "--force", "-o", "server.py"])
    commands.append(["generate", "world", "--exact", "--force", "-o", "index.html"])
    before = {file: file.read_bytes() for file in Path().iterdir() if file.is_file()}
    for command in commands:
        assert "Choose another name" in cli.error(*command), command
    assert {file: file.read_bytes() for file in Path().iterdir() if file.is_file()} == before
    assert len(cli.json("episodes", "list")) == 1


def test_an_earlier_report_is_replaced(cli, model_server, played):
    again = cli.json("run", "world.json", *model_server.flags, "--html", "report.html", *AGENT)
    assert (again["run"] in Path("report.html").read_text(), played in Path("report.html").read_text()) == (True, False)
