"""Item and row F1 of an answer."""

import pytest

import aw_bridge
from aw_bridge.testing import ScriptedModel
from aw_bridge_plugins.checks.overlap import Table, item_f1
from tests.support.worlds import shop

SHIPS = {"columns": ["ship", "year", "port"], "rows": [["MV Tern", "1998", "Osk"], ["MV Petrel", "2004", "Holm"]]}
HEAD = "| ship | year | port |\n|---|---|---|\n"


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("Answer: 1998; Port Osk", 1),
        ("It took a while.\n\n**Answer:** port osk, 1998.\n\nI hope that helps.", 1),
        ("<answer>The year was 1998 and the port is Port Osk</answer>", 1),
        ("Answer:\n- 1,998 tons\n- [Port Osk](https://osk.example)", 1),
        ("Answer: 1998", 2 / 3),
        ("Answer: 1998; Port Holm", 1 / 2),
        ("Answer: 19980; Port Oskar", 0),
        ("Answer: 1997; 1998; 1999; 2000; Port Osk; Port Holm", 1 / 2),
        ("Answer: 1997 1998 1999; Port Holm Port Osk", 0),
        ("Answer: 1998; 1998", 1 / 2),
        ("Answer: 1998 [1](https://osk.example); Port Osk\nSource: the register", 1),
        ("Answer: not 1998; Port Osk", 1 / 2),
        ("", 0),
    ],
)
def test_each_piece_of_an_answer_is_one_guess(answer, expected):
    assert item_f1(["1998", "Port Osk"], answer) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("items", "answer"),
    [
        (["black or white"], "black or white"),
        (["1. FC Osk", "12"], "1. FC Osk; 12. "),
        (["Smith, John", "Smith, John Jr"], "Smith, John Jr; Smith, John"),
        (["1,200", "$41.50", "12%", "120 kg"], "1,200 tons; 41.5; 12; 120"),
    ],
)
def test_a_right_answer_is_right_whatever_its_values_look_like(items, answer):
    assert item_f1(items, f"Answer: {answer}") == 1


def test_ordered_items_count_only_in_their_places():
    assert [item_f1(["120", "480"], answer, ordered=True) for answer in ("120; 480", "480; 120", "7; 480")] == [
        1,
        0,
        0.5,
    ]
    assert item_f1(["Apollo 11"], "11") == 0


def test_an_item_may_hold_a_separator_or_leading_zeros():
    assert item_f1(["Varga, Ines", "Salt and Tar"], "Answer: Salt and Tar; Varga, Ines") == 1
    assert (item_f1(["01234"], "01234"), item_f1(["01234"], "1234"), item_f1(["9.50"], "9.5")) == (1, 0, 1)


@pytest.mark.parametrize(
    ("answer", "items", "rows"),
    [
        (HEAD + "| MV Tern | 1998 | Osk |\n| MV Petrel | 2004 | Holm |", 1, 1),
        (
            "Here:\n```markdown\nPort | **Ship** | Year\n:-|:-|:-\nholm | mv petrel | 2004\nOsk | MV Tern | 1998\n```",
            1,
            1,
        ),
        (HEAD + "| MV Tern | 1998 | Osk |\n| MV Petrel | 2005 | Holm |", 5 / 6, 1 / 2),
        (HEAD + "| MV Tern | 1998 | Osk |", 2 / 3, 2 / 3),
        (HEAD + "| MV Tern | 1998 | Osk |\n| MV Gull | 2004 | Holm |", 1 / 2, 1 / 2),
        (HEAD + "| MV Tern | 1997 | Osk |\n| MV Tern | 1998 | Osk |", 4 / 9, 0),
        (HEAD + "| MV Tern |", 2 / 9, 0),
        (HEAD, 0, 0),
        ("#|ship|year|port\n-|-|-|-\n1|MV Tern|1998|Osk\n2|MV Petrel|2004|Holm\n\nSee:\na | b | c\nd | e | f", 1, 1),
    ],
)
def test_rows_are_joined_by_their_key(answer, items, rows):
    assert Table(**SHIPS).measures(answer) == pytest.approx({"item_f1": items, "row_f1": rows})


@pytest.mark.anyio
@pytest.mark.parametrize(("credit", "reward"), [("item_f1", 5 / 6), ("row_f1", 1 / 2)])
async def test_the_reward_is_the_chosen_score_and_both_are_kept(credit, reward):
    world = shop(tasks=[{"id": "t", "checks": [{"kind": "answer", "table": SHIPS, "credit": credit}]}])
    async with aw_bridge.open_world(world, model=ScriptedModel()) as simulator:
        summary = await (await simulator.start("t")).finish(answer=HEAD + "|MV Tern|1998|Osk|\n|MV Petrel|2005|Holm|")
        prose = await (await simulator.start("t")).finish(answer="MV Tern, 1998, Osk")
    assert (summary.reward, summary.passed) == (pytest.approx(reward), False)
    assert summary.checks[0].measures == pytest.approx({"item_f1": 5 / 6, "row_f1": 1 / 2})
    assert (prose.reward, prose.problems[0]) == (
        0,
        "check answer: the answer has no Markdown table with the columns ship, year, port",
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rows": [["a", "1"]]}, "should have 3 values"),
        ({"rows": [["a", "1", "x"], ["A", "2", "y"]]}, "two rows have the same key"),
        ({"key": ["boat"]}, "'boat' is none of the columns"),
    ],
)
def test_a_table_that_cant_be_scored_is_refused(change, message):
    with pytest.raises(aw_bridge.InputError, match=message):
        aw_bridge.open_world(shop(tasks=[{"id": "t", "checks": [{"kind": "answer", "table": SHIPS | change}]}]))
