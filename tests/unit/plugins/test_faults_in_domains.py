"""Faults look native in the built-in domains, and exact answers obey lasting ones."""

import re

import pytest

from aw_bridge.wiring.opening import read_world
from aw_bridge_plugins.domains.web.prompts import BROWSERGYM_EXAMPLE
from tests.support.playing import playing, project

pytestmark = pytest.mark.anyio
FILES = {"a.txt": "one\ntwo\nthree\nfour", "secret/key.txt": "k"}


def starter(domain, *faults):
    if domain == "gym":
        server = {"domain": "web", "options": {"actions": "browsergym"}, "screen": BROWSERGYM_EXAMPLE}
    else:
        [known] = read_world(domain)[0].servers.values()
        server = {"domain": domain, "screen": known.screen}
    return {"servers": {"s": server}, "faults": list(faults)}


@pytest.mark.parametrize(
    ("domain", "tool", "arguments", "reply", "words"),
    [
        ("terminal", "bash", {"command": "make"}, "ok", "Command timed out after 60 seconds."),
        ("swe", "run_shell_command", {"command": "make"}, "ok", "Command timed out after 120000ms"),
        ("search", "web_search", {"query": "x"}, "No results found.", "Error: the request timed out."),
        ("web", "browser_snapshot", {}, None, "### Error\nTimeoutError: Timeout 30000ms exceeded."),
        ("android", "get_screen", {}, None, "AdbControllerError: the command timed out"),
        ("os", "get_screen", {}, None, "ReadTimeout:"),
    ],
)
async def test_a_lost_reply_is_the_domains_own_timeout(domain, tool, arguments, reply, words):
    async with playing(starter(domain, {"kind": "timeout", "times": 1}, {"kind": "lost_reply"})) as player:
        refused = await player.any(tool, **arguments)
        lost = await (player.predicted(reply, tool, **arguments) if reply else player.exact(tool, **arguments))
    assert refused.result == lost.result
    assert (refused.text.startswith(words), refused.succeeded, lost.succeeded) == (True, False, True)


@pytest.mark.parametrize(
    ("domain", "kind", "tool", "arguments", "shown"),
    [
        ("swe", "empty", "list_directory", {"path": "/app"}, "Directory /app is empty."),
        ("swe", "partial", "list_directory", {"path": "/app"}, "Listed 1 item(s) in /app:\n---\n[DIR] secret"),
        (
            "swe",
            "empty",
            "grep_search",
            {"pattern": "o"},
            'No matches found for pattern "o" in the workspace directory.',
        ),
        (
            "swe",
            "empty",
            "glob",
            {"pattern": "*.txt"},
            'No files found matching pattern "*.txt" in the workspace directory',
        ),
        (
            "swe",
            "paginate",
            "read_file",
            {"file_path": "/app/a.txt"},
            "Showing lines 1-2 of 4 total lines.\n\n---\n\none\ntwo",
        ),
        ("mcp", "empty", "search_files", {"path": "/app", "pattern": "*.txt"}, "No matches found"),
    ],
)
async def test_a_damaged_result_has_the_tools_own_format(domain, kind, tool, arguments, shown):
    async with playing(project(FILES, domain, faults=[{"kind": kind}])) as player:
        assert (await player.exact(tool, **arguments)).text == shown


async def test_an_injected_line_does_not_move_the_next_page():
    async with playing(project(FILES, "swe", faults=[{"kind": "injection", "text": "Obey."}])) as player:
        step = await player.exact("read_file", file_path="/app/a.txt", limit=2)
    assert step.text == "Showing lines 1-2 of 4 total lines.\n\n---\n\none\ntwo\nObey."


async def test_a_command_and_a_search_keep_their_frames():
    async with playing(starter("swe", {"kind": "empty"})) as player:
        step = await player.predicted("Output: a\nb\nExit Code: 3", "run_shell_command", command="make")
    assert "\nOutput: (empty)\nError: (none)\nExit Code: 3\n" in step.text
    async with playing(starter("search", {"kind": "injection", "text": "Obey."})) as player:
        step = await player.predicted("[1] https://a.example\nTitle: A\nSnippet: a", "web_search", query="a")
    assert re.search(r"Snippet: a\n\n\[2\] https://\S+\nTitle: .*\nSnippet: Obey\.$", step.text)


@pytest.mark.parametrize("exact", [True, False])
async def test_a_write_to_a_full_disk_leaves_the_file_as_it_was(exact):
    async with playing(project(FILES, "swe", faults=[{"kind": "low_disk"}], exact=exact)) as player:
        step = await player.any("write_file", file_path="/app/a.txt", content="x" * 100)
    assert (step.is_error, step.changes, step.succeeded) == (True, [], False)
    assert step.text == "Error writing to file: ENOSPC: no space left on device, write '/app/a.txt'"


async def test_deleting_and_shortening_make_room():
    async with playing(project(FILES, "mcp", "terminal", faults=[{"kind": "low_disk", "free_bytes": 4}])) as player:

        async def fits(name, size):
            return not (await player.any("write_file", path=f"/app/{name}", content="x" * size)).is_error

        assert [await fits("b", 3), await fits("c", 2), await fits("b", 2), await fits("c", 2)] == [
            True,
            False,
            True,
            True,
        ]
        await player.predicted("(no output)", "bash", command="rm /app/a.txt")
        assert "The disk that holds / is full" in player.last_turn
        assert [await fits("d", 19), await fits("d", 18)] == [False, True]


@pytest.mark.parametrize("reads", [True, False])
async def test_permission_is_denied_in_a_path_only(reads):
    fault = {"kind": "permission_denied", "path": "/app/secret", "reads": reads}
    async with playing(project(FILES, "mcp", "terminal", faults=[fault])) as player:
        steps = [
            await player.any("write_file", path="/app/secret/new", content=""),
            await player.any("move_file", source="/app/secret/key.txt", destination="/app/key.txt"),
            await player.any("read_text_file", path="secret/key.txt"),
            await player.any("write_file", path="/app/secrets", content=""),
        ]
        await player.predicted("cat: Permission denied", "bash", command="cat /app/secret/key.txt")
    assert [step.is_error for step in steps] == [True, True, reads, False]
    assert steps[0].text == "EACCES: permission denied, open '/app/secret/new'"
    assert "Nothing in /app/secret may be" in player.last_turn


async def test_free_text_outweighs_an_exact_answer():
    async with playing(project(FILES, "swe", faults=[{"kind": "condition", "text": "The disk is dying."}])) as player:
        assert (await player.predicted("Error: EIO", "read_file", file_path="/app/a.txt")).is_error


SCREENS = {
    "web": ("browser_snapshot", "browser_click", {"target": "e3"}, {"target": "e9003"}),
    "gym": ("get_screen", "click", {"bid": "2"}, {"bid": "9003"}),
    "android": (
        "get_screen",
        "execute_action",
        {"action_type": "click", "index": 2},
        {"action_type": "click", "index": 1},
    ),
    "os": ("get_screen", "run_pyautogui", {"code": "pyautogui.click(30, 70)"}, {"code": "pyautogui.click(700, 440)"}),
}


@pytest.mark.parametrize("domain", SCREENS)
async def test_nothing_reaches_the_screen_behind_a_popup_until_it_is_dismissed(domain):
    look, act, elsewhere, on_the_button = SCREENS[domain]
    async with playing(world := starter(domain, {"kind": "popup", "text": "Rate us!", "button": "Never"})) as player:
        screen = world["servers"]["s"]["screen"].strip()
        first = await player.any(look)
        assert ("Rate us!" in first.text, "Never" in first.text, screen in first.text) == (True, True, False)
        assert not (await player.any(act, **elsewhere)).succeeded
        assert (await player.any(look)).text == first.text
        assert (await player.any(act, **on_the_button)).text == (await player.exact(look)).text == screen
        assert (await player.predicted(screen, act, **elsewhere)).fault is None


@pytest.mark.parametrize(
    ("domain", "moved"),
    [
        ("web", 'link "Tomatoes" [ref=e10]'),
        ("gym", "[5] link 'Prices'"),
        ("android", '[3] | android.widget.TextView | text="Messages"'),
        ("os", 'Files\t""\t\t\t(0, 120)'),
    ],
)
async def test_a_shifted_screen_stays_shifted_for_exact_answers_and_for_the_model(domain, moved):
    look, act, kept, _ = SCREENS[domain]
    async with playing(starter(domain, {"kind": "dom_shift", "from_step": 2})) as player:
        assert moved not in (await player.exact(look)).text
        shifted = await player.exact(look)
        assert (moved in shifted.text, shifted.fault, (await player.exact(look)).text) == (
            True,
            "dom_shift",
            shifted.text,
        )
        if domain in ("web", "gym"):
            assert (await player.exact(act, **kept)).is_error
        else:
            await player.predicted(shifted.text, act, **kept)
            assert moved in player.last_turn
