"""`fidelity`, and the measures that it rests on."""

import json
import re
from datetime import date

import anyio
import pytest

import aw_bridge
from aw_bridge.engine.log.steps import error_result, text_result
from aw_bridge.engine.results.comparing import compare
from aw_bridge.testing import ScriptedModel
from tests.support.model_server import Raw
from tests.support.real import looked_up, recorded, refunded, shop_world
from tests.support.worlds import tagged, write_json

SCORES = {"format": 5, "factuality": 1, "consistency": 3, "realism": 3, "quality": 3}


@pytest.mark.parametrize(
    ("real", "simulated", "holds"),
    [
        ("Done", "Done", "exact masked structure"),
        ('{"a": 1, "b": [2.0]}', '{\n "b": [2],\n "a": 1\n}\n', "masked structure"),
        (
            '{"id": 7, "at": "2026-01-02T03:04:05Z"}',
            '{"id": "x", "at": "2025-11-12T00:00:00.5+01:00"}',
            "masked structure",
        ),
        (
            "hash c32ed23c71f4 at Sat Dec 26 2026 07:04:50 GMT+0000",
            "hash 99d7955 at Mon Jan 5 2026 09:00:01",
            "masked structure",
        ),
        ("Ticket #12 as rf_1a2b", "Ticket #345 as rf_9999", "masked structure"),
        ("Found ord_1111", "Found ord_2222", "structure"),  # the call named it
        ('{"total": 1500000000, "p": 0.12345678}', '{"total": 1900000000, "p": 0.12345678}', "structure"),
        ("size 1048576 at 0.1234567890", "size 7340032 at 0.1234567890", "structure"),
        ('{"in": "[redacted]", "by": "[redacted]"}', '{"in": "europe", "by": "x"}', "masked structure"),
        ('{"in": "[redacted]", "n": 1}', '{"in": "europe", "n": 2}', "structure"),
        ("report_2023.txt", "report_2024.txt", "structure"),
        ("made rf_1234", "made po_1234", "structure"),
        ("at c32ed23", "at 99d7955", "structure"),  # an earlier step showed it
        ('{"total": 99}', '{"total": "99"}', ""),
        ('{"ok": true}', '{"ok": 1}', ""),
        ("port 8030", "port 8031", "structure"),
        ("[FILE] a\n[FILE] b", "[FILE] c", "structure"),
        ("[FILE] a", "a", ""),
    ],
)
def test_what_counts_as_a_match(real, simulated, holds):
    found = compare(text_result(real), text_result(simulated), {"id": "ord_1111"}, {"c32ed23"})
    assert [name for name in ("exact", "masked", "structure") if getattr(found, name)] == holds.split()
    assert (found.similarity == 1) == found.masked
    failed = compare(text_result(real), error_result(real))
    assert not any((failed.exact, failed.masked, failed.structure, failed.outcome))


def forgetful(request):
    """It gives out its own receipts, and answers a lookup with the last status in its history."""
    *history, last = (message["content"] for message in request.messages[1:])
    order = re.search(r'"id": "(\w+)"', last)[1]
    if "refund_order" in last:
        return tagged(f"Refunded {order} as rf_9z9z9z")
    status = re.findall(r'"status": "(\w+)"', "".join(history)) or ["delivered"]
    return tagged(json.dumps({"id": order, "status": status[-1]}, indent=2))


def measured(*models, **more):
    return anyio.run(lambda: aw_bridge.fidelity("world.yaml", models=models, **more))


def test_the_true_history_and_a_free_run_are_scored_by_tool():
    shop_world()
    recorded("a", refunded("B7"), looked_up("B7", "refunded"), looked_up("B7", "refunded"), ("get_order", {}, "!Bad"))
    recorded("b", looked_up("C9"))
    report = measured(ScriptedModel(forgetful))

    assert (report.steps, report.exact_match, report.masked_match, report.same_outcome) == (5, 0.4, 0.6, 1)
    assert (report.from_state.steps, report.from_model.steps, report.from_model.masked_match) == (1, 4, 0.75)
    assert report.exact_share == pytest.approx(0.2)
    refunds = report.tools["shop: refund_order"]
    assert (refunds.steps, refunds.exact_match, refunds.masked_match) == (1, 0, 1)
    assert (report.true_episodes, report.free.reads.masked_match, report.free.writes.masked_match) == (0.5, 0.25, 1)
    assert report.free.masked_match == 0.4  # its own wrong status stays
    assert [(each.episode, each.step) for each in report.free.episodes] == [("a", 2), ("b", None)]
    assert [(each.diverged, each.first_divergence) for each in report.free.tools.values()] == [(1, 2), (0, None)]
    assert '-  "status": "refunded"\n+  "status": "delivered"' in report.worst[1].diff


def test_a_free_run_names_the_ids_that_the_simulator_gave_out():
    shop_world()
    recorded("a", refunded("B7", "rf_1a2b3c"), looked_up("rf_1a2b3c"))
    model = ScriptedModel(forgetful)
    assert measured(model).free.masked_match == 1
    assert "rf_1a2b3c" not in str(model.requests[-1].messages)


def test_a_free_run_renames_a_number_only_where_it_is_an_id():
    tools = [{"name": "make"}, {"name": "get"}]
    write_json("world.yaml", {"servers": {"shop": {"tools": tools}}})
    recorded("a", ("make", {}, '{"id": 17}'), ("get", {"id": 17, "n": 17}, '{"id": 17, "age": 42}'))
    model = ScriptedModel(tagged('{"id": 42}'), tagged("junk"), tagged('{"id": 42, "age": 42}'))
    assert measured(model).free.masked_match == 1
    assert '"id": 42,\n    "n": 17\n' in model.requests[-1].messages[-1]["content"]


@pytest.mark.parametrize(
    ("tool", "real", "simulated", "matches"),
    [
        ("find_user", "amelia_gonzalez_4098", "amelia_gonzalez_1131", False),
        ("make_user", '{"user_id": "amelia_gonzalez_4098"}', '{"user_id": "amelia_gonzalez_1131"}', False),
        ("make_user", "Made amelia_gonzalez_4098.", "Made amelia_gonzalez_1131.", False),
        ("find_user", "usr_4098", "usr_1131", False),
        ("make_user", "usr_4098", "usr_1131", True),
        ("find_user", '{"since": "2019-05-01"}', '{"since": "2020-01-01"}', False),
        ("make_user", '{"born": "2019-05-01"}', '{"born": "2020-01-01"}', False),
        ("postpone", '{"due": "2128-06-30"}', '{"due": "1999-01-01"}', False),
        ("find_user", f'{{"at": "{date.today()}", "request_id": 5}}', '{"at": "2020-01-01", "request_id": 6}', True),
    ],
)
def test_an_id_or_a_time_is_masked_only_if_the_server_made_it_up(tool, real, simulated, matches):
    write_json("world.yaml", {"servers": {"shop": {"tools": [{"name": tool}]}}})
    recorded("a", (tool, {}, real))
    report = measured(ScriptedModel(lambda _: tagged(simulated)))
    assert (report.masked_match, report.true_episodes) == (matches, matches)


@pytest.mark.parametrize("refusal", ["Database error: UNIQUE constraint failed", '{"ok": false}', "No such key"])
def test_a_refusal_in_plain_text_is_not_the_outcome_of_a_success(refusal):
    assert not compare(text_result(refusal), text_result("[{'affected_rows': 1}]")).outcome


def test_a_call_that_masking_made_invalid_is_not_held_against_the_simulator():
    write_json(
        "world.yaml",
        {"servers": {"shop": {"tools": [{"name": "go", "inputSchema": {"properties": {"to": {"enum": ["a"]}}}}]}}},
    )
    recorded("a", ("go", {"to": "[redacted]"}, "Gone"), ("go", {"to": "a"}, "Gone"))
    assert measured(ScriptedModel(lambda _: tagged("Gone"))).steps == 1


def test_models_are_compared_on_the_same_sample_and_asked_only_once():
    shop_world()
    for name in "abcd":
        recorded(name, looked_up(f"{name}1"), looked_up(f"{name}2"))
    good, bad = ScriptedModel(forgetful, name="good"), ScriptedModel(lambda _: tagged("junk"), name="bad")
    report = measured(good, bad, sample=3)
    assert [(each.model, each.steps, each.exact_match, each.free) for each in report.models] == [
        ("good", 3, 1, None),
        ("bad", 3, 0, None),
    ]
    assert sorted(str(r.messages) for r in good.requests) == sorted(str(r.messages) for r in bad.requests)
    measured(good, sample=5)
    assert len(good.requests) == 5


def test_a_failed_judge_call_is_counted_and_never_scored():
    def judge(request):
        return "No idea." if "C9" in request.messages[-1]["content"] else json.dumps({"scores": SCORES})

    shop_world()
    recorded("a", looked_up("B7"), looked_up("C9"))
    report = measured(ScriptedModel(forgetful), judge=ScriptedModel(judge, name="judge"))
    assert report.judge == {
        "format": 100,
        "factuality": 0,
        "consistency": 50,
        "realism": 50,
        "quality": 50,
        "total": 50,
    }
    assert report.judge_failed == 1


def test_an_unusable_reply_is_a_miss():
    shop_world()
    recorded("a", ("get_order", {"id": "X"}, "!No order X"))
    report = measured(ScriptedModel(lambda _: ""))
    assert (report.failed, report.same_outcome, report.exact_match) == (1, 0, 0)


def test_known_state_answers_without_a_model_and_yields_to_what_was_really_read():
    state = {"files": {"/app/a.txt": "old"}}
    write_json("world.yaml", {"servers": {"fs": {"options": {"filesystem": True}, "roots": ["/app"]}}, "state": state})
    read = "read_text_file", {"path": "/app/a.txt"}, "new"
    recorded("a", read, read, server="fs")
    report = measured(ScriptedModel())
    assert (report.exact_share, report.from_state.exact_match, report.free.exact_match) == (1, 0.5, 0)


def test_the_command_prints_tables_and_diffs_and_holds_a_minimum(cli, model_server):
    recorded("a", refunded("B7"), looked_up("B7", "\x1b[2Jrefunded"))
    model_server.script = [tagged("Refunded B7 as rf_000000"), tagged("gone \x1b[2J")]
    command = ["fidelity", shop_world(), "--no-free", *model_server.flags]
    printed = cli(*command, "--min", "0.5", "--metric", "masked_match").out
    assert re.search(r"shop: refund_order +1 +0% +100% +100% +100% +100% +1", printed)
    assert "+gone \\x1b[2J" in printed
    outcome = cli(*command, "--min", "0.5", "--json", code=1)
    assert "exact_match is 0.000, which is below --min 0.5" in outcome.err
    assert {key: json.loads(outcome.out)[key] for key in ("steps", "exact_match")} == {"steps": 2, "exact_match": 0}
    assert "a share from 0 to 1" in cli.error(*command, "--min", "80")
    assert len(cli.json("episodes", "list")) == 1


def test_a_model_that_is_down_gives_no_figure(cli, model_server):
    recorded("a", looked_up("B7"))
    model_server.script = [Raw(401)] * 9
    assert "The world model is down" in cli("fidelity", shop_world(), *model_server.flags, code=4).err


def test_with_nothing_to_score_it_says_how_to_get_some(cli):
    assert "aw-bridge record" in cli.error("fidelity", shop_world())
    recorded("other", looked_up("B7"), server="store")
    assert "are of the servers store, and the world has shop" in cli.error("fidelity", "world.yaml")
    recorded("a", looked_up("B7"))
    assert "The episode 'b' is not in" in cli.error("fidelity", "world.yaml", "--episode", "b")
    assert "has learnt from every one" in cli.error("fidelity", shop_world(learnt_from=["a"]))
