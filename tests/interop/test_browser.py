"""The viewer and `--html`, in a real Chromium. With SCREENSHOTS=FOLDER, each view is saved there, light and dark."""

import os
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from playwright.async_api import async_playwright, expect

import aw_bridge
from aw_bridge.reporting.viewer.one_file import write_report
from aw_bridge.wiring.options import DEFAULT_STORE
from tests.support.processes import AW_BRIDGE, listening
from tests.support.showcase import SHOWN, shopkeeper, showcase
from tests.support.worlds import shop

pytestmark = [pytest.mark.interop, pytest.mark.anyio]
expect.set_options(timeout=60_000)


@pytest.fixture
def viewer():
    with listening(*AW_BRIDGE, "view", "--port", 0) as process:
        yield process.url


@asynccontextmanager
async def browsing(chromium, origin, **settings):
    """Nothing may be logged, thrown or fetched from elsewhere."""
    trouble = []
    async with async_playwright() as playwright, await playwright.chromium.launch(executable_path=chromium) as browser:
        page = await browser.new_page(viewport={"width": 1200, "height": 760}, **settings)
        page.on("console", lambda message: trouble.append(message.text))
        page.on("pageerror", trouble.append)
        page.on("request", lambda request: request.url.startswith(origin) or trouble.append(request.url))
        yield page
    assert trouble == []


async def look_at(page, name):
    assert await page.evaluate("[window.owned, document.querySelectorAll('main :is(script, img)').length]") == [None, 0]
    assert await page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    grounds = set()
    for scheme in ("dark", "light"):
        await page.emulate_media(color_scheme=scheme)
        grounds.add(await page.evaluate("getComputedStyle(document.body).backgroundColor"))
        if folder := os.environ.get("SCREENSHOTS"):
            await page.screenshot(path=f"{folder}/{name}-{scheme}.png", full_page=True)
    assert len(grounds) == 2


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
        await page.goto(f"{viewer}/episode/{made.screens}")
        await expect(page.locator(".tree li li li").first).to_have_text('link "Basil" [ref=e9]')
        await look_at(page, "screen")

        await page.goto(f"{viewer}/run/{made.fidelity.run}")
        await expect(page.locator(".diff .added", has_text="<script>")).to_be_visible()
        await look_at(page, "fidelity")
        await page.goto(f"{viewer}/run/{made.training}")
        await expect(page.locator("svg circle")).to_have_count(11)
        await look_at(page, "training")

    write_report(Path(DEFAULT_STORE), made.stress.run, file := Path("report.html").absolute())
    async with browsing(chromium, file.as_uri()) as page:
        await page.goto(file.as_uri())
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
