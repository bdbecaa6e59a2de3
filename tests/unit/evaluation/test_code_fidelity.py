"""The coverage and the counterexamples in `fidelity`."""

import json

import pytest

from aw_bridge.evaluation.fidelity.report import FidelityReport
from tests.support.real import recorded
from tests.support.records import RECORDS, TOOLS, shop
from tests.support.worlds import tagged

A3, B7, C1 = RECORDS["orders"]
CODE_ONLY = "fidelity", "world.yaml", "--code-only"


@pytest.fixture(autouse=True)
def episodes(cli):
    """The real server keeps a fee that the program knows nothing of."""
    for name, order in (("old", B7), ("new", C1)):
        key = {"id": order["id"]}
        calls = [
            ("get_order", key, json.dumps(order)),
            ("cancel_order", {"id": "A3"}, "Cancelled."),
            ("delete_order", key, f"Deleted, for a fee of {order['total']}."),
        ]
        recorded(name, *calls, tools=TOOLS)


def test_coverage_is_of_the_held_out_episodes_and_counterexamples_of_the_others(cli):
    shop(learnt_from=["old"])
    report = cli.json(*CODE_ONLY)
    assert list(report) == ["coverage", "counterexamples"]
    assert report["coverage"] == {
        "episodes": 1,
        "exact": 1,
        "predicted": 1,
        "wrong": 1,
        "tools": {
            "shop: cancel_order": {"exact": 0, "predicted": 1, "wrong": 0},
            "shop: delete_order": {"exact": 0, "predicted": 0, "wrong": 1},
            "shop: get_order": {"exact": 1, "predicted": 0, "wrong": 0},
        },
    }
    wrong, unanswered = report["counterexamples"]
    assert wrong == {
        "kind": "wrong",
        "episode": "old",
        "step": 3,
        "server": "shop",
        "tool": "delete_order",
        "arguments": {"id": "B7"},
        "real": {"text": "Deleted, for a fee of 99.0.", "is_error": False},
        "simulated": {"text": "Deleted.", "is_error": False},
        "rows": {"orders": {"B7": B7}, "customers": {"sam": RECORDS["customers"]["sam"]}},
        "earlier": [{"tool": "cancel_order", "arguments": {"id": "A3"}}],
    }
    assert (unanswered["kind"], unanswered["episode"], unanswered["simulated"]) == ("unanswered", "old", None)
    assert cli.json(*CODE_ONLY, "--episode", "new")["counterexamples"] == []
    printed = cli(*CODE_ONLY).out
    assert 'old, step 3  shop: delete_order {"id": "B7"}  [wrong]\n   real:      "Deleted, for a fee' in printed


@pytest.mark.parametrize(("learnt_from", "scored"), [([], 2), (["old", "new"], None)])
def test_it_works_on_a_world_that_has_learnt_from_none_or_from_all(cli, learnt_from, scored):
    shop(learnt_from=learnt_from)
    report = cli.json(*CODE_ONLY)
    assert (report["coverage"] and report["coverage"]["episodes"]) == scored
    assert [each["episode"] for each in report["counterexamples"] if each["kind"] == "wrong"] == ["old", "new"]
    assert ("none is left to score it" in cli(*CODE_ONLY).out) == (scored is None)


def test_the_full_report_has_the_same_and_an_older_report_has_neither(cli, model_server):
    shop(learnt_from=["old"])
    model_server.script = [tagged("Cancelled.")] * 9
    report = cli.json("fidelity", "world.yaml", *model_server.flags)
    assert {key: report.pop(key) for key in ("coverage", "counterexamples")} == cli.json(*CODE_ONLY)
    older = FidelityReport.model_validate(report)
    assert (older.coverage, older.counterexamples) == (None, [])


@pytest.mark.parametrize("flags", [("--min", "0.5"), ("--model", "m"), ("--no-free",)])
def test_a_flag_that_would_be_ignored_is_refused(cli, flags):
    shop()
    assert f"{flags[0]} does not go with --code-only" in cli.error(*CODE_ONLY, *flags)
