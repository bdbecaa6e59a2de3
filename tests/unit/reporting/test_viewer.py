"""The viewer's pages and `--html`, without a browser. interop/test_browser.py has one."""

import html
import json
import re
import sqlite3
from contextlib import asynccontextmanager, closing
from pathlib import Path

import httpx2
import pytest

import aw_bridge
from aw_bridge.engine.store.runs import run_lock
from aw_bridge.engine.store.store import Store
from aw_bridge.reporting.viewer.app import Viewer
from aw_bridge.reporting.viewer.one_file import OneFile, write_report
from aw_bridge.reporting.viewer.screens import tree
from aw_bridge.wiring.archive import Archive
from tests.support.agents import TASK, plain, refund_world
from tests.support.playing import playing, project
from tests.support.real import STORE, looked_up, recorded, refunded, shop_world
from tests.support.showcase import HOSTILE, retrying, shopkeeper, showcase
from tests.support.stored import call, going_on, storing
from tests.support.worlds import ORDER, shop

pytestmark = pytest.mark.anyio


@asynccontextmanager
async def viewing():
    with Viewer(STORE) as viewer:
        async with httpx2.AsyncClient(transport=httpx2.ASGITransport(viewer.app), base_url="http://localhost") as http:
            yield http


async def listed(http, path):
    """Of all its pages."""
    ids, query = [], path[path.index("?") :]
    while query:
        text = (await http.get(path.partition("?")[0] + query)).raise_for_status().text
        ids += re.findall(r'<td><a href="/episode/([^"]+)"', text)
        query = (older := re.search(r'href="([^"]+)">Older', text)) and html.unescape(older[1]).partition("#")[0]
    return ids


async def test_filters_and_pages_agree_with_the_episodes(provider, monkeypatch):
    monkeypatch.setattr("aw_bridge.reporting.viewer.listing.ROWS", 7)
    made = await showcase(provider)
    with closing(sqlite3.connect(STORE)) as raw:
        struck = {
            name
            for (name,) in raw.execute("SELECT id FROM episodes, steps ON key = episode WHERE body LIKE '%strikes%'")
        }
    wanted = {
        "": lambda e: True,
        "task=again": lambda e: e.task == "again",
        "status=passed": lambda e: e.passed,
        "status=failed&min_reward=0.5": lambda e: e.reward == 0.5,
        "max_reward=0": lambda e: e.reward == 0,
        "fault=lost_reply&status=completed": lambda e: e.id in struck,
    }
    async with viewing() as http:
        for query, matches in wanted.items():
            expected = sorted(episode.id for episode in made.run.episodes if matches(episode))
            assert len(expected) > 7, query
            assert sorted(await listed(http, f"/run/{made.run.run}?{query}")) == expected
            assert sorted(await listed(http, f"/episodes?run={made.run.run}&{query}")) == expected
        assert await listed(http, "/episodes?task=' OR 1=1 --") == []
        for path, status in (
            ("/?before=nan", 400),
            ("/episodes?min_reward=x", 400),
            ("/episodes?status=zzz", 400),
            ("/run/no", 404),
            ("/no", 404),
        ):
            assert (await http.get(path)).status_code == status
        refusal = await http.get("/comparison/real", params={"with": HOSTILE})
        assert ("<img" in refusal.text, "default-src 'none'" in refusal.headers["content-security-policy"]) == (
            False,
            True,
        )


async def test_the_open_episodes_of_a_killed_run_are_not_running():
    with storing() as stored:
        for run in ("run-killed", "train-live"):
            stored.run(run)
        for name, run in (("served", None), ("dead", "run-killed"), ("live", "train-live-eval")):
            stored.episode(name, run, status="running")
        stored.episode("unscored", "run-killed", status="simulator_error")
        stored.episode("limit", "run-killed", status="truncated")
    async with viewing() as http:
        assert await listed(http, "/episodes?status=killed") == ["live", "dead"]
        assert [path.name for path in STORE.parent.glob("episodes*")] == [STORE.name]
        with going_on("train-live"):
            assert await listed(http, "/episodes?status=running") == ["live", "served"]
            assert await listed(http, "/episodes?status=killed") == ["dead"]
        assert await listed(http, "/episodes?status=failed") == ["limit"]
        assert "was killed" in (await http.get("/episode/dead")).text
        text = (await http.get("/run/run-killed")).text
        assert ("2 not scored" in text, re.findall(r">[^<]*\d[^<]* running|<dt>Running", text)) == (True, [])


async def test_a_resumed_run_that_got_every_score_is_complete():
    with storing() as stored:
        stored.run("run-1", planned=1)
        stored.episode("interrupted", "run-1", status="simulator_error")
        stored.store.runs.end("run-1", "Interrupted.")
        async with viewing() as http:
            for words in (["stopped", "not scored"], []):
                for path in ("/", "/run/run-1"):
                    text = (await http.get(path)).text
                    assert re.findall(r'"tag warn">[\d ]*(stopped|not scored)', text) == words
                stored.run("run-1", planned=1)
                stored.episode(None, "run-1")
                stored.store.runs.end("run-1")


def test_looking_at_a_lock_neither_takes_it_nor_drops_our_own():
    with storing() as stored:
        locks = stored.store.locks
        assert locks.try_acquire(run_lock("ours"))
        with going_on("theirs"):
            assert [locks.is_free(run_lock(run)) for run in ("ours", "theirs", "next")] == [False, False, True]
        with going_on("next"), pytest.raises(AssertionError, match="is taken"), going_on("ours"):
            pass
        locks.release(run_lock("ours"))


async def test_the_version_follows_the_store_and_the_processes_of_its_runs(monkeypatch):
    monkeypatch.setattr("aw_bridge.reporting.viewer.watching._SETTLING_NANOSECONDS", -1)
    async with viewing() as http:

        async def version():
            first, second = [(await http.get("/version")).text for _ in range(2)]
            assert first == second
            return first

        versions = [await version()]
        with storing() as stored:
            stored.run("run-1")
            with going_on("run-1"):
                versions.append(await version())
            versions.append(await version())
            stored.episode("one")
            versions.append(await version())
        versions.append(await version())
    assert len(set(versions)) == len(versions)


async def test_the_list_of_runs_can_be_turned_both_ways(monkeypatch):
    monkeypatch.setattr("aw_bridge.reporting.viewer.listing.ROWS", 2)
    with storing() as stored:
        for number in range(5):
            stored.run(f"run-{number}")
    async with viewing() as http:
        text, pages = (await http.get("/")).text, []
        for words in ("Older", "Older", "Newer", "Newer", "Older", "Older", "Newest"):
            text = (await http.get("/" + re.search(rf'href="([^"]+)">{words}', text)[1])).text
            pages.append("".join(re.findall(r'href="/run/run-(\d)', text)))
    assert pages == ["21", "0", "21", "43", "21", "0", "43"]


async def test_two_conversations_are_compared_by_their_turns_and_by_their_calls():
    with storing() as stored:
        for name, reply, order in (("a", "Sure?", "B7"), ("b", "Really?", "B8")):
            said = [(0, "user", "Refund it."), (0, "assistant", reply), (0, "user", "yes")]
            stored.episode(name, task=f"task-{name}", said=said, steps=[call(id=order)])
        file = OneFile(stored.store)
        file.add_comparison("a", "b")
        file.write(Path("both.html"))
    async with viewing() as http:
        served = (await http.get("/comparison/a?with=b")).text
    for text in (served, Path("both.html").read_text()):
        assert re.findall(r'class="mark">([^<]*)', text) == [
            "First difference: the agent said something else",
            "First difference in the calls: the agent made another call",
        ]
        assert (re.findall(r"<mark>([^<]*)", text), "Their tasks differ." in text) == (["B7", "B8"], True)


async def test_a_file_holds_every_episode_that_its_report_names_and_links_to_none_that_is_deleted(monkeypatch):
    monkeypatch.setattr("aw_bridge.reporting.viewer.one_file._MAX_EPISODES", 1)
    world = shop(tasks=[TASK, TASK | {"id": "hopeless", "checks": [{"kind": "answer", "contains": "never"}]}])
    report = await aw_bridge.stress(world, retrying, n=2, faults=["lost_reply"], seed=1, model=shopkeeper())
    write_report(STORE, report.run, file := Path("report.html"))
    text, broken = file.read_text(), report.faults[0].episode
    assert {broken, *report.control.failures} <= set(re.findall(r'id="episode-([^"]+)"', text))
    assert [path in text for path in report.control.repros.values()] == [True]
    with Archive(None) as archive:
        archive.delete([broken, *report.control.repros])
    async with viewing() as http:
        text = (await http.get(f"/run/{report.run}")).text
    assert ("Its episode was deleted." in text, broken in text) == (True, False)


async def test_the_list_of_runs_gives_a_fidelity_report_its_headline():
    recorded("real", ("get_order", {"id": "B7"}, json.dumps(ORDER)), refunded("B7"))
    await aw_bridge.fidelity(shop_world(), models=[shopkeeper()])
    async with viewing() as http:
        assert re.findall(r"</progress> ([^<]*)", (await http.get("/")).text) == ["0% stay true"]


async def test_a_long_episode_comes_in_pages_and_a_step_comes_whole(monkeypatch):
    monkeypatch.setattr("aw_bridge.reporting.viewer.episode_page.STEPS", 2)
    async with aw_bridge.open_world(shop(), model=(model := shopkeeper())) as world:
        episode = await world.start(episode_id="long")
        for number in range(5):
            await episode.call("shop", "refund_order", {"id": str(number) * 30_000})
    async with viewing() as http:
        for first, numbers in ((1, "12"), (3, "34"), (5, "5"), (9, "")):
            text = (await http.get(f"/episode/long?from={first}")).text
            assert re.findall(r'class="number">(\d)', text) == list(numbers)
            assert ("characters are left out" in text) is bool(numbers)
        assert (await http.get("/episode/long/steps/5")).json()["prompt"] == model.requests[-1].messages
        assert (await http.get("/episode/long/steps/6")).status_code == 404


async def test_what_a_step_did_to_files():
    async with playing(project({"a": "one\n"}, "mcp")) as code:
        await code.exact("move_file", source="/app/a", destination="/app/b")
        await code.exact("write_file", path="/app/b", content="two\n")
    async with viewing() as http:
        text = (await http.get(f"/episode/{code.episode.id}")).text
    assert re.findall(r"<h4>It ([^<]*)", text) == ["moved /app/a to /app/b", "wrote /app/b"]
    assert re.findall(r'"(?:added|removed)">(.*)', text) == ["-one", "+two"]


@pytest.mark.parametrize(
    "screen",
    [
        "- a:\n  - b\n  - c\n- d",
        "a\n\tb\n\tc\nd",
        "a [0,0][9,9]\nb [1,1][2,2]\nc [3,3][9,9]\nd [0,9][9,12]",
        "a\t(0, 0)\t(9, 9)\nb\t(1, 1)\t(1, 1)\nc\t(3, 3)\t(6, 6)\nd\t(0, 9)\t(9, 3)",
    ],
)
def test_a_screen_nests_by_indentation_or_by_boxes(screen):
    nodes = tree(screen, screen.rpartition("\n")[0])
    assert [(node.text[0], [child.text[0] for child in node.children], node.is_new) for node in nodes] == [
        ("a", ["b", "c"], False),
        ("d", [], True),
    ]


def test_three_commands_write_a_page_that_stands_alone(cli, model_server):
    refund_world()
    agent = plain("while 'Error' in call(): pass\nprint(99)")
    cli("run", "world.yaml", "--html", "out/run.html", *model_server.flags, *agent)
    flags = ["-n", 1, "--budget", 0, "--faults", "lost_reply"]
    cli("stress", "world.yaml", "--html", "out/stress.html", *flags, *model_server.flags, *agent)
    assert "is not a folder" in cli.error("run", "world.yaml", "--html", "world.yaml/x", *model_server.flags, *agent)
    recorded("real", looked_up("B7"))
    cli("fidelity", shop_world(), "--html", "out/fidelity.html", "--worst", 0, *model_server.flags)
    for name, words in (("run", "seen B7"), ("stress", "First difference"), ("fidelity", 'class="added">-')):
        text = Path(f"out/{name}.html").read_text()
        assert (words in text, "<script" in text) == (True, False)
        assert set(re.findall(r'<a href="(.*?)"', text)) <= {f"#{place}" for place in re.findall(r' id="(.*?)"', text)}


async def test_a_report_goes_with_the_episodes_that_it_tells_of(provider):
    async def runs_after_deleting(*ids):
        with Archive(None) as archive:
            archive.delete(ids)
        async with viewing() as http:
            return set(re.findall(r'href="/run/([^"]+)"', (await http.get("/")).text))

    made = await showcase(provider)
    with closing(Store(STORE)) as store:
        stressed = [entry.summary.id for entry in store.of_run(made.stress.run)]
    others, broken = {made.run.run, made.training}, made.stress.faults[0].episode
    assert await runs_after_deleting(broken, made.files) == {*others, made.stress.run, made.fidelity.run}
    assert await runs_after_deleting("real") == {*others, made.stress.run}
    assert await runs_after_deleting(*set(stressed) - {broken}) == others
