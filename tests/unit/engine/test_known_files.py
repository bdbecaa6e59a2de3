"""One file tree for all of an episode's servers: what is exact, what the model is told, and what is forgotten."""

import random
from itertools import pairwise
from pathlib import Path

import pytest

from tests.support.playing import playing, project
from tests.support.worlds import text_of

pytestmark = pytest.mark.anyio

FILES = {"main.py": "from lib.sums import add\nprint(add(1, 2))\n", "lib/sums.py": "def add(a, b):\n    return a + b\n"}
MAIN = "/app/main.py"


def with_filesystem(files, **more):
    world = project(files, "mcp", "terminal", **more)
    world["servers"]["git"] = {
        "tools": [
            {"name": name, "inputSchema": {"type": "object", "properties": {"repo_path": {"type": "string"}}}}
            for name in ("git_status", "git_commit", "git_checkout")
        ]
    }
    world["servers"]["mail"] = {"tools": [{"name": "send"}]}
    return world


async def test_in_200_steps_every_read_after_a_write_is_exact():
    pick, truth = random.Random(3), {f"/app/{name}": text for name, text in FILES.items()}
    async with playing(project(FILES, "swe")) as code:
        for number in range(100):
            path, mark = pick.choice(sorted(truth)), f"mark_{number}"
            first = truth[path].split("\n")[0] + "\n"
            match number % 4:
                case 0:
                    path = f"/app/pkg{number % 7}/m{number % 11}.py"
                    truth[path] = f"{mark} = 0\nprint('é')\n"
                    await code.exact("write_file", file_path=path, content=truth[path])
                case 1:
                    truth[path] = truth[path].replace(first, f"{mark} = 1\n")
                    await code.exact("edit", file_path=path, old_string=first, new_string=f"{mark} = 1\n")
                case 2:
                    truth[path] = f"# {mark}\n{truth[path]}"
                    await code.exact(
                        "str_replace_editor", command="insert", path=path, insert_line=0, new_str=f"# {mark}"
                    )
                case 3:
                    await code.predicted("Output: fine\nExit Code: 0", "run_shell_command", command=f"cat {path} | wc")
            assert (await code.exact("read_file", file_path=path)).text == truth[path]
        assert (code.episode.summary().step_count, len(code.model.requests)) == (200, 25)


async def test_a_program_is_shown_as_an_edit_left_it_with_what_it_imports():
    files = FILES | {"unrelated.py": "SECRET = 1\n" * 2000}
    async with playing(project(files, "swe", "terminal")) as world:
        await world.exact("edit", file_path=MAIN, old_string="1, 2", new_string="20, 22")
        await world.predicted("42", "bash", command="python /app/main.py")
        action, state = world.last_turn.split("**Simulation Instruction:**")
    assert "from lib.sums import add\nprint(add(20, 22))" in state
    assert "return a + b" in state
    assert "SECRET" not in text_of(world.model.requests[-1])
    assert '"keystrokes": "python /app/main.py\\n",\n    "duration": 60.0' in action


async def test_git_status_knows_what_the_filesystem_server_wrote():
    async with playing(with_filesystem(FILES)) as world:
        await world.exact("write_file", path="/app/new.txt", content="fresh")
        await world.exact("edit_file", path=MAIN, edits=[{"oldText": "1, 2", "newText": "3, 4"}])
        await world.predicted("On branch main", "git_status", repo_path="/app")
        assert "/app/main.py (changed)\n/app/new.txt (new)" in world.last_turn
        await world.predicted("Committed", "git_commit", repo_path="/app")
        await world.predicted("Sent", "send")
        await world.exact("read_text_file", path="/app/new.txt")
        await world.predicted("Switched", "git_checkout", repo_path="/app")
        await world.predicted("older", "read_text_file", path="/app/new.txt")


async def test_a_large_tree_does_not_flood_the_prompt_and_transcripts_only_grow():
    files = {f"pkg{number % 40}/m{number}.py": f"VALUE = {number}\n" * 200 for number in range(3000)}
    async with playing(project(files, "swe", "terminal")) as world:
        for number, command in enumerate(["ls -R", "cat pkg1/*.py", "grep -r VALUE .", "cat pkg1/m1.py", "pytest"]):
            await world.exact("write_file", file_path=f"/app/{number}.txt", content="x")
            await world.predicted("out", "bash", command=command)
            assert len(world.last_turn) < 34_000
    requests = [request.messages for request in world.model.requests]
    assert len(requests[0][0]["content"]) < 6000
    for earlier, later in pairwise(requests):
        assert later[: len(earlier) - 1] == earlier[:-1]
        assert earlier[-1]["content"].startswith(later[len(earlier) - 1]["content"])


async def test_what_a_command_may_have_changed_is_asked_once_and_then_known():
    changed = FILES["main.py"].replace("add", "plus")
    async with playing(project(FILES, "swe", "terminal")) as world:
        await world.predicted("", "bash", command="sed -i s/add/plus/ main.py")
        await world.exact("read_file", file_path="/app/lib/sums.py")
        await world.exact("list_directory", path="/app")
        assert (await world.predicted(changed.rstrip(), "read_file", file_path=MAIN)).text == changed
        assert "sed -i s/add/plus/" in text_of(world.model.requests[-1])
        assert (await world.exact("read_file", file_path=MAIN)).text == changed
        assert "main.py:2:print(plus(1, 2))" in (await world.exact("grep_search", pattern="PLUS")).text
        before = await world.episode.fork(0)
        assert (await before.call("swe", "read_file", {"file_path": MAIN})).text == FILES["main.py"]


@pytest.mark.parametrize(
    ("domain", "tool", "key"), [("swe", "read_file", "file_path"), ("mcp", "read_text_file", "path")]
)
async def test_the_model_may_vouch_for_a_file_without_copying_it(domain, tool, key):
    async with playing(project(FILES, domain, "terminal")) as world:
        await world.predicted("3", "bash", command="python main.py")
        assert (await world.predicted("(unchanged)", tool, **{key: MAIN})).text == FILES["main.py"]
        await world.exact(tool, **{key: MAIN})
        assert (await world.predicted(["(unchanged)", "new"], tool, **{key: "/app/never-seen"})).text == "new"


@pytest.mark.parametrize(
    ("domain", "tool", "arguments"),
    [
        ("swe", "grep_search", {"pattern": "add"}),
        ("swe", "glob", {"pattern": "**/*.py"}),
        ("swe", "list_directory", {"path": "/app"}),
        ("mcp", "directory_tree", {"path": "/app"}),
    ],
)
async def test_the_model_is_shown_a_searchs_last_result_and_may_vouch_for_it(domain, tool, arguments):
    async with playing(project(FILES | {"out/": ""}, domain, "terminal")) as world:
        before = (await world.exact(tool, **arguments)).text
        await world.predicted("3", "bash", command="python main.py")
        assert (await world.predicted("(unchanged)", tool, **arguments)).text == before
        assert f"the result would be:\n{before}" in world.last_turn
        assert (await world.exact(tool, **arguments)).text == before
        await world.predicted("other", "read_file", **{"file_path" if domain == "swe" else "path": MAIN})


async def test_lists_searches_and_missing_files_are_learnt_too():
    async with playing(project(FILES | {".gitignore": "*.log\n"}, "swe")) as code:
        await code.predicted("Output: (empty)\nExit Code: 0", "run_shell_command", command="git checkout old")
        for reply, tool, arguments in [
            ("File not found: /app/main.py", "read_file", {"file_path": MAIN}),
            ("Listed 3 item(s) in /app:\n---\n[DIR] lib\n.gitignore\nold.py", "list_directory", {"path": "/app"}),
            ("Found 1 file(s):\n---\n/app/old.py", "glob", {"pattern": "**/*.py"}),
        ]:
            assert (await code.predicted(reply, tool, **arguments)).text == reply
            assert (await code.exact(tool, **arguments)).text == reply
        assert (await code.exact("read_file", file_path="/app/other.py")).is_error
        await code.exact("write_file", file_path="/app/lib/new.py", content="")
        await code.predicted("Found 2 file(s)", "glob", pattern="**/*.py")


async def test_a_part_of_a_file_or_an_edit_does_not_make_it_known():
    async with playing(project(FILES, "swe")) as code:
        await code.predicted("Output: 3\nExit Code: 0", "run_shell_command", command="python main.py")
        await code.predicted("from lib.sums import add", "read_file", file_path=MAIN, limit=1)
        await code.predicted("The file has been updated.", "edit", file_path=MAIN, old_string="1, 2", new_string="5")
        await code.predicted("whole", "read_file", file_path=MAIN)
        assert "as it was last known:\n```\nfrom lib.sums import add\nprint(add(5))" in code.last_turn


async def test_a_reply_that_contradicts_what_is_known_is_asked_for_again():
    async with playing(project(FILES, "swe", "terminal")) as world:
        await world.predicted("", "bash", command="echo x >> main.py")
        assert (
            await world.predicted(["File not found: /app/main.py", "x\n"], "read_file", file_path=MAIN)
        ).text == "x\n"


async def test_an_edit_of_an_unknown_file_keeps_the_models_words_and_the_earlier_change():
    edited = "The file: /app/c.py has been updated.\nA = 100\nB = 3"
    async with playing(project({"c.py": "A = 1\nB = 2\n"}, "swe")) as code:
        await code.predicted("Exit Code: 0", "run_shell_command", command="sed -i s/1/100/ c.py")
        step = await code.predicted(edited, "edit", file_path="/app/c.py", old_string="B = 2", new_string="B = 3")
        await code.predicted("A = 100\nB = 3", "read_file", file_path="/app/c.py")
    assert step.text == edited
    assert "A = 1\nB = 3\n```\nThese came later" in code.last_turn
    assert "sed -i s/1/100/" in code.last_turn


async def test_an_edit_that_the_model_answered_is_undone_by_the_model():
    async with playing(project({"f": "one"}, "swe")) as code:
        await code.exact("str_replace_editor", command="str_replace", path="/app/f", old_str="one", new_str="two")
        await code.predicted("Exit Code: 0", "run_shell_command", command="make")
        await code.predicted("Edited.", "str_replace_editor", command="str_replace", path="/app/f", old_str="two")
        await code.predicted("Undone.", "str_replace_editor", command="undo_edit", path="/app/f")
        await code.predicted("two", "read_file", file_path="/app/f")


async def test_a_list_does_not_remove_files_that_the_model_may_not_have_seen():
    async with playing(project({f"m{number}.py": f"{number}\n" for number in range(200)}, "mcp", "terminal")) as world:
        await world.predicted("", "bash", command="pytest")
        await world.predicted("[FILE] m0.py", "list_directory", path="/app")
        assert (await world.predicted("(unchanged)", "read_text_file", path="m99.py")).text == "99\n"


@pytest.mark.parametrize(
    ("command", "path"), [("mv lib/sums.py new.py", "new.py"), ("make; cp -r lib old", "old/sums.py")]
)
async def test_a_moved_or_copied_file_brings_its_text_along(command, path):
    async with playing(project(FILES, "swe", "terminal")) as world:
        await world.predicted("", "bash", command=command)
        assert (await world.predicted("(unchanged)", "read_file", file_path=f"/app/{path}")).text == FILES[
            "lib/sums.py"
        ]


async def test_a_background_job_unsettles_its_log_for_good_and_the_rest_until_it_is_killed():
    async with playing(project(FILES, "swe", "terminal")) as world:
        await world.predicted("", "bash", command="python main.py > log 2>&1 &")
        for text in ("starting", "ready"):
            assert (await world.predicted(text, "read_file", file_path="/app/log")).text == text
        for command in ("ls", "kill %1"):
            await world.predicted("", "bash", command=command)
            await world.predicted("(unchanged)", "read_file", file_path=MAIN)
        await world.predicted("", "bash", command="ls")
        await world.exact("read_file", file_path=MAIN)


@pytest.mark.parametrize("reply", ["Unchanged.", "```python\nx = 1\n```", "File /app/a.py:\n```\nx = 1\n```"])
async def test_the_wrapping_of_a_reply_does_not_become_the_file(reply):
    async with playing(project({"a.py": "x = 1\n"}, "swe", "terminal")) as world:
        await world.predicted("", "bash", command="make")
        assert (await world.predicted(reply, "read_file", file_path="/app/a.py", limit=2000)).text == "x = 1\n"


async def test_a_shortened_copy_of_a_long_file_does_not_become_the_file():
    text = "line\n" * 9000
    async with playing(project({"a": text}, "mcp", "terminal")) as world:
        await world.predicted("", "bash", command="make")
        await world.predicted("line\n...\nline", "read_text_file", path="a")
        assert (await world.predicted("(unchanged)", "read_text_file", path="a", head=1)).text == "line"
        assert (await world.exact("read_text_file", path="a")).text == text


async def test_a_write_heeds_a_command_that_named_its_path():
    async with playing(project(FILES, "swe", "terminal")) as world:
        await world.predicted("", "bash", command="rm main.py; echo hi > new.txt; cp lib/sums.py copy.py")
        assert "created" in (await world.exact("write_file", file_path=MAIN, content="")).text
        assert "overwrote" in (await world.exact("write_file", file_path="/app/new.txt", content="")).text
        refusal = "File already exists at: /app/copy.py."
        assert (
            await world.predicted(refusal, "str_replace_editor", command="create", path="/app/copy.py", file_text="")
        ).is_error
    async with playing(project(FILES, "mcp", "terminal")) as world:
        await world.predicted("", "bash", command="rm -rf lib")
        assert (await world.predicted("ENOENT: no such file", "write_file", path="lib/c.py", content="")).is_error
        await world.predicted("Wrote it.", "write_file", path="lib/c.py", content="c")
        assert (await world.exact("read_text_file", path="lib/c.py")).text == "c"


async def test_many_tests_do_not_crowd_out_the_code_and_git_sees_the_original():
    tests = {f"test_{number}.py": "import calc\n" + "# filler\n" * 300 for number in range(20)}
    async with playing(project(tests | {"calc.py": "ORIGINAL\n"}, "swe", "terminal")) as world:
        await world.exact("write_file", file_path="/app/calc.py", content="REWRITTEN\n")
        await world.predicted("", "bash", command="pytest")
        assert "File /app/calc.py:\n```\nREWRITTEN" in world.last_turn
        await world.predicted("", "bash", command="git diff")
        assert "before any change:\nFile /app/calc.py:\n```\nORIGINAL" in world.last_turn


async def test_a_file_that_was_moved_over_another_is_shown_again():
    async with playing(project({"a": "FIRST", "b": "SECOND", "big": "x" * 9000}, "mcp", "terminal")) as world:
        await world.predicted("", "bash", command="for f in a; do cat $f; done")
        assert "FIRST" in world.last_turn
        await world.exact("move_file", source="a", destination="a.bak")
        await world.exact("move_file", source="b", destination="a")
        await world.predicted("", "bash", command="cat a")
        assert "SECOND" in world.last_turn


async def test_huge_ignore_files_and_reads_get_an_answer():
    rules = "".join(f"*.ext{number}\n" for number in range(1900)) + f"{'?' * 250}\n" * 30
    async with playing(project({".gitignore": rules, "a.ext1899": "x" * 900_000}, "swe")) as code:
        assert (await code.exact("list_directory", path="/app")).text.endswith(".gitignore\n\n(1 git-ignored)")
    async with playing(project({"a": "x" * 900_000}, "mcp")) as files:
        assert (await files.exact("read_multiple_files", paths=["a"] * 100)).is_error


async def test_the_filesystem_server_learns_from_the_model():
    async with playing(with_filesystem({})) as world:
        await world.predicted(["just a.txt", "[FILE] a.txt\n[DIR] docs"], "list_directory", path="/app")
        assert (await world.exact("read_text_file", path="b.txt")).text.startswith("ENOENT")
        await world.predicted("hello", "read_text_file", path="a.txt")
        await world.predicted("Moved", "move_file", source="a.txt", destination="docs/a.txt")
        assert (await world.exact("read_text_file", path="docs/a.txt")).text == "hello"
        assert (await world.exact("list_directory", path=".")).text == "[DIR] docs"


async def test_a_write_whose_reply_was_lost_still_happened():
    async with playing(project(FILES, "swe", faults=[{"kind": "lost_reply", "tool": "write_file"}])) as code:
        assert (await code.any("write_file", file_path=MAIN, content="new")).is_error
        assert (await code.exact("read_file", file_path=MAIN)).text == "new"


async def test_with_exact_false_the_model_answers_and_is_still_told_of_writes():
    async with playing(project(FILES, "swe", "terminal", exact=False)) as world:
        assert (await world.predicted("Done.", "write_file", file_path=MAIN, content="print(7)")).text == "Done."
        assert (await world.predicted("its own", "read_file", file_path=MAIN)).text == "its own"
        await world.predicted("7", "bash", command="python main.py")
        assert "File /app/main.py:\n```\nprint(7)" in world.last_turn


async def test_the_host_is_never_read_or_written():
    real = Path("real.txt").absolute()
    real.write_text("the host's")
    escape = f"/app/../../..{real}"
    async with playing(project(FILES, "swe", "terminal")) as world:
        assert (await world.predicted("invented", "read_file", file_path=escape)).text == "invented"
        await world.exact("write_file", file_path=escape, content="simulated")
        assert (await world.exact("read_file", file_path=str(real))).text == "simulated"
        await world.predicted("", "bash", command=f"rm {real}")
    assert real.read_text() == "the host's"
    assert not any("the host's" in text_of(request) for request in world.model.requests)


async def test_a_pattern_that_would_backtrack_for_ever_gets_its_answer():
    name = "a" * 200
    async with playing(project({name: "a" * 100_000 + "!", ".gitignore": "*a" * 40 + "b"}, "swe")) as code:
        assert (await code.exact("grep_search", pattern="(a+)+$")).text.startswith("No matches")
        assert (await code.exact("glob", pattern="*a" * 60 + "b")).text.startswith("No files")
        assert "too long" in (await code.exact("grep_search", pattern="[ab]*a[ab]{999}c" * 3)).text
        assert "Invalid regular expression" in (await code.exact("grep_search", pattern="(?<=a)(")).text
