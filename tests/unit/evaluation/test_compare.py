"""`compare` and `baseline`."""

import json
from functools import partial
from pathlib import Path

import anyio
import pytest

import aw_bridge
from aw_bridge.evaluation.compare import significance
from aw_bridge.evaluation.compare.significance import Counts
from tests.support.agents import plain
from tests.support.comparing import RATES, compared, is_worse
from tests.support.programmed import refund_tasks

TASKS = [f"t{number}" for number in range(8)]


def agent(failing=(), looks=0, retries=True):
    async def play(assignment):
        for _ in range(looks):
            await assignment.call("shop", "get_order", {"id": "B7"})
        step = await assignment.call("shop", "refund_order", {"id": "B7"})
        if step.is_error and retries:
            step = await assignment.call("shop", "refund_order", {"id": "B7"})
        return "no" if assignment.task in failing else step.text

    return play


def run(name, play, tasks=TASKS, faults=(), **flags):
    world = refund_tasks(*tasks, faults=list(faults))
    return anyio.run(partial(aw_bridge.run, world, play, name=name, **{"n": 6, "seed": 1} | flags))


def changed(rows):
    return {row["id"]: row["change"] for row in rows if row["change"] != "same"}


def test_falls_and_rises_that_cancel_out_are_each_named(cli):
    old, new = run("old", agent(TASKS[3:6])), run("new", agent(TASKS[:3], looks=1))
    report = cli.json("compare", "old", new.run, code=1)
    assert changed(report["tasks"]) == dict.fromkeys(TASKS[:3], "worse") | dict.fromkeys(TASKS[3:6], "better")
    assert (report["change"], report["steps"]) == ("same", {"before": 1, "after": 2, "interval": [1, 1]})
    example, episodes = report["tasks"][0]["example"], {each.id: each for each in old.episodes + new.episodes}
    before, after = episodes[example["before"]], episodes[example["after"]]
    assert (before.seed, before.passed, after.passed, example["problems"]) == (after.seed, True, False, after.problems)
    printed = cli("compare", "old", "new", code=1).out
    assert ["t0", "6/6", "0/6", "-100", "-100", "to", "-45", "WORSE"] in [line.split() for line in printed.splitlines()]
    assert printed.endswith("Worse: 3 tasks. Better: 3 tasks.\n")
    run("new", agent(TASKS[3:6]), seed=2)
    assert cli("compare", "old", "new").out.endswith("invented data.\nNo change beyond chance.\n")


def test_one_episode_of_each_task_shows_only_an_overall_fall(cli):
    run("old", agent(), n=1), run("one", agent(TASKS[:1]), n=1), run("all", agent(TASKS), n=1)
    assert "may be chance. Use -n 8." in cli("compare", "old", "one").out
    report = cli.json("compare", "old", "all", code=1)
    assert (report["change"], changed(report["tasks"])) == ("worse", {})


def test_other_worlds_are_compared_on_shared_tasks_and_the_rest_are_named(cli):
    run("old", agent(), ["a", "b"]), run("new", agent(), ["b", "c"]), run("apart", agent(), ["z"])
    report = cli.json("compare", "old", "new")
    assert ([task["id"] for task in report["tasks"]], report["only_before"], report["only_after"]) == (
        ["b"],
        ["a"],
        ["c"],
    )
    assert (report["edited"], report["other_world"]) == ([], False)
    assert "old and apart have no task in common" in cli.error("compare", "old", "apart")
    assert "Did you mean 'new'" in cli.error("compare", "old", "neww")
    assert "Both are run-" in cli.error("compare", "old", "old")


def test_stress_tests_are_compared_by_fault_and_runs_by_the_faults_that_struck(cli):
    for name, retries in (("careful", True), ("hasty", False)):
        play = agent(retries=retries)
        anyio.run(partial(aw_bridge.stress, refund_tasks("a"), play, name=name, seed=1, faults=["error"]))
        run(f"{name} run", play, ["a"], faults=[{"kind": "error", "times": 1}])
    report = cli.json("compare", "careful", "hasty", code=1)
    assert (changed(report["tasks"]), changed(report["faults"])) == ({}, {"error on refund_order": "worse"})
    assert changed(cli.json("compare", "hasty run", "careful run")["faults"]) == {"error": "better"}


def test_tokens_and_cost_are_those_of_the_agents_own_model(cli, provider):
    ask = "post(os.environ['OPENAI_BASE_URL'] + '/chat/completions', {'model': 'm', 'messages': []})"
    for name, code in (("old", ask), ("new", f"{ask}; {ask}")):
        flags = "--name", name, "--policy-url", provider.url, "--policy-model", "mine"
        cli("run", refund_tasks("a"), *flags, *plain(f"{code}; call()"))
    cli("baseline", "old", "-o", "base.json")
    report = cli.json("compare", "base.json", "new", "--price", "mine=1000,2000")
    assert [(report[name]["before"], report[name]["after"]) for name in ("tokens", "cost")] == [(18, 36), (0.025, 0.05)]


def test_a_run_that_lacks_episodes_is_no_pass_and_no_baseline(cli):
    def stop(summary):
        raise aw_bridge.BudgetError("The budget is used up.")

    run("old", agent())
    with pytest.raises(aw_bridge.BudgetError):
        run("cut", agent(), on_episode=stop)
    printed = cli("compare", "old", "cut", code=4).out
    assert "cut is incomplete: The budget is used up." in printed
    assert printed.endswith("No verdict, since episodes are missing.\n")
    assert "is incomplete" in cli.error("baseline", "cut", "-o", "base.json")
    run(None, agent(), resume=True)
    assert cli.json("compare", "old", "cut")["after"] == {"passed": 48, "scored": 48}


def test_a_baseline_stands_for_its_run_in_another_store(cli):
    old = run("old", agent())
    cli("baseline", "old", "-o", "base.json")
    assert str(Path.cwd()) not in Path("base.json").read_text()
    assert "--force" in cli.error("baseline", "old", "-o", "base.json")
    assert "is no baseline" in cli.error("baseline", "old", "-o", "world.yaml", "--force")
    Path("windows.json").write_bytes(Path("base.json").read_text().replace("\n", "\r\n").encode("utf-16"))
    Path("report.json").write_text(old.model_dump_json())
    run("new", agent(["t1"]), store="other.db")
    for file in ("base.json", "windows.json", "report.json"):
        assert changed(cli.json("compare", file, "new", "--store", "other.db", code=1)["tasks"]) == {"t1": "worse"}
    assert aw_bridge.compare("base.json", Path("report.json"), store="none.db").passed
    cli("compare", "base.json", "report.json", "--store", "none.db", "--html", "two-files.html")
    cli("compare", "base.json", "new", "--store", "other.db", "--html", "one-file.html", code=1)
    assert ("No change beyond chance" in Path("two-files.html").read_text(), Path("none.db").exists()) == (True, False)
    assert ">An episode</a>" in Path("one-file.html").read_text()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:400], "base.json:"),
        (lambda text: "", "base.json"),
        (lambda text: "[]", "base.json is not a baseline"),
        (lambda text: f"<<<<<<< HEAD\n{text}", "base.json:1"),
        (lambda text: text.replace("true", '"no"', 1), "episodes[0].passed"),
        (lambda text: text.replace('"passed": true, ', "", 1), "the key 'passed' is missing"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "Upgrade aw-bridge"),
        (lambda text: text.replace('"task": "a"', '"task": "b"', 1), "has no such task"),
        (
            lambda text: json.dumps(json.loads(text) | {"episodes": []}),
            "the run had 6 episodes, and the file has 0",
        ),
        (lambda text: json.dumps((data := json.loads(text)) | {"episodes": data["episodes"] * 2}), "listed twice"),
    ],
)
def test_a_damaged_baseline_is_named(cli, damage, message):
    run("old", agent(), ["a"])
    cli("baseline", "old", "-o", "base.json")
    Path("base.json").write_text(damage(Path("base.json").read_text()))
    assert message in cli.error("compare", "base.json", "old")


def test_a_task_id_stays_text_in_markdown(cli):
    task = "a|b `c` @team <img src=x>\n# [d](e)"
    run("old", agent(), [task]), run("new", agent([task]), [task])
    lines = cli("compare", "old", "new", "--markdown", code=1).out.splitlines()
    assert "| `` a\\|b `c` @team <img src=x> # [d](e) `` | 6/6 | 0/6 | -100 | -100 to -45 | WORSE |" in lines


@pytest.mark.parametrize("rates", RATES)
@pytest.mark.parametrize(("episodes", "seed_share"), [(1, 0), (5, None), (8, 0), (20, 0.8)])
def test_noise_in_50_tasks_is_seldom_a_regression(rates, episodes, seed_share):
    assert sum(is_worse(*compared(rates, episodes, seed_share, seed)) for seed in range(200)) <= 14  # 5%, and its error


@pytest.mark.parametrize("rates", RATES)
def test_a_fall_from_all_to_none_in_one_task_of_50_is_found_in_8_runs(rates):
    assert {compared(rates, 8, share, seed, first=(1, 0))[0][0] for seed in range(50) for share in (None, 0)} == {
        "worse"
    }


def test_seeds_reveal_a_small_fall_and_many_falls_do_not_hide_each_other():
    assert significance.changes([Counts(50, 100, 40, 100, 100, 10, 0), Counts(50, 100, 40, 100)]) == ["worse", "same"]
    assert set(significance.changes([Counts(4, 4, 0, 4, 4, 4, 0)] * 50)) == {"worse"}


def test_the_interval_of_paired_rates_is_newcombes():
    assert Counts(38, 50, 48, 50, 50, 2, 12).interval == pytest.approx((0.0569, 0.3404), abs=1e-4)
