"""A recorded read answers itself, while nothing that it could depend on has changed."""

import json
from datetime import UTC, datetime
from pathlib import Path

import anyio
import pytest
from ruamel.yaml import YAML

from tests.support.real import TOOLS, looked_up, recorded, refunded, shop_world
from tests.support.records import started
from tests.support.worlds import tagged

LONG = json.dumps({"id": "B7", "lines": [f"line {n}" for n in range(5000)]}, indent=1)


def learn(cli, *episodes):
    return cli.json("clone", "-o", "world.yaml", "--from-episodes", *(f"--episode={name}" for name in episodes))[
        "learnt"
    ]


def answers(*calls, task=None):
    async def play():
        async with started(lambda request: tagged("Predicted."), task=task) as episode:
            return [await episode.call("shop", *call[:2]) for call in calls]

    return anyio.run(play)


def sources(*calls, task=None):
    return [step.source for step in answers(*calls, task=task)]


def test_it_is_whole_and_holds_until_a_write_or_a_tasks_own_state(cli):
    shop_world(tasks=[{"id": "plain"}, {"id": "own", "state": {"notes": "B7 has been lost."}}])
    read = "get_order", {"id": "B7"}, LONG
    recorded("a", read, ("get_order", {"id": "Z"}, "!Order Z not found"), refunded("B7"), looked_up("C9"))
    assert learn(cli, "a")["reads"] == 2
    found, missing = answers(read, looked_up("Z"), task="plain")
    assert (found.source, found.exactness, found.text, missing.source, missing.is_error) == (
        *("recording", "exact", LONG),
        *("recording", True),
    )
    assert sources(looked_up("C9"), read, refunded("B7"), read) == ["model", "recording", "model", "model"]
    assert sources(read, task="own") != ["recording"]


def test_an_edit_to_the_state_ends_it_and_learning_more_does_not(cli, caplog):
    shop_world()
    recorded("a", looked_up("B7"))
    recorded("b", ("list_users", {}, '[{"id": "u1"}]'), tools=[*TOOLS, {"name": "list_users"}])
    learn(cli, "a")
    world = YAML(typ="safe").load(Path("world.yaml"))
    world["servers"]["shop"]["tools"].append({"name": "list_users"})
    Path("world.yaml").write_text(json.dumps(world))
    assert learn(cli, "b")["records"] == 1
    assert sources(looked_up("B7"), ("list_users", {})) == ["recording"] * 2
    Path("world.yaml").write_text(Path("world.yaml").read_text().replace("delivered", "lost"))
    assert (learn(cli, "a")["reads"], sources(looked_up("B7"))) == (0, ["model"])
    assert "The state has changed since 2 of the recorded reads" in caplog.text


@pytest.mark.parametrize(
    "episodes",
    [
        pytest.param([[looked_up("B7", "new")], [looked_up("B7", "old")]], id="it varies"),
        pytest.param([[refunded("B7")], [looked_up("B7", "refunded")]], id="an earlier episode wrote it"),
        pytest.param([[("get_order", {"id": "B7"}, "!Rate limit reached")]], id="a passing failure"),
        pytest.param([[("get_order", {"id": "B7"}, "Error: the database is locked")]], id="one in plain text"),
        pytest.param([[looked_up("B7", datetime.now(UTC).isoformat())]], id="it shows the clock"),
        pytest.param([[looked_up("B7", "[redacted]")]], id="a secret was masked"),
    ],
)
def test_a_read_that_may_not_hold_is_left_to_the_model(cli, episodes):
    shop_world()
    for number, calls in enumerate(episodes):
        recorded(f"e{number}", *calls)
    assert learn(cli, *(f"e{number}" for number in range(len(episodes))))["reads"] == 0
    assert sources(looked_up("B7")) == ["model"]


def test_the_worlds_own_rows_outweigh_a_recording(cli):
    shop_world(state={"records": {"orders": [{"id": "B7", "status": "lost"}, {"id": "C9", "status": "delivered"}]}})
    recorded("a", looked_up("B7"), looked_up("C9"))
    learn(cli, "a")
    assert sources(looked_up("B7"), looked_up("C9")) == ["model", "recording"]
