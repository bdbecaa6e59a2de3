"""What is learnt with no model from servers with different habits."""

import json
import random

import pytest

from tests.support.learning import HANDED_ON, Twin, step
from tests.support.toy_servers import WORDS, Kiosk, Tracker


@pytest.fixture(scope="module")
def tracker(tmp_path_factory):
    return Twin(tmp_path_factory.mktemp("tracker"), Tracker.episodes(40), Tracker.start)


@pytest.fixture(scope="module")
def kiosk(tmp_path_factory):
    return Twin(tmp_path_factory.mktemp("kiosk"), Kiosk.episodes(30), Kiosk.start)


def same_as_real(twin, server, *calls):
    assert twin.texts(*calls) == [each["text"] for each in server.episode(calls)]


def test_numbered_rows_with_their_database(tracker):
    assert tracker.share_exact(Tracker.episodes(15, seed=1)) > 0.9


def test_prose_with_its_database(kiosk):
    assert kiosk.share_exact(Kiosk.episodes(15, seed=1)) > 0.9


def test_numbered_rows_from_recordings_alone(tmp_path):
    assert Twin(tmp_path, Tracker.episodes(40)).share_exact(Tracker.episodes(15, seed=1)) > 0.8


def test_prose_from_recordings_alone(tmp_path):
    assert Twin(tmp_path, Kiosk.episodes(30)).share_exact(Kiosk.episodes(15, seed=1)) > 0.6


def test_new_rows_get_the_next_ids_and_appear_on_the_right_page(tracker):
    same_as_real(
        tracker,
        Tracker,
        ("create_task", {"title": "A title that nobody recorded", "project_id": 2}),
        ("create_task", {"title": "And another", "project_id": 1}),
        ("get_task", {"task_id": 14}),
        ("list_tasks", {"page": 3}),
        ("list_tasks", {"status": "open", "page": 2}),
    )


def test_a_write_changes_a_second_table_and_is_refused_when_repeated(tracker):
    finish = "finish_task", {"task_id": 1, "hours": 4}
    same_as_real(tracker, Tracker, finish, ("get_project", {"project_id": 2}), finish)


def test_a_refusal_names_the_key_of_its_own_call(tracker):
    same_as_real(tracker, Tracker, ("get_task", {"task_id": 977}), ("delete_task", {"task_id": 978}))


def test_arithmetic_in_prose(kiosk):
    buy = "buy", {"owner": "cedar", "sku": "P-3", "quantity": 4}
    same_as_real(
        kiosk, Kiosk, buy, buy, buy, ("show_wallet", {"owner": "cedar"}), ("search_products", {"text": "DIAL"})
    )


@pytest.mark.parametrize(
    "call",
    [
        ("finish_task", {"task_id": 1, "hours": -3}),
        ("finish_task", {"task_id": 1, "hours": 5000}),
        ("finish_task", {"task_id": 1}),
        ("create_task", {"title": " ", "project_id": 1}),
        ("list_tasks", {"status": "archived"}),
        ("list_tasks", {"sort": "title"}),
    ],
)
def test_a_kind_of_call_that_was_never_recorded_goes_to_the_model(tracker, call):
    assert tracker.texts(call) == [HANDED_ON]


def test_the_program_is_short(tracker):
    lines = tracker.program.splitlines()
    assert len(lines) < 120
    assert max(map(len, lines)) <= 120
    assert 'task = db.get("tasks", task_id)' in tracker.program


def orders(status_of):
    return {"orders": [{"id": f"B{n}", "status": status_of(n), "total": 10.5 + n} for n in range(1, 13)]}


def refund(order):
    key = {"order_id": order["id"]}
    after = order | {"status": "refunded"}
    return [
        step("get_order", key, order),
        step("refund_order", key, {"amount": order["total"]}),
        step("get_order", key, after),
    ]


def test_a_status_that_no_recorded_call_met_goes_to_the_model(tmp_path):
    records = orders(lambda n: "lost" if n == 12 else "delivered")
    twin = Twin(tmp_path, [refund(order) for order in records["orders"][:8]], records)
    assert twin.texts(("refund_order", {"order_id": "B11"})) == ['{"amount": 21.5}']
    assert twin.texts(("refund_order", {"order_id": "B12"})) == [HANDED_ON]
    assert twin.texts(*[("refund_order", {"order_id": "B11"})] * 2)[1] == HANDED_ON


def test_a_row_that_nobody_read_after_a_write_is_no_longer_exact(tmp_path):
    records = orders(lambda n: "delivered")
    twin = Twin(tmp_path, [refund(order)[:2] for order in records["orders"][:8]], records)
    calls = [("refund_order", {"order_id": "B9"}), *(("get_order", {"order_id": key}) for key in ("B9", "B10"))]
    assert twin.texts(*calls) == ['{"amount": 19.5}', HANDED_ON, json.dumps(records["orders"][9])]
    assert twin.learnt.gaps["tools: refund_order"] == ["no episode reads orders after it"]


def test_episodes_that_did_not_start_from_the_records_teach_nothing(tmp_path):
    records = orders(lambda n: "delivered")
    others = [refund(order | {"total": 1.25}) for order in records["orders"][:3]]
    twin = Twin(tmp_path, [*others, *map(refund, records["orders"][:8])], records)
    assert twin.learnt.other_starts == ["errand-0", "errand-1", "errand-2"]
    assert twin.texts(("refund_order", {"order_id": "B1"})) == ['{"amount": 11.5}']


def test_a_row_on_which_episodes_disagree_is_not_exact(tmp_path):
    rows = orders(lambda n: "delivered")["orders"]
    looks = [[step("get_order", {"order_id": row["id"]}, row)] for row in (*rows, *rows, rows[0] | {"status": "lost"})]
    twin = Twin(tmp_path, looks)
    assert twin.learnt.disputed_rows == 1
    assert twin.texts(*(("get_order", {"order_id": key}) for key in ("B2", "B1"))) == [json.dumps(rows[1]), HANDED_ON]


def test_replies_that_vary_by_themselves_are_never_exact(tmp_path):
    dice = random.Random(0)
    words = [*WORDS[:6] * 3, *WORDS[6:]]
    quotes = [[step("get_quote", {"symbol": word}, {"symbol": word, "price": dice.randrange(10**4)})] for word in words]
    twin = Twin(tmp_path, quotes)
    assert twin.texts(*(("get_quote", {"symbol": word}) for word in (WORDS[0], WORDS[-1]))) == [HANDED_ON] * 2


def test_a_tool_that_fails_at_random_is_left_to_the_model(tmp_path):
    records = orders(lambda n: "delivered")
    failures = [[step("refund_order", {"order_id": key}, "Try again later", True)] for key in ("B2", "B5")]
    twin = Twin(tmp_path, [*map(refund, records["orders"]), *failures], records)
    assert twin.texts(("refund_order", {"order_id": "B7"})) == [HANDED_ON]


def test_a_key_that_was_missing_stays_missing_in_a_partial_table(tmp_path):
    rows = orders(lambda n: "delivered")["orders"]
    missing = [step("get_order", {"order_id": key}, f"Order {key} not found", True) for key in ("B70", "B71")]
    twin = Twin(tmp_path, [[step("get_order", {"order_id": row["id"]}, row), *missing] for row in rows[:5]])
    calls = [("get_order", {"order_id": key}) for key in ("B71", "B72")]
    assert twin.answers(calls) == [[("Order B71 not found", True), HANDED_ON]]


def test_a_new_row_with_a_random_id_can_be_read_back(tmp_path):
    def episode(word):
        note = {"id": f"note_{random.Random(word).getrandbits(48):012x}", "text": f"the {word}"}
        old = step("get_note", {"note_id": "note_aaaaaaaaaaa1"}, first)
        return [old, step("create_note", {"text": note["text"]}, note), step("get_note", {"note_id": note["id"]}, note)]

    first = {"id": "note_aaaaaaaaaaa1", "text": "the first"}
    twin = Twin(tmp_path, list(map(episode, WORDS)), {"notes": [first]})
    notes = [json.loads(text) for text in twin.texts(*(("create_note", {"text": text}) for text in ("one", "two")))]
    assert [note["text"] for note in notes] == ["one", "two"]
    assert len({note["id"] for note in notes}) == 2
    assert 'db.put("notes"' in twin.program


def test_a_queue_that_was_only_read_after_writes(tmp_path):
    def episode(word):
        queue = {"name": "jobs"}
        pushing = step("push", queue | {"value": word}, f"Added {word} to jobs.")
        return [
            pushing,
            step("length", queue, "3"),
            step("pop", queue, "first"),
            step("items", queue, ["second", word]),
        ]

    twin = Twin(tmp_path, list(map(episode, WORDS)))
    calls = [("pop", {"name": "jobs"}), ("push", {"name": "jobs", "value": "new"}), ("items", {"name": "jobs"})]
    assert twin.texts(*calls) == ["first", "Added new to jobs.", '["second", "new"]']


def test_a_total_over_the_lines_of_a_call(tmp_path):
    products = [{"sku": f"S-{n}", "price": 3 * n + 2, "stock": 40 + n} for n in range(1, 9)]

    def episode(seed):
        dice = random.Random(seed)
        chosen = [(product, dice.randint(1, 5)) for product in dice.sample(products, dice.randint(1, 3))]
        lines = [{"sku": product["sku"], "qty": qty} for product, qty in chosen]
        total = sum(product["price"] * qty for product, qty in chosen)
        after = [step("get_product", {"sku": p["sku"]}, p | {"stock": p["stock"] - qty}) for p, qty in chosen]
        return [
            step("get_product", {"sku": "S-1"}, products[0]),
            step("place_order", {"lines": lines}, {"total": total}),
            *after,
        ]

    twin = Twin(tmp_path, list(map(episode, range(20))), {"products": products})
    assert twin.share_exact(list(map(episode, range(20, 30)))) == 1


def test_a_calculator_works_out_arithmetic_and_nothing_else(tmp_path):
    sums = [[step("calculate", {"expression": f"{n} * 3 + {n + 4}"}, str(4 * n + 4))] for n in range(1, 9)]
    twin = Twin(tmp_path, sums)
    calls = [("calculate", {"expression": text}) for text in ("(2 + 5) * 3", "9 ** 9 ** 9", "db.find('x')")]
    assert twin.texts(*calls) == ["21", HANDED_ON, HANDED_ON]


@pytest.mark.parametrize(
    "hostile",
    ['"""\nimport os\n"""', "{__import__('os').getpid()}", "\\'\"}{ \u01c21\u01c2 \x1b[2J", "\u2028# \\N{BELL} {0} \0"],
)
def test_recorded_text_stays_text_in_a_program(tmp_path, hostile):
    rows = [{"id": f"K-{n}", hostile: WORDS[n]} for n in range(10)]
    twin = Twin(
        tmp_path, [[step("show", {"key": row["id"]}, f"{hostile} is {row[hostile]}")] for row in rows[:8]], {"t": rows}
    )
    assert twin.texts(("show", {"key": "K-9"})) == [f"{hostile} is {WORDS[9]}"]


def random_value(dice, depth=0):
    scalars = [None, True, 0, -1, 3, 2.5, 10**20, "", " ", "a b", "K-1", "K-2", "2026-13-45", "1,5", "- x\n- y\n", "é{"]
    if depth > 2 or (pick := dice.random()) < 0.55:
        return dice.choice(scalars)
    items = [random_value(dice, depth + 1) for _ in range(dice.randrange(4))]
    return (
        items
        if pick < 0.75
        else dict(zip(dice.sample(["id", "status", "a.b", "", "items", "1"], 4), items, strict=False))
    )


@pytest.mark.parametrize("seed", range(6))
def test_learning_from_arbitrary_calls_ends_and_agrees_with_them(tmp_path, seed):
    dice, tools = random.Random(seed), ["get_thing", "list_things", "create_thing", "sorted", "from", "hop-2"]
    forms = {tool: [random_value(dice) for _ in range(3)] for tool in tools}

    def call():
        tool = dice.choice(tools)
        arguments = {
            name: random_value(dice, 1) for name in dice.sample(["id", "len", "class", "x y"], dice.randrange(3))
        }
        return step(tool, arguments, dice.choice([*forms[tool], arguments]), dice.random() < 0.1)

    episodes = [[call() for _ in range(6)] for _ in range(12)]
    records = {
        "things": [{"id": f"K-{n}", "status": random_value(dice), "items": random_value(dice)} for n in range(4)]
    }
    Twin(tmp_path, episodes, records if seed % 2 else None).share_exact(episodes)


@pytest.mark.parametrize("argument", ["max_price", "order_id", "size"])
def test_a_filter_with_a_name_like_paging_does_not_show_a_whole_table(tmp_path, argument):
    parts = [{"id": f"P{n}", "name": WORDS[n]} for n in range(4)]
    episodes = [
        [
            step("list_parts", {argument: 7}, parts),
            step("get_part", {"id": parts[n % 4]["id"]}, parts[n % 4]),
            step("get_part", {"id": f"X{n}"}, f"No part X{n}", is_error=True),
        ]
        for n in range(8)
    ]
    twin = Twin(tmp_path, episodes)
    assert twin.texts(("get_part", {"id": "P2"}), ("get_part", {"id": "P4"})) == [json.dumps(parts[2]), HANDED_ON]


def test_a_rare_kind_of_call_is_learnt_from_however_late_it_comes(tmp_path, monkeypatch):
    monkeypatch.setattr("aw_bridge.authoring.induction.sampling._ENOUGH_STEPS", 10)
    usual = [[step("ping", {}, "pong")] for _ in range(40)]
    rare = [[step("greet", {"name": name}, f"Hello, {name}.")] for name in WORDS[:8]]
    assert Twin(tmp_path, usual + rare).texts(("greet", {"name": "Zed"})) == ["Hello, Zed."]


def test_the_next_id_is_learnt_from_episodes_that_each_create_one_row(tmp_path):
    notes = [{"id": n, "text": WORDS[n]} for n in range(1, 5)]
    episodes = [
        [
            step("get_note", {"id": n % 4 + 1}, notes[n % 4]),
            step("create_note", {"text": f"Note {word}"}, {"id": 5, "text": f"Note {word}"}),
            step("get_note", {"id": 5}, {"id": 5, "text": f"Note {word}"}),
        ]
        for n, word in enumerate(WORDS[:10])
    ]
    texts = Twin(tmp_path, episodes, {"notes": notes}).texts(*(("create_note", {"text": text}) for text in "AB"))
    assert texts[0] == '{"id": 5, "text": "A"}'
    assert texts[1] in ('{"id": 6, "text": "B"}', HANDED_ON)
