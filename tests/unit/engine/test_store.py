"""The store's file, and the `episodes` commands."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import anyio
import pytest

import aw_bridge
from aw_bridge.engine.episodes.router import EpisodeRouter
from aw_bridge.engine.store import connection
from aw_bridge.engine.store.migrations import MIGRATIONS
from aw_bridge.engine.store.store import Store
from aw_bridge.testing import ScriptedModel
from tests.support.processes import ROOT
from tests.support.worlds import shop, write_json

STORE = Path(".aw-bridge/episodes.db")
TASKS = [{"id": "refund", "checks": [{"kind": "answer", "contains": "99"}]}]


def record(name, reply="Refunded.", *, task="refund", seed=1, world="world.json", **more):
    async def run():
        async with aw_bridge.open_world(
            write_json(world, shop(tasks=TASKS, **more)), model=ScriptedModel(reply)
        ) as opened:
            router = EpisodeRouter(opened._runtime, task, seed)
            await router.call(name, "shop", "refund_order", {"id": "B7"})
            await router.call(name, "shop", "nope", {})

    anyio.run(run)


def sql(statement, path=STORE):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        return connection.execute(statement).fetchall()


def test_the_json_that_users_script_against(cli):
    record("one")
    [listed] = cli.json("episodes", "list")
    contract = {"id": "one", "task": "refund", "seed": 1, "status": "running", "reward": None, "passed": False}
    assert contract.items() <= listed.items()
    shown = cli.json("episodes", "show", "one")
    assert listed.items() <= shown.items()
    assert {
        "server": "shop",
        "tool": "refund_order",
        "arguments": {"id": "B7"},
        "result": {"content": [{"type": "text", "text": "Refunded."}], "isError": False},
        "fault": None,
        "source": "model",
    }.items() <= shown["steps"][0].items()
    assert shown["steps"][1]["source"] == "invalid"


def test_finish_scores_and_exits_by_the_outcome(cli):
    for name in ("good", "bad"):
        record(name)
    record("broken", aw_bridge.ModelError("down"), seed=2)
    assert cli.json("episodes", "finish", "good", "--answer", "99")["reward"] == 1
    assert "does not contain '99'" in cli("episodes", "finish", "bad", "--answer", "no", code=1).out
    assert cli.json("episodes", "finish", "broken", code=4)["reward"] is None
    assert "already finished" in cli("episodes", "finish", "good", "--answer", "other").err
    assert [row["id"] for row in cli.json("episodes", "list", "--status", "completed", "--last", 1)] == ["bad"]
    assert cli.json("episodes", "list", "--task", "other") == []
    assert cli("episodes", "list").out.splitlines()[1].split()[-4:] == ["refund", "2", "completed", "1.00"]


def test_current_is_per_world(cli):
    record("current")
    record("current", world="other.json")
    assert "Several worlds" in cli.error("episodes", "finish", "current")
    assert cli.json("episodes", "finish", "current", "--world", "other.json", code=1)["world"].endswith("other.json")
    cli("episodes", "finish", "current", code=1)
    assert "No episode is current" in cli.error("episodes", "show", "current")


def test_an_episode_is_not_continued_on_another_task():
    record("one", task=None)
    with pytest.raises(aw_bridge.InputError, match="was not started on the task 'refund'"):
        record("one")


def test_show_keeps_recorded_text_from_acting_on_the_terminal(cli):
    record("one", "\x1b[2J\x9b31mred\rover\u202e é", faults=[{"kind": "lost_reply"}])
    shown = cli("episodes", "show", "one").out
    assert r"\x1b[2J\x9b31mred\rover\u202e é" in shown
    assert "source: model" in shown
    assert "What really happened" in shown


def test_fork_prints_the_new_id(cli):
    record("one")
    forked = cli.json("episodes", "show", cli("episodes", "fork", "one", "--at", 1).out.strip())
    assert (forked["step_count"], forked["seed"], forked["task"], forked["forked_from"]) == (1, 1, "refund", "one")
    assert "Choose 0 to 2" in cli.error("episodes", "fork", "one", "--at", 3)


def test_delete_takes_only_what_nothing_else_uses(cli):
    def rows():
        return [sql(f"SELECT count(*) FROM {table}")[0][0] for table in ("episodes", "steps", "texts", "replies")]

    record("one")
    record("two")
    assert rows() == [2, 4, 2, 1]
    assert "no episode 'nope'" in cli.error("episodes", "delete", "one", "nope")
    assert "Say what to delete" in cli.error("episodes", "delete")
    assert cli.json("episodes", "delete", "one") == {"deleted": ["one"]}
    assert rows() == [1, 2, 2, 1]
    assert cli.json("episodes", "show", "two")["steps"][0]["source"] == "cache"
    cli("episodes", "delete", "--all")
    assert rows() == [0, 0, 0, 0]


def test_looking_creates_no_store(cli, monkeypatch):
    assert cli.json("episodes", "list") == []
    monkeypatch.setenv("AW_BRIDGE_STORE", "from-env.db")
    assert "from-env.db" in cli.error("episodes", "show", "x")
    assert "from-flag.db" in cli.error("episodes", "show", "x", "--store", "from-flag.db")
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda: Path("x.db").write_text("my notes, " * 100), "is not an aw-bridge store"),
        (lambda: Path("x.db").write_text("x"), "is not an aw-bridge store"),
        (lambda: sql("CREATE TABLE episodes (title)", "x.db"), "another program's database"),
        (lambda: sql("PRAGMA user_version = 99", STORE.rename("x.db")), "format version 99, from a newer aw-bridge"),
        (lambda: Path("x.db").write_bytes(STORE.read_bytes()[:5000]), "is damaged"),
    ],
)
def test_a_file_that_is_not_ours_to_use_is_left_as_it_is(cli, spoil, cause):
    record("one")
    spoil()
    before = Path("x.db").read_bytes()
    assert cause in cli.error("episodes", "list", "--store", "x.db")
    with pytest.raises(aw_bridge.StoreError, match=cause):
        aw_bridge.open_world(shop(), model=ScriptedModel(), store="x.db")
    assert Path("x.db").read_bytes() == before


@pytest.mark.anyio
@pytest.mark.parametrize("trouble", ["locked", "disk is full"])
async def test_a_store_that_cannot_be_written_loses_nothing(monkeypatch, trouble):
    monkeypatch.setattr(connection, "BUSY_SECONDS", 0.01)
    async with aw_bridge.open_world(shop(), model=ScriptedModel("first", "x" * 50_000)) as world:
        episode = await world.start()
        await episode.call("mail", "send")
        with closing(sqlite3.connect(STORE, isolation_level=None)) as other:
            if trouble == "locked":
                other.execute("BEGIN EXCLUSIVE")
            else:
                world._runtime.store._db.query("PRAGMA max_page_count = 1")
            with pytest.raises(aw_bridge.StoreError, match=trouble):
                await episode.call("mail", "send", {"text": "y" * 50_000})
    async with aw_bridge.open_world(shop(), model=ScriptedModel("third")) as world:  # as a respawned server would
        episode = await world.resume(episode.id)
        await episode.call("mail", "send")
        assert [step.text for step in episode.steps()] == ["first", "third"]
        assert episode.summary().status == "simulator_error"


def test_an_old_store_is_migrated_whole_or_not_at_all(cli, monkeypatch):
    record("old")
    before = cli.json("episodes", "show", "old")
    note = {max(MIGRATIONS) + 1: ("ALTER TABLE episodes ADD COLUMN note TEXT",)}

    monkeypatch.setattr(connection, "MIGRATIONS", MIGRATIONS | note | {max(note) + 1: ("NOT SQL",)})
    cli.error("episodes", "list")
    assert sql("PRAGMA user_version") == [(max(MIGRATIONS),)]

    monkeypatch.setattr(connection, "MIGRATIONS", MIGRATIONS | note)
    assert cli.json("episodes", "show", "old") == before
    assert sql("SELECT note, user_version FROM episodes, pragma_user_version") == [(None, max(MIGRATIONS) + 1)]


def test_a_new_store_has_the_schema_that_a_released_one_is_migrated_to():
    def schema(path):
        Store(Path(path)).close()
        with closing(sqlite3.connect(path)) as db:
            names = db.execute("SELECT name FROM sqlite_master ORDER BY name").fetchall()
            pragmas = ("table_info", "index_list", "index_xinfo", "foreign_key_list")
            # An index's first column is its place in the order of creation.
            return {
                (name, pragma): {row[pragma == "index_list" :] for row in db.execute(f"PRAGMA {pragma}({name})")}
                for [name] in names
                for pragma in pragmas
            }

    assert schema("new.db") == schema(shutil.copy(ROOT / "tests/released/0.1.0/episodes.db", "old.db"))
