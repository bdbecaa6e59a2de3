"""`run`: statuses, limits, the summary, resuming, and the agent's processes."""

import json
import os
import pty
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from aw_bridge.runner.agents.output import plain as as_on_a_terminal
from aw_bridge.runner.report import wilson
from aw_bridge_servers.agent import process
from tests.support.agents import TASK, plain, refund_world
from tests.support.model_server import Raw
from tests.support.processes import AW_BRIDGE, closed_port, eventually, started
from tests.support.worlds import shop, tagged, write_json

GOOD = "call(); print('Paid 99.')"


@pytest.fixture
def run(cli, model_server):
    refund_world()
    return lambda *words, code=0: cli.json("run", "world.yaml", *model_server.flags, *words, code=code)


def test_each_task_gets_its_episodes_and_the_summary_adds_up(cli, model_server, run):
    write_json("world.yaml", shop(tasks=[TASK, TASK | {"id": "hard", "prompt": "Say nothing."}]))
    agent = plain("call(); print('Paid 99.' * ('Refund' in task))")
    report = run("-n", 3, "--seed", 7, *agent, code=1)
    assert sorted((e["task"], e["status"], e["reward"], e["passed"]) for e in report["episodes"]) == [
        *[("hard", "completed", 0.5, False)] * 3,
        *[("refund", "completed", 1, True)] * 3,
    ]
    seeds = [episode["seed"] for episode in report["episodes"]]
    assert (seeds[0], len(set(seeds))) == (7, 3)
    assert (report["pass_rate"], report["mean_reward"], report["tasks"]["hard"]["passed"]) == (0.5, 0.75, 0)
    assert report["interval"] == pytest.approx([0.1876, 0.8124], abs=1e-4)
    assert (report["steps"], report["world_model"]["calls"]) == (6, len(model_server.requests)) == (6, 3)

    again = cli("run", "world.yaml", *model_server.flags, "-n", 3, "--seed", 7, "--task", "hard", *agent, code=1)
    assert "hard  0/3     0%    0% to 56%     0.50" in again.out
    assert "check answer: the answer does not contain '99'" in again.out
    assert "World model: 0 calls" in again.out
    assert len(cli.json("episodes", "list", "--run", report["run"])) == 6


def test_wilsons_interval_has_its_published_values():
    assert wilson(81, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)
    assert wilson(0, 20) == pytest.approx((0, 0.1611), abs=1e-4)


def test_the_first_episode_runs_alone_and_the_rest_side_by_side(run):
    code = """
Path(f"here-{os.getpid()}").touch()
others = lambda: len(list(Path().glob("here-*")))
while 1 < others() < 4: time.sleep(0.02)
call(); print(99, others())
"""
    report = run("-n", 4, "--jobs", 3, "--timeout", 60, *plain(code))
    assert [episode["answer"] for episode in report["episodes"]] == ["99 1", "99 4", "99 4", "99 4"]


@pytest.mark.parametrize(
    ("code", "flags", "status", "reason"),
    [
        ("raise KeyError('oops')", [], "agent_error", "it exited with code 1"),
        ("os.kill(os.getpid(), 11)", [], "agent_error", "it was killed by SIGSEGV"),
        ("os.killpg(0, 9)", [], "agent_error", "it was killed by SIGKILL"),
        (
            "import signal; signal.signal(15, signal.SIG_IGN); time.sleep(999)",
            ["--timeout", 3],
            "truncated",
            "it reached the time limit of 3 s",
        ),
        ("while True: call()", ["--max-steps", 3], "truncated", "it reached the step limit of 3"),
        ("while True: print('x' * 9999)", [], "truncated", "it printed over 1 GB"),
    ],
)
def test_an_agent_that_misbehaves_gets_its_status_and_the_run_goes_on(
    cli, run, monkeypatch, code, flags, status, reason
):
    monkeypatch.setattr(process, "FLOOD_BYTES", 5_000_000)
    first_only = (
        f"print('last words', file=sys.stderr)\nif not Path('ran').exists():\n Path('ran').touch()\n {code}\n{GOOD}"
    )
    bad, good = run("-n", 2, *flags, *plain(first_only), code=1)["episodes"]
    assert (bad["status"], bad["reward"], bad["reason"], good["passed"]) == (status, 0, reason, True)
    assert bad["step_count"] == (3 if "step" in reason else 0)
    assert cli.json("episodes", "show", bad["id"])["stderr"].startswith("last words\n")
    assert "| last words" in cli("episodes", "show", bad["id"]).out


def test_both_ends_of_a_long_answer_are_kept(run):
    [episode] = run(*plain("call(); print('first'); print('é' * 20_000_000); print('99')"))["episodes"]
    assert episode["answer"].startswith("first")
    assert len(episode["answer"]) < 300_000


def test_waiting_for_the_world_model_is_not_the_agents_time(run, model_server):
    model_server.script = [lambda body: time.sleep(4) or tagged("Done.")]
    assert run("--timeout", 3.5, *plain(GOOD))["passed"] == 1


def test_an_agent_that_gives_up_on_a_slow_model_is_not_blamed(run, model_server):
    model_server.script = [model_server.stall]
    code = "import threading; threading.Thread(target=call, daemon=True).start(); time.sleep(1); sys.exit(1)"
    [episode] = run(*plain(code), code=4)["episodes"]
    assert (episode["status"], episode["reward"]) == ("simulator_error", None)


def test_an_agent_that_crashes_on_one_of_two_parallel_replies_is(run, model_server):
    model_server.script = [
        lambda body: time.sleep(1) or tagged("Error: no."),
        lambda body: time.sleep(1) or tagged("Done."),
    ]
    code = "import threading; threading.Timer(0.3, call, kwargs={'id': 'A1'}).start(); call(); os._exit(3)"
    [episode] = run(*plain(code), code=1)["episodes"]
    assert (episode["status"], episode["step_count"]) == ("agent_error", 2)


DAEMON = """
import subprocess
away = "import os, signal, time; os.fork() and os._exit(0); signal.signal(15, signal.SIG_IGN); "
away += "open('pid', 'w').write(str(os.getpid())); time.sleep(999)"
subprocess.run([sys.executable, "-c", away], env={}, start_new_session=True)
while not Path("pid").exists() or not Path("pid").read_text(): time.sleep(0.01)
"""


def test_the_whole_process_tree_ends_with_the_episode(run):
    assert run(*plain(DAEMON + GOOD))["passed"] == 1
    assert not psutil.pid_exists(int(Path("pid").read_text()))


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 130), (signal.SIGKILL, -9)])
def test_an_interrupted_run_keeps_what_finished_and_resumes(cli, model_server, run, number, code):
    agent = plain(f"""
Path(f"ran/{{os.getpid()}}").touch()
if len(os.listdir("ran")) == 3:
    exec({DAEMON!r}); time.sleep(999)
{GOOD}""")
    Path("ran").mkdir()
    command = [*AW_BRIDGE, "run", "world.yaml", *model_server.flags, "-n", 4, "--jobs", 1, *agent]
    with started(
        *command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=os.environ | {"TMPDIR": str(Path.cwd())}
    ) as running:
        daemon = int(eventually(lambda: Path("pid").exists() and Path("pid").read_text()))
        assert "still going on" in cli.error("run", "world.yaml", *model_server.flags, "--resume", *agent)
        running.send_signal(number)
        out, err = running.communicate(timeout=60)
    assert running.returncode == code
    assert number == signal.SIGKILL or ("2/2" in out and "--resume" in err)
    eventually(lambda: not psutil.pid_exists(daemon))
    before = [episode["id"] for episode in cli.json("episodes", "list", "--status", "completed")]

    report = run("--resume", *agent)
    assert (report["passed"], report["left_out"], [episode["id"] for episode in report["episodes"][:2]]) == (
        4,
        0,
        before,
    )
    assert [episode["status"] for episode in cli.json("episodes", "list")].count("simulator_error") == 1
    assert run("--resume", "-n", 5, *agent)["passed"] == 5
    assert "nothing to resume" in cli.error("run", "world.yaml", *model_server.flags, "--resume", *plain(GOOD))
    refund_world(prompt="Another.")
    assert "world has changed" in cli.error("run", "world.yaml", *model_server.flags, "--resume", *agent)


def test_a_model_that_is_down_stops_the_run_and_the_agent_is_not_blamed(cli):
    write_json("world.yaml", shop(tasks=[TASK], model={"retries": 0}))
    with closed_port() as port:
        flags = ["--model", "m", "--base-url", f"http://127.0.0.1:{port}/v1"]
        outcome = cli("run", "world.yaml", *flags, "-n", 50, "--json", *plain("while 'error' in call(): pass"), code=4)
    report = json.loads(outcome.out)
    assert [(episode["status"], episode["reward"]) for episode in report["episodes"]] == [("simulator_error", None)]
    assert (report["scored"], report["pass_rate"]) == (0, None)
    assert "The world model is down" in outcome.err


def test_one_failed_step_is_left_out_and_the_run_goes_on(run, model_server):
    model_server.script = [Raw(400, "not this prompt")]
    report = run("-n", 3, *plain(GOOD))
    assert (report["passed"], report["scored"], report["left_out"], report["stopped"]) == (2, 2, 1, None)


def test_an_agent_that_never_contacts_the_simulator_gets_no_score(cli, model_server):
    refund_world()
    agent = plain("print('no key', file=sys.stderr)  # NO CONTACT")
    error = cli.error("run", "world.yaml", *model_server.flags, "-n", 5, *agent)
    assert "never contacted the simulator" in error
    assert "| no key" in error
    assert [(episode["reward"], episode["passed"]) for episode in cli.json("episodes", "list")] == [(None, False)]


def test_a_tasks_text_stays_text(run):
    text = "$(touch hacked); `touch hacked` 'a' \"b\" {config} {task} \\n é\n-x"
    refund_world(prompt=text, checks=[{"kind": "answer", "equals": f"{text}|<{text}>"}])
    assert run(*plain("print(task, sys.argv[2], sep='|')", "<{task}>"))["passed"] == 1
    assert not Path("hacked").exists()


@pytest.mark.parametrize(
    ("printed", "shown"),
    [
        ("\x1b[1;32mok\x1b[0m\r\n", "ok\n"),
        ("\x1b]0;title\x07\x1b]8;;http://x\x1b\\link\x1b]8;;\x1b\\", "link"),
        ("10%\r50%\r\x1b[2Kdone\ta\n\x1b(Bb", "done\ta\nb"),
    ],
)
def test_terminal_escapes_are_no_part_of_an_answer(printed, shown):
    assert as_on_a_terminal(printed) == shown


def test_showing_an_episode_reads_no_model_setting(cli, run, monkeypatch):
    [episode] = run(*plain(GOOD))["episodes"]
    monkeypatch.setenv("AW_BRIDGE_BASE_URL", "not a URL")
    assert cli.json("episodes", "show", episode["id"])["passed"]


def test_an_answer_that_has_to_be_the_models_is_missing_without_one(run):
    assert run("--answer", "model", *plain(GOOD), code=1)["episodes"][0]["answer"] is None


def test_the_answer_can_be_on_stderr(run):
    [episode] = run("--answer", "stderr", *plain("call(); print('log'); print(99, file=sys.stderr)"))["episodes"]
    assert episode["answer"] == "99"


@pytest.mark.parametrize(
    ("code", "lines", "answer"),
    [
        ("while (line := input()) != 'quit': call(); print(line, 99)", ["Do: {task}", "quit"], "Do: One. Two. 99"),
        ("while True: line = input(); time.sleep(2.5); call(); print(line, 99)", ["{task}"], "One. Two. 99"),
        ("import io; sys.stdin = io.TextIOWrapper(sys.stdin.buffer); call(); print(input(), 99)", ["a"], "a 99"),
        (
            "import threading; threading.Thread(target=lambda: [*sys.stdin], daemon=True).start(); time.sleep(4); "
            "call(); print(99, flush=True); os._exit(0)",
            ["a"],
            "99",
        ),
        ("call(); print(sys.stdin.read(), 99)", ["a", "b"], "a\nb\n 99"),
        ("a = os.read(0, 99); call(); print(a, os.read(0, 99), 99)", ["a", "b"], "b'a\\n' b'b\\n' 99"),
    ],
)
def test_lines_are_typed_as_the_agent_asks_for_them(run, code, lines, answer):
    refund_world(prompt="One.\r\n\nTwo.\n")
    [episode] = run(*(word for line in lines for word in ("--stdin", line)), *plain(code))["episodes"]
    assert (episode["status"], episode["answer"]) == ("completed", answer)


def test_a_chat_loop_that_got_no_input_is_pointed_to_stdin(run):
    assert "see --stdin" in run(*plain("input()"), code=1)["episodes"][0]["reason"]


def test_a_terminal_gets_a_progress_bar(model_server):
    refund_world()
    ours, theirs = pty.openpty()
    command = [*AW_BRIDGE, "run", "world.yaml", *model_server.flags, "-n", "2", *plain(GOOD)]
    subprocess.run(command, stderr=theirs, stdout=subprocess.DEVNULL, check=True)
    shown = os.read(ours, 10_000).decode()
    os.close(ours)
    os.close(theirs)
    assert "#]  2/2" in shown
    assert "2 passed" in shown


@pytest.mark.parametrize(
    ("words", "task", "error"),
    [
        ([], {}, "command is missing"),
        ([sys.executable, "agent.py"], {}, "goes last, after `--`"),
        (["--", "python agent.py"], {}, "separate words"),
        (["--task", "refnd", *plain("")], {}, "Did you mean 'refund'"),
        (plain("", "{server:shpo}"), {}, "Did you mean 'shop'"),
        (plain("", "{task}"), {"prompt": None}, "'refund' has no `prompt`"),
        (plain(""), {"prompt": "x" * 200_000}, "over 128 KB"),
        (["--keep", "mail", *plain("", "{config}")], {}, "with --config"),
        (["--policy-url", "localhost:8000", *plain("")], {}, "is not a base URL"),
        (["--timeout", "nan", *plain("")], {}, "'nan' is not a number"),
        (plain(""), {"checks": [{"kind": "called", "tool": "refund"}]}, "no tool matches 'refund'"),
    ],
)
def test_bad_input_is_refused_before_anything_runs(cli, words, task, error):
    refund_world(**task)
    assert error in cli.error("run", "world.yaml", *words)
    assert not Path(".aw-bridge").exists()
