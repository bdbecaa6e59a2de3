"""The words of Qwen Code's tools and of str_replace_editor."""

import pytest

from tests.support.playing import playing, project

pytestmark = pytest.mark.anyio

FILES = {
    ".gitignore": "*.log\n",
    "a.py": "x = 1\ny = \u2018q\u2019  \nx = 1\n",
    "B.md": "one\r\ntwo\r\n",
    "run.log": "x = 1\n",
    "src/c.py": "X = 2\n",
    "empty/": "",
}
A = "/app/a.py"
NUMBERED = "Here's the result of running `cat -n` on"


@pytest.mark.parametrize(
    ("tool", "arguments", "expected"),
    [
        ("read_file", {"file_path": A, "offset": 2, "limit": 1}, "Showing lines 3-3 of 4 total lines.\n\n---\n\nx = 1"),
        ("write_file", {"file_path": A, "content": ""}, "Successfully overwrote file: /app/a.py."),
        (
            "write_file",
            {"file_path": "/app/n/e", "content": ""},
            "Successfully created and wrote to new file: /app/n/e.",
        ),
        (
            "edit",
            {"file_path": A, "old_string": "y = 'q'\n", "new_string": "z\n"},
            "The file: /app/a.py has been updated. Showing lines 1-4 of 4 from the edited file:"
            "\n\n---\n\nx = 1\nz\nx = 1\n",
        ),
        (
            "list_directory",
            {"path": "/app"},
            "Listed 5 item(s) in /app:\n---\n[DIR] empty\n[DIR] src\n.gitignore\na.py\nB.md\n\n(1 git-ignored)",
        ),
        ("list_directory", {"path": "/app/empty"}, "Directory /app/empty is empty."),
        (
            "glob",
            {"pattern": "**/*.PY"},
            'Found 2 file(s) matching "**/*.PY" in the workspace directory, sorted by modification time (newest first):'
            "\n---\n/app/a.py\n/app/src/c.py",
        ),
        ("glob", {"pattern": "*.md", "path": "src"}, 'No files found matching pattern "*.md" within /app/src'),
        (
            "grep_search",
            {"pattern": "^x =", "glob": "*.py", "limit": 2},
            'Found 3 matches for pattern "^x =" in the workspace directory (filter: "*.py"):\n---\n'
            "/app/a.py:1:x = 1\n/app/a.py:3:x = 1\n---\n[1 line truncated] ...",
        ),
        ("grep_search", {"pattern": "z", "path": A}, 'No matches found for pattern "z" in path "/app/a.py".'),
        (
            "str_replace_editor",
            {"command": "view", "path": A, "view_range": [3, -1]},
            f"{NUMBERED} /app/a.py:\n     3\tx = 1\n",
        ),
        (
            "str_replace_editor",
            {"command": "view", "path": "/app/src"},
            "Here's the files and directories up to 2 levels deep in /app/src, excluding hidden items:\n"
            "/app/src/\n/app/src/c.py",
        ),
    ],
)
async def test_results(tool, arguments, expected):
    async with playing(project(FILES, "swe")) as code:
        step = await code.exact(tool, **arguments)
    assert (step.text, step.is_error) == (expected, False)


@pytest.mark.parametrize(
    ("tool", "arguments", "start"),
    [
        ("read_file", {"file_path": "/app/no"}, "File not found: /app/no"),
        ("read_file", {"file_path": "a.py"}, "File path must be absolute, but was relative: a.py."),
        ("read_file", {"file_path": "/app/src"}, "Path is a directory, not a file: /app/src"),
        ("write_file", {"file_path": f"{A}/x", "content": ""}, "Error writing to file: ENOTDIR"),
        ("edit", {"file_path": A, "old_string": "x = 1", "new_string": "x"}, "Failed to edit. Found 2 occurrences"),
        ("edit", {"file_path": A, "old_string": "zz", "new_string": ""}, "Failed to edit, 0 occurrences found"),
        ("edit", {"file_path": A, "old_string": "", "new_string": "x"}, "File already exists, cannot create"),
        ("glob", {"pattern": "*", "path": "no"}, "Path does not exist: /app/no"),
        ("list_directory", {"path": A}, "Error: Path is not a directory"),
        (
            "str_replace_editor",
            {"command": "create", "path": A, "file_text": ""},
            "Invalid `path` parameter: /app/a.py.",
        ),
        ("str_replace_editor", {"command": "insert", "path": A}, "Parameter `insert_line` is required"),
        ("str_replace_editor", {"command": "undo_edit", "path": A}, "No edit history found for /app/a.py."),
        (
            "str_replace_editor",
            {"command": "str_replace", "path": A, "old_str": "x = 1"},
            "No replacement was performed. Multiple occurrences of old_str `x = 1` in lines [1, 3].",
        ),
    ],
)
async def test_errors_change_nothing(tool, arguments, start):
    async with playing(project(FILES, "swe")) as code:
        step = await code.exact(tool, **arguments)
    assert (step.text[: len(start)], step.is_error, step.changes) == (start, True, [])


async def test_an_edit_keeps_windows_line_ends():
    async with playing(project(FILES, "swe")) as code:
        await code.exact("edit", file_path="/app/B.md", old_string="one\ntwo", new_string="1\n2")
        assert (await code.exact("read_file", file_path="/app/B.md")).text == "1\r\n2\r\n"


async def test_edits_are_undone_one_at_a_time():
    async with playing(project({"f": "0"}, "swe")) as code:
        for number in range(12):
            await code.exact(
                "str_replace_editor", command="str_replace", path="/app/f", old_str=str(number), new_str=str(number + 1)
            )
        undone = [await code.exact("str_replace_editor", command="undo_edit", path="/app/f") for _ in range(11)]
        assert [step.is_error for step in undone] == [False] * 10 + [True]
        assert (await code.exact("read_file", file_path="/app/f")).text == "2"


@pytest.mark.parametrize(
    ("replies", "output", "code"),
    [
        (["Output: hi\nExit Code: 3"], "hi", "3"),
        (["  hi\nExit Code: 0"], "  hi", "0"),
        (["(no output)\nExit Code: 0"], "(empty)", "0"),
        (["hi"], "hi", "(none)"),
        (["Output: hi", '{"output": "", "exit_code": 1}'], "(empty)", "1"),
        (["Sure! Here is what it prints", "Output: hi\nError: (none)\nExit Code: 0"], "hi", "0"),
    ],
)
async def test_shell_output_is_labelled(replies, output, code):
    async with playing(project(FILES, "swe")) as world:
        step = await world.predicted(replies, "run_shell_command", command="echo hi")
    assert step.text.startswith(
        f"Command: echo hi\nDirectory: (root)\nOutput: {output}\nError: (none)\nExit Code: {code}\n"
    )
