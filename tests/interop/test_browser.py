"""The viewer and `--html`, in a real Chromium. With SCREENSHOTS=FOLDER, each view is saved there, light and dark."""

import json
import os
import re
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from playwright.async_api import async_playwright, expect

import aw_bridge
from aw_bridge.engine.log.steps import text_result
from aw_bridge.reporting.viewer.changes_page import write_changes
from aw_bridge.reporting.viewer.one_file import write_report
from aw_bridge.wiring.options import DEFAULT_STORE
from tests.support.agents import TASK
from tests.support.processes import AW_BRIDGE, listening
from tests.support.programmed import refund_tasks
from tests.support.showcase import SHOWN, retrying, shopkeeper, showcase
from tests.support.stored import asked, call, going_on, storing
from tests.support.worlds import shop

pytestmark = [pytest.mark.interop, pytest.mark.anyio]
expect.set_options(timeout=60_000)
ENDS_IN_SIGHT = "box => box.firstChild.getBoundingClientRect().bottom <= box.getBoundingClientRect().bottom"


@pytest.fixture
def viewer():
    with listening(*AW_BRIDGE, "view", "--port", 0) as process:
        yield process.url


@asynccontextmanager
async def browsing(chromium, origin, **settings):
    """Nothing may be logged, thrown or fetched from anywhere but `origin` and the test's folder."""
    trouble, origins = [], (origin, Path.cwd().as_uri())
    async with async_playwright() as playwright, await playwright.chromium.launch(executable_path=chromium) as browser:
        page = await browser.new_page(viewport={"width": 1200, "height": 760}, **settings)
        page.on("console", lambda message: trouble.append(message.text))
        page.on("pageerror", trouble.append)
        page.on("request", lambda request: request.url.startswith(origins) or trouble.append(request.url))
        yield page
    assert trouble == []


async def look_at(page, name, whole=True):
    assert await page.evaluate("[window.owned, document.querySelectorAll('main :is(script, img)').length]") == [None, 0]
    assert await page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    grounds = set()
    for scheme in ("dark", "light"):
        await page.emulate_media(color_scheme=scheme)
        grounds.add(await page.evaluate("getComputedStyle(document.body).backgroundColor"))
        if folder := os.environ.get("SCREENSHOTS"):
            await page.screenshot(path=f"{folder}/{name}-{scheme}.png", full_page=whole)
    assert len(grounds) == 2


def file_of(run):
    write_report(Path(DEFAULT_STORE), run, file := Path(f"{run}.html").absolute())
    return file.as_uri()


async def cells(page, selector):
    return [" ".join(text.split()) for text in await page.locator(selector).all_inner_texts()]


async def is_in_sight(locator):
    """Whether it can be seen without scrolling inside any box or opening anything."""
    return await locator.evaluate(
        """element => {
            const own = element.getClientRects()[0];
            const {top, bottom} = element.closest('pre').getBoundingClientRect();
            return element.checkVisibility() && top <= own.top && own.bottom <= bottom;
        }"""
    )


async def test_each_view(chromium, viewer, provider):
    made = await showcase(provider)
    # Without the page's policy, so that the escaping alone has to hold.
    async with browsing(chromium, viewer, bypass_csp=True) as page:
        await page.goto(viewer)
        await look_at(page, "runs")

        await page.get_by_role("link", name=made.stress.run).click()
        await expect(page.locator(".grid tr", has_text="lost_reply")).to_contain_text("blamed")
        await look_at(page, "stress")
        await page.locator(".grid a").click()
        await expect(page.locator(".mark")).to_have_text("First difference: the agent saw another result")
        await expect(page.locator(".first .true")).to_have_text(f"Refunded 99. {SHOWN}")
        await expect(page.locator(".gap")).to_have_count(1)
        await look_at(page, "comparison")

        await page.goto(f"{viewer}/run/{made.run.run}")
        await expect(page.locator("svg polyline")).to_have_count(1)
        await page.get_by_label("Fault").select_option("lost_reply")
        await page.get_by_label("Status").select_option("failed")
        await page.get_by_label("Task").fill("again")
        await page.get_by_role("button", name="Filter").click()
        await page.wait_for_url("**fault=lost_reply*")
        assert set(await page.locator("#episodes td:nth-child(3)").all_inner_texts()) == {"again"}
        await look_at(page, "run")

        await page.locator("#episodes .tags", has_text="lost_reply").first.locator("..").get_by_role("link").click()
        await page.get_by_text("The world model's reasoning").last.click()
        await page.get_by_text("The world model's prompt").last.click()
        await expect(page.locator("details[open]").first).to_contain_text(f"so it can be refunded. {SHOWN}")
        await expect(page.locator("details[open]").last).to_contain_text("inside <predicted_observation>")
        await expect(page.locator(".talk", has_text="Agent's model")).to_contain_text("Be brief.")
        await expect(page.locator(".checks")).to_contain_text("expected 1")
        await look_at(page, "episode")

        await page.goto(f"{viewer}/episode/{made.files}")
        await expect(page.locator(".diff .added")).to_have_text("+print('<b>hello</b>')")
        await look_at(page, "files")
        for domain, place, words in (
            ("web", "li li li", 'link "Basil" [ref=e9]'),
            ("android", "li li li", "the code is 4821"),
            ("os", "li li", "Total: 1,284.00 EUR"),
        ):
            await page.goto(f"{viewer}/episode/{made.screens[domain]}")
            await expect(page.locator(f".tree {place} .added").first).to_contain_text(words)
            await look_at(page, f"screen-{domain}")

        await page.goto(f"{viewer}/run/{made.fidelity.run}")
        await expect(page.locator(".diff .added", has_text="<script>")).to_be_visible()
        await look_at(page, "fidelity")
        await page.goto(f"{viewer}/run/{made.training}")
        await expect(page.locator("svg circle")).to_have_count(11)
        assert (await cells(page, ".figures dd"))[:2] == ["8", "0.80 0.00 at step 0"]
        await look_at(page, "training")
        await page.get_by_role("link", name="held-out tasks").click()
        await page.get_by_role("link", name="held-out").click()
        await expect(page.get_by_role("link", name=made.training)).to_have_attribute("href", f"/run/{made.training}")

        await page.goto(file_of(made.stress.run))
        await look_at(page, "file")
        await page.locator(".grid a").click()
        await expect(page.locator(".grid")).to_be_hidden()
        await page.locator(":target h3 a").first.click()
        await expect(page.locator(":target .true")).to_have_text(f"Refunded 99. {SHOWN}")
        await page.go_back()
        await page.go_back()
        await expect(page.locator(".grid")).to_be_visible()


async def test_it_is_live_from_before_there_is_a_store(chromium, viewer):
    async with browsing(chromium, viewer) as page:
        await page.goto(f"{viewer}/episodes")
        await expect(page.locator("main")).to_contain_text("There is no store")
        assert not Path(DEFAULT_STORE).exists()
        async with aw_bridge.open_world(shop(), model=shopkeeper()) as world:
            episode = await world.start(episode_id="live")
            await episode.call("shop", "get_order", {"id": "B7"})
            await page.get_by_role("link", name="live").click()
            await page.get_by_text("The world model's prompt").click()
            await episode.call("shop", "refund_order", {"id": "B7"})
            await expect(page.locator(".step")).to_have_count(2)
            await expect(page.locator("details[open]")).to_have_id("prompt-live-1")
            await episode.finish()
            await expect(page.locator("h1")).to_contain_text("passed")


async def test_a_run_tells_how_far_it_got_and_how_each_task_did(chromium, viewer):
    tasks = [f"refunds/orders-that-were-delivered-and-then-returned/case-{number:02}" for number in range(23)]
    with storing() as stored:
        stored.run("run-stopped", repeats=2, planned=50, name="before <b>")
        for number, task in enumerate(tasks):
            stored.episode(f"e{number}", "run-stopped", task, reward=int(number != 22))
        stored.store.runs.end("run-stopped", "The budget of $1 is spent.")
        stored.run("train-killed")
        stored.episode("open", "train-killed-eval", status="running")
    async with browsing(chromium, viewer) as page:
        for name, address in (("file", file_of("run-stopped")), ("page", f"{viewer}/run/run-stopped")):
            await page.goto(address)
            await expect(page.locator("h1:visible")).to_contain_text("before <b>")
            await expect(page.locator(".notice")).to_contain_text(re.compile(r"\$1 is spent.*23 of the 50", re.DOTALL))
            assert (await cells(page, "#tasks tr"))[1:3] == [f"{tasks[22]} 0/1 0.00 e22", f"{tasks[0]} 1/1 1.00"]
            assert set(await cells(page, "#episodes td.name")) == set(tasks)
            await expect(page.locator("#tasks td.name")).to_have_count(23 if name == "file" else 20)
            await expect(page.get_by_text("2 more tasks have no episode.")).to_be_visible()
            await look_at(page, f"stopped-{name}")
        await page.get_by_role("link", name="Next tasks").click()
        await page.get_by_role("link", name=tasks[21]).click()
        await expect(page.locator("#episodes a")).to_have_text("e21")

        with going_on("train-killed") as process:
            await page.goto(viewer)
            assert await cells(page, "td:first-child") == ["train-killed running", "run-stopped stopped before <b>"]
            await expect(page.locator("#run-stopped")).to_contain_text("23 of 50")
            process.kill()
        await expect(page.locator("#train-killed .tag")).to_have_text("killed")
        await look_at(page, "runs-unfinished")
        await page.goto(f"{viewer}/episodes?status=killed")
        assert await cells(page, "#episodes td:nth-child(-n+2)") == ["killed", "open"]

        await page.goto(viewer)
        Path(DEFAULT_STORE).unlink()
        with storing() as stored:
            stored.run("run-anew")
            await expect(page.locator("td a")).to_have_text(["run-anew"])


async def test_filters_pages_and_updates_keep_the_readers_place(chromium, viewer):
    with storing() as stored:
        stored.episode("crash", status="agent_error")
        stored.episode("two-thirds", reward=2 / 3)
        for number in range(110):
            stored.episode(f"e{number}")
        key = stored.episode("open", status="running", steps=[call("line\n" * 200)])
        async with browsing(chromium, viewer) as page:
            await page.goto(f"{viewer}/episodes")
            listed, status = page.locator("#episodes a"), page.get_by_label("Status")
            for words, first in (("Older", "e60"), ("Older", "e10"), ("Newer", "e60"), ("Newer", "open")):
                await page.get_by_role("link", name=words).click()
                await expect(listed.first).to_have_text(first)

            await status.select_option("failed")
            await page.get_by_role("button", name="Filter").click()
            await expect(listed).to_have_text(["two-thirds", "crash"])
            for label in ("Least reward", "Most reward"):
                await page.get_by_label(label).fill("0.67")
            await page.get_by_role("button", name="Filter").click()
            await expect(listed).to_have_text(["two-thirds"])
            await page.go_back()
            await expect(listed).to_have_count(2)
            await expect(page.get_by_label("Least reward")).to_have_value("")
            await page.go_back()
            await expect(listed).to_have_count(50)
            await expect(status).to_have_value("")

            await page.set_viewport_size({"width": 500, "height": 400})
            await page.get_by_label("Task").fill("half typed")
            stored.episode("newer")
            await expect(listed.first).to_have_text("newer")
            await expect(page.get_by_label("Task")).to_have_value("half typed")
            await expect(page.get_by_label("Task")).to_be_focused()
            await (link := page.get_by_role("link", name="e80")).focus()
            await page.locator("#episodes").evaluate("table => table.scrollLeft = 60")
            place = await link.bounding_box()
            stored.episode("newest")
            await expect(listed.first).to_have_text("newest")
            await expect(link).to_be_focused()
            assert await link.bounding_box() == pytest.approx(place, abs=1)

            await page.goto(f"{viewer}/episode/open")
            await page.locator(".seen").evaluate("text => text.scrollTop = 500")
            stored.store.append(key, call(fault="latency").model_copy(update={"number": 2}))
            stored.store.finish(key, "agent_error", 0, [], None, "It crashed.")
            await expect(page.locator("h1")).to_contain_text("agent_error")
            assert await page.locator(".seen").first.evaluate("text => text.scrollTop") == 500


async def test_results_are_shown_as_sent_and_damage_is_in_sight(chromium, viewer):
    sent = '{"total":120.50,"id":12345678901234567890123.0,"a":1e3,"a":"caf\\u00e9\\/","note":"' + "n" * 50 + '"}'
    rows = [{"id": number, "status": "delivered"} for number in range(900)]
    whole, damaged = json.dumps(rows), json.dumps([*rows[:450], {"id": 450, "status": "lost"}, *rows[451:]])
    start = [call(sent), call(text_result("Sunny.") | {"structuredContent": {"celsius": 21}})]
    start += [call(id=number) for number in range(298)]
    end = [call(id=-number) for number in range(1, 100)]
    trace = "warning\n" * 200 + "KeyError: 'lost'"
    with storing() as stored:
        for run, name in (("run-1", "old prompt"), ("run-2", "new prompt")):
            stored.run(run, name=name)
            stored.store.runs.end(run)
        stored.episode("control", "run-1", steps=[*start, call(whole), *end])
        steps = [*start, call(damaged, whole, "stale"), *end]
        stored.episode("broken", "run-1", status="agent_error", steps=steps, stderr=trace)
        stored.episode("cut", "run-2", reward=0, steps=[*start[:2], call(whole[:9000], whole, "truncate")])
        key = stored.episode("whole", "run-1", steps=[*start[:2], call(whole)])
        for model_call in (asked("Refund B7."), asked("Refund B7.", "Sure?", "yes"), asked("yes", "Sure?", "yes")):
            stored.store.agents.add_call(key, model_call)
    async with browsing(chromium, viewer) as page:
        file = file_of("run-1")
        for name, address in (("page", f"{viewer}/%s/%s"), ("file", f"{file}#%s-%s")):
            shown = page.locator("main" if name == "page" else ".sheet:visible")
            await page.goto(address % ("episode", "whole"))
            text = await shown.locator(".seen").first.inner_text()
            assert (re.sub(r"\s", "", text), text.count("\n")) == (sent, 6)
            await expect(shown.locator(".structured pre")).to_have_text('{"celsius": 21}')
            assert (await shown.locator(".said pre").all_inner_texts()).count("yes") == 2
            await expect(shown.locator(".checks li").first).to_have_text('passed called tool: "refund_order", times: 1')
            await look_at(page, f"results-{name}")

            await page.goto(address % ("episode", "broken"))
            await shown.get_by_role("link", name="stale at step 301").click()
            await expect(shown.locator(".struck")).to_be_in_viewport()
            await expect(shown.locator(".struck mark")).to_have_text(["lost", "delivered"])
            assert await is_in_sight(shown.locator(".struck .seen mark"))
            await expect(shown.locator(".number").last).to_have_text("400")
            await look_at(page, f"damage-{name}", whole=False)

            await shown.get_by_role("link", name="Beside its control").click()
            await expect(shown.locator(".first mark")).to_have_text(["lost", "delivered", "delivered"])
            await expect(shown.locator(".number:visible").first).to_have_text("299")
            await expect(shown.locator(".stderr pre")).to_contain_text("KeyError")
            assert await shown.locator(".tail").evaluate(ENDS_IN_SIGHT)
            await look_at(page, f"long-comparison-{name}", whole=False)

        await page.goto(f"{viewer}/comparison/cut?with=whole")
        assert await cells(page, "h3") == ["Run new prompt failed", "Run old prompt passed"]
        assert "control" not in await page.locator("main").inner_text() + await page.title()
        assert await is_in_sight(page.locator(".struck .seen mark:empty"))
        await look_at(page, "two-runs")


async def test_a_stress_test_leads_with_what_is_blamed_and_names_the_tasks_without_faults(chromium, viewer):
    hopeless = [TASK | {"id": f"hopeless-{n}", "checks": [{"kind": "answer", "contains": "never"}]} for n in range(26)]
    world = shop(tasks=[*hopeless, TASK])
    report = await aw_bridge.stress(world, retrying, n=2, faults=["lost_reply"], seed=1, model=shopkeeper())
    async with browsing(chromium, viewer) as page:
        for name, address in (("page", f"{viewer}/run/{report.run}"), ("file", file_of(report.run))):
            await page.goto(address)
            await expect(page.locator("article.broken")).to_contain_text("lost_reply on refund_order")
            await expect(page.locator("article.broken")).to_be_in_viewport(ratio=1)
            words = "26 tasks got no faults. The agent fails even with no faults: hopeless-0, hopeless-1,"
            await expect(page.locator("#without-faults")).to_contain_text(words)
            await expect(page.locator("#task-hopeless-0")).to_contain_text("0/2 no faults")
            await look_at(page, f"stress-untested-{name}", whole=False)
            await page.get_by_text("52 control episodes failed").click()
            await expect(page.locator("#failed-controls h4:has(a)")).to_have_count(20)
            await expect(page.locator("#failed-controls")).to_contain_text("And 32 more.")
        await page.locator("#failed-controls a").last.click()
        await expect(page.locator(":target h1")).to_contain_text("failed")


async def test_two_runs_are_compared_and_lead_to_episodes_side_by_side(chromium, viewer):
    world = refund_tasks(*(tasks := ["refund <img src=x onerror=owned=1>", "swap", "cancel", "track"]))

    def agent(failing):
        async def play(assignment):
            step = await assignment.call("shop", "refund_order", {"id": "B7"})
            if assignment.task == failing or (assignment.task, assignment.seed, failing) == ("cancel", 1, tasks[0]):
                await assignment.call("shop", "refund_order", {"id": "B7"})
            return step.text

        return play

    for name, failing in (("old", "swap"), ("new", tasks[0])):
        await aw_bridge.run(world, agent(failing), n=6, seed=1, name=name)
    write_changes(Path(DEFAULT_STORE), aw_bridge.compare("old", "new"), file := Path("changes.html").absolute())
    async with browsing(chromium, viewer, bypass_csp=True) as page:
        await page.goto(viewer)
        await look_at(page, "runs-to-compare")
        await page.get_by_role("button", name="Compare").click()
        await page.wait_for_url("**/compare?*")
        for url in (page.url, file.as_uri()):
            await page.goto(url)
            await expect(page.locator("h1:visible")).to_have_text("Worse: 1 task. Better: 1 task.")
            assert await cells(page, "#task-changes .tag") == ["worse", "better", "may be chance", "may be chance"]
            await look_at(page, "changes")
            await page.get_by_role("link", name="Side by side").first.click()
            await expect(page.locator(".mark:visible")).to_have_text("First difference: only one made this call")
            await look_at(page, "changes-side-by-side")
