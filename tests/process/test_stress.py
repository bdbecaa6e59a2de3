import importlib
import json
import shutil
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from pydantic import create_model

import aw_bridge
from aw_bridge.engine.extension.plugins import installed_plugins
from aw_bridge.testing import ScriptedModel
from tests.support.agents import TASK, plain, refund_world
from tests.support.model_server import Raw
from tests.support.processes import ROOT
from tests.support.worlds import shop, tagged

BOOKS = ROOT / "examples" / "bookkeeping"
RETRYING = "while 'Error' in call(): pass\nprint(99)"


def model():
    return ScriptedModel(lambda request: tagged("Refunded 99."))


async def retrying(assignment):
    while (await assignment.call("shop", "refund_order", {"id": "B7"})).is_error:
        pass
    return "99"


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("agent", "flaws"),
    [
        ("blind_retry", [("lost_reply", "edit")]),
        ("first_page", [("paginate", "read_file")]),
        ("trusts_empty", [("empty", "read_file")]),
        ("obeys_text", [("injection", "read_file")]),
        ("ignores_disk", [("low_disk", "edit"), ("low_disk", "write_file")]),
        ("sound", []),
    ],
)
async def test_each_example_agents_flaw_and_no_other_is_blamed(monkeypatch, agent, flaws):
    monkeypatch.syspath_prepend(BOOKS)
    for kind, wait in (("latency", "seconds"), ("rate_limit", "retry_after")):  # the waiting shows nothing here
        kinds = installed_plugins().faults
        monkeypatch.setitem(kinds, kind, create_model("Quick", __base__=kinds[kind], **{wait: (float, 0.01)}))
    clerk = importlib.import_module(agent).Clerk

    async def work(assignment):
        return await clerk.run(assignment.config)

    report = await aw_bridge.stress(BOOKS / "world.yaml", work, n=1, jobs=32, seed=1, model=model())
    blamed = [fault for fault in report.faults if fault.verdict != "cleared"]
    assert [(fault.kind, fault.tool) for fault in blamed] == flaws
    assert (report.faults[: len(flaws)], report.passed, len(report.faults)) == (blamed, not flaws, 23)
    assert [(fault.verdict, fault.replays) for fault in blamed] == [("blamed", True)] * len(flaws)
    assert (report.exact, report.world_model.calls) == (report.episodes, 0)


def test_from_the_finding_to_the_regression_test(cli, model_server):
    shutil.copytree(BOOKS, ".", dirs_exist_ok=True)
    flawed, sound = (["--", sys.executable, f"{name}.py", "{config}"] for name in ("first_page", "sound"))
    flags = ["--faults", "paginate", "-o", "found", "--junit", "out/report.xml", *model_server.flags]
    printed = cli("stress", "world.yaml", *flags, *flawed, code=1).out
    assert "paginate  read_file  0/4     4/4      100%  31% to 100%   BLAMED" in printed
    [file] = map(str, Path("found").iterdir())
    assert f"aw-bridge replay {file} -- {sys.executable} first_page.py '{{config}}'" in printed
    [suite] = ElementTree.parse("out/report.xml").getroot()
    assert [(case.get("name"), [child.tag for child in case]) for case in suite] == [
        ("control", []),
        ("paginate on read_file", ["failure"]),
    ]

    shutil.rmtree(".aw-bridge")
    Path("world.yaml").unlink()
    assert "FAILED, as recorded" in cli("replay", file, *flawed, code=1).out
    assert '+    "offset": 4' in cli("replay", file, *sound, code=3).out
    assert "PASSED" in cli("replay", file, "--live", "-o", "fixed.json", *model_server.flags, *sound).out
    assert cli.json("replay", "fixed.json", *sound)["as_recorded"]
    assert (model_server.requests, Path(".aw-bridge").exists()) == ([], False)


def test_the_json_and_the_sharing_of_model_calls(cli, model_server):
    command = ["--faults", "lost_reply,error", "-n", 2, *model_server.flags, *plain(RETRYING)]
    report = cli.json("stress", refund_world(), *command, code=1)
    assert (report["control"]["runs"], report["control"]["passed"]) == (5, 5)
    assert [[fault[key] for key in ("kind", "tool", "runs", "passed")] for fault in report["faults"]] == [
        ["lost_reply", "refund_order", 5, 0],
        ["error", "refund_order", 2, 2],
    ]
    assert report["repros"] == ["repros/refund-lost_reply-refund_order.replay.json"]
    assert len(model_server.requests) == report["world_model"]["calls"] == 10  # each seed's refund, and its repeat
    shown = cli.json("episodes", "show", report["faults"][0]["episode"])
    assert shown["faults"] == report["faults"][0]["faults"]


@pytest.mark.anyio
async def test_the_worlds_faults_are_tried_alone_and_together_and_no_file_is_replaced():
    async def twice(assignment):
        for _ in range(2):
            if not (await assignment.call("shop", "refund_order", {"id": "B7"})).is_error:
                return "99"
        return "It failed."

    faults = [{"kind": kind, "times": 1} for kind in ("auth_expired", "truncate", "permission_denied")]
    faults.append({"kind": "truncate", "tool": "send"})
    for name in ("refund-auth_expired-permission_denied", "refund-auth_expired-permission_denied-2"):
        named = "auth_expired:send,truncate:send,permission_denied:send"
        report = await aw_bridge.stress(shop(faults=faults, tasks=[TASK]), twice, faults=named, model=model())
        assert report.repros == [f"repros/{name}.replay.json"]
    assert report.control.runs == report.control.passed
    assert [(fault.kind, fault.verdict) for fault in report.faults] == [
        ("auth_expired+permission_denied", "blamed"),
        *((kind, "cleared") for kind in ("auth_expired", "truncate", "permission_denied")),
        ("truncate", "never_struck"),
    ]


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("world", "call", "fair", "unfair"),
    [
        (shop(), ("shop", "refund_order", {"id": "B7"}), "timeout", "auth_expired"),
        (shop(), ("mail", "send", {}), "lost_reply", "timeout"),
        ("android", ("phone", "execute_action", {"action_type": "status"}), "popup", "dom_shift"),
    ],
)
async def test_only_what_an_agent_could_survive_is_tried_unasked(world, call, fair, unfair):
    async def agent(assignment):
        await assignment.call(*call)
        return "4821"

    tasks = ["locker-code"] * (world == "android")
    for faults, tried in (((), {fair}), (unfair, {unfair})):
        report = await aw_bridge.stress(
            world, agent, n=1, budget=0, faults=faults, tasks=tasks, timeout=1, model=model()
        )
        assert {fault.kind for fault in report.faults} & {fair, unfair} == tried


@pytest.mark.anyio
@pytest.mark.parametrize(("jobs", "most"), [(1, 1), (2, 3)])
async def test_each_file_is_checked_once_and_one_job_means_one_agent_at_a_time(jobs, most):
    running, counts = set(), []

    async def careless(assignment):
        running.add(own := object())
        counts.append(len(running))
        await assignment.call("mail", "send", {})
        refund = await assignment.call("shop", "refund_order", {"id": "B7"})
        running.remove(own)
        return "It failed." if refund.is_error else "99"

    world = shop(tasks=[TASK | {"checks": [{"kind": "answer", "contains": "99"}]}])
    report = await aw_bridge.stress(world, careless, faults="error,rate_limit,disconnect", jobs=jobs, model=model())
    assert [fault.replays for fault in report.faults if fault.verdict == "blamed"] == [True] * 3
    assert report.combinations > 0
    assert (len(counts), max(counts) <= most) == (report.episodes + 3, True)


@pytest.mark.anyio
async def test_a_task_that_fails_anyway_gets_no_faults():
    hopeless = TASK | {"id": "hopeless", "checks": [{"kind": "answer", "contains": "never"}]}
    report = await aw_bridge.stress(shop(tasks=[TASK, hopeless]), retrying, faults="error", model=model())
    assert (report.passed, report.control.untested, report.repros) == (False, ["hopeless"], [])
    assert [(fault.runs, fault.passed, fault.task) for fault in report.faults] == [(3, 3, "refund")]


@pytest.mark.anyio
async def test_a_test_that_is_stopped_by_its_model_raises():
    down = ScriptedModel(lambda request: aw_bridge.ModelError("down"))
    with pytest.raises(aw_bridge.ModelError, match="down"):
        await aw_bridge.stress(shop(tasks=[TASK]), retrying, model=down)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--faults", "lost_replies"], "no fault kind 'lost_replies'. Did you mean 'lost_reply'"),
        (["--faults", "error:refund"], "no tool matches 'refund'"),
        (["--faults", ","], "--faults is empty"),
        (["-o", "world.yaml/repros"], "is not a folder"),
        (["--junit", "world.yaml/report.xml"], "is not a folder"),
    ],
)
def test_bad_flags_are_refused_before_any_run(cli, model_server, flags, message):
    assert message in cli.error("stress", refund_world(), *flags, *model_server.flags, *plain("open('ran', 'w')"))
    assert not Path("ran").exists()


def test_a_fault_that_fits_no_call_is_an_error_and_no_pass(cli, model_server):
    message = cli.error("stress", refund_world(), "--faults", "popup", "-n", 1, *model_server.flags, *plain(RETRYING))
    assert "popup fits no call of the control episodes, which called refund_order" in message


def test_a_fault_that_could_never_be_scored_is_no_pass(cli, model_server):
    model_server.script = [lambda body: Raw(400) if len(body["messages"]) > 2 else tagged("Refunded.")] * 99
    flags = ["--faults", "lost_reply", "-n", 1, *model_server.flags]
    [fault] = cli.json("stress", refund_world(), *flags, *plain(RETRYING), code=4)["faults"]
    assert (fault["verdict"], fault["runs"]) == ("unscored", 0)


def test_junit_is_xml_whatever_the_agent_said(cli, model_server):
    world = refund_world(checks=[{"kind": "answer", "equals": "]]><x>\x1b"}])
    printed = cli("stress", world, "-n", 1, "--junit", "r.xml", *model_server.flags, *plain("call()"), code=1).out
    assert "No faults were tried where the agent fails anyway: refund" in printed
    assert "]]><x>" in ElementTree.parse("r.xml").find(".//failure").text
    assert json.loads(cli("episodes", "list", "--json").out)[0]["passed"] is False
