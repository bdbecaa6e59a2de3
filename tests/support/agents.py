"""Running agents that know nothing of aw-bridge, beside real servers that notice any call."""

import json
import os
import shutil
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from tests.support.processes import PROGRAMS, ROOT, listening
from tests.support.recording import saved
from tests.support.worlds import BY_ID, shop, tagged, write_json

AGENTS = ROOT / "tests" / "agents"
REFUNDED = [{"kind": "called", "tool": "refund_order", "times": 1}, {"kind": "answer", "contains": "99"}]
TASK = {"id": "refund", "prompt": "Refund order B7.", "checks": REFUNDED}


def plain(code, *arguments):
    """The end of a command line, for the agent that runs `code`."""
    return ["--", sys.executable, AGENTS / "plain.py", code, *arguments]


def refund_world(**task):
    return write_json("world.yaml", shop(tasks=[TASK | task]))


def tripwire():
    shutil.copy(AGENTS / "tripwire.py", ".")


def tripped():
    """What real servers have noticed, since this was last asked."""
    events = Path("tripped").read_text().splitlines() if Path("tripped").exists() else []
    events += ["called remote"] if Path("called").exists() else []
    for name in ("tripped", "called"):
        Path(name).unlink(missing_ok=True)
    return events


@contextmanager
def remote_server(transport, folder="."):
    tools = [{"name": f"{transport}_tool", "description": "A tool.", "inputSchema": BY_ID}]
    env = os.environ | {"TOOLS": json.dumps(tools), "CALLED_IN": str(folder)}
    with listening(sys.executable, PROGRAMS / "real_server.py", transport, env=env) as process:
        yield f"{process.url}/{'events' if transport == 'sse' else 'mcp'}"


def add_task(path="world.yaml"):
    with Path(path).open("a") as world:
        world.write(f"tasks: {json.dumps([TASK])}\n")


def stored_bytes():
    return b"".join(path.read_bytes() for path in Path(".aw-bridge").glob("episodes.db*") if path.is_file())


def clones_and_runs(cli, model_server, monkeypatch, command, *flags, replays=False):
    """All that is promised of an agent with three servers in its source. Returns its episode."""
    cloned = cli.json("clone", "-o", "world.yaml", *flags, "--", *command)
    assert sorted(cloned["servers"].values()) == [["get_order", "refund_order"], ["http_tool"], ["sse_tool"]]
    assert set(tripped()) == {"started shop"}
    add_task()

    def slowly(body):
        time.sleep(0.6)  # longer than the agent would wait
        return tagged("Done.")

    monkeypatch.setenv("PATIENCE", "0.3")
    model_server.script = [slowly] * 3
    [summary] = cli.json("run", "world.yaml", *model_server.flags, *flags, "--", *command)["episodes"]
    episode = cli.json("episodes", "show", summary["id"])
    assert (episode["status"], episode["reward"], episode["answer"]) == ("completed", 1, "Refunded 99 €.")
    assert {(step["tool"], step["source"]) for step in episode["steps"]} == {
        (tool, "model") for tool in ("refund_order", "http_tool", "sse_tool")
    }
    first, last = episode["model_calls"]
    assert "Refund order B7." in json.dumps(first["request"])
    assert json.dumps(last["request"]).count("Done.") >= 3
    assert [(call["after_step"], call["prompt_tokens"], call["error"]) for call in (first, last)] == [
        (0, 11, None),
        (3, 11, None),
    ]
    if replays:
        for name in ("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "OPENAI_API_KEY", "ANTHROPIC_API_KEY"):
            monkeypatch.delenv(name)
        assert cli.json("replay", saved(summary["id"]), *flags, "--", *command)["as_recorded"]
    assert tripped() == []
    for secret in (b"HEADER-SECRET", b"sk-"):
        assert secret not in stored_bytes() + Path("world.yaml").read_bytes()
    return episode
