"""Arguments that are unusual or have no place are taken or refused in words, and crash nothing."""

import sys
from pathlib import Path

import pytest

import aw_bridge
from aw_bridge.plugin import InputError
from aw_bridge.testing import ScriptedModel
from aw_bridge_plugins.checks.answer import Answer
from tests.support.agents import plain
from tests.support.worlds import shop, write_json


async def agent(assignment):
    raise AssertionError("it is never started")


@pytest.mark.anyio
@pytest.mark.parametrize("name", ["resume", "repeats"])
async def test_stress_refuses_what_it_sets_by_itself(name):
    with pytest.raises(InputError, match=f"no argument '{name}' here"):
        await aw_bridge.stress(shop(), agent, **{name: 1})


@pytest.mark.anyio
async def test_a_replay_takes_no_store():
    with pytest.raises(InputError, match="no argument 'store' here"):
        await aw_bridge.replay("refund.replay.json", agent, live=True, store="episodes.db")


def test_a_regex_of_null_is_no_condition():
    assert Answer(contains="99", regex=None).mismatch("the answer", "99 euros") is None


def test_a_path_that_starts_with_the_tilde_of_no_user_is_a_plain_path(cli, world_file):
    assert "~nobody-here/key" in cli.error(
        "model", "check", "--base-url", "http://127.0.0.1:9", "--api-key-file", "~nobody-here/key"
    )
    assert "No episodes" in cli("episodes", "list", "--store", "~nobody-here/e.db").err


def test_a_newcomers_slips_are_named(cli, model_server):
    assert "stands for 'Hello.'" in cli.error("clone", "-o", "new.yaml", "--", sys.executable, "missing.py", "{task}")
    write_json("repros/a.replay.json", {})
    assert "repros/a.replay.json" in cli("replay", "repros", *plain("call()"), code=2).out
    write_json("world.yaml", shop(tasks=[{"id": name, "prompt": name} for name in "ab"]))
    flags = ["--task", "a", "-n", 1, "--budget", 0, "--faults", "lost_reply", "--html", "report.html"]
    done = cli("stress", "world.yaml", *flags, *model_server.flags, *plain("call()"))
    assert "not told its task" in done.err
    assert ("No fault broke" in done.out, "wrong work passes" in done.out) == (False, True)
    assert "have no checks" in Path("report.html").read_text()


@pytest.mark.anyio
async def test_an_answer_with_no_spaces_is_quoted():
    tasks = [{"id": "t", "checks": [{"kind": "answer", "contains": "never"}]}]
    async with aw_bridge.open_world(shop(tasks=tasks), model=ScriptedModel()) as world:
        [verdict] = (await (await world.start("t")).finish("退款" * 250)).checks
    assert ("退款退款" in verdict.detail, "(500 characters)" in verdict.detail) == (True, True)
