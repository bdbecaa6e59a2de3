"""The hook in Node."""

import os
import shutil
import time
from pathlib import Path

import pytest

from tests.interop.conftest import HERE
from tests.support.agents import add_task, clones_and_runs, tripped
from tests.support.processes import run
from tests.support.surroundings import replays_elsewhere
from tests.support.worlds import tagged, write_json

pytestmark = [pytest.mark.interop, pytest.mark.usefixtures("real_world")]


@pytest.mark.parametrize(("major", "lines"), [("1", ["{task}", "quit"]), ("2", ["{task}"])])
def test_a_chat_loop_with_servers_in_source(cli, model_server, provider, monkeypatch, node, major, lines):
    typed = [word for line in lines for word in ("--stdin", line)]
    clones_and_runs(cli, model_server, monkeypatch, [node, HERE / "agent.mjs", major], *typed)
    assert provider.keys == {"Bearer sk-fixed-in-source-123"}


@pytest.fixture
def odd(cli, model_server, node):
    """Runs the odd agent in a world that has the server `shop`, and returns what the command printed."""
    cli("clone", "-o", "world.yaml", "--", node, HERE / "odd_agent.cjs", "stdio", "shop")
    tripped()

    def run_it(*words, code=0, flags=(), script=HERE / "odd_agent.cjs", program=node, replies=None):
        model_server.script = replies or [tagged("Simulated.")]
        command = ["run", "world.yaml", *model_server.flags, *flags, "--", program, script, *words]
        return cli.error(*command) if code == 2 else cli.json(*command, code=code)

    return run_it


def test_a_server_that_the_world_lacks_ends_the_run(odd):
    assert "a server that the world lacks" in odd("stdio", "mail", code=2)
    assert tripped() == []


@pytest.mark.parametrize("way", ["child", "shell-child"])
def test_a_child_with_an_environment_of_its_own_keeps_the_hook(odd, way):
    assert (odd(way)["episodes"][0]["answer"], tripped()) == ("Simulated.", [])


@pytest.mark.parametrize(
    ("way", "lines", "steps"),
    [("on-line", ["a", "slow", "quit"], 2), ("on-line", ["a"], 1), ("for-await", ["shop"] * 2, 2)],
)
def test_readline_loops_get_each_line_when_they_are_done_with_the_last(odd, way, lines, steps):
    report = odd(way, flags=["--timeout", 25, *(word for line in lines for word in ("--stdin", line))])
    assert (report["passed"], report["steps"]) == (1, steps)


def test_a_minified_bundle_is_hooked_too(odd):
    bundler = HERE / "node_modules" / ".bin" / "esbuild"
    run(bundler, HERE / "odd_agent.cjs", "--bundle", "--minify", "--platform=node", "--outfile=bundle.cjs")
    assert odd("stdio", "shop", script="bundle.cjs")["episodes"][0]["answer"] == "Simulated."
    assert tripped() == []


def test_the_users_own_preload_and_own_tools_stay(odd, monkeypatch):
    Path("my preload.cjs").write_text("globalThis.preloaded = 'mine'")
    monkeypatch.setenv("NODE_OPTIONS", '--require "./my preload.cjs"')
    assert odd("preloaded")["episodes"][0]["answer"] == "Simulated.\nmine"
    assert odd("own-tool")["episodes"][0]["answer"] == "Simulated.\na real cat"


def test_a_native_program_is_not_handed_a_simulated_servers_address(cli, odd):
    write_json("mcp.json", {"mcpServers": {"shop": {"url": os.environ["HTTP_SERVER"]}}})
    assert "the real server 'shop'" in odd("curl", flags=["--config", "mcp.json"], code=2)
    assert not Path("ran").exists()


def test_latency_trips_the_clients_timeout_and_a_slow_world_model_does_not(odd):
    with Path("world.yaml").open("a") as world:
        world.write("faults: [{kind: latency, on_call: 2, seconds: 30}]\n")
    replies = [lambda body: time.sleep(1) or tagged("Slow."), tagged("Late.")]
    assert odd("impatient", replies=replies)["episodes"][0]["answer"] == "Slow.\n-32001"


def test_a_bug_during_a_call_is_the_agents(odd):
    replies = [lambda body: time.sleep(0.2) or Path("asked").touch() or time.sleep(2) or tagged("Done.")]
    assert odd("bug", replies=replies, code=1)["episodes"][0]["status"] == "agent_error"


def test_what_cannot_be_redirected_is_stopped_before_any_call(odd):
    assert "a client of its own" in odd("own-client", code=2)
    assert "the world lacks" in odd("own-fetch", os.environ["HTTP_SERVER"], code=2)
    assert not [event for event in tripped() if event.startswith("called")]


def test_a_model_call_through_http_request_is_recorded(odd, provider):
    assert odd("http-request", provider.url)["policy"]["calls"] == len(provider.seen) == 1


def test_an_npm_script_that_sets_node_options_keeps_the_hook(cli, model_server, odd, node):
    add_task()
    Path("package.json").write_text(
        f'{{"scripts": {{"start": "NODE_OPTIONS=--no-warnings node {HERE / "odd_agent.cjs"} stdio"}}}}'
    )
    model_server.script = [tagged("Paid 99.")]
    npm = shutil.which("npm")
    assert (
        cli.json("run", "world.yaml", *model_server.flags, "--", npm, "--no-update-notifier", "start", "shop")["passed"]
        == 1
    )
    assert tripped() == []


def test_a_replay_passes_on_another_day_in_another_zone_and_folder(cli, model_server, provider, monkeypatch, node):
    replays_elsewhere(cli, model_server, provider, monkeypatch, node, HERE / "dated.mjs")
