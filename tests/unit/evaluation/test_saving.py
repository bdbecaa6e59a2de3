"""Any episode as a replay file, a folder of them as a suite, and the gates of `run`."""

import json
import shlex
from pathlib import Path
from xml.etree import ElementTree

import anyio
import pytest

import aw_bridge
from aw_bridge.testing import ScriptedModel
from tests.support.agents import plain
from tests.support.programmed import refund_tasks
from tests.support.worlds import write_json

GOOD = "print(call())"


def files(folder="suite"):
    return {path.name: path.read_text() for path in sorted(Path(folder).iterdir())}


def test_a_run_saves_a_file_for_each_task_and_replaces_none_unasked(cli):
    agent = plain("print('no' if task == 'bad' else call())")
    printed = cli("run", refund_tasks("a/b", "A b", "../up", "bad"), "--save", "suite", *agent, code=1).out
    saved = files()
    assert ({json.loads(text)["task"] for text in saved.values()}, len(saved)) == ({"a/b", "A b", "../up", "bad"}, 4)
    assert "suite/bad.replay.json holds a failure" in printed
    again = shlex.split(printed.partition("To replay: aw-bridge ")[2].splitlines()[0])
    assert cli(*again, code=1).out.endswith("4 files: 1 failed, 3 passed\n")
    assert "already exists. Pass --force" in cli.error("run", "world.yaml", "--save", "suite", *agent)
    assert (files(), len(cli.json("episodes", "list"))) == (saved, 4)
    cli("run", "world.yaml", "--save", "suite", "--force", "--task", "a/b", *agent)
    assert files().keys() == saved.keys()


def test_a_passed_episode_is_preferred_and_a_file_that_does_not_replay_is_named():
    starts = []

    async def flaky(assignment):
        starts.append(None)
        await assignment.call("shop", "refund_order", {"id": f"B{len(starts)}"})
        return "99" if len(starts) == 2 else "no"

    [saved] = anyio.run(lambda: aw_bridge.run(refund_tasks("a"), flaky, n=3, jobs=1, save="suite")).replays
    assert (saved.passed, saved.problem.startswith("Step 1 differs")) == (True, True)


def test_an_update_says_which_outcomes_changed_and_leaves_the_rest_alone(cli):
    cli(
        "run",
        refund_tasks("same", "other", "broken", "fixed"),
        "--save",
        "suite",
        *plain("task != 'fixed' and print(call())"),
        code=1,
    )
    before = files()
    agent = plain("task == 'other' and call('get_order'); task == 'broken' and call(); print(call())")
    printed = cli("replay", "suite", *agent, code=3).out
    assert "4 files: 3 diverged, 1 passed" in printed
    lines = cli(*shlex.split(printed.rpartition(": aw-bridge ")[2]), code=1).out.splitlines()
    assert [line for line in lines if not line.startswith(" ")] == [
        "passed -> FAILED  suite/broken.replay.json",
        "failed -> PASSED  suite/fixed.replay.json",
        "Recorded 3 of 4 files anew. 2 outcomes changed.",
    ]
    assert [name for name, text in files().items() if before[name] == text] == ["same.replay.json"]
    outcomes = [each["outcome"] for each in cli.json("replay", "suite", *agent, code=1)["files"]]
    assert outcomes == ["failed", "passed", "passed", "passed"]


@pytest.mark.parametrize("damage", [lambda text: text[:300], lambda text: "", lambda text: f"<<<<<<< HEAD\n{text}"])
@pytest.mark.parametrize("flags", [[], ["--update"]])
def test_a_damaged_file_is_named_kept_and_never_a_pass(cli, damage, flags):
    cli("run", refund_tasks("a", "b"), "--save", "suite", *plain(GOOD))
    Path("suite/a.replay.json").write_text(damaged := damage(files()["a.replay.json"]))
    report = cli.json("replay", "suite", *flags, *plain(GOOD), code=2)
    assert (report["passed"], [each["outcome"] for each in report["files"]]) == (False, ["error", "passed"])
    assert ("suite/a.replay.json" in report["files"][0]["problems"][0], files()["a.replay.json"]) == (True, damaged)


def test_an_empty_folder_is_no_pass_and_an_agent_that_cannot_start_replaces_nothing(cli):
    Path("suite").mkdir()
    assert "has no *.replay.json file" in cli.error("replay", "suite", *plain(GOOD))
    cli("run", refund_tasks("a"), "--save", "suite", *plain(GOOD))
    before = files()
    assert "stays as it was" in cli("replay", "suite", "--update", *plain("import missing # NO CONTACT"), code=2).out
    assert "stays as it was" in cli("replay", "suite", "--update", *plain("raise KeyError"), code=1).out
    assert files() == before


def test_a_folder_names_a_file_that_passes_with_fewer_calls(cli):
    cli("run", refund_tasks("a"), "--save", "suite", *plain(f"{GOOD}; call('get_order')"))
    assert "not as recorded  suite/a.replay.json\n  The agent left out 1" in cli("replay", "suite", *plain(GOOD)).out


def test_a_task_with_no_score_passes_no_gate_and_a_programs_bug_asks_no_model(cli, model_server):
    world = refund_tasks("a", "b")
    Path("shop.py").write_text("def refund_order(id):\n    return f'Refunded {99 // int(id)}.'")
    flags = "--min", 0.5, "--junit", "run.xml", *model_server.flags
    assert (
        "no episode was scored of: b"
        in cli("run", world, *flags, *plain("print(call(id=str(int(task == 'a'))))"), code=4).err
    )
    assert ElementTree.parse("run.xml").find("*/testcase[@name='pass rate']/error") is not None
    assert model_server.requests == []


def test_an_episode_is_saved_with_the_limits_of_its_run(cli):
    agent = plain("while True: call()")
    [episode] = cli.json("run", refund_tasks("a"), "--max-steps", 2, *agent, code=1)["episodes"]
    cli("episodes", "save", episode["id"], "-o", "a.replay.json")
    assert json.loads(Path("a.replay.json").read_text())["settings"] == {"max_steps": 2}
    assert cli.json("replay", "a.replay.json", *agent, code=1)["as_recorded"]
    assert "--force" in cli.error("episodes", "save", episode["id"], "-o", "a.replay.json")
    assert "is no replay file" in cli.error("episodes", "save", episode["id"], "-o", "world.yaml", "--force")


def test_an_open_episode_and_its_fork_are_saved_and_a_simulator_error_is_not(cli):
    async def play():
        async with aw_bridge.open_world(refund_tasks("a"), model=ScriptedModel()) as simulator:
            episode = await simulator.start("a", episode_id="open")
            await episode.call("shop", "refund_order", {"id": "B7"})
            await (await episode.fork(1, episode_id="lost")).call("mail", "send", {})

    anyio.run(play)
    cli("episodes", "save", "open", "-o", "a.replay.json")
    assert cli("replay", "a.replay.json", *plain(GOOD)).out.endswith("PASSED, and the recording has no score\n")
    assert "had a simulator error" in cli.error("episodes", "save", "lost", "-o", "b.replay.json")


def test_an_imported_conversation_becomes_a_test_of_the_agent_that_held_it(cli):
    call = {"id": "1", "type": "function", "function": {"name": "refund_order", "arguments": '{"id": "B7"}'}}
    turns = [("user", "Refund B7."), ("assistant", "Sure?"), ("user", "yes")]
    messages = [{"role": role, "content": text} for role, text in turns]
    messages += [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": "1", "content": "Paid."}]
    cli("import", write_json("log.jsonl", {"messages": [*messages, {"role": "assistant", "content": "Paid."}]}))
    cli("episodes", "save", cli.json("episodes", "list")[0]["id"], "-o", "a.replay.json")

    async def agent(assignment):
        assert (assignment.prompt, await assignment.reply("Sure?")) == ("Refund B7.", "yes")
        return (await assignment.call("tools", "refund_order", {"id": "B7"})).text

    report = anyio.run(aw_bridge.replay, "a.replay.json", agent)
    assert (report.passed, report.as_recorded, report.episode.answer) == (True, True, "Paid.")


def test_stress_saves_a_failed_control_and_an_unsure_fault():
    async def agent(assignment):
        if assignment.task == "bad":
            await assignment.call("shop", "get_order", {"id": "B7"})
        return (await assignment.call("shop", "refund_order", {"id": "B7"})).text[
            : 5 if assignment.task == "bad" else 99
        ]

    report = anyio.run(lambda: aw_bridge.stress(refund_tasks("good", "bad"), agent, n=1, budget=0, faults=["error"]))
    [fault], [control] = report.faults, report.control.repros.values()
    assert (fault.verdict, fault.replays, report.repros, control) == (
        "unsure",
        True,
        [],
        "repros/bad-control.replay.json",
    )
    for file in (fault.repro, control):
        replayed = anyio.run(aw_bridge.replay, file, agent)
        assert (replayed.passed, replayed.as_recorded) == (False, True)


FLAKY = (
    "Path(task).open('a').write('x'); print(call() if task == 'sure' or len(Path(task).read_text()) % 4 > 1 else '')"
)


@pytest.mark.parametrize(
    ("least", "code", "failed"), [("75%", 0, ["half <&\\x1b"]), ("0.76", 1, ["half <&\\x1b", "pass rate"])]
)
def test_a_gate_takes_a_share_and_reports_pass_k_and_junit(cli, least, code, failed):
    flags = "-n", 4, "--jobs", 1, "--min", least, "--junit", "run.xml", "--name", "try 1"
    report = cli.json("run", refund_tasks("sure", "half <&\x1b"), *flags, *plain(FLAKY), code=code)
    assert (report["name"], report["pass_hat_k"]) == ("try 1", {"1": 0.75, "2": pytest.approx(7 / 12), "4": 0.5})
    cases = ElementTree.parse("run.xml").findall("*/testcase")
    assert (len(cases), [case.get("name") for case in cases if case.find("failure") is not None]) == (3, failed)
    assert len(cli.json("episodes", "list", "--run", "try 1")) == 8


def test_a_stopped_run_passes_no_gate(cli):
    cli("run", refund_tasks("a"), "--min", 0, "--junit", "run.xml", *plain("exit(1) # NO CONTACT"), code=2)
    assert ElementTree.parse("run.xml").find("*/testcase[@name='pass rate']/error") is not None


@pytest.mark.parametrize(
    "flags", [("--min", "80"), ("--min", "nan"), ("--name", " "), ("--name", "a\nb"), ("--force",)]
)
def test_a_bad_gate_is_refused_before_the_run(cli, flags):
    assert flags[0].strip("-") in cli.error("run", refund_tasks("a"), *flags, *plain(GOOD))
    assert not cli.json("episodes", "list")
