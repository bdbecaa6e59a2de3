"""Agents that stay up between episodes: `--graph` and `--url`."""

import json
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from aw_bridge.util.secrets.commands import masked_command
from tests.support.agents import AGENTS, tripped, tripwire
from tests.support.processes import closed_port
from tests.support.worlds import write_json

GRAPH = "--graph", "agent", "--", sys.executable
BODY = "--body", '{"message": "{message}", "session": "{episode}"}'
UVICORN = "--", sys.executable, "-m", "uvicorn", "service:app", "--port", "{port}"
SERVICE = "--url", "http://127.0.0.1:{port}/chat", *BODY, *UVICORN
both = pytest.mark.parametrize("agent", [GRAPH, SERVICE], ids=["graph", "service"])


@pytest.fixture(autouse=True)
def project(isolated):
    tripwire()
    Path("app").mkdir()
    shutil.copy(AGENTS / "graphs.py", "app")
    shutil.copy(AGENTS / "service.py", ".")
    write_json("langgraph.json", {"dependencies": ["."], "graphs": {"agent": "./app/graphs.py:refunds"}})
    Path("shop.py").write_text('def refund_order(id):\n    return f"Refunded {id}."\n')


def refund(number, words="", **more):
    called = {"kind": "called", "tool": "refund_order"}
    checks = [called | {"times": 1}, called | {"arguments": {"id": f"B{number}"}}]
    return {"id": f"refund-{number}", "prompt": f"Refund B{number}. {words}", "checks": checks} | more


def world(*tasks):
    """Write a world that knows the shop's command, whatever Python runs it."""
    tools = [{"name": "refund_order", "inputSchema": {"type": "object"}}]
    shop = {"tools": tools, "program": "shop.py", "fingerprints": ["tripwire@*"]}
    return write_json("world.yaml", {"version": 1, "servers": {"shop": shop}, "tasks": list(tasks)})


def run(cli, model_server, *words, code=0):
    return cli.json("run", "world.yaml", *model_server.flags, *words, code=code)["episodes"]


def processes(episodes):
    return [re.search(r"process (\d+)", episode["answer"])[1] for episode in episodes if episode["passed"]]


@both
def test_it_is_cloned_run_stressed_and_replayed_with_eight_jobs(cli, model_server, agent):
    assert cli.json("clone", "-o", "world.yaml", *agent)["servers"] == {"shop": ["get_order", "refund_order"]}
    text = Path("world.yaml").read_text().replace("  shop:\n", "  shop:\n    program: shop.py\n", 1)
    Path("world.yaml").write_text(f"{text}tasks: {json.dumps([refund(number) for number in range(1, 13)])}\n")

    episodes = run(cli, model_server, "-n", 3, "--jobs", 8, *agent)
    assert len(processes(episodes)) == 36
    assert 1 < len(set(processes(episodes))) <= 8
    assert all(re.search(r"\((messages 1, remembered 0|turn 1),", episode["answer"]) for episode in episodes)

    stress = "stress", "world.yaml", *model_server.flags, "--task", "refund-1", "--jobs", 1, "--faults", "rate_limit"
    [repro] = [fault["repro"] for fault in cli.json(*stress, *agent, code=1)["faults"] if fault["repro"]]
    assert cli.json("replay", repro, *agent, code=1)["as_recorded"]
    assert set(tripped()) == {"started shop"}


@both
def test_a_process_that_crashed_is_replaced_and_one_that_only_failed_is_not(cli, model_server, agent):
    world(refund(1), refund(2, prompt="No order."), refund(3), refund(4, "CRASH"), refund(5))
    episodes = run(cli, model_server, "--jobs", 1, *agent, code=1)
    assert [episode["status"] for episode in episodes] == ["completed", "agent_error"] * 2 + ["completed"]
    assert re.match("it raised IndexError|it answered with HTTP 500", episodes[1]["reason"])
    assert "IndexError" in cli.json("episodes", "show", episodes[1]["id"])["stderr"]
    assert episodes[3]["reason"] == "it exited with code 3"
    first, second, third = processes(episodes)
    assert first == second != third


def test_a_graph_that_timed_out_is_replaced_and_each_episode_has_its_own_output(cli, model_server):
    world(refund(1), refund(2), refund(3, "HANG"))
    episodes = run(
        cli,
        model_server,
        "--jobs",
        1,
        "--timeout",
        2,
        "--task",
        "refund-3",
        "--task",
        "refund-1",
        "--task",
        "refund-2",
        *GRAPH,
        code=1,
    )
    assert [episode["status"] for episode in episodes] == ["truncated", "completed", "completed"]
    assert [cli.json("episodes", "show", episode["id"])["stdout"] for episode in episodes] == [
        "",
        "refunded B1\n",
        "refunded B2\n",
    ]


def test_the_jobs_of_a_graph_start_together(cli, model_server):
    world(refund(1, checks=[]))
    meeting = "--graph", "app/graphs.py:meeting", "--", sys.executable
    assert [each["answer"] for each in run(cli, model_server, "-n", 2, "--jobs", 2, *meeting)] == ["2 have met."] * 2


@pytest.mark.parametrize("setting", ["", "gc.set_threshold(5, 6)"])
def test_a_loaded_graph_collects_garbage_as_it_would_by_itself(cli, model_server, setting):
    world(refund(1, checks=[]))
    Path("collecting.py").write_text(
        f"import gc\nfrom app.graphs import replying\n{setting}\ngraph = replying(lambda: str(gc.get_threshold()))\n"
    )
    alone = subprocess.check_output([sys.executable, "-c", "from collecting import gc; print(gc.get_threshold())"])
    [episode] = run(cli, model_server, "--graph", "collecting.py:graph", "--", sys.executable)
    assert episode["answer"] == alone.decode().strip()


def test_a_graph_that_does_not_load_is_reported_once_and_scores_nothing_with_several_jobs(cli, model_server):
    Path("broken.py").write_text("import nowhere\n")
    broken = "-n", 8, "--jobs", 4, "--graph", "broken.py:graph", "--", sys.executable
    printed = cli("run", world(refund(1)), *model_server.flags, *broken, code=2)
    assert printed.err.count("No module named 'nowhere'") == 1
    assert {episode["reward"] for episode in cli.json("episodes", "list")} == {None}


def test_an_interrupt_is_a_question_to_the_user(cli, model_server):
    world(refund(1, "ASK", user={"turns": ["yes"]}), refund(2, "ASK", user={"turns": ["no"]}), refund(3, "ASK"))
    episodes = run(cli, model_server, "--jobs", 1, *GRAPH, code=1)
    assert [episode["answer"].partition(" (")[0] for episode in episodes] == [
        "Refunded B1.",
        "Left as it is.",
        "Refund B3?",
    ]
    assert [episode["passed"] for episode in episodes] == [True, False, False]


@pytest.mark.parametrize(("agent", "count"), [(GRAPH, "messages 3"), (SERVICE, "turn 2")], ids=["graph", "service"])
def test_the_turns_of_an_episode_share_a_thread(cli, model_server, agent, count):
    world(refund(1, user={"turns": ["And B2."]}, checks=[]))
    assert run(cli, model_server, *agent)[0]["answer"].startswith(f"Refunded B2. ({count},")


def test_a_graph_without_messages_needs_a_body(cli, model_server):
    world(refund(1, checks=[]))
    plain = "run", "world.yaml", *model_server.flags, "--graph", "app/graphs.py:plain"
    assert """--body '{"question": "{message}"}'""" in cli.error(*plain, "--", sys.executable)
    report = cli.json(*plain, "--body", '{"question": {message}}', "--reply", "verdict", "--", sys.executable)
    assert report["episodes"][0]["answer"] == "Refund B1. "


def test_a_turn_stays_text_and_work_after_the_reply_counts_in_its_episode(cli, model_server):
    words = '", "session": "x"} {episode} {port} \\ \n é'
    world(refund(1, "LATER"), refund(2, words))
    episodes = run(cli, model_server, "--jobs", 1, *SERVICE)
    assert episodes[1]["answer"].endswith(f"You said: Refund B2. {words}")


def test_an_openai_style_stream_needs_no_body(cli, model_server):
    world(refund(1))
    [episode] = run(cli, model_server, "--url", "http://localhost:{port}/v1/chat/completions", *UVICORN)
    assert episode["answer"] == "Refunded B1."


@pytest.mark.parametrize("header", ["Cookie: auth=open-sesame; id={episode}", "X-Jwt: open-sesame", "X-Key: sesame1"])
def test_a_printed_command_has_no_key_of_a_header(header):
    assert "sesame" not in masked_command(["run", "--header", header]) + masked_command(["run", f"--header={header}"])


def test_a_service_gets_its_headers_and_their_key_is_not_kept(cli, model_server):
    world(refund(1))
    guarded = "--url", "http://127.0.0.1:{port}/guarded", *BODY, "--header", "X-Session: s-{episode}", "--header"
    stress = "stress", "world.yaml", *model_server.flags, "--faults", "rate_limit", "--jobs", 1, *guarded
    refused = cli.error(*stress, "X-API-Key: wrong-sesame", *UVICORN)
    assert ("HTTP 401" in refused, "--header" in refused, "sesame" in refused) == (True, True, False)

    printed = cli(*stress, "X-API-Key: open-sesame", *UVICORN, code=1)
    assert "--header 'X-Session: s-{episode}' --header 'X-API-Key: " in printed.out
    passed = [episode for episode in cli.json("episodes", "list") if episode["passed"]]
    assert {episode["answer"].replace(episode["id"], "ID") for episode in passed} == {"Refunded B1. s-ID"}
    files = [path.read_bytes() for path in Path().rglob("*") if path.is_file()]
    assert any(b"key: " in content for content in files if content.startswith(b"SQLite"))
    assert not any(b"sesame" in content for content in [printed.out.encode(), printed.err.encode(), *files])


@pytest.mark.parametrize("command", [UVICORN, ()])
def test_a_service_that_is_already_running_is_sent_nothing(cli, model_server, command):
    with socket.create_server(("127.0.0.1", 0)) as running:
        url = f"http://127.0.0.1:{running.getsockname()[1]}/chat"
        outcome = cli("run", world(refund(1)), *model_server.flags, "--url", url, *BODY, *command, code=2)
        assert "nothing was sent to it" in outcome.err
        if command:
            with running.accept()[0] as connection:
                assert connection.recv(1) == b""


@pytest.mark.parametrize(
    ("agent", "words"),
    [
        (("--graph", "broken.py:graph", "--", sys.executable), ["could not be loaded", "No module named 'nowhere'"]),
        (("--graph", "shop.py:graph", "--", sys.executable), ["shop.py defines no graph"]),
        (("--graph", "agnet"), ["has no graph 'agnet'", "agent"]),
        (("--graph", "missing.py:graph"), ["there is no file missing.py"]),
        (("--graph", "agent", "--", sys.executable, "-I"), ["can't be hooked"]),
        (("--graph", "agent", "--chat"), ["--graph does not go with --chat"]),
        ((*SERVICE[:4], "--", sys.executable, "broken.py"), ["never listened", "No module named 'nowhere'"]),
        (("--timeout", 1, *SERVICE[:4], "--", sys.executable, "idle.py"), ["never listened", "warming up"]),
        (("--url", "http://127.0.0.1:{port}/chta", *SERVICE[2:]), ["/chta with HTTP 404"]),
        (("--url", "https://example.com/chat", *SERVICE[2:]), ["plain HTTP on this machine"]),
        ((*SERVICE[:2], "--body", '{"q": "Hi."}', *UVICORN), ["--body has no {message}"]),
        ((*SERVICE[:2], "--body", '{"q": "{message}", "id": "{session}"}', *UVICORN), ["{session} is no placeholder"]),
        ((*GRAPH, "agent.py"), ["Leave out agent.py"]),
        ((*SERVICE[:2], "--body", "{q: 1}", *UVICORN), ["--body is not JSON"]),
        (("--header", "X-Key: 1", *GRAPH), ["--header goes with --url"]),
        (("--header", "X-Key: 1\r\nX-Admin: 1", *SERVICE), ["on one line"]),
        (("--header", "Authorization: Bearer ", *SERVICE), ["Authorization has no value"]),
        (("--header", "X-Text: {message}", *SERVICE), ["{message} is no placeholder"]),
        ((*SERVICE, "{task}"), ["gets each task as a message"]),
    ],
)
def test_an_agent_that_cannot_work_is_a_clear_error(cli, model_server, monkeypatch, agent, words):
    monkeypatch.setattr("aw_bridge.runner.agents.resident.launcher._MIN_START_SECONDS", 1)
    Path("broken.py").write_text("import nowhere\n")
    Path("idle.py").write_text("import sys, time\nprint('warming up', file=sys.stderr)\ntime.sleep(600)\n")
    printed = cli("run", world(refund(1)), *model_server.flags, *agent, code=2).err
    assert [each for each in words if each not in printed] == []


def test_a_service_on_a_fixed_port_is_stressed_one_episode_at_a_time(cli, model_server):
    world(refund(1))
    with closed_port() as port:
        service = [word.replace("{port}", str(port)) for word in SERVICE]
    report = cli.json("stress", "world.yaml", *model_server.flags, "--faults", "rate_limit", *service, code=1)
    assert [(fault["verdict"], fault["replays"]) for fault in report["faults"]] == [("blamed", True)]


def test_on_real_servers_each_episode_has_a_new_process(cli):
    world(refund(1, checks=[]))
    episodes = cli.json("run", "world.yaml", "--real", "-n", 2, *GRAPH)["episodes"]
    assert len(set(processes(episodes))) == 2
    assert tripped().count("called shop") == 2


def test_an_earlier_reply_is_not_the_answer_of_an_agent_that_failed(cli, model_server):
    world(refund(1, user={"turns": ["No order."]}))
    [episode] = run(cli, model_server, *GRAPH, code=1)
    assert (episode["status"], episode["answer"]) == ("agent_error", None)
