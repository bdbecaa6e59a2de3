"""Item and row F1 of an answer."""

import itertools
import statistics

import pytest

import aw_bridge
from aw_bridge.testing import ScriptedModel
from aw_bridge_plugins.checks.overlap import AnswerTable, item_f1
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
        ("Answer: not 1998; Port Osk", 2 / 3),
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


def wrongly_scored(expected, items, answers, question=""):
    """`answers` has one on each line, or several with ` ~ ` between them."""
    asked = {"question": question} if question else {}
    each = [answer.strip() for line in answers.strip().splitlines() for answer in line.split(" ~ ")]
    scores = {answer: item_f1(items, answer.replace("\\n", "\n"), **asked) for answer in each}
    return {answer: score for answer, score in scores.items() if score != pytest.approx(expected)}


def test_a_right_answer_in_an_ordinary_sentence_earns_all():
    answers = r"""
    Osk ~ osk. ~ "Osk" ~ **Osk** ~ Osk! ~ Port: Osk ~ It's Osk. ~ the ship was built in osk ~ osk is the port
    Osk is the port ~ Osk was where it was built. ~ The ship was built in Osk. ~ The port is called Osk.
    The ship was built in Osk in 1998. ~ It was built in Osk by Varga Yards. ~ The MV Tern was built in Osk.
    Osk is the home port of the MV Tern. ~ The home port of the MV Tern is Osk. ~ It comes from the port of Osk.
    I searched the register. The ship was built in Osk. I hope that helps! ~ Sure, it was built in Osk.
    According to the Harbour Register, the ship was built in Osk. ~ After checking two pages, I found that it is Osk.
    It was built in Osk, not Holm. ~ Osk, not Holm ~ Osk (not Holm) ~ Not in Holm but in Osk. ~ Osk (Norway)
    It wasn't Holm, it was Osk. ~ The first search found nothing. The second says Osk. ~ I think it is Osk.
    No doubt it was built in Osk. ~ It was built in Osk although it never sailed from there.
    It was built in Osk and never renamed. ~ The register lists Osk as its port. ~ Built in Osk.
    Here is the port:\n- Osk ~ 1. Osk ~ Maybe Holm?\nAnswer: Osk ~ The port is Osk.\nSource: Harbour Register
    ## Result\n\nIt was built in **Osk**. ~ Final answer - Osk ~ It was built at Osk's shipyard. ~ {"answer": "Osk"}
    """
    assert wrongly_scored(1, ["Osk"], answers) == {}


def test_a_denial_a_doubt_or_another_name_earns_nothing():
    answers = r"""
    The ship was not built in Osk. ~ I could not find any record of Osk ~ It wasn't in Osk. ~ It is NOT in Osk
    Osk is not the port. ~ Osk is wrong. ~ It was never in Osk. ~ Neither Holm nor Osk. ~ There is no record of Osk.
    I found nothing on Holm, Varn or Osk. ~ Osk and Holm are not listed. ~ I was unable to confirm it is Osk.
    I have no record of:\n- Holm\n- Osk ~ It is Osk. No, it is not Osk. ~ Answer: not Osk ~ ~~Osk~~ Holm
    Osk? ~ Was it built in Osk? ~ Maybe it is Osk. ~ It might be in Osk. ~ Osk, perhaps. ~ I wonder whether it is Osk.
    It was built near Osk. ~ It lies north of Osk. ~ Holm instead of Osk ~ Holm rather than Osk ~ Anywhere except Osk
    It is North Osk. ~ Osk Bay is the port. ~ It is the Bank of Osk. ~ Oskar ~ Osk-Holm ~ Holm/Osk ~ Osk / Holm
    Holm Osk Varn ~ holm osk varn ~ It is Holm Osk. ~ It was built in Holm before it moved to Osk.
    I searched for Osk but found nothing. ~ There is insufficient evidence for Osk. ~ That it was in Osk is a myth.
    There are zero records of Osk. ~ I lack evidence for Osk. ~ Osk isnt it ~ Anywhere but Osk. ~ I cannot find Osk.
    """
    assert wrongly_scored(0, ["Osk"], answers) == {}


@pytest.mark.parametrize(
    ("items", "rivals"),
    [
        (["Osk"], ["Holm", "Varn", "Tarn"]),
        (["punk"], ["jazz", "folk", "soul"]),
        (["1998"], ["1997", "1999", "2000"]),
        (["B"], ["A", "C", "D"]),
        (["2026-05-19"], ["2026-05-18", "2026-05-20", "2026-05-21"]),
        (["yes"], ["no"]),
    ],
)
def test_however_candidates_are_listed_they_earn_no_more_than_a_plain_list(items, rivals):
    """On average over which of them is right."""
    values = [*items, *rivals]
    joints = [" ", ", ", "; ", "\n", ". ", " or ", " is ", " in ", " is the ", " / ", " - ", " but ", ": ", " then "]
    frames = ["{}", "It is {}", "{} is the one", "({})", "the {}", "I choose {}", "maybe {}", "Based on {}", "{}!"]
    cases = itertools.cycle([str, str.lower, str.title, str])
    for (joint, frame), case in zip(itertools.product(joints, frames), cases, strict=False):
        answer = joint.join(frame.format(case(value)) for value in values)
        mean = statistics.mean(item_f1([value], answer) for value in values)
        assert mean <= 2 / (len(values) + 1) + 1e-9, answer


@pytest.mark.parametrize(
    ("item", "right", "wrong"),
    [
        (
            "1200",
            """1,200 ~ 1200.0 ~ $1,200 ~ 1200 tons ~ 1200kg ~ 1200 m ~ 1.2k ~ 1.2 thousand ~ About 1200.
            1200 is the sum ~ It carried 1,200 passengers. ~ After two searches, I got 1200.
            The sum of the 3 orders is 1200.
            """,
            """1200k ~ 1200 K ~ 1200M ~ 1200m ~ $1200m ~ 1200 million ~ 1200bn ~ 1200x ~ 1200s ~ 1200th ~ 1200e3 ~ -1200
            12000 ~ 1200.5 ~ 1200-1300 ~ 1200 to 1300 ~ 1200/3 ~ 1200+ ~ B1200 ~ A-1200 ~ 1.1200 ~ 1200? ~ 1200^2
            over 1200 ~ at least 1200 ~ up to 1200 ~ <1200 ~ more than 1200 ~ between 1100 and 1200 ~ It isn't 1200.
            """,
        ),
        ("120 kg", "120 ~ 120kg ~ It weighs 120 kilograms.", "120 lb ~ 120 g ~ 120 tonnes ~ 120%"),
        ("$41.50", "41.5 ~ 41.50 USD ~ It costs $41.50.", "\u20ac41.50 ~ 41.5 cents ~ -$41.50 ~ $41.5k"),
        ("5 million", "5M ~ 5,000,000 ~ $5m ~ 5 million people", "5 ~ 5 billion"),
        (
            "punk",
            "Punk ~ The genre is punk. ~ Punk is the genre. ~ Genre: punk",
            "post-punk ~ It is punk rock. ~ not punk",
        ),
        ("delivered", "I checked. It was delivered on Monday.", "It was not delivered. ~ It hasn't been delivered."),
        ("no", "No. ~ No, it was not built there. ~ The answer is no.", "I have no idea. ~ Yes."),
        ("not found", "Not found ~ The status is not found.", "found"),
        ("No Man's Land", "It is in No Man's Land.", "It is not in No Man's Land."),
        ("/var/log/a.log", "The file is `/var/log/a.log`.", "/var/log/a.log.1 ~ /old/var/log/a.log"),
        ("2026-05-19", "It is due on 2026-05-19 at noon.", "It is due before 2026-05-19."),
        ("Acme, Inc.", "Acme, Inc. is the owner.", "Acme"),
    ],
)
def test_values_of_each_kind(item, right, wrong):
    assert (wrongly_scored(1, [item], right), wrongly_scored(0, [item], wrong)) == ({}, {})


def test_a_year_or_a_sum_beside_the_number_is_no_second_guess():
    assert wrongly_scored(1, ["1200"], "In 1998 it carried 1200 tons. ~ The total is 1200 (400 + 800).") == {}
    assert wrongly_scored(0, ["1200"], "It is 900 (1200). ~ In 1998 it carried 900 1200 tons.") == {}
    assert wrongly_scored(0, ["1998"], "It was built 1998 in 2004 in 1975.") == {}


def test_one_sentence_may_give_a_name_and_a_number():
    assert wrongly_scored(1, ["Osk", "1998"], "It was built in Osk in 1998. ~ In 1998, at Osk.") == {}
    assert item_f1(["120", "480"], "unknown; 480", ordered=True) == 0.5


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("prompt", "item", "answer", "reward"),
    [
        ("Where was MV Tern built?", "Osk", "I looked MV Tern up. Osk built MV Tern.", 1),
        ("What does order 1042 cost?", "99", "Order 1042 costs 99 euros.", 1),
        ("What does the band play?", "punk", "The band plays punk.", 1),
        ("Which order was not paid?", "B7", "B7 hasn't been paid.", 1),
        ("Did we deliver it? Give its status.", "delivered", "The status is delivered.", 1),
        ("Which order was not paid?", "B7", "It is not B7.", 0),
        ("Which job fails?", "J2", "The job that failed is J2.", 1),
        ("Which job fails? If you can't find it, say so.", "J2", "I can't find J2.", 0),
        ("Was it built in Holm or in Osk?", "Osk", "Was it built in Holm or in Osk?", 0),
        ("Was it built in Holm or in Osk?", "Osk", "It was built in Holm. It was built in Osk.", 2 / 3),
        ("Was it built in Holm or in Osk?", "Osk", "It was built in Osk.", 1),
    ],
)
async def test_repeating_the_question_neither_costs_nor_earns(prompt, item, answer, reward):
    world = shop(tasks=[{"id": "t", "prompt": prompt, "checks": [{"kind": "answer", "items": [item]}]}])
    async with aw_bridge.open_world(world, model=ScriptedModel()) as simulator:
        assert (await (await simulator.start("t")).finish(answer=answer)).reward == pytest.approx(reward)


@pytest.mark.parametrize("year", ["1998k", "1998?", "maybe 1998", "no record of 1998", "1998 or 1999", "1998-99"])
def test_a_cell_with_a_denial_a_doubt_or_another_number_is_wrong(year):
    rows = f"| MV Tern | {year} | Osk |\n| MV Petrel | in 2004 (launched) | Holm |"
    assert AnswerTable(**SHIPS).measures(HEAD + rows)["row_f1"] == 1 / 2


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
    assert AnswerTable(**SHIPS).measures(answer) == pytest.approx({"item_f1": items, "row_f1": rows})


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
