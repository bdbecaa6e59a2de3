"""The three domains that keep a screen."""

import textwrap
from pathlib import Path

import pytest

import aw_bridge
from tests.support.playing import playing

pytestmark = pytest.mark.anyio

PAGE = '### Page\n- Page URL: https://a.example/\n### Snapshot\n```yaml\n- button "Go" [ref=e20]\n```'
PHONE = '[0] | android.widget.Button | text="OK" | bounds=[0,0][9,9]'
DESKTOP = 'push-button\tOK\t""\t\t\t(5, 5)\t(20, 20)'
GYM = {
    "servers": {
        "b": {"domain": "web", "options": {"actions": "browsergym"}, "screen": "RootWebArea 'A'\n\t[a7] textbox 'Name'"}
    }
}
CASES = {
    "playwright": ("web", "browser_snapshot", "browser_click", {"target": "e3"}, PAGE, '"name": "browser_click"'),
    "browsergym": (
        GYM,
        "get_screen",
        "fill",
        {"bid": "a7", "value": "it's"},
        "[9] button 'Go'",
        "```python\nfill('a7', \"it's\")\n```",
    ),
    "android": (
        *("android", "get_screen", "execute_action", {"action_type": "click", "index": 2}, PHONE),
        '```json\n{\n  "action_type": "click",\n  "index": 2\n}\n```',
    ),
    "os": (
        "os",
        "get_screen",
        "run_pyautogui",
        {"code": "pyautogui.click(9, 50)"},
        DESKTOP,
        "```python\npyautogui.click(9, 50)\n```",
    ),
}


@pytest.mark.parametrize(("world", "look", "act", "arguments", "after", "action"), CASES.values(), ids=CASES)
async def test_the_screen_is_kept_checked_and_returned_without_the_model(world, look, act, arguments, after, action):
    async with playing(world) as gui:
        first = (await gui.exact(look)).text
        assert after in (await gui.predicted(["The button was pressed.", after], act, **arguments)).text
        assert f"**Current State:**\n{first}\n" in gui.last_turn
        assert action in gui.last_turn
        assert gui.model.requests[-1].schema
        gui.episode = await gui.simulator.resume(gui.episode.id)
        assert (await gui.exact(look)).text == after
        gui.episode = await gui.episode.fork(1)
        assert (await gui.exact(look)).text == first


@pytest.mark.parametrize(
    ("world", "tool", "arguments", "message"),
    [
        ("web", "browser_click", {"ref": "e99", "element": "x"}, "Ref e99 not found in the current page snapshot."),
        (GYM, "drag_and_drop", {"from_bid": "a7", "to_bid": "8"}, 'Could not find element with bid "8"'),
        (
            "android",
            "execute_action",
            {"action_type": "click", "index": "4", "x": None},
            "index: 4, must be between 0 and 3.",
        ),
        ("android", "execute_action", {"action_type": "open_app"}, "it needs app_name"),
        ("os", "run_pyautogui", {"code": "import pyautogui\npyautogui.click(x=5000, y=-1)"}, "outside the screen"),
        ("os", "run_pyautogui", {"code": "pyautogui.click(1,"}, "SyntaxError: '(' was never closed"),
        ("os", "run_pyautogui", {"code": "-" * 50_000 + "1"}, "SyntaxError"),
    ],
)
async def test_an_action_that_cannot_land_is_refused_without_the_model(world, tool, arguments, message):
    async with playing(world) as gui:
        step = await gui.exact(tool, **arguments)
    assert step.is_error
    assert message in step.text


async def test_a_failed_action_leaves_the_screen_and_one_that_shows_none_makes_it_unknown():
    async with playing("web") as web:
        first = (await web.exact("browser_snapshot")).text
        assert (await web.predicted("### Error\nTimeoutError: too slow", "browser_click", target="#buy")).is_error
        assert (await web.exact("browser_snapshot")).text == first
        await web.predicted("### Result\n1", "browser_evaluate", function="() => document.body.remove()")
        await web.predicted(PAGE, "browser_snapshot")
        assert (await web.exact("browser_click", target="e3")).is_error


async def test_ids_that_the_model_repeats_are_made_unique():
    async with playing("web") as web:
        await web.predicted('- link "A" [ref=e1]\n- link "B" [ref=e1]', "browser_navigate", url="https://b.example/")
        text = (await web.exact("browser_snapshot")).text
    assert text.startswith("### Page\n- Page URL: https://b.example/\n")
    assert '- link "B" [ref=e2]' in text
    async with playing("android") as phone:
        step = await phone.predicted(f"{PHONE}\n{PHONE}", "execute_action", action_type="wait")
    assert step.text == f"{PHONE}\n{PHONE.replace('[0]', '[1]')}"


async def test_frames_and_numbered_text_leave_the_ids_alone():
    framed = "RootWebArea 'A'\n\t[40] Iframe ''\n\t\tRootWebArea 'in'\n\t\t\t[a1] button 'b'"
    async with playing(GYM) as web:
        assert (await web.predicted(framed, "click", bid="a7")).text == framed
    steps = '[0] | text="Steps:\n1. Open\n2. Close"\n[1] | text="OK"'
    async with playing("android") as phone:
        step = await phone.predicted(["Nothing.\n1. No change", steps], "execute_action", action_type="wait")
        assert step.text == steps
        assert (await phone.exact("execute_action", action_type="click", index=2)).is_error


@pytest.mark.parametrize(
    "node",
    [
        '- button "Save" [ref=e50] (disabled)',
        '- link "He said "hi"" [ref=e50]',
        '- doc-noteref "1" [ref=e50]',
        '- StaticText "5" [ref=e50]',
        "- paragraph: Hello [ref=e50]",
        "- code [ref=e50]: |\n    two\n    lines",
    ],
)
async def test_a_ref_that_the_agent_was_shown_can_be_acted_on(node):
    async with playing("web") as web:
        assert node in (await web.predicted(f"### Snapshot\n```yaml\n{node}\n```", "browser_click", target="e2")).text
        await web.predicted(PAGE, "browser_click", target="e50")


async def test_an_error_may_come_with_a_change_of_screen():
    async with playing("web") as web:
        assert (await web.predicted(f"### Error\nnot resolved\n{PAGE}", "browser_navigate", url="x")).is_error
        assert (await web.exact("browser_snapshot")).text == PAGE
    async with playing("os") as desktop:
        await desktop.predicted("ZeroDivisionError: no", "run_pyautogui", code="pyautogui.press('esc'); 1 / 0")
        await desktop.predicted("tag\tname\ttext", "get_screen")


async def test_dialogs_and_tabs_are_part_of_the_page():
    tabs = "### Open tabs\n- 0: (current) [A](https://a.example/)\n- 1: [B](https://b.example/)\n"
    async with playing("web") as web:
        await web.predicted('### Modal state\n- ["confirm" dialog with message "Sure?"]', "browser_click", target="e2")
        assert (await web.exact("browser_file_upload")).is_error
        await web.predicted(f"{tabs}{PAGE}\n### Modal state\n- There is none", "browser_handle_dialog", accept=True)
        await web.predicted("", "browser_console_messages")
        assert (await web.exact("browser_snapshot")).text == tabs + PAGE


async def test_a_servers_own_tools_share_the_screen():
    server = {"domain": "android", "screen": "[0] Home", "tools": [{"name": "tap"}, {"name": "get_screen"}]}
    async with playing({"servers": {"phone": server}}) as phone:
        await phone.predicted(PHONE, "tap")
        assert "[0] Home" in phone.last_turn
        assert (await phone.exact("get_screen")).text == PHONE
        await phone.predicted("Tapped.", "tap")
        await phone.predicted("[0] Next", "get_screen")


async def test_a_task_may_start_on_its_own_screen():
    world = {
        "servers": {"phone": {"domain": "android", "screen": "[0] Home"}},
        "tasks": [{"id": "t", "screens": {"phone": PHONE}}],
    }
    async with playing(world, task="t") as phone:
        assert (await phone.exact("get_screen")).text == PHONE


@pytest.mark.parametrize(
    ("world", "look", "act", "forth", "back", "after"),
    [
        (
            "web",
            "browser_snapshot",
            "browser_navigate",
            {"url": "https://a.example/"},
            {"url": "https://seeds.example/"},
            PAGE,
        ),
        (
            "android",
            "get_screen",
            "execute_action",
            {"action_type": "click", "index": 2},
            {"action_type": "navigate_home"},
            PHONE,
        ),
        (
            "os",
            "get_screen",
            "run_pyautogui",
            {"code": "pyautogui.click(9, 190)"},
            {"code": "pyautogui.hotkey('alt', 'f4')"},
            DESKTOP,
        ),
    ],
)
async def test_a_small_model_opens_a_screen_without_the_old_one_and_names_the_first(
    world, look, act, forth, back, after
):
    async with playing(world, "tiny-1b") as gui:
        first = (await gui.exact(look)).text
        await gui.predicted(after, act, **forth)
        assert gui.last_turn.startswith("Open ")
        await gui.predicted("(first screen)", act, **back)
        assert (await gui.exact(look)).text == first


async def test_a_small_model_is_shown_the_typed_text_in_its_field():
    async with playing("web", "tiny-1b") as web:
        await web.predicted(PAGE, "browser_type", target="e2", text="basil")
        assert '- searchbox "Search seeds" [ref=e2]: basil\n' in web.last_turn
    async with playing(GYM, "tiny-1b") as web:
        await web.predicted("[1] link 'A'", "fill", bid="a7", value="Kit")
        assert "\t[a7] textbox 'Name' value='Kit'\n" in web.last_turn


async def test_desktop_code_is_never_run():
    async with playing("os") as desktop:
        await desktop.predicted(DESKTOP, "run_pyautogui", code=f"open({str(Path('ran').absolute())!r}, 'w').close()")
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    "server", ["domain: web", "domain: android", "domain: os", "domain: web\n    options: {actions: browsergym}"]
)
async def test_a_world_with_no_screen_is_refused_with_an_example_that_works(server):
    Path("world.yaml").write_text(text := f"servers:\n  gui:\n    {server}\n")
    with pytest.raises(aw_bridge.InputError, match=r"world\.yaml.*2.*needs `screen`") as refusal:
        aw_bridge.open_world("world.yaml")
    example = str(refusal.value).partition("For example:\n\n")[2]
    Path("world.yaml").write_text(f"{text}{example}\n")
    async with playing("world.yaml") as gui:
        step = await gui.exact("browser_snapshot" if server == "domain: web" else "get_screen")
    assert step.text == textwrap.dedent(example.partition("\n")[2])
