"""`generate tasks --from-episodes`, on imported conversations with a shop that a program answers."""

import json
from pathlib import Path

import pytest

from tests.support.records import PROGRAM, TOOLS, shop, started, tool
from tests.support.traces import called, reply, user, write_lines

NOTES = """

def add_note(id, text):
    db.put("orders", id, get_order(id) | {"note": text})
    return "Noted."
"""
GENERATE = ("generate", "tasks", "world.yaml", "--from-episodes")


def refund(order, result="refunded"):
    return called("refund_order", {"id": order}, result)


def imported(cli, **conversations):
    shop(PROGRAM + NOTES, [*TOOLS, tool("add_note", "id", "text"), tool("get_weather")])
    cli("import", write_lines(*({"id": name, "messages": m} for name, m in conversations.items())), "--server", "shop")


def tasks(stem="world"):
    return [json.loads(line) for line in Path(f"{stem}.from-episodes.jsonl").read_text().splitlines()]


async def passes(task, *calls):
    async with started(task=task["id"]) as episode:
        for name, arguments in calls:
            await episode.call("shop", name, arguments)
        summary = await episode.finish()
    assert summary.exact
    return summary.passed


@pytest.fixture
def task(cli):
    conversation = [
        *(user("I want my money back."), reply("Which order?"), user("Lovely weather today!"), reply("Which order?")),
        *called("get_weather", {}, "sunny"),
        *(user("B7"), *called("get_order", {"id": "B7"}, "{}"), user("And A3, if you can. Note that I am cross.")),
        *refund("A3", "Error: only delivered orders can be refunded"),
        *(reply("Shall I?"), user("yes"), *refund("B7")),
        *called("add_note", {"id": "B7", "text": "The customer is rather cross."}, "Noted."),
        *(reply("Refunded 99."), user("Thanks for B7, bye")),
    ]
    imported(cli, talk=conversation)
    assert "1 real episode gave 1 new task." in cli(*GENERATE).out
    return tasks()[0]


def test_a_task_has_the_users_facts_and_the_successful_writes(task):
    assert task["prompt"] == (
        "I want my money back.\n\nIn case you need to ask, here is what I would tell you:\n"
        "- id: B7\n- And A3, if you can. Note that I am cross.\n\nGo ahead without asking me to confirm."
    )
    [check] = task["checks"]
    assert [(call["tool"], call["arguments"]["id"]) for call in check["same_as"]] == [
        ("refund_order", "B7"),
        ("add_note", "B7"),
    ]
    assert (check["ignore"], task["solution"]["answer"], task["made_by"]) == (
        ["orders.note"],
        "Refunded 99.",
        "aw-bridge",
    )


@pytest.mark.anyio
async def test_another_agent_passes_in_its_own_words_and_a_wrong_or_idle_one_fails(task):
    assert await passes(task, ("add_note", {"id": "B7", "text": "Cross."}), ("refund_order", {"id": "B7"}))
    assert not await passes(task, ("refund_order", {"id": "C1"}))
    assert not await passes(task)


def test_episodes_that_give_no_sound_task_are_counted_by_reason(cli):
    imported(
        cli,
        good=[user("Refund B7."), *refund("B7")],
        duplicate=[user("refund  B7."), *refund("B7")],
        unfinished=[user("Refund C1 and B7."), *refund("C1"), refund("B7")[0]],
        no_prompt=refund("B7"),
        masked=[user("Refund B7, my key is ghp_" + "a1" * 18), *refund("B7")],
        inexact=[user("Cancel B7."), *called("cancel_order", {"id": "B7"}, "ok")],
        differs=[user("Refund A3."), *refund("A3")],
        trivial=[user("Where is B7?"), *called("get_order", {"id": "B7"}, "{}")],
        unknowable=[user("Refund my order."), *refund("C1")],
    )
    report = cli.json(*GENERATE)
    assert (report["episodes"], report["accepted"], [task["prompt"] for task in tasks()]) == (9, 1, ["Refund B7."])
    assert set(report["rejected"].values()) == {1}
    assert [(why, example) for why, example in report["examples"].items() if not example.startswith(why)] == []


@pytest.mark.parametrize("stem", ["world", "other"])
def test_running_again_adds_only_new_tasks_and_keeps_edits(cli, stem):
    command = (*GENERATE, "-o", f"{stem}.yaml")
    imported(cli, one=[user("Refund B7."), *refund("B7")])
    cli(*command)
    write_lines(tasks(stem)[0] | {"prompt": "Edited."}, name=f"{stem}.from-episodes.jsonl")
    world = Path(f"{stem}.yaml").read_text()
    assert cli.json(*command)["rejected"] == {"duplicate": 1}
    cli("import", write_lines({"messages": [user("Refund C1."), *refund("C1")]}), "--server", "shop")
    assert cli.json(*command)["accepted"] == 1
    assert ([task["prompt"] for task in tasks(stem)], Path(f"{stem}.yaml").read_text()) == (
        ["Edited.", "Refund C1."],
        world,
    )


def test_mistakes_are_explained(cli):
    imported(cli, read=[user("Where is B7?"), *called("get_order", {"id": "B7"}, "{}")])
    assert "so doing nothing would pass" in cli(*GENERATE, code=1).out
    assert "--author does not go with --from-episodes" in cli.error(*GENERATE, "--author", "m")
    assert "Missing option '-n'" in cli.error(*GENERATE[:-1])
    assert "traces.jsonl already exists" in cli.error(*GENERATE, "-o", "traces.jsonl")
    shop(None, state={"records": {}})
    assert "world.yaml has no records" in cli.error(*GENERATE)


def test_writes_that_forget_rows_are_in_a_task_that_needs_no_model(cli):
    forgetting = '\n\ndef add_points(id):\n    db.forget("customers", id)\n    return "Added."\n'
    shop(PROGRAM + forgetting, [*TOOLS, tool("add_points", "id")])
    messages = [
        user("Refund B7 for sam."),
        *refund("B7"),
        *called("add_points", {"id": "sam"}, "Added."),
        reply("Done."),
    ]
    cli("import", write_lines({"id": "talk", "messages": messages}), "--server", "shop")
    assert "1 real episode gave 1 new task." in cli(*GENERATE).out
    assert [call["tool"] for call in tasks()[0]["checks"][0]["same_as"]] == ["refund_order", "add_points"]


def test_a_task_can_be_a_conversation(cli):
    def talk(order):
        return [user("I want my money back."), reply("Which order?"), user(order), reply("Sure?"), user("yes")]

    imported(cli, a=[*talk("B7"), *refund("B7"), reply("Done."), user("Thanks")])
    for kind in ("turns", "goal", "goal"):
        cli(*GENERATE, "--user", kind)
    repeating, played = tasks()
    assert (repeating["prompt"], repeating["user"]) == ("I want my money back.", {"turns": ["B7", "yes"]})
    assert (played["prompt"], played["user"]["goal"].split("\n")[-1]) == ("I want my money back.", "- id: B7")
